#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# kvm_test.sh [TEST...]: an Intel host with KVM, which modules/kvm-intel.c plays. Start with rpmu
# unloaded.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

pmu=$(core_pmu)

set_up() {
	trap 'rmmod kvm_intel rpmu 2>/dev/null || true' EXIT
	modprobe rpmu
}

a_mediated_pmu_and_host_events_exclude_each_other() {
	local driver
	trap 'rmmod kvm_intel rpmu 2>/dev/null || true' EXIT
	for driver in builtin rpmu; do
		[ $driver = builtin ] || modprobe rpmu
		hold_event "$pmu"
		fails_with 'resource busy' modprobe kvm_intel mediated=1
		drop_event
		modprobe kvm_intel mediated=1
		fails_with 'not supported' "$here/can_record" "$pmu"
		rmmod kvm_intel
		"$here/can_record" "$pmu"
	done
}

exclude_guest_works_while_no_guest_can_run() {
	set_up
	hold_event "$pmu:H"
	logs 'kvm_intel cannot load while' fails_with 'resource busy' modprobe kvm_intel
	drop_event

	modprobe kvm_intel
	logs "no exclude_guest or exclude_host while a KVM guest could run: .*'rmmod kvm_intel'" \
		fails_with 'Invalid argument' "$here/can_record" "$pmu:H"
	"$here/can_record" "$pmu"
}

adaptive_pebs_and_kvm_exclude_each_other() {
	set_up
	hold_event "$pmu:p"
	logs 'kvm_intel cannot load while precise events' fails_with 'resource busy' modprobe kvm_intel
	drop_event

	modprobe kvm_intel
	logs "no precise events while a KVM guest could run: .*'rmmod kvm_intel'" \
		fails_with 'not supported' "$here/can_record" "$pmu:p"
	"$here/can_record" "$pmu"
	rmmod kvm_intel
	"$here/can_record" "$pmu:p"
}

nmis() {
	awk '$1 == "NMI:" { print $2 }' /proc/interrupts
}

# The core labels a sample as the host's or a guest's when it is delivered.
architectural_pebs_does_not_batch_beside_kvm() {
	local before
	set_up
	before=$(nmis)
	"$here/can_record" "$pmu:p"
	[ $(($(nmis) - before)) -lt 10 ]

	# KVM comes after the event has been opened.
	hold_event "$pmu:p"
	modprobe kvm_intel
	before=$(nmis)
	drop_event
	[ $(($(nmis) - before)) -ge 170 ]
}

run_tests a_mediated_pmu_and_host_events_exclude_each_other exclude_guest_works_while_no_guest_can_run "$@"
