#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# kvm_test.sh: KVM's mediated PMU, which modules/kvm-intel.c plays. Start with rpmu unloaded.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

pmu=$(core_pmu)

a_mediated_pmu_and_host_events_exclude_each_other() {
	local driver
	trap 'rmmod kvm_intel rpmu 2>/dev/null || true' EXIT
	for driver in builtin rpmu; do
		[ $driver = builtin ] || modprobe rpmu
		hold_event "$pmu"
		fails_with 'resource busy' modprobe kvm_intel mediated=1
		drop_event
		modprobe kvm_intel mediated=1
		"$here/guests_test" -t a_mediated_guest_has_the_counters_to_itself -t the_host_counts_on_after_an_exit |
			grep 'pass:2 fail:0'
		rmmod kvm_intel
		"$here/can_record" "$pmu"
	done
}

kvm_can_load_beside_any_event() {
	trap 'rmmod kvm_intel rpmu 2>/dev/null || true' EXIT
	modprobe rpmu
	hold_event "$pmu:p:H"
	modprobe kvm_intel
	echo 1 >/sys/module/kvm_intel/parameters/enter
	drop_event
}

run_tests a_mediated_pmu_and_host_events_exclude_each_other kvm_can_load_beside_any_event
