#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# module_test.sh [TEST...]: loading and unloading rpmu.
# Start with it unloaded, and with no profiler running.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

case $(main_pmu) in
ibs_op) pmus=(ibs_op ibs_fetch) own=ibs other=intel ;;
cpu_core) pmus=(cpu_core cpu_atom) own=intel other=ibs ;;
cpu) pmus=(cpu) own=intel other=ibs ;;
esac
has_builtin=$([ -e "$PMUS/${pmus[0]}" ] && echo yes)

needs_hardware() {
	grep -qwE 'ibs|arch_lbr' /proc/cpuinfo || skip "needs IBS or the architectural LBR"
}

needs_builtin() {
	needs_hardware
	[ -n "$has_builtin" ] || skip "the built-in driver is switched off"
}

all_record_through() {
	local pmu
	for pmu in "${pmus[@]}"; do
		[ "$(driver_of "$pmu")" = "$1" ]
		"$here/can_record" "$pmu"
		[ "$own" = ibs ] || "$here/can_record" "$pmu:p"
	done
}

pmu_files() {
	(cd "$PMUS" && find ./*/ -type f | sort)
}

takes_the_names_and_numbers_and_hands_them_back() {
	local before
	needs_builtin
	before=$(pmu_types)
	for _ in 1 2; do
		modprobe rpmu
		[ "$(pmu_types)" = "$before" ]
		all_record_through rpmu
		rmmod rpmu
		[ "$(pmu_types)" = "$before" ]
		all_record_through builtin
	done
}

# A kernel that does not know a hybrid has one generic PMU for it. Run this only there.
a_generic_pmu_gives_way_to_those_of_a_hybrid() {
	local before
	before=$(pmu_types)
	hold_event cpu
	refuses_to_load 'resource busy' 'cpu is in use by can_record'
	drop_event
	modprobe rpmu
	[ ! -e "$PMUS/cpu" ]
	pmus=(cpu_core cpu_atom)
	all_record_through rpmu
	rmmod rpmu
	[ "$(pmu_types)" = "$before" ]
	"$here/can_record" cpu
}

registers_where_there_is_no_builtin_driver() {
	needs_hardware
	[ -z "$has_builtin" ] || skip "needs the built-in driver in initcall_blacklist"
	for _ in 1 2; do
		modprobe rpmu
		all_record_through rpmu
		rmmod rpmu
		[ ! -e "$PMUS/${pmus[0]}" ]
	done
}

parameters_leave_a_side_alone() {
	needs_builtin
	modprobe rpmu "$own=0"
	all_record_through builtin
	rmmod rpmu
	modprobe rpmu "$other=0"
	all_record_through rpmu
	rmmod rpmu
}

no_file_goes() {
	local before
	needs_builtin
	before=$(pmu_files)
	modprobe rpmu
	[ -z "$(comm -23 - <(pmu_files) <<<"$before" | tee /dev/stderr)" ]
	rmmod rpmu
}

the_memory_profiler_is_driven_only_if_asked() {
	local ibs online=/sys/devices/system/cpu/cpu1/online
	needs_builtin
	modprobe rpmu
	[ ! -e "$PMUS/ibs_mprof" ]
	rmmod rpmu
	# Zen 6 is the first to have this term, and the profiler.
	if [ ! -e "$PMUS/ibs_op/format/strmst" ]; then
		logs 'memory_profiler does nothing here' modprobe rpmu memory_profiler=1
		all_record_through rpmu
		rmmod rpmu
		return
	fi
	cd "$(mktemp -d)"
	for ibs in 0 1; do
		modprobe rpmu ibs=$ibs memory_profiler=1
		echo 0 >$online
		echo 1 >$online
		"$here/can_record" ibs_mprof
		record -e ibs_mprof/l3missonly=1/u -c 4096 -d taskset -c 1 cache-misses 2
		[ "$(perf script -F addr | sort -u | wc -l)" -gt 20 ]
		"$here/can_record" ibs_op
		rmmod rpmu
		[ ! -e "$PMUS/ibs_mprof" ]
	done
	all_record_through builtin
}

a_pmu_in_use_is_not_taken() {
	local before
	needs_builtin
	before=$(pmu_types)
	# On the last of the PMUs, so that the takeover fails part way.
	hold_event "${pmus[-1]}"
	refuses_to_load 'resource busy' "${pmus[-1]} is in use by can_record \(pid $(pgrep can_record)\): stop perf"
	drop_event
	[ "$(pmu_types)" = "$before" ]
	all_record_through builtin
}

an_open_event_keeps_the_module_loaded() {
	needs_hardware
	modprobe rpmu
	hold_event "${pmus[-1]}"
	fails_with 'in use' rmmod rpmu
	drop_event
	rmmod rpmu
}

# Each PMU that leaves lets a rival register, and one more does so while rpmu is loaded.
no_other_pmu_gets_a_number_that_is_set_aside() {
	local before number numbers
	needs_builtin
	modprobe rpmu_rival_test
	before=$(pmu_types)
	logs '' with_a_new_pmu_under_rpmu >/dev/null
	mapfile -t numbers < <(grep -oP 'got number \K.*' <<<"$log")
	for number in "${numbers[@]}"; do
		fails_with '^0$' grep -c ":$number\$" <<<"$before"
	done
	[ "$(pmu_types)" = "$before" ]
	rmmod rpmu_rival_test
}

with_a_new_pmu_under_rpmu() {
	modprobe -a rpmu rpmu_clock
	echo "got number $(<"$PMUS/rpmu_clock/type")" >/dev/kmsg
	rmmod rpmu_clock rpmu
}

needs_a_small_core() {
	[ "$(cat "$PMUS/cpu_atom/cpus" 2>&1)" = 1 ] || skip "needs a hybrid with two CPUs"
	online=/sys/devices/system/cpu/cpu1/online
}

small_core_files() {
	(cd "$PMUS/cpu_atom" && grep -rs . caps events format | sort)
}

offline_small_cores_get_their_builtin_pmu_back_whole() {
	local before
	needs_a_small_core
	before=$(small_core_files)
	modprobe rpmu
	echo 0 >$online
	rmmod rpmu
	echo 1 >$online
	diff <(echo "$before") <(small_core_files)
}

small_cores_that_are_offline_at_load_get_a_pmu() {
	local expected
	needs_a_small_core
	modprobe rpmu
	expected=$(small_core_files)
	rmmod rpmu
	echo 0 >$online
	modprobe rpmu
	sysctl -q kernel.nmi_watchdog=1
	echo 1 >$online
	the_watchdog_counts_on_the_second_cpu
	diff <(echo "$expected") <(small_core_files)
	all_record_through rpmu
	"$here/can_record" cpu_atom:b
	rmmod rpmu
}

# Switches it off again.
the_watchdog_counts_on_the_second_cpu() {
	local registers
	registers=$("$here/registers" 1)
	sysctl -q kernel.nmi_watchdog=0
	# The fixed counter for cycles is selected, and enabled.
	grep -qx '0x38d 0xb0' <<<"$registers"
	grep -qx '0x38f 0x200000000' <<<"$registers"
}

the_nmi_watchdog_survives_hotplug() {
	needs_builtin
	[ "$own" = intel ] || skip "the watchdog does not use IBS"
	modprobe rpmu
	sysctl -q kernel.nmi_watchdog=1
	echo 0 >/sys/devices/system/cpu/cpu1/online
	echo 1 >/sys/devices/system/cpu/cpu1/online
	the_watchdog_counts_on_the_second_cpu
	rmmod rpmu
}

a_hybrid_pmu_lists_its_online_cpus() {
	needs_a_small_core
	modprobe rpmu
	echo 0 >$online
	[ "$(cat "$PMUS"/cpu_{core,atom}/cpus)" = 0 ]
	echo 1 >$online
	[ "$(cat "$PMUS"/cpu_{core,atom}/cpus | xargs)" = '0 1' ]
	all_record_through rpmu
	rmmod rpmu
	# The built-in driver itself loses this event's PEBS records after hotplug.
	"$here/can_record" cpu_atom
}

[ $# = 0 ] || run_tests "$@"
run_tests \
	takes_the_names_and_numbers_and_hands_them_back \
	parameters_leave_a_side_alone \
	no_file_goes \
	the_memory_profiler_is_driven_only_if_asked \
	a_pmu_in_use_is_not_taken \
	an_open_event_keeps_the_module_loaded \
	no_other_pmu_gets_a_number_that_is_set_aside \
	a_hybrid_pmu_lists_its_online_cpus \
	offline_small_cores_get_their_builtin_pmu_back_whole \
	small_cores_that_are_offline_at_load_get_a_pmu \
	the_nmi_watchdog_survives_hotplug
