#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# branches_test.sh [TEST...]: "rpmu branches", on the model. With no TEST it needs branch counters.
# shellcheck disable=SC2317 # run_tests calls these.
# shellcheck source=tools/testing/selftests/rpmu/lib/command.sh
. "$(dirname "$0")/command.sh"

readonly GROUP='{branch-instructions:u,branch-misses:u,cache-misses:u}'
readonly USER_EVENTS=branch-misses:u,cache-misses

# finds_the_guess FILE: the report has the two ways through guessing_loop first, each wrong half the time.
finds_the_guess() {
	holds "$1" "[b['symbol'] for b in blocks[:2]] == ['guessing_loop'] * 2" \
		"all(0.4 < b['events']['branch-misses']['rate'] < 0.6 for b in blocks[:2])" \
		"all(12 < b['events']['branch-misses']['cost_cycles'] < 18 for b in blocks[:2])" \
		"len({b['culprits'][0]['address'] for b in blocks[:2]}) == 1" \
		"{b['culprits'][0]['taken'] for b in blocks[:2]} == {True, False}"
}

# Each estimate must be within 10% or 0.002. With SEEDS=20, the intervals must hold the truth about
# 19 times in 20: an honest one fails this once in some hundreds of runs.
estimates_are_near_the_models_counts() {
	local seed
	for seed in $(seq "${SEEDS:-1}"); do
		rpmu branches -e $USER_EVENTS --period 307 --sort runs --top 8 --json -- known-rates "$seed" >report 2>truth
		echo "{'report': $(<report), 'truth': '$(grep -v ^rpmu: truth | paste -sd,)'}" | tr "'" '"'
	done | paste -sd, | sed 's/.*/{"runs": [&]}/' >runs.json
	local pairs="[(next(b for b in r['report']['blocks'] if b['symbol'] == t.split()[0]), int(t.split()[1]),
		float(t.split()[2])) for r in runs for t in r['truth'].split(',')[:5]]"
	local misses="[(b['events']['cache-misses'], truth) for b, _, truth in $pairs]"
	holds runs.json "len($pairs) == 5 * ${SEEDS:-1}" \
		"not print('worst error, as a share of what is allowed:',
			max(abs(e['rate'] - truth) / max(0.1 * truth, 0.002) for e, truth in $misses))" \
		"not print('intervals that hold the truth:', sum(e['low'] <= truth <= e['high'] for e, truth in $misses))" \
		"all(abs(e['rate'] - truth) <= max(0.1 * truth, 0.002) for e, truth in $misses)" \
		"len(runs) < 20 or sum(e['low'] <= truth <= e['high'] for e, truth in $misses) >= 0.88 * 5 * len(runs)" \
		"all(b['source'].startswith('known-rates.c:') and [f['function'] for f in b['frames']] == ['run_laps', b['symbol']]
			for b, _, _ in $pairs)"
}

# All the samples fit in the ring, so a busy host cannot lower the total.
names_the_mispredicted_branch_and_its_cost() {
	rpmu branches -e $USER_EVENTS -c 2003 --json --html page.html --llvm profile -- branches 10 >report
	finds_the_guess report
	holds report "abs(totals['branch-misses'] / 50000 - 1) < 0.1" "blocks[0]['culprits'][0]['source'].startswith('loops.S:')"
	says page.html '<h3 id="f0">guessing_loop '
	says profile '^counted_loop:[0-9]+:'
	rpmu branches -e $USER_EVENTS -c 1009 --annotate guessing_loop -- branches 5 >listing
	says listing ' [45][0-9]\.[0-9]% +0x[0-9a-f]+  js 0x' 'runs from 0x.* branch-misses 0\.[45]'
}

reads_what_perf_records() {
	local options=(-c 1009 -j 'any,counter') file
	record "${options[@]}" -e "$GROUP" branches 10
	mv perf.data plain.data
	perf record --quiet --no-bpf-event "${options[@]}" -e "$GROUP:S" -g -z -o compressed.data branches 10
	perf record --quiet --no-bpf-event "${options[@]}" -e "$GROUP:S" -o - branches 10 | tee piped.data |
		rpmu branches -i - --json >report
	finds_the_guess report
	head -c $(($(stat -c %s plain.data) * 9 / 10)) plain.data >truncated.data
	for file in plain compressed piped truncated; do
		rpmu branches -i $file.data --json >report
		finds_the_guess report
		holds report "any('cut short' in warning for warning in warnings) == ('$file' == 'truncated')"
	done
	rpmu branches --diff plain.data compressed.data --json >report
	holds report "rows[0]['symbol'] == 'guessing_loop' and not any(r['change'] for r in rows if r['dso'] == 'branches')"
}

finds_debug_files_and_notices_a_changed_binary() {
	objcopy --only-keep-debug --compress-debug-sections "$(command -v branches)" prog.debug
	objcopy --strip-all --add-gnu-debuglink=prog.debug "$(command -v branches)" prog
	perf --buildid-dir "$PWD/cache" record --quiet --no-bpf-event -c 1009 -j any,counter -e "$GROUP:S" \
		-o perf.data ./prog 5
	rpmu branches -i perf.data --json >report
	holds report "blocks[0]['symbol'] == 'guessing_loop' and blocks[0]['source']"
	rm prog.debug
	rpmu branches -i perf.data --json >report
	holds report "not blocks[0]['symbol'] and not blocks[0]['source'] and 'prog' not in str(warnings)"
	cp "$(command -v known-rates)" prog.new
	mv prog.new prog
	# An earlier test may have left the old one in perf's usual cache.
	PERF_BUILDID_DIR=absent rpmu branches -i perf.data --json >report
	holds report "not blocks[0]['symbol'] and 'prog has changed' in str(warnings)"
	PERF_BUILDID_DIR=cache rpmu branches -i perf.data --json >report
	holds report "all('address' in b['culprits'][0] for b in blocks[:2]) and 'prog' not in str(warnings)"
}

# iconv loads its converter with dlopen.
reports_on_debians_programs() {
	seq 20000 >numbers
	rpmu branches -e $USER_EVENTS -c 1009 --json -- sh -c 'gzip -c numbers; iconv -f ASCII -t UTF-16 numbers' >report 2>output
	holds report "blocks[0]['dso'] == 'gzip' and blocks[0]['symbol'][:4] == 'sub_' and blocks[0]['culprits']" \
		"{'libc.so.6', 'UTF-16.so'} <= {b['dso'] for b in blocks}" \
		"sum(b['runs'] for b in blocks if b['symbol']) > 0.98 * sum(b['runs'] for b in blocks)"
}

watches_a_process_or_all_and_names_the_kernels_blocks() {
	branches 1000000 &
	# shellcheck disable=SC2064 # The number is wanted now.
	trap "kill $!" EXIT
	rpmu branches -e $USER_EVENTS -c 1009 -p $! -d 3 --json >report
	finds_the_guess report
	rpmu branches -c 10007 -a -d 2 --json >report
	holds report "any(b['symbol'] == 'guessing_loop' for b in blocks)" \
		"any(b['dso'] == '[kernel.kallsyms]' and b['symbol'] and any(not c['taken'] and 'address' in c for c in b['culprits'])
			for b in blocks)"
	record -c 1009 -j any,counter -e '{branch-instructions:k,branch-misses:k}:S' true
	rpmu branches -i perf.data --json >report
	holds report "all(b['dso'] == '[kernel.kallsyms]' and b['symbol'] for b in blocks[:10]) and len(blocks) > 10"
}

works_for_an_ordinary_user() {
	with_paranoia 2
	as_nobody rpmu branches -c 1009 --json -- branches 10 >report
	finds_the_guess report
	holds report "not any(b['dso'] == '[kernel.kallsyms]' for b in blocks)"
	fails_with 'perf_event_paranoid=0' as_nobody rpmu branches -a
}

bad_input_names_the_remedy() {
	fails_with "no event 'absent'" rpmu branches -e absent -- touch ran
	fails_with 'at most 4 events' rpmu branches -e r1,r2,r3,r4,r5 -- touch ran
	fails_with 'cmask=1/ cannot be logged' rpmu branches -e branch-misses,cpu/event=0xc4,cmask=1/ -- touch ran
	fails_with 'cannot write /absent/page' rpmu branches --html /absent/page -- touch ran
	fails_with '--sort takes' rpmu branches --sort size -- touch ran
	[ ! -e ran ]
	fails_with "no block is in a function 'absent'" rpmu branches -c 1009 --annotate absent -- branches 1
	fails_with 'is the recording' rpmu branches -i /etc/passwd --html /etc/passwd
	fails_with 'did not write it' rpmu branches -i /etc/passwd
	rpmu branches -- sh -c 'exit 3' >report 2>&1 || [ $? = 3 ]
	says report 'only [0-9]+ samples'
}

merges_a_hybrid_unless_asked() {
	local command=(sh -c 'taskset -c 0 branches 5; taskset -c 1 branches 5')
	rpmu branches -e $USER_EVENTS -c 1009 --json -- "${command[@]}" >report
	finds_the_guess report
	holds report "events == ['branch-misses', 'cache-misses']" "abs(blocks[0]['runs'] / 50000 - 1) < 0.15"
	record -c 1009 -j any,counter -e "$GROUP:S" "${command[@]}"
	rpmu branches -i perf.data --json >report
	finds_the_guess report
	rpmu branches -i perf.data --by-pmu --json >report
	holds report "sorted(b['pmu'] for b in blocks[:4]) == ['cpu_atom'] * 2 + ['cpu_core'] * 2"
}

has_taken_branches_without_counters() {
	rpmu branches -e $USER_EVENTS -c 1009 --json -- branches 10 >report
	holds report "events == ['taken-branch-misses'] and 'no branch counters' in warnings[0]" \
		"blocks[0]['symbol'] == 'guessing_loop' and blocks[0]['cycles'] and 12 < blocks[0]['events'][events[0]]['cost_cycles'] < 18"
}

says_why_there_is_no_lbr() {
	fails_with 'has no LBR: ' rpmu branches -- true
}

[ $# = 0 ] || run_tests "$@"
run_tests \
	estimates_are_near_the_models_counts \
	names_the_mispredicted_branch_and_its_cost \
	reads_what_perf_records \
	finds_debug_files_and_notices_a_changed_binary \
	reports_on_debians_programs \
	watches_a_process_or_all_and_names_the_kernels_blocks \
	works_for_an_ordinary_user \
	bad_input_names_the_remedy
