#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# allocator_test.sh [TEST...]: rpmu's drivers and other modules contend for registers.
# Start with rpmu loaded, and with no profiler running.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

owners=/sys/kernel/debug/rpmu/msr_owners
core=$(core_pmu)

needs_rpmu_on() {
	[ "$(driver_of "$1")" = rpmu ] || skip "needs rpmu to drive $1"
}

# owner_of MSR
owner_of() {
	awk -v msr="$(printf '%#010x' "$1")" '$1"" <= msr"" && msr"" <= $2"" { print $4 }' $owners
}

# exclude_each_other PMU MSR [ALIAS...]
exclude_each_other() {
	local pmu=$1 msr=$2 alias
	modprobe rpmu_claim first="$msr" count=1
	for alias in "${@:2}"; do
		[ "$(owner_of "$alias")" = rpmu_claim ]
	done
	logs "rpmu cannot have MSR .*: it belongs to rpmu_claim" \
		fails_with 'resource busy' "$here/can_record" "$pmu"
	[ "$pmu" != ibs_op ] || "$here/can_record" ibs_fetch
	rmmod rpmu_claim
	[ "$(owner_of "$msr")" = - ]

	hold_event "$pmu"
	[ "$(owner_of "$msr")" = rpmu ]
	logs "rpmu_claim cannot have MSR $msr: it belongs to rpmu$" \
		fails_with 'resource busy' modprobe rpmu_claim first="$msr"
	drop_event
	[ "$(owner_of "$msr")" = - ]
}

an_op_register() {
	needs_rpmu_on ibs_op
	exclude_each_other ibs_op 0xc0011033
}

a_fixed_counter() {
	needs_rpmu_on "$core"
	exclude_each_other "$core" 0x309
}

a_pebs_register() {
	needs_rpmu_on "$core"
	exclude_each_other "$core:p" 0x3f1
}

a_version_6_alias() {
	needs_rpmu_on "$core"
	[ -n "$(owner_of 0x1900)" ] || skip "needs perfmon version 6"
	exclude_each_other "$core" 0x1904 0xc2 0x4c2
}

bad_ranges_are_refused() {
	logs 'rpmu_claim cannot have MSR 0x12345678: it is in no group' \
		fails_with 'Unknown symbol|No such file' modprobe rpmu_claim first=0x12345678
	fails_with 'Invalid argument' modprobe rpmu_claim first=0xc1 count=0
	fails_with 'Invalid argument' modprobe rpmu_claim first=0xffffffff count=2
}

the_rust_api_works() {
	modprobe rpmu_reservation_test
	grep -qE '^0x0000001b 0x0000001b apic +rust_test$' $owners
	rmmod rpmu_reservation_test
	[ "$(owner_of 0x1b)" = - ]
}

the_c_api_works_and_never_gives_two_owners() {
	grep -q general_counters $owners || skip "needs a CPU with counters"
	logs 'claims were granted' modprobe rpmu_msr_test
	rmmod rpmu_msr_test
}

# The last of these uses up the log's ration.
[ $# = 0 ] || run_tests "$@"
run_tests an_op_register a_fixed_counter a_pebs_register a_version_6_alias bad_ranges_are_refused \
	the_rust_api_works the_c_api_works_and_never_gives_two_owners
