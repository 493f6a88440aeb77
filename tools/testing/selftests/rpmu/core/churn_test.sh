#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# churn_test.sh [TEST...]: random events, while CPUs come and go. The verdict is
# mostly the kernel's log. Start with rpmu loaded, and with no profiler running.
#
# FUZZ_CALLS, HOTPLUG_CYCLES and SLEEP_CYCLES say how much to do.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

calls=${FUZZ_CALLS:-2000}
mapfile -t pmus < <(cd "$PMUS" && grep -ls rpmu ./*/caps/driver | cut -d/ -f2)

# The least periods would otherwise leave no time for anything else.
rate=$(</proc/sys/kernel/perf_event_max_sample_rate)
trap 'set_sample_rate $rate' EXIT

# set_up [RATE]
set_up() {
	[ ${#pmus[@]} != 0 ] || skip "needs rpmu to drive a PMU"
	set_sample_rate "${1:-250}"
}

is_unharmed() {
	local pmu
	dmesg | grep -E 'WARNING: (CPU|possible|inconsistent)|cut here|BUG:|unknown reason' && return 1
	set_sample_rate "$rate"
	for pmu in "${pmus[@]}"; do
		"$here/can_record" "$pmu"
	done
}

# while_fuzzing CALLS COMMAND...: runs one short fuzzer after another until COMMAND has finished.
while_fuzzing() {
	local seed=0
	"${@:2}" &
	while kill -0 $! 2>/dev/null; do
		# Status 3 says that no event could be opened.
		"$here/fuzz" $((++seed)) "$1" >/dev/null || [ $? = 3 ]
	done
	wait $!
	echo "$seed runs of the fuzzer meanwhile"
}

random_calls() {
	set_up
	"$here/fuzz" 1 $((calls / 2))
	is_unharmed
}

random_calls_show_an_ordinary_user_no_address() {
	set_up
	"$here/fuzz" 2 $((calls / 2)) --ordinary
	is_unharmed
}

cycle_cpu() {
	for _ in $(seq "${HOTPLUG_CYCLES:-5}"); do
		echo 0 >"$1"
		echo 1 >"$1"
	done
	echo "${HOTPLUG_CYCLES:-5} hotplug cycles"
}

a_cpu_comes_and_goes() {
	local online=/sys/devices/system/cpu/cpu1/online
	set_up
	[ -w $online ] || skip "needs a second CPU"
	while_fuzzing 200 cycle_cpu $online
	is_unharmed
}

cycle_sleep() {
	for _ in $(seq "${SLEEP_CYCLES:-2}"); do
		sleep-and-wake
	done
	echo "${SLEEP_CYCLES:-2} sleep cycles"
}

the_system_sleeps() {
	set_up
	command -v sleep-and-wake >/dev/null || skip "needs tools/vm/run to wake the machine"
	while_fuzzing 100 cycle_sleep
	is_unharmed
}

the_statistics_count_each_sample() {
	local stats=/sys/kernel/debug/rpmu/stats before after
	set_up "$rate"
	before=$(awk -v pmu="${pmus[0]}" '$1 == pmu { print $2 }' $stats)
	after=$("$here/can_record" "${pmus[0]}" --count)
	cat $stats
	grep -qE "^${pmus[0]} +$((before + after)) " $stats
}

[ $# = 0 ] || run_tests "$@"
run_tests random_calls random_calls_show_an_ordinary_user_no_address a_cpu_comes_and_goes \
	the_system_sleeps the_statistics_count_each_sample
