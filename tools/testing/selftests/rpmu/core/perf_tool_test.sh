#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# perf_tool_test.sh [ibs|lbr|TEST...]: the stock perf tool, whichever driver is behind it.
# Needs samples/workloads on the PATH.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$(mktemp -d)" || exit

# How perf marks a branch counter that has saturated, and what it puts beside the guessing branch.
# Under either driver, the perf of Linux 6.12 has no such mark, and annotates only with cycles.
saturated='[+]' annotation='A=[23]\+,B=1'
[[ $(perf --version) != *' 6.12'* ]] || saturated='' annotation='[0-9]\.[0-9]{2} +[0-9]+'

needs_ibs() {
	[ -e "$PMUS/ibs_op/format/l3missonly" ] || skip "needs the IBS of Zen 4"
}

needs_branch_counters() {
	needs_intel
	[ -e "$PMUS/$core/caps/branch_counter_nr" ] || skip "needs branch counters"
}

needs_intel() {
	core=$(core_pmu)
	[ -e "$PMUS/$core/caps/branches" ] || skip "needs an Intel CPU with an LBR"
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

# The built-in driver refuses each of these.
user_code_is_sampled_without_swfilt() {
	local event
	[ "$(driver_of ibs_op)" = rpmu ] || skip "needs rpmu's IBS"
	perf mem record -U -- --quiet -o mem.data -c 50000 cache-misses 1
	perf c2c record -u -- --quiet -o c2c.data -c 50000 cache-misses 1
	perf record -e cycles:up --quiet -o precise.data -c 50000 cache-misses 1
	# shellcheck disable=SC2064 # The old value is wanted.
	trap "sysctl -q kernel.perf_event_paranoid=$(sysctl -n kernel.perf_event_paranoid)" EXIT
	sysctl -q kernel.perf_event_paranoid=2
	chmod 777 .
	for event in l3missonly=1 op-dram-loads; do
		setpriv --reuid 65534 env HOME=/ perf record -e ibs_op/$event/ --quiet --no-buildid \
			-o $event.data -c 50000 cache-misses 1
	done
	for event in mem c2c precise l3missonly=1 op-dram-loads; do
		perf script --force -i $event.data -F ip,sym |
			awk '/missing_loop/ { found++ } /^ *ffff/ { kernel++ } END { exit !found || kernel }'
	done
}

refused_terms_are_explained_once() {
	[ "$(driver_of ibs_op)" = rpmu ] || skip "needs rpmu's IBS"
	logs 'rpmu: refused an ibs_op event: only loads have a latency' \
		fails_with . record -e ibs_op/store_filter=1,min_latency=5/ true
	[ "$(grep -c refused <<<"$log")" = 1 ]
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
	# One branch that was predicted, and four of which the last was not. On a hybrid, perf's
	# letters depend on the kind of core that the workload ran on.
	grep -qE 'br_cntr: [AC]\s.*PRED' listing
	grep -qE "br_cntr: (AAA${saturated}B|CCC${saturated}D)" listing
}

# On a hybrid, the workload runs on each kind of core in turn.
precise_branch_counters_are_shown_by_every_report() {
	local cpus pmu workload=(branches 4)
	needs_branch_counters
	cpus=$(cat "$PMUS"/cpu_*/cpus 2>/dev/null | sed 's/[-,].*//' | xargs)
	# With ":S", the perf of Linux 6.12 does not follow children.
	[ -z "$cpus" ] || workload=(sh -c "for cpu in $cpus; do taskset -c \$cpu branches 4; done")
	record -e '{branch-instructions:ppp,branch-misses}:S' -j any,counter -c 10007 "${workload[@]}"
	perf script -F +brstackinsn,+brcntr >listing
	for pmu in "$PMUS"/cpu*; do
		# perf letters the events of all groups in one sequence.
		awk -v pmu="${pmu##*/}/" -v counts="br_cntr: (AAA${saturated}B|CCC${saturated}D)" '
			/^ *[a-z]+ +[0-9]+ / { ours = pmu == "cpu/" || index($0, pmu) }
			ours && $0 ~ counts { found = 1 } END { exit !found }' listing
	done
	perf report -D 2>/dev/null >dump
	grep -q 'branch stack counters: nr:32 (counter width: 2 max counter nr:4)' dump
	grep -qE '^\.+ +[0-9]+: 0+7$' dump
	perf annotate --stdio2 -v --symbol guessing_loop >listing 2>&1
	grep -qE "$annotation .* jne" listing
}

intel_mem_reports_the_level() {
	needs_intel
	perf mem record -- --quiet -o perf.data -c 500 cache-misses 5
	perf mem report --stdio --sort mem,sym >listing
	grep -qE 'RAM hit.*missing_loop' listing
}

call_graphs_come_from_the_lbr() {
	needs_intel
	record --call-graph lbr -e cycles:u -c 50000 branches 4
	perf script -F ip,sym >listing
	grep -A2 counted_loop listing | grep -qw main
}

plain_branch_stacks_are_recorded() {
	needs_intel
	record -b -e cycles:u -c 50000 branches 10
	perf script -F brstacksym >listing
	grep -q 'counted_loop+0x[0-9a-f]*/counted_loop+0x[0-9a-f]*/P' listing
}

# Only counted_loop has a load in every three instructions. Without the ratio, all loops are sampled.
ratio_to_prev_samples_only_the_dense_loop() {
	local term
	[ -e "$PMUS/cpu/format/acr_mask" ] || skip "needs auto counter reload, and no hybrid"
	for term in ratio-to-prev=3.0 period=1000000; do
		record -e "{cpu/event=0xd0,umask=0x81,period=1000/u,cpu/instructions,$term/u}" \
			sh -c 'branches 5; cache-misses 1'
		perf script -F ip,sym | awk -v term=$term '
			/counted_loop/ { dense++ } /(missing|hitting)_loop/ { sparse++ }
			END { print dense, sparse; exit !(dense > 100 && (term ~ /ratio/ ? sparse <= 5 : sparse > 50)) }'
	done
}

plain_stat_and_record_work() {
	needs_intel
	perf stat -o counts branches 1
	grep -qE '[0-9]{5}.*[ /]instructions' counts
	record -c 100000 branches 10
	perf script -F ip,sym >listing
	grep -q counted_loop listing
}

ibs=(l3missonly_finds_the_missing_loop mem_reports_the_level c2c_counts_the_loads top_shows_the_loop)
lbr=(branch_counters_are_shown_for_each_branch precise_branch_counters_are_shown_by_every_report
	intel_mem_reports_the_level call_graphs_come_from_the_lbr plain_branch_stacks_are_recorded
	plain_stat_and_record_work)
case ${1:-} in
ibs) run_tests "${ibs[@]}" ;;
lbr) run_tests "${lbr[@]}" ;;
'') run_tests "${ibs[@]}" user_code_is_sampled_without_swfilt refused_terms_are_explained_once "${lbr[@]}" \
	ratio_to_prev_samples_only_the_dense_loop ;;
*) run_tests "$@" ;;
esac
