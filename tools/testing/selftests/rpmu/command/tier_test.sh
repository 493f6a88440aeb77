#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# tier_test.sh [TEST...]: "rpmu tier", on the model with a second node. Each test waits for a state,
# never for a time, so a slow host changes no result.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/memory.sh
. "$(dirname "$0")/memory.sh"

# serve OPTION...: runs the service as $service, on any $SERVICE_CPUS, with its reports in tier.json.
serve() {
	rm -f tier.json
	${SERVICE_CPUS:+taskset -c "$SERVICE_CPUS"} rpmu tier --cpu-budget 50 --json "$@" >tier.json 2>errors &
	service=$!
}

reports() {
	grep -qsE -- "$1" <(tail -n 1 tier.json 2>&1)
}

# Each EXPRESSION must be true of the list "all", which has the reports so far.
all_hold() {
	echo "{\"all\": [$(grep '}$' tier.json | paste -sd,)]}" >all.json
	holds all.json "$@"
}

# By its own account, hot-set has seven eighths of its 2,048 hot pages on the fast node.
has_found_the_hot_set() {
	local lines
	lines=$(wc -l <workload.out)
	kill -USR2 "$workload"
	eventually awk -v lines="$lines" 'END { exit NR == lines }' workload.out
	awk -v lines="$lines" 'NR > lines && /^node 0 / { hot = $4 } END { exit hot < 1792 }' workload.out
}

# follows KIND: keeps within its capacity, before and after the hot set moves.
follows() {
	local reports
	start_until_ready hot-set "$1" 64
	serve -p "$workload" --capacity 14M
	eventually reports '"tier":"slow","bytes":[0-9]{8}'
	eventually has_found_the_hot_set
	reports=$(wc -l <tier.json)
	kill -USR1 "$workload"
	eventually has_found_the_hot_set
	eventually reports '"tier":"fast","bytes":[0-9]+,"miss_share":0\.[89][0-9]*,"mean_latency":[23].*"mean_latency":[45]'
	finish
	wait "$service"
	all_hold "max(r['nodes'][0]['bytes'] for r in all[$reports:]) <= 14 << 20" \
		"sum(r['promoted_bytes'] for r in all) >= 2 << 20"
	awk '/^node 0 / && $4 + $7 > 3584 { exit 1 }' workload.out
}

follows_huge_pages_without_splitting_them() {
	local splits
	needs_two_nodes
	splits=$(vmstat_of thp_split_page)
	follows huge
	[ "$(vmstat_of thp_split_page)" = "$splits" ]
}

# It has no latency to report.
prefers_the_memory_profiler() {
	needs_two_nodes
	[ -e "$PMUS/ibs_mprof" ] || skip "needs Zen 6, and rpmu with memory_profiler=1"
	start_until_ready hot-set huge 64
	serve -p "$workload" --capacity 14M
	eventually reports '"tier":"slow","bytes":[0-9]{8}'
	kill -USR1 "$workload"
	eventually has_found_the_hot_set
	grep -q 'ibs_mprof.* rpmu$' /sys/kernel/debug/rpmu/msr_owners
	! grep -q 'ibs_op.* rpmu$' /sys/kernel/debug/rpmu/msr_owners || false
	finish
	wait "$service"
	all_hold "all[-1]['pmus'] == ['ibs_mprof']" "sum(r['promoted_bytes'] for r in all) >= 2 << 20"
}

follows_hugetlb_pages() {
	needs_two_nodes
	with_setting $FAST_POOL 32
	follows hugetlb
}

follows_scattered_small_pages() {
	needs_two_nodes
	follows skewed
}

# The default capacity is what the node has room for.
promotes_into_free_memory_and_can_be_killed() {
	fill_the_fast_node
	start_until_ready hot-set huge 64
	echo 0 >$FAST_POOL
	serve -p "$workload"
	eventually test -s tier.json
	eventually has_found_the_hot_set
	kill -KILL "$service"
	finish
	all_hold "all[-1]['capacity_bytes'] > 512 << 20" "not any(r['demoted_bytes'] for r in all)"
}

respects_a_binding_and_moves_shared_pages_only_if_asked() {
	needs_two_nodes
	start_until_ready hot-pages 32 0
	serve -p "$workload" --capacity 4M
	eventually reports '"policy":33554432'
	[ "$(pages_on 1)" = 0 ]
	finish
	wait "$service"

	start_until_ready "$here/misser" forked
	serve -p "$workload" --capacity 4M
	eventually reports '"shared":[0-9]{8}'
	[ "$(pages_on 1)" = 0 ]
	kill "$service"
	wait "$service"
	serve -p "$workload" --capacity 4M --shared
	eventually reports '"tier":"slow","bytes":[0-9]{8}'
	# numa_maps leaves out a page that is on its way, and pages_on then overlooks its mapping.
	kill "$service"
	wait "$service"
	[ "$(pages_on 1)" -gt 0 ]
}

serves_a_cgroup_within_its_cpuset_until_it_is_empty() {
	local group=/sys/fs/cgroup/tiered
	needs_two_nodes
	echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
	mkdir -p $group/inner
	afterwards "rmdir $group/inner $group"
	echo 0 >$group/cpuset.mems
	start_until_ready sh -c "echo 0 >$group/inner/cgroup.procs; exec hot-set huge 64"
	serve --cgroup tiered/ $group/inner --capacity 14M --prometheus tier.prom
	eventually reports '"cpuset":[0-9]{8}'
	[ "$(pages_on 1)" = 0 ]
	echo 0-1 >$group/cpuset.mems
	eventually reports '"tier":"slow","bytes":[0-9]{8}'
	eventually has_found_the_hot_set
	finish
	wait "$service"
	says tier.prom '^# TYPE rpmu_tier_demoted_bytes_total counter$' '^rpmu_tier_demoted_bytes_total [0-9]{8,}$' \
		'^rpmu_tier_not_moved_bytes_total\{reason="cpuset"\} [1-9]' '^rpmu_tier_held_bytes\{node="1",tier="slow"\} '
}

stops_if_the_slow_node_is_no_slower() {
	needs_two_nodes
	start_until_ready hot-set skewed 32
	# With no samples yet of the node that is said to be fast, it tries that one.
	serve -p "$workload" --fast 1 --slow 0 --capacity 16M
	eventually reports '"state":"no_slower"'
	[ "$(pages_on 1)" -le 4096 ]
}

a_dry_run_moves_nothing_and_a_terminal_gets_a_live_view() {
	needs_two_nodes
	start_until_ready hot-set huge 64
	python3 -ISc 'import os, pty, sys; seen = []; sys.exit(pty.spawn(sys.argv[1:], lambda fd: (data := os.read(fd, 65536), b"demote 5" in data and not seen and seen.append(os.write(fd, b"\3")))[0]) > 0)' \
		rpmu tier -p "$workload" --capacity 12M --cpu-budget 50% --dry-run >screen
	says screen $'\e\\[\\?1049h' $'\e\\[\\?1049l.*rpmu tier, ' ' 0 fast +6[45]' 'would demote 5[2-5]'
	rpmu tier -a -d 1 --dry-run >log
	says log '^[0-9]+ s: learning; node 0 [0-9.]+M, .*; node 1 .*; would promote .*; period [0-9]+, [0-9.]+% CPU'
	[ "$(pages_on 1)" = 0 ]
}

bad_input_names_the_remedy() {
	needs_two_nodes
	fails_with 'no node 9 with memory: choose from 0, 1' rpmu tier --slow 9
	fails_with 'no process 4000000' rpmu tier -p 1,4000000
	fails_with 'no cgroup absent' rpmu tier --cgroup absent
	fails_with 'expected a percentage' rpmu tier --cpu-budget 0
	fails_with 'cannot write /absent/file' rpmu tier --prometheus /absent/file
	fails_with 'not a regular file' rpmu tier --prometheus /dev/null
	fails_with 'as root' as_nobody rpmu tier
	sysctl -q kernel.numa_balancing=1
	rpmu tier -p 1 -d 100ms 2>errors
	says errors 'warning: .*NUMA balancing'
}

[ $# = 0 ] || run_tests "$@"
run_tests \
	follows_huge_pages_without_splitting_them \
	prefers_the_memory_profiler \
	follows_hugetlb_pages \
	follows_scattered_small_pages \
	promotes_into_free_memory_and_can_be_killed \
	respects_a_binding_and_moves_shared_pages_only_if_asked \
	serves_a_cgroup_within_its_cpuset_until_it_is_empty \
	stops_if_the_slow_node_is_no_slower \
	a_dry_run_moves_nothing_and_a_terminal_gets_a_live_view \
	bad_input_names_the_remedy
