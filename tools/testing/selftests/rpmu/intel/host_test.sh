#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# host_test.sh [TEST...]: loading rpmu on an Intel host with its watchdog on and KVM loaded must take
# nothing away. Start with rpmu unloaded. Needs samples/workloads on the PATH.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$(mktemp -d)" || exit
core=$(core_pmu)

be_a_default_host() {
	trap 'sysctl -q kernel.{nmi_watchdog=0,watchdog_cpumask=0-1}; rmmod kvm_intel rpmu 2>/dev/null || true' EXIT
	modprobe kvm_intel
	sysctl -q kernel.nmi_watchdog=1
}

# under_both COMMAND...: its workload is to run on CPU 0. The model slows a CPU down twentyfold while a
# counter runs, so perf itself gets one that the watchdog leaves alone.
under_both() {
	sysctl -q kernel.watchdog_cpumask=0
	taskset --pid 2 $BASHPID >/dev/null
	be_a_default_host
	"$@"
	modprobe rpmu
	"$@"
}

# Each file with its mode and contents. A number is written in one way, and a zero mask is left out.
tree() {
	local file text
	cd $PMUS
	for file in */{type,cpus,rdpmc,freeze_on_smi} */{caps,events,format}/*; do
		[ ! -f "$file" ] || { read -r text <"$file" || true; echo "$file $text"; }
	done | sed -E 's/0x0*([0-9a-f])/0x\1/g; s/,umask=0x0\b//' | sort
	find -L . -maxdepth 3 -type f ! -path '*/subsystem/*' -printf '%p %m\n' 2>/dev/null | sort || true
}

the_tree_loses_nothing() {
	be_a_default_host
	(tree) >before
	modprobe rpmu
	(tree) >during
	rmmod rpmu
	(tree) >after
	diff before <(grep -v caps/driver during)
	diff before after
}

watchdog_is_counting() {
	local cpu
	[ "$(sysctl -n kernel.nmi_watchdog)" = 1 ]
	for ((cpu = 0; cpu < $(nproc); cpu++)); do
		"$here/registers" $cpu | grep -qx '0x38d 0xb0'
	done
}

the_watchdog_goes_with_the_pmu() {
	be_a_default_host
	hold_event "$core"
	refuses_to_load 'resource busy' "$core is in use by can_record \(pid $(pgrep can_record)\): stop"
	drop_event
	watchdog_is_counting
	logs 'without aux-output or PEBS inside KVM guests' modprobe rpmu
	watchdog_is_counting
	grep -q 'general.* rpmu$' /sys/kernel/debug/rpmu/msr_owners
	rmmod rpmu
	watchdog_is_counting

	sysctl -q kernel.nmi_watchdog=0
	modprobe rpmu
	[ "$(sysctl -n kernel.nmi_watchdog)" = 0 ]
	sysctl -q kernel.nmi_watchdog=1
	rmmod rpmu
	watchdog_is_counting
}

mem_record_finds_addresses() {
	perf mem record -- --quiet --no-bpf-event -o perf.data -c 500 taskset -c 0 cache-misses 2
	perf script -F ip,sym,addr | awk '/missing_loop/ { all++; known += $1 != 0 }
		END { print known, "of", all; exit !(all > 50 && known == all) }'
}

mem_record_works() {
	under_both mem_record_finds_addresses
}

# Adds the percentage of slots that retire to $retiring. Interrupts would blur it, and so would the
# moment that the workload spends on a hybrid's small core.
stat_has_topdown() {
	local metric
	perf stat -o counts --all-user -M TopdownL1 taskset -c 0 branches 20
	for metric in retiring bad_speculation frontend_bound backend_bound; do
		grep -qE "[0-9]+\.[0-9]+ +% +tma_$metric" counts || { cat counts && false; }
	done
	retiring+=("$(grep -oP '[0-9]+(?=\.[0-9]+ +% +tma_retiring)' counts | head -n 1)")
}

stat_gives_the_same_topdown() {
	local retiring=()
	[[ $(perf list --raw-dump metricgroup) = *TopdownL1* ]] || skip "perf has no such metrics for this CPU"
	under_both stat_has_topdown
	echo "retiring: ${retiring[*]}"
	[[ ${retiring[0]} -gt 5 && $((retiring[0] - retiring[1])) = ?(-)[0-2] ]]
}

# The built-in driver clears what it has left in a counter when a process that may use rdpmc runs.
the_builtin_drivers_leftovers_disturb_no_count() {
	trap 'rmmod rpmu' EXIT
	"$here/counters_test" -t a_group_must_fit -t more_events_than_counters_take_turns >/dev/null
	modprobe rpmu
	"$here/rdpmc_test" -t fixed_and_general_counters_can_be_read | grep 'pass:1 fail:0'
}

[ $# = 0 ] || run_tests "$@"
run_tests the_tree_loses_nothing the_watchdog_goes_with_the_pmu mem_record_works \
	stat_gives_the_same_topdown the_builtin_drivers_leftovers_disturb_no_count
