#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# hot_test.sh [TEST...]: "rpmu hot", on the model's Zen with rpmu loaded and a second node.
# Runs end after a number of samples where they can, so that a slow host changes no result.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/memory.sh
. "$(dirname "$0")/memory.sh"

hot=(rpmu hot --period 256 --half-life 10h)

start_on_the_slow_node() {
	needs_two_nodes
	start_until_ready hot-pages "$1" 1
}

delivered() {
	awk '$1 == "ibs_op" { print $2 }' /sys/kernel/debug/rpmu/stats
}

has_delivered() {
	[ "$(delivered)" -ge "$1" ]
}

# Each open event holds the module once.
has_events() {
	[ "$(</sys/module/rpmu/refcnt)" -ge "$1" ]
}

finds_the_hot_pages_and_promotes_them() {
	local known found moved strays
	start_on_the_slow_node 128
	known=$(grep -c ^0x workload.out)
	"${hot[@]}" -p "$workload" --samples 18000 --promote 0 --json --top "$known" >hot.json
	finish

	found=$(grep -oE '0x[0-9a-f]+' hot.json | grep -cFxf workload.out)
	read -r moved strays < <(awk '/^node 0 / { print $4, $7 }' workload.out)
	echo "of $known hot pages, $found were found and $moved moved, with $strays cold ones"
	[ $((100 * found)) -ge $((90 * known)) ]
	[ $((100 * moved)) -ge $((90 * known)) ]
	[ $((10 * strays)) -le "$known" ]
	holds hot.json "promotion['pages'] == $moved + $strays" \
		"all(p['node'] == 0 for p in pages if p['promoted'])" \
		"[p['heat'] for p in pages] == sorted((p['heat'] for p in pages), reverse=True)"
}

a_dry_run_moves_nothing_and_a_real_one_keeps_its_limits() {
	local promote=("${hot[@]}" --samples 400 --promote 0 --min-heat 1 --json)
	start_on_the_slow_node 64
	"${promote[@]}" -p "$workload" --dry-run >dry.json
	holds dry.json "promotion['pages'] > 100" \
		"{(p['pid'], p['process'], p['node'], p['page_size']) for p in pages if p['mapping'] == '[anon]' and p['promoted']} == {($workload, 'hot-pages', 1, 4096)}" \
		"sum(400 <= (p['mean_latency'] or 0) < 600 for p in pages) > len(pages) / 2"
	"${promote[@]}" -p "$workload" --budget 40K >budget.json
	holds budget.json "promotion['bytes'] == 40960"
	"${promote[@]}" -p "$workload" --rate 8K >rate.json
	holds rate.json "promotion['bytes'] <= 8192 * seconds + 8"
	finish
	holds rate.json "$(awk '/^node 0 / { print $4 + $7 }' workload.out) == 10 + promotion['pages']"
}

follows_a_command_and_its_children_to_their_exit() {
	local status=0
	"${hot[@]}" --json -- sh -c 'echo noise; cache-misses 2; exit 7' >hot.json 2>errors || status=$?
	[ $status = 7 ]
	says errors '^noise$'
	holds hot.json "[pages[0][key] for key in ('process', 'mapping', 'exited')] == ['cache-misses', '[anon]', True]" \
		"pages[0]['page_size'] == 2 << 20 and pages[0]['node'] is not None"
}

ends_with_its_process_and_sees_threads_that_start_later() {
	mkfifo go watched
	start python3 -ISc 'import threading; b = bytearray(1 << 24); open("go").read(); t = threading.Thread(target=lambda: [open("watched").read()] + [b[::64] for _ in range(3)]); t.start(); t.join()'
	exec 3>go
	"${hot[@]}" -p "$workload" --json >hot.json 3>&- &
	eventually has_events 1
	exec 3>&-
	eventually has_events 2
	: >watched
	wait $!
	holds hot.json "samples > 300" "pages[0]['exited']"
}

ctrl_c_ends_a_live_table_that_prints_names_as_text() {
	local name=$'a\e[31m\ab'
	cp "$(command -v cache-misses)" "$name"
	start "./$name" 100000
	# Presses Ctrl-C once the table has shown the workload.
	python3 -ISc 'import os, pty, sys; seen = []; sys.exit(pty.spawn(sys.argv[1:], lambda fd: (data := os.read(fd, 65536), b"31m" in data and not seen and seen.append(os.write(fd, b"\3")))[0]) > 0)' \
		rpmu hot -a --period 4096 --interval 200ms >screen || { cat -v screen && false; }
	says screen $'\e\\[\\?1049h' $'\e\\[\\?1049l.* samples of L3 misses' 'a\\x1b\[31m\\x07b .*█.* \[anon\]'
	fails_with '^0$' grep -cF $'\e[31m' screen
}

reports_lost_samples() {
	local watcher before
	start cache-misses 100000
	before=$(delivered)
	"${hot[@]}" -p "$workload" --memory 12M --json >hot.json &
	watcher=$!
	eventually has_delivered $((before + 100))
	kill -STOP $watcher
	# The ring holds at most 2,048.
	eventually has_delivered $(($(delivered) + 3000))
	kill -INT $watcher
	kill -CONT $watcher
	wait $watcher
	holds hot.json "lost > 500"
}

# Slow, so it must be asked for. 12M has room for 12,288 pages.
keeps_to_its_memory() {
	local peak
	echo never >/sys/kernel/mm/transparent_hugepage/enabled
	start cache-misses 100000 256
	# shellcheck disable=SC2016 # awk expands it.
	eventually awk '$1 == "RssAnon:" { exit $2 < 262144 }' "/proc/$workload/status"
	echo always >/sys/kernel/mm/transparent_hugepage/enabled
	# shellcheck disable=SC2016 # The inner shell expands it.
	peak=$(python3 -ISc 'import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, "sh", sys.argv[1:]), 0)[2].ru_maxrss)' \
		sh -c '"$@" >hot.json' - "${hot[@]}" -p "$workload" --memory 12M --samples 17000 --json)
	echo "at most $peak KiB"
	[ "$peak" -le $((12 << 10)) ]
	holds hot.json "evicted_pages > 0" "len(pages) == tracked_pages <= 12288"
}

# At the usual rate, a quick run could end before one huge page was allowed.
promote=("${hot[@]}" --samples 300 --min-heat 1 --rate 1T --json --promote)

a_full_node_is_not_tried() {
	local splits failures
	fill_the_fast_node
	start_until_ready hot-set huge 64
	splits=$(vmstat_of thp_migration_split) failures=$(vmstat_of pgmigrate_fail)
	"${promote[@]}" 0 -p "$workload" >hot.json
	holds hot.json "promotion['bytes'] < 2 << 20" \
		"{'the node is full', 'the node has no free huge page'} & set(promotion['failures'])"
	[ "$(vmstat_of thp_migration_split) $(vmstat_of pgmigrate_fail)" = "$splits $failures" ]
}

bindings_hold_except_those_of_a_named_target() {
	needs_two_nodes
	start_until_ready hot-pages 32 0
	"${promote[@]}" 1 >hot.json 2>errors
	says errors 'warning: node 1 is slower than node 0'
	holds hot.json "promotion['failures']['its memory policy forbids the node'] > 50"
	[ "$(pages_on 1)" = 0 ]
	"${hot[@]}" --samples 300 --min-heat 1 --promote 1 -p "$workload" >table
	says table "For $(pages_on 1) of them that overrides a memory policy"
}

a_large_folio_costs_its_true_size() {
	needs_two_nodes
	with_setting /sys/kernel/mm/transparent_hugepage/hugepages-2048kB/enabled never
	with_setting /sys/kernel/mm/transparent_hugepage/hugepages-1024kB/enabled always
	start_until_ready hot-set huge 64
	"${promote[@]}" 1 -p "$workload" --budget 3M >hot.json
	holds hot.json "2 << 20 <= $(pages_on 1) * 4096 <= promotion['bytes'] <= 3 << 20"
}

a_dry_run_on_shared_pages_agrees_with_a_real_one() {
	local option
	needs_two_nodes
	start_until_ready "$here/misser" forked
	for option in --dry-run --interval=1; do
		"${promote[@]}" 1 -p "$workload" $option >hot.json
		holds hot.json "promotion['bytes'] < 1 << 20" "any('shared' in why for why in promotion['failures'])"
	done
}

works_once_the_first_thread_has_exited() {
	needs_two_nodes
	start_until_ready "$here/misser" leaderless
	eventually grep -q zombie "/proc/$workload/status"
	"${promote[@]}" 1 -p "$workload" >hot.json
	holds hot.json "pages[0]['mapping'] == '[anon]'" "promotion['bytes'] >= $(pages_on 1) * 4096 >= 2 << 20"
}

follows_the_children_of_a_process() {
	mkfifo later adopted
	start sh -c 'cache-misses 1000 & read -r _ <later; (read -r _ <adopted; exec cache-misses 2); kill $!'
	exec 3>later
	rpmu hot -p "$workload" --period 4096 --json >hot.json 3>&- &
	eventually has_events 2
	exec 3>&-
	eventually has_events 3
	: >adopted
	wait $!
	holds hot.json "len({p['pid'] for p in pages if p['process'] == 'cache-misses'}) == 2"
}

names_the_cause_of_having_no_samples() {
	start cache-misses 100000
	unshare --pid --fork --mount-proc rpmu hot -a --period 4096 -d 2 >table
	says table 'samples were of processes outside this PID namespace'
	fails_with 'mount-proc' unshare --pid --fork rpmu hot -a -d 1
	record -a -e cycles:p -c 1000000 -- rpmu hot -p "$workload" -d 2 >table
	says table 'Another profiler had the hardware for (9.|100)% of the time'
	fails_with '^0$' grep -c 'lower --period' table
}

# The limit on the time is only for a test that has failed.
keeps_to_its_duration_in_a_flood_and_leaves_itself_out() {
	start cache-misses 100000
	timeout -s KILL 60 rpmu hot -a --period 144 -d 4 --json >hot.json
	holds hot.json "seconds >= 4" "pages[0]['process'] == 'cache-misses'" "all(p['process'] != 'rpmu' for p in pages)"
}

watches_a_cpu_again_after_hotplug() {
	local watcher
	rpmu hot -a --period 4096 --json >hot.json &
	watcher=$!
	afterwards :
	eventually has_events 1
	echo 0 >/sys/devices/system/cpu/cpu1/online
	echo 1 >/sys/devices/system/cpu/cpu1/online
	start taskset -c 1 cache-misses 100000
	eventually has_delivered $(($(delivered) + 1500))
	kill $watcher
	wait $watcher
	holds hot.json "sum(p['samples'] for p in pages if p['pid'] == $workload) > 200"
}

ends_a_command_as_timeout_does() {
	local status=0
	rpmu hot -d 1 -- sh -c '(sleep 777 &); sleep 777; :' >/dev/null
	fails_with '^0$' pgrep -fc '^sleep 777'

	rm -f began
	afterwards :
	nohup rpmu hot -- sh -c 'touch began; sleep 777' >/dev/null 2>&1 &
	eventually test -e began
	kill -HUP $!
	kill -TERM $!
	wait $! || status=$?
	[ $status = 143 ]
	grep -Eq '^SigIgn:.*[13579bdf]$' <(nohup rpmu hot -- cat /proc/self/status 2>&1)

	rpmu hot -p 4000000 2>/dev/full || status=$?
	[ $status = 1 ]
}

an_ordinary_user_may_watch_only_their_own() {
	with_paranoia 3
	fails_with 'no permission.*perf_event_paranoid=2' as_nobody rpmu hot -- true
	sysctl -q kernel.perf_event_paranoid=2
	fails_with 'no permission.*perf_event_paranoid=0' as_nobody rpmu hot -a
	fails_with 'no permission.*owner of the process' as_nobody rpmu hot -p 1
	as_nobody "${hot[@]}" --samples 300 -- cache-misses 100000 >table
	says table 'cache-misses.* [01] .*\[anon\]'
	fails_with '^0$' pgrep -c cache-misses
}

bad_input_names_the_remedy() {
	fails_with 'no node 9 with memory: give --promote one of 0' rpmu hot --promote 9
	fails_with 'no process 4000000' rpmu hot -p 4000000
	fails_with 'cannot run absent: No such file' rpmu hot -- absent
	fails_with 'memory must be at least' rpmu hot --memory 1M
	fails_with 'expected a size' rpmu hot --promote 0 --budget lots
}

works_on_the_builtin_driver_where_that_has_l3missonly() {
	rmmod rpmu
	trap 'modprobe rpmu' EXIT
	if [ ! -e "$PMUS/ibs_op/format/l3missonly" ]; then
		fails_with "no l3missonly before Zen 4: .*modprobe rpmu" rpmu hot
		return
	fi
	"${hot[@]}" --samples 300 --json -- cache-misses 100000 >hot.json
	holds hot.json "driver == 'builtin'" "pages[0]['process'] == 'cache-misses'"
}

# There each tag interrupts, and with a short period the next would fall within that interrupt.
works_where_software_filters_the_misses() {
	[ ! -e "$PMUS/ibs_op/caps/zen4_ibs_extensions" ] || skip "needs Zen 2 or Zen 3"
	rpmu hot --period 4096 --json -- cache-misses 6 >hot.json
	holds hot.json "samples > 50" "pages[0]['process'] == 'cache-misses'" "pages[0]['mean_latency'] >= 200"
}

[ $# = 0 ] || run_tests "$@"
run_tests \
	finds_the_hot_pages_and_promotes_them \
	a_dry_run_moves_nothing_and_a_real_one_keeps_its_limits \
	follows_a_command_and_its_children_to_their_exit \
	ends_with_its_process_and_sees_threads_that_start_later \
	ctrl_c_ends_a_live_table_that_prints_names_as_text \
	reports_lost_samples \
	a_full_node_is_not_tried \
	bindings_hold_except_those_of_a_named_target \
	a_large_folio_costs_its_true_size \
	a_dry_run_on_shared_pages_agrees_with_a_real_one \
	works_once_the_first_thread_has_exited \
	follows_the_children_of_a_process \
	names_the_cause_of_having_no_samples \
	keeps_to_its_duration_in_a_flood_and_leaves_itself_out \
	watches_a_cpu_again_after_hotplug \
	ends_a_command_as_timeout_does \
	an_ordinary_user_may_watch_only_their_own \
	bad_input_names_the_remedy \
	works_on_the_builtin_driver_where_that_has_l3missonly
