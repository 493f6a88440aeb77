# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # run-all sets $logs.
#
# The suites of "make test" and "make test-long", for tools/testing/run-all. tools/testing/skips lists
# the tests that each may skip.

# guest OPTION... -- COMMANDS. Only standard error survives the tests of system sleep.
# A busy host can withhold timer ticks, so the limit on samples for each tick is raised.
guest() {
	tools/vm/run --timeout 900 "${@:1:$#-1}" bash -c "
		exec >&2
		PATH+=:/usr/local/lib/kselftests
		trap 'failed=1' ERR
		sysctl -q kernel.perf_{cpu_time_max_percent=25,event_max_sample_rate=1000000,cpu_time_max_percent=0}
		${!#}
		exit \${failed:-0}"
}

# on_each_core CPU COMMANDS: COMMANDS, for each kind of core that CPU has.
on_each_core() {
	case $1 in
	*lake) echo "for core in cpu_core cpu_atom; do export CORE_PMU=\$core; $2; done" ;;
	*) echo "$2" ;;
	esac
}

# both_drivers CPU COMMANDS
both_drivers() {
	suite "$1-both" guest --cpu "$1" --driver builtin -- \
		"echo '# Driver: builtin'; $2; modprobe rpmu; echo '# Driver: rpmu'; $2"
}

# compare CPU...: gives both drivers the same input.
compare() {
	local cpu rows=$logs/rows.tsv published=$RPMU_SILICON/amd/op-registers.tsv
	[ -e "$published" ] || published=/dev/null
	tools/testing/guest/ibs-rows 10000 "$published" >"$rows"
	for cpu; do
		if [[ $cpu = zen* ]]; then
			suite "$cpu-compare" guest --cpu "$cpu" --smp 1 --driver builtin --ibs-replay "$rows" -- \
				"IBS_REPLAY_ROWS=$(($(wc -l <"$rows") - 1)) ibs_compare_test"
		else
			suite "$cpu-compare" guest --cpu "$cpu" --driver builtin \
				--model "pebs-sweep=on,pebs-skid=0$([ "$cpu" != sapphirerapids ] || echo ,tsx=on)" -- "$(on_each_core "$cpu" 'PEBS_SWEEP=1 intel_compare_test')"
		fi
	done
}

# filters CPU...
filters() {
	local cpu rows=$logs/few-rows.tsv
	tools/testing/guest/ibs-rows 400 >"$rows"
	for cpu; do
		suite "$cpu-filters" guest --cpu "$cpu" --smp 1 --ibs-replay "$rows" -- \
			"IBS_REPLAY_ROWS=$(($(wc -l <"$rows") - 1)) ibs_filter_test"
	done
}

# hurried NAME OPTION... -- COMMANDS: for the suites that repeat something many times.
hurried() {
	suite "$1" guest --timeout 5400 --append 'mitigations=off rcupdate.rcu_expedited=1' "${@:2}"
}

# fuzz CPU CPUS CALLS. With slow clocks, the time goes on the calls and not on timer ticks.
fuzz() {
	hurried "$1-fuzz" --cpu "$1" --smp "$2" --slow 4 -- "modprobe kvm_intel
		rmmod rpmu; modprobe rpmu memory_profiler=1
		FUZZ_CALLS=$3 churn_test.sh random_calls random_calls_show_an_ordinary_user_no_address"
}

# on_debug_kernel CPU COMMANDS. It is so slow that with real clocks it would do little but tick.
on_debug_kernel() {
	hurried "$1-debug" --cpu "$1" --slow 8 --kernel debug --driver builtin -- "
		export STORM_FORKS=8 STORM_NMIS=2000 FUZZ_CALLS=1000 HOTPLUG_CYCLES=3 SLEEP_CYCLES=1
		export LOAD_CYCLES=3 SEEDS=2
		allocation_test
		module_test.sh takes_the_names_and_numbers_and_hands_them_back a_pmu_in_use_is_not_taken
		hostile_test.sh
		modprobe rpmu; $2; storm_test; churn_test.sh; reload_test; leak_test.sh"
}

# manual CPU 'PAGE...' [OPTION...]
manual() {
	# shellcheck disable=SC2086 # Those are several pages.
	suite "$1-manual-${2%% *}" guest --cpu "$1" "${@:3}" -- "$(tools/testing/guest/manual-test $2)"
}

intel_cpus=(sierraforest lunarlake pantherlake sapphirerapids)
newest_cpus=(diamondrapids novalake clearwaterforest graniterapids)

# known_answers CPU: for one kind of its cores.
known_answers() {
	case $1 in
	sapphirerapids | graniterapids) echo 'counters_test; lbr_test; pebs_test' ;;
	sierraforest) echo 'counters_test; lbr_test; branch_counters_test; pebs_test' ;;
	*) echo 'counters_test; lbr_test; branch_counters_test; pebs_test; auto_reload_test; group_read_test' ;;
	esac
}

# answers_on CPU: the commands that check each of its known answers.
answers_on() {
	case $1 in
	zen*) echo 'ibs_test; sampling_test -v ibs_op -v ibs_fetch' ;;
	*) on_each_core "$1" "$(known_answers "$1"); sampling_test -v fixed -v general -v precise" ;;
	esac
}

# on_linux SERIES CPU NAME [OPTION...] -- COMMANDS: starts with rpmu unloaded.
on_linux() {
	suite "$2-$3-$1" guest --kernel "$1" --cpu "$2" --driver builtin "${@:4}"
}

# neighbours CPU NAME [OPTION...]: what shares the core PMU or its interrupt, under both drivers.
neighbours() {
	local tests
	tests=$(on_each_core "$1" 'topdown_test; rdpmc_test; guests_test; snapshot_test; trace_test')
	suite "$1-$2" guest --cpu "$1" --driver builtin --append clearcpuid=hypervisor "${@:3}" -- "
		modprobe kvm_intel; echo '# Driver: builtin'; $tests; modprobe rpmu; echo '# Driver: rpmu'; $tests"
}

# default_host CPU NAME [OPTION...]
default_host() {
	suite "$1-$2" guest --cpu "$1" --driver builtin --append pti=on "${@:3}" -- host_test.sh
}

# The slowest come first, so that both cores stay busy to the end.
quick_suites() {
	local cpu
	on_linux 6.12 pantherlake slice -- "
		module_test.sh a_generic_pmu_gives_way_to_those_of_a_hybrid
		modprobe rpmu; $(known_answers pantherlake); perf_tool_test.sh branch_counters_are_shown_for_each_branch"
	suite lint tools/testing/checks/lint
	on_linux 6.12 zen5 slice -- 'takeover_test; modprobe rpmu; ibs_test; reload_test
		allocator_test.sh an_op_register; perf_tool_test.sh l3missonly_finds_the_missing_loop'
	suite host env RPMU_PAIRS_ONE_IN=29 tools/testing/host/host-tests
	suite sierraforest-hostile guest --cpu sierraforest --driver builtin --model lbr-xsave=on -- \
		'hostile_test.sh; modprobe rpmu; lbr_xsave_test'
	suite zen4-hostile guest --driver builtin -- 'hostile_test.sh; modprobe rpmu; storm_test'
	suite lunarlake-perf guest --cpu lunarlake -- 'allocator_test.sh; perf_tool_test.sh \
		precise_branch_counters_are_shown_by_every_report intel_mem_reports_the_level'
	suite sierraforest-branches guest --cpu sierraforest -- 'branches_test.sh estimates_are_near_the_models_counts \
		names_the_mispredicted_branch_and_its_cost reads_what_perf_records works_for_an_ordinary_user'
	neighbours sapphirerapids neighbours
	suite lunarlake-watchdog guest --cpu lunarlake --driver builtin --append pti=on -- \
		'host_test.sh the_tree_loses_nothing the_watchdog_goes_with_the_pmu'
	both_drivers zen4 "$(answers_on zen4)"
	both_drivers sierraforest "$(answers_on sierraforest)"
	both_drivers diamondrapids "$(known_answers diamondrapids); rdpmc_test
		perf_tool_test.sh ratio_to_prev_samples_only_the_dense_loop"
	for cpu in lunarlake novalake; do
		suite "$cpu-rpmu" guest --cpu $cpu -- "$(on_each_core $cpu "$(known_answers $cpu)")"
	done
	suite sapphirerapids-rpmu guest --cpu sapphirerapids --smp 1 -- "$(known_answers sapphirerapids)"
	suite zen4-perf guest -- 'allocator_test.sh an_op_register; ibs_gather_test
		perf_tool_test.sh l3missonly_finds_the_missing_loop user_code_is_sampled_without_swfilt \
		refused_terms_are_explained_once'
	suite lunarlake-churn guest --cpu lunarlake -- 'churn_test.sh; reload_test'
	compare sierraforest novalake zen2 zen4 zen6
	filters zen3
	suite zen4-hot guest --numa -- 'hot_test.sh a_dry_run_moves_nothing_and_a_real_one_keeps_its_limits \
		a_full_node_is_not_tried ends_a_command_as_timeout_does bad_input_names_the_remedy'
	suite zen4-tier guest --numa -- 'tier_test.sh follows_huge_pages_without_splitting_them \
		respects_a_binding_and_moves_shared_pages_only_if_asked bad_input_names_the_remedy'
	suite zen6-profiler guest --cpu zen6 --numa --driver builtin -- '
		module_test.sh no_file_goes the_memory_profiler_is_driven_only_if_asked
		modprobe rpmu memory_profiler=1; ibs_mprof_test; tier_test.sh prefers_the_memory_profiler'
	suite zen4-status guest --driver builtin -- \
		'selftest_test.sh; status_test.sh open_events owners_of_registers parameters lockdown'
	suite tools tools/testing/guest/tools-test
	suite none guest --cpu none -- \
		'clock_test.sh; allocator_test.sh the_rust_api_works; rmmod rpmu
		status_test.sh virtual_machine; branches_test.sh says_why_there_is_no_lbr; refusal_test.sh no_ibs'
	for cpu in zen4 zen6; do
		suite "$cpu-races" guest --cpu $cpu --model ibs-late-nmi=on -- ibs_races_test
	done
	suite zen4-module guest --driver builtin -- module_test.sh
	suite pantherlake-module guest --cpu pantherlake --driver builtin -- module_test.sh
	# Under a hypervisor the kernel has no intel_bts.
	suite lunarlake-numbers guest --cpu lunarlake --driver builtin --append clearcpuid=hypervisor -- \
		'module_test.sh no_other_pmu_gets_a_number_that_is_set_aside'
	without_builtin zen4
	without_builtin sierraforest
	beside_others sierraforest 'status_test.sh open_events a_default_host_matters_only_without_all_symbols
		modprobe rpmu; kexec_test.sh'
	beside_others pantherlake
	obstacles=firmware refusal ibs_hidden_by_firmware --model ibs-flag=off
	obstacles=unsupported_cpu refusal older_than_zen --cpu zen2 --model signature=0x730f01
	refusal no_fetch_unit --cpu zen3 --model ibs-caps=0x3fd
	refusal unknown_intel_model --cpu sierraforest --model signature=0x50654
	suite api tools/testing/api/api-test
}

# beside_others CPU [COMMANDS]: rpmu with KVM, and under a driver that misuses it.
beside_others() {
	suite "$1-others" guest --cpu "$1" --driver builtin -- \
		"kvm_test.sh; modprobe rpmu intel=0; misuse_test; rmmod rpmu_misuse_test rpmu; ${2:-:}"
}

# without_builtin CPU
without_builtin() {
	suite "$1-no-builtin" guest --cpu "$1" --smp 1 --driver builtin --append \
		initcall_blacklist=amd_ibs_init,init_hw_perf_events,bts_init,pt_init -- \
		'module_test.sh registers_where_there_is_no_builtin_driver'
}

# refusal CASE OPTION...: "rpmu status" must first find any $obstacles.
refusal() {
	suite "$1" guest --smp 1 --driver builtin "${@:2}" -- \
		"${obstacles:+status_test.sh $obstacles;} refusal_test.sh $1"
}

# perf_tests CPU NAME...
perf_tests() {
	local name
	for name in "${@:2}"; do
		suite "$1-${name//[^A-Za-z]/-}" tools/testing/guest/perf-test "$1" "$name"
	done
}

# churn_test.sh has the system sleep. One LBR test's period would end within each NMI, and a system
# call has more stores than a guest of guests_test.
debug_suites() {
	local sampling='sampling_test -T goes_on_after_system_sleep'
	hurried sapphirerapids-reload-debug --cpu sapphirerapids --slow 8 --kernel debug \
		--append clearcpuid=hypervisor -- "modprobe kvm_intel
		topdown_test; rdpmc_test; snapshot_test; trace_test
		sysctl -q kernel.nmi_watchdog=1; LOAD_CYCLES=200 reload_test; sysctl -q kernel.nmi_watchdog=0
		leak_test.sh"
	on_debug_kernel sierraforest "counters_test; lbr_test -T system_calls_have_their_own_types
		branch_counters_test; pebs_test; $sampling -v general -v precise"
	on_debug_kernel zen4 "ibs_test; ibs_gather_test; $sampling -v ibs_op -v ibs_fetch
		allocator_test.sh an_op_register the_rust_api_works"
}

churn_suites() {
	local cpu
	for cpu in lunarlake zen4; do
		hurried "$cpu-reload" --cpu $cpu -- 'LOAD_CYCLES=500 reload_test'
	done
	for cpu in zen4 sierraforest; do
		fuzz $cpu 1 470000
		hurried "$cpu-storm" --cpu $cpu -- 'STORM_NMIS=500000 STORM_FORKS=400 storm_test'
	done
	for cpu in lunarlake zen4; do
		hurried "$cpu-hotplug" --cpu $cpu -- \
			'HOTPLUG_CYCLES=250 SLEEP_CYCLES=10 churn_test.sh a_cpu_comes_and_goes the_system_sleeps'
	done
	for cpu in pantherlake zen6; do
		suite "$cpu-hostile" guest --cpu $cpu --driver builtin -- 'SEEDS=20 hostile_test.sh'
		fuzz $cpu 2 30000
	done
	for cpu in zen4 sierraforest; do
		suite "$cpu-spurious" guest --cpu $cpu --smp 1 --slow 4 --driver builtin \
			--model spurious-nmis=0 -- 'hostile_test.sh spurious_nmis_make_no_samples'
	done
}

branches_suites() {
	suite sierraforest-branches guest --cpu sierraforest -- 'SEEDS=20 branches_test.sh'
	suite sierraforest-branches-builtin guest --cpu sierraforest --driver builtin -- \
		'branches_test.sh estimates_are_near_the_models_counts reads_what_perf_records works_for_an_ordinary_user'
	suite lunarlake-branches guest --cpu lunarlake -- 'branches_test.sh merges_a_hybrid_unless_asked'
	suite sapphirerapids-branches guest --cpu sapphirerapids -- 'branches_test.sh has_taken_branches_without_counters'
	on_linux 6.12 sierraforest branches -- 'modprobe rpmu; branches_test.sh names_the_mispredicted_branch_and_its_cost \
		reads_what_perf_records finds_debug_files_and_notices_a_changed_binary'
}

user_suites() {
	local cpu
	suite zen4-selftest guest --driver builtin -- 'status_test.sh describes_zen4_under_each_driver paranoia
		selftest_test.sh passes_and_restores_the_machine'
	suite lunarlake-selftest guest --cpu lunarlake --driver builtin --timeout 1800 -- \
		'status_test.sh describes_lunarlake_under_each_driver
		selftest_test.sh passes_and_restores_the_machine'
	manual zen4 'quickstart loading ibs filters allocator'
	manual zen4 'hot tier status' --numa
	manual sierraforest branches
	manual clearwaterforest intel
	manual zen6 memory-profiler
	branches_suites
	suite zen4-hot guest --numa -- 'hot_test.sh; hot_test.sh keeps_to_its_memory'
	suite zen4-tier guest --numa -- tier_test.sh
	for cpu in zen4 sapphirerapids; do
		suite "$cpu-tier-builtin" guest --cpu $cpu --numa --driver builtin -- \
			'tier_test.sh follows_huge_pages_without_splitting_them'
	done
	# The service must find the costs on whichever kind of core it starts.
	for cpu in 0 1; do
		suite "lunarlake-tier-cpu$cpu" guest --cpu lunarlake --numa -- \
			"SERVICE_CPUS=$cpu tier_test.sh follows_huge_pages_without_splitting_them"
	done
	suite zen3-hot guest --cpu zen3 -- 'hot_test.sh works_where_software_filters_the_misses'

	perf_tests sierraforest 'perf stat tests'
	perf_tests zen4 'AMD IBS via core pmu'
	suite zen4-perf-both guest --driver builtin -- \
		'perf_tool_test.sh ibs; modprobe rpmu; perf_tool_test.sh ibs'
	for cpu in "${intel_cpus[@]}"; do
		suite "$cpu-perf" guest --cpu "$cpu" -- 'perf_tool_test.sh lbr'
	done
	suite pantherlake-perf-builtin guest --cpu pantherlake --driver builtin -- 'perf_tool_test.sh lbr'
}

remaining_pairs() {
	local cpu
	filters zen2 zen4 zen5 zen6
	suite sierraforest-xsave guest --cpu sierraforest --model lbr-xsave=on -- 'lbr_test; branch_counters_test'
	for cpu in zen2 zen3 zen5 zen6; do
		both_drivers $cpu ibs_test
	done
	suite sapphirerapids-builtin guest --cpu sapphirerapids --driver builtin -- "$(known_answers sapphirerapids)"
	for cpu in clearwaterforest graniterapids; do
		both_drivers $cpu "$(answers_on $cpu)"
	done
	suite pantherlake-rpmu guest --cpu pantherlake -- "$(on_each_core pantherlake "$(known_answers pantherlake)")"
	for cpu in lunarlake pantherlake novalake; do
		suite "$cpu-builtin" guest --cpu $cpu --driver builtin -- \
			"$(on_each_core $cpu "$(known_answers $cpu)")"
		suite "$cpu-sampling" guest --cpu $cpu -- \
			"$(on_each_core $cpu 'sampling_test -v fixed -v general -v precise')"
	done
	for cpu in sierraforest lunarlake; do
		suite "$cpu-module" guest --cpu $cpu --driver builtin -- module_test.sh
	done
	compare lunarlake pantherlake {sapphire,granite,diamond}rapids clearwaterforest zen3 zen5
	suite no-hardware guest --cpu none -- rpmu-selftests
}

other_kernels() {
	local cpu
	for cpu in zen4 lunarlake; do
		hurried "$cpu-reload-6.12" --kernel 6.12 --cpu $cpu -- 'LOAD_CYCLES=250 reload_test'
	done
	for cpu in graniterapids diamondrapids clearwaterforest; do
		on_linux 6.12 $cpu answers -- "modprobe rpmu; $(answers_on $cpu)"
	done
	for cpu in zen3 zen5 sierraforest lunarlake pantherlake novalake; do
		on_linux 6.12 $cpu answers -- "modprobe rpmu; $(answers_on $cpu)"
		on_linux 6.12 $cpu table -- "$(tools/testing/guest/kernels-test $cpu)"
	done
	on_linux 6.12 zen3 tools -- 'modprobe rpmu; hot_test.sh works_where_software_filters_the_misses'
	on_linux 6.12 zen5 tools --numa -- 'modprobe rpmu; perf_tool_test.sh ibs; ibs_gather_test
		tier_test.sh follows_huge_pages_without_splitting_them
		hot_test.sh a_dry_run_moves_nothing_and_a_real_one_keeps_its_limits
		clock_test.sh; allocator_test.sh an_op_register the_rust_api_works'
	# That kernel warns about Zen 6's model number.
	on_linux 6.12 zen6 profiler --model signature=0xb00f21 -- 'modprobe rpmu memory_profiler=1; ibs_mprof_test'
	on_linux 6.12 sierraforest tools -- 'modprobe rpmu; perf_tool_test.sh lbr'
	for cpu in zen4 lunarlake; do
		on_linux 6.12 $cpu module -- 'takeover_test; module_test.sh; modprobe rpmu; churn_test.sh'
	done
	suite zen4-takeover guest --driver builtin -- takeover_test
	on_linux 7.2 sierraforest answers -- "modprobe rpmu; $(answers_on sierraforest)"
	for cpu in zen5 pantherlake; do
		suite "$cpu-answers-self-contained" guest --self-contained --cpu $cpu -- "$(answers_on $cpu)"
	done
	suite untested-kernel tools/testing/guest/untested-test
}

# An Intel host must lose nothing to rpmu.
host_suites() {
	local cpu
	suite clients tools/testing/guest/clients-test
	for cpu in "${intel_cpus[@]}"; do
		neighbours "$cpu" neighbours-pti --append pti=on
		default_host "$cpu" host
	done
	for cpu in pantherlake novalake diamondrapids; do
		neighbours $cpu neighbours
	done
	for cpu in "${newest_cpus[@]}"; do
		suite "$cpu-tree" guest --cpu "$cpu" --driver builtin -- 'host_test.sh the_tree_loses_nothing'
	done
	for cpu in zen2 zen3 zen5; do
		suite "$cpu-tree" guest --cpu $cpu --smp 1 --driver builtin -- 'module_test.sh no_file_goes'
	done
	neighbours sapphirerapids neighbours-6.12 --kernel 6.12
	default_host sapphirerapids host-6.12 --kernel 6.12
}

# Short suites come first, to report a fault early, and last, to keep both cores busy to the end.
long_suites() {
	user_suites
	remaining_pairs
	debug_suites
	suite install tools/testing/install/install-test
	churn_suites
	suite interleavings tools/testing/host/host-tests interleavings
	other_kernels
	host_suites
}
