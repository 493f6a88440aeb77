#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The sample PMU, which needs no special hardware. Start with rpmu loaded.
# Needs samples/workloads on the PATH.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$(mktemp -d)" || exit
modprobe rpmu_clock
trap 'rmmod rpmu_clock' EXIT

perf_records_its_samples() {
	record -e rpmu_clock/nanoseconds/u -c 2000000 branches 2000
	perf script -F ip,sym | awk '
		{ all++ } /_loop/ { loops++ } $1 ~ /^ffff/ { kernel++ }
		END { print loops, "of", all; exit !(loops > 20 && loops > all / 2 && !kernel) }'
}

it_counts_the_time_that_a_task_runs() {
	perf stat -x, -o counts -e rpmu_clock/nanoseconds/,task-clock branches 500
	awk -F, '/rpmu_clock/ { ours = $1; running = $4 }
		END { print ours, "of", running; exit !(ours > 0.9 * running && ours < 1.1 * running) }' counts
}

it_works_on_a_cpu_that_came_back() {
	local online=/sys/devices/system/cpu/cpu1/online
	[ -w $online ] || skip "needs a second CPU"
	record -a -e rpmu_clock// -c 5000000 sh -c "echo 0 >$online && echo 1 >$online"
	record -C 1 -e rpmu_clock// -c 2000000 taskset -c 1 branches 500
	perf script -F ip,sym >listing
	grep -q _loop listing
}

run_tests perf_records_its_samples it_counts_the_time_that_a_task_runs it_works_on_a_cpu_that_came_back
