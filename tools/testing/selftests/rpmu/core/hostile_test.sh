#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# hostile_test.sh [TEST...]: hardware that misbehaves gets a clean refusal or a rate-limited message.
# Start on the model, with rpmu unloaded. SEEDS says how many descriptions of the CPU to try.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

pmu=$(main_pmu)

# misbehave NAME=HEX: until the next call, or the end of the test.
misbehave() {
	"$here/misbehave" "$1" || skip "needs the model"
	# shellcheck disable=SC2064 # The name is wanted now.
	trap "'$here/misbehave' ${1%=*}=0; [ ! -e /sys/module/rpmu ] || rmmod rpmu" EXIT
}

behave() {
	"$here/misbehave" "$1=0"
}

only_on() {
	[[ $pmu = $1* ]] || skip "needs a PMU called $1"
}

# statistic NAME: its sum over the PMUs, since any of them may claim a late NMI.
statistic() {
	awk -v name="$1" 'NR == 1 { while ($(++i) != name); next } { sum += $i } END { print sum }' \
		/sys/kernel/debug/rpmu/stats
}

# is_rationed PATTERN BEGAN: the log has at most ten such lines for each five seconds since BEGAN.
is_rationed() {
	local lines
	lines=$(grep -c "$1" <<<"$log")
	echo "$lines messages, $(statistic spurious) faults"
	[ "$lines" -le $((10 * ((SECONDS - $2) / 5 + 2))) ]
}

# leaves_no_trace COMMAND...: afterwards the built-in driver and its registers are as before.
leaves_no_trace() {
	local before
	before=$(pmu_types && "$here/registers")
	"$@"
	diff <(echo "$before") <(pmu_types && "$here/registers")
	[ "$(driver_of "$pmu")" = builtin ]
}

# is_refused FAULT ERROR PATTERN
is_refused() {
	misbehave "$1"
	refuses_to_load "$2" "$3"
	behave "${1%=*}"
}

late_nmis_are_claimed() {
	local seed
	misbehave late-nmis=1
	modprobe -a rpmu rpmu_unknown_nmi_test
	# Whether a stop falls between an overflow and its NMI depends on the timer ticks too.
	for seed in {1..20}; do
		with_sample_rate 500 "$here/fuzz" "$seed" 400
		[ "$(statistic late)" = 0 ] || break
	done
	"$here/can_record" "$pmu"
	[ "$(statistic late)" -gt 0 ]
	[ "$(statistic spurious)" = 0 ]
	grep -x 0 /sys/module/rpmu_unknown_nmi_test/parameters/seen
	rmmod rpmu_unknown_nmi_test
}

# tools/vm/run must have been told to expect them.
spurious_nmis_make_no_samples() {
	local expected samples
	modprobe rpmu
	"$here/can_record" "$pmu"
	expected=$("$here/can_record" "$pmu" --count)
	misbehave spurious-nmis=2
	samples=$("$here/can_record" "$pmu" --count)
	echo "$samples samples, against $expected; $(statistic late) NMIs had no cause"
	[ "$(statistic late)" -gt 5 ]
	[ "$samples" -gt $((expected / 2)) ]
}

a_stuck_status_bit_is_reported() {
	local began=$SECONDS
	misbehave stuck-status=0x100000001
	modprobe rpmu
	if [ "$pmu" = ibs_op ]; then
		# Only throttling ends the run of NMIs. The unit then stays off.
		logs "$pmu: a status bit will not clear" with_sample_rate 500 fails_with '' "$here/can_record" "$pmu"
		[ "$("$here/can_record" "$pmu" --count || true)" = 0 ]
	else
		logs "$pmu: a status bit will not clear" "$here/can_record" "$pmu" >/dev/null
		[ "$(statistic spurious)" -gt 50 ]
	fi
	is_rationed 'will not clear' $began
}

a_faulting_register_is_refused() {
	local msr registers=(0x38e 0x38f 0x390 0x38d)
	[ "$pmu" != ibs_op ] || registers=(0xc0011030 0xc0011033 0xc0011037 0xc001103b)
	for msr in "${registers[@]}"; do
		leaves_no_trace is_refused "faulting-msr=$msr" 'No such device' "MSR $msr faults"
	done
	"$here/can_record" "$pmu"
}

a_faulting_lbr_is_left_out() {
	only_on cpu
	misbehave faulting-msr=0x151f
	logs "the LBR's registers fault" modprobe rpmu
	[ ! -e "$PMUS/$pmu/caps/branches" ]
	"$here/can_record" "$pmu"
}

a_bad_apic_entry_is_refused() {
	only_on ibs
	leaves_no_trace is_refused ibs-control=0x1 'Invalid argument' 'given IBS no interrupt'
	leaves_no_trace is_refused faulting-msr=0xc001103a 'Invalid argument' 'given IBS no interrupt'
	leaves_no_trace is_refused ibs-control=0x10f 'Invalid argument' 'entry 15, which is missing or taken'
	leaves_no_trace is_refused ibs-control=0x101 'resource busy' 'entry 1, which is missing or taken'
	"$here/can_record" "$pmu"
}

# Whatever loads must then touch no register that faults, which the kernel's log would show.
contradictory_cpuid_is_refused_or_harmless() {
	local seed refusals=0 seeds=${SEEDS:-3}
	for seed in $(seq "$seeds"); do
		misbehave "scrambled-cpuid=$seed"
		if modprobe rpmu 2>/dev/null; then
			with_sample_rate 500 "$here/fuzz" "$seed" 100 >/dev/null || [ $? = 3 ]
			rmmod rpmu
		else
			refusals=$((refusals + 1))
		fi
	done
	behave scrambled-cpuid
	echo "$refusals of $seeds were refused"
	"$here/can_record" "$pmu"
}

# The fuzzer comes second: on a hybrid it can spend the ration of messages on the other PMU.
take_records() {
	"$here/can_record" "$pmu:p" || true
	with_sample_rate 500 "$here/fuzz" 2 500 --ordinary
}

malformed_records_are_reported() {
	local began=$SECONDS
	only_on cpu
	misbehave malformed-pebs=3
	modprobe rpmu
	logs "$pmu: a record is malformed" take_records
	is_rationed 'is malformed' $began
	behave malformed-pebs
	"$here/can_record" "$pmu:p"
}

[ $# = 0 ] || run_tests "$@"
tests=(late_nmis_are_claimed a_stuck_status_bit_is_reported a_faulting_register_is_refused)
if [ "$pmu" = ibs_op ]; then
	tests+=(a_bad_apic_entry_is_refused)
else
	tests+=(a_faulting_lbr_is_left_out malformed_records_are_reported)
fi
run_tests "${tests[@]}" contradictory_cpuid_is_refused_or_harmless
