#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# perf_tool_test.sh [ibs|lbr]: the stock perf tool, whichever driver is behind it.
# Needs samples/workloads on the PATH.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$(mktemp -d)" || exit

record() {
	perf record --quiet --no-bpf-event --no-buildid --output perf.data "$@"
}

needs_ibs() {
	[ -e "$PMUS/ibs_op/format/l3missonly" ] || skip "needs the IBS of Zen 4"
}

needs_branch_counters() {
	[ -e "$PMUS/cpu/caps/branch_counter_nr" ] || skip "needs branch counters"
}

l3missonly_finds_the_missing_loop() {
	needs_ibs
	record -a -e ibs_op/l3missonly=1/ --raw-samples -c 200000 cache-misses 30
	perf script --comms cache-misses -F ip,sym | awk '
		{ all++ } /missing_loop/ { missing++ }
		END { print missing, "of", all; exit !(all > 1000 && missing >= 0.95 * all) }'
	perf report -D 2>/dev/null >dump
	grep -q 'ibs_op_ctl:.*L3MissOnly 1 En 1 Val 1' dump
	grep -q 'ibs_op_data2:.*DataSrc 3=DRAM' dump
}

mem_reports_the_level() {
	needs_ibs
	perf mem record -- --quiet -o perf.data -c 50000 cache-misses 5
	perf mem report --stdio --sort mem,sym >listing
	grep -qE 'RAM hit.*missing_loop' listing
	grep -qE 'L1 hit.*hitting_loop' listing
}

c2c_counts_the_loads() {
	needs_ibs
	perf c2c record -- --quiet -o perf.data -c 50000 cache-misses 5
	perf c2c report --stdio --stats >listing
	grep -qE 'Load Local DRAM +: +[0-9]{3,}' listing
}

top_shows_the_loop() {
	needs_ibs
	cache-misses 100000 &
	timeout 120 perf top --stdio -e ibs_op// -c 500000 -d 1 -p $! </dev/null >listing 2>&1 &
	local status=1
	for _ in {1..120}; do
		grep -q missing_loop listing && status=0 && break
		sleep 1
	done
	# shellcheck disable=SC2046 # One word for each job.
	kill $(jobs -p)
	wait
	return $status
}

branch_counters_are_shown_for_each_branch() {
	needs_branch_counters
	record -e '{branch-instructions,branch-misses}' -j any,counter -c 20011 branches 10
	perf script -F ip,brstackinsn,brcntr >listing
	# One branch that was predicted, and four of which the last was not.
	grep -q 'br_cntr: A .*PRED' listing
	grep -q 'br_cntr: AAA+B' listing
}

plain_branch_stacks_are_recorded() {
	needs_branch_counters
	record -b -e cycles:u -c 50000 branches 10
	perf script -F brstacksym >listing
	grep -q 'counted_loop+0x[0-9a-f]*/counted_loop+0x[0-9a-f]*/P' listing
}

plain_stat_and_record_work() {
	needs_branch_counters
	perf stat -o counts branches 1
	grep -qE '[0-9]{6}.* instructions' counts
	record -c 100000 branches 10
	perf script -F ip,sym >listing
	grep -q counted_loop listing
}

ibs=(l3missonly_finds_the_missing_loop mem_reports_the_level c2c_counts_the_loads top_shows_the_loop)
lbr=(branch_counters_are_shown_for_each_branch plain_branch_stacks_are_recorded plain_stat_and_record_work)
case ${1:-} in
ibs) run_tests "${ibs[@]}" ;;
lbr) run_tests "${lbr[@]}" ;;
*) run_tests "${ibs[@]}" "${lbr[@]}" ;;
esac
