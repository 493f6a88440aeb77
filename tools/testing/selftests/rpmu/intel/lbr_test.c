// SPDX-License-Identifier: GPL-2.0
/* Branch stacks against known answers, whichever driver is behind them. */
#include <sched.h>
#include <sys/resource.h>

#include "kselftest_harness.h"

#include "branches.h"
#include "machine.h"
#include "noise.h"

#define LBR_CONTROL	0x14ce

FIXTURE(lbr) {
};

FIXTURE_SETUP(lbr)
{
	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
}

FIXTURE_TEARDOWN(lbr)
{
}

static bool is_in_loop(__u64 address)
{
	return address >= (__u64)counted_loop && address <= lap_end;
}

TEST_F(lbr, entries_follow_the_loop)
{
	struct event event = event_open(sampler(INSTRUCTIONS, ANY), NULL);
	const __u64 lap[] = { after_1_load, after_2_loads, after_5_loads, after_2_stores, lap_end };
	const int types[] = {
		PERF_BR_UNCOND, PERF_BR_UNCOND, PERF_BR_UNCOND, PERF_BR_IND, PERF_BR_COND
	};
	unsigned int full = 0;

	run(&event);
	for_each_sample(&event, sample) {
		const struct perf_branch_entry *entry = sample.branches;

		ASSERT_EQ(NULL, sample.counts);
		full += sample.nr_branches == 32;
		for (size_t i = 0; i < sample.nr_branches; i++, entry++) {
			ASSERT_FALSE(is_kernel(entry->from | entry->to));
			ASSERT_NE((int)entry->mispred, (int)entry->predicted);
			for (size_t step = 1; step < ARRAY_SIZE(lap); step++) {
				if (entry->from != lap[step] || i + 1 == sample.nr_branches)
					continue;
				ASSERT_EQ(types[step], (int)entry->type);
				/* A real core can retire two branches in a cycle. */
				ASSERT_GE((int)entry->cycles, is_exact());
				ASSERT_EQ(lap[step - 1], entry[1].from);
			}
		}
	}
	EXPECT_GT(full, 50);
}

TEST_F(lbr, filters_select_kinds_of_branch)
{
	const struct {
		__u64 filter, from[2];
		int types[2];
	} cases[] = {
		{ PERF_SAMPLE_BRANCH_ANY_CALL, { direct_call, indirect_call },
		  { PERF_BR_CALL, PERF_BR_IND_CALL } },
		{ PERF_SAMPLE_BRANCH_CALL, { direct_call }, { PERF_BR_CALL } },
		{ PERF_SAMPLE_BRANCH_IND_CALL, { indirect_call }, { PERF_BR_IND_CALL } },
		{ PERF_SAMPLE_BRANCH_ANY_RETURN, { leaf_return }, { PERF_BR_RET } },
		{ PERF_SAMPLE_BRANCH_COND, { lap_end }, { PERF_BR_COND } },
		{ PERF_SAMPLE_BRANCH_IND_JUMP, { after_2_stores }, { PERF_BR_IND } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct event event = event_open(sampler(INSTRUCTIONS, cases[i].filter), NULL);
		unsigned int seen[2] = {};

		while_enabled(&event) {
			calling_loop(LAPS);
			counted_loop(LAPS / 4, &word);
		}
		for_each_sample(&event, sample) {
			for (size_t j = 0; j < sample.nr_branches; j++) {
				int type = sample.branches[j].type;
				bool second = type != cases[i].types[0];

				ASSERT_EQ(cases[i].types[second], type);
				seen[second] += sample.branches[j].from == cases[i].from[second];
			}
		}
		EXPECT_GT(seen[0], 100);
		EXPECT_EQ(cases[i].from[1] != 0, seen[1] > 100);
		event_close(&event);
	}
}

TEST_F(lbr, system_calls_have_their_own_types)
{
	struct perf_event_attr attr = sampler(INSTRUCTIONS, ANY | PERF_SAMPLE_BRANCH_KERNEL);
	unsigned int seen[PERF_BR_MAX] = {};
	struct event event;

	attr.sample_period = 1009;
	attr.exclude_kernel = 0;
	event = event_open(attr, NULL);
	while_enabled(&event) {
		for (int i = 0; i < 2000; i++)
			getppid();
	}
	for_each_sample(&event, sample) {
		for (size_t i = 0; i < sample.nr_branches; i++) {
			const struct perf_branch_entry *entry = &sample.branches[i];

			if (is_kernel(entry->from ^ entry->to))
				seen[entry->type]++;
		}
	}
	EXPECT_GT(seen[PERF_BR_SYSCALL], 10);
	EXPECT_GT(seen[PERF_BR_SYSRET], 10);
}

TEST_F(lbr, a_precise_sample_has_the_branches_before_its_instruction)
{
	struct perf_event_attr attr = sampler(STORES, ANY);
	unsigned int in_loop = 0;
	struct event event;
	__u64 last;

	NEEDS_PRECISE();
	attr.precise_ip = 3;
	attr.sample_period = 1000;
	attr.sample_type |= PERF_SAMPLE_IP;
	event = event_open(attr, NULL);
	run(&event);
	for_each_sample(&event, sample) {
		if (!is_in_loop(sample.ip))
			continue;
		ASSERT_GT(sample.nr_branches, 0);
		last = sample.ip < after_2_loads ? after_1_load : after_5_loads;
		if (is_exact())
			ASSERT_EQ(last, sample.branches[0].from);
		in_loop += sample.branches[0].from == last;
	}
	EXPECT_GE(in_loop, at_least(LAPS * COUNTED_LOOP_STORES / 1000 - 1));
}

TEST_F(lbr, a_counting_event_turns_it_on)
{
	struct perf_event_attr attr = sampler(LOADS, ANY);
	struct event event;

	attr.sample_period = 0;
	event = event_open(attr, NULL);
	while_enabled(&event)
		EXPECT_EQ(1, read_msr(core_cpu(), LBR_CONTROL) & 1);
	EXPECT_EQ(0, read_msr(core_cpu(), LBR_CONTROL) & 1);
}

static void ignore(int signal)
{
}

/* A short sleep alone can be over before the scheduler has switched tasks. */
static void leave_the_cpu(void)
{
	struct rusage before, after;

	getrusage(RUSAGE_THREAD, &before);
	do {
		usleep(1000);
		getrusage(RUSAGE_THREAD, &after);
	} while (after.ru_nvcsw == before.ru_nvcsw);
}

/* A debugger's step or watchpoint raises #DB, and the processor then clears the enable bit. */
TEST_F(lbr, recording_goes_on_after_a_debug_exception)
{
	struct event event = event_open_cpu(sampler(INSTRUCTIONS, ANY), core_cpu());
	unsigned int fresh = 0;

	signal(SIGTRAP, ignore);
	while_enabled(&event) {
		asm volatile("int1");
		/* Either driver finds out at the next task switch. */
		leave_the_cpu();
		counted_loop(LAPS, &word);
	}
	for_each_sample(&event, sample)
		fresh += sample.nr_branches && is_in_loop(sample.branches[0].from);
	EXPECT_GT(fresh, 50);
}

/* A CPU has one LBR, so the two must take turns. */
TEST_F(lbr, rival_filters_each_get_their_own_kind_of_branch)
{
	struct event events[] = {
		event_open(sampler(INSTRUCTIONS, PERF_SAMPLE_BRANCH_COND), NULL),
		event_open(sampler(BRANCHES, PERF_SAMPLE_BRANCH_IND_JUMP), NULL),
	};
	const __u64 sources[] = { lap_end, after_2_stores };

	NEEDS_RPMU(core_pmu());
	while_enabled(&events[0]) {
		while_enabled(&events[1])
			counted_loop((on_model() ? 10 : 1000) * LAPS, &word);
	}
	for (int i = 0; i < 2; i++) {
		unsigned int samples = 0, own = 0;

		for_each_sample(&events[i], sample) {
			own += sample.nr_branches && sample.branches[0].from == sources[i];
			samples++;
		}
		EXPECT_GT(own, 20);
		EXPECT_GT(own, samples * 9 / 10);
	}
}

TEST_F(lbr, a_software_leader_makes_no_logging_group)
{
	struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE, .sample_period = 1000000 };
	struct event leader = event_open(clock, NULL);
	struct event member = event_open(sampler(INSTRUCTIONS, ANY), &leader);
	unsigned int samples = 0;

	run(&leader);
	for_each_sample(&member, sample) {
		ASSERT_EQ(NULL, sample.counts);
		samples++;
	}
	EXPECT_GT(samples, 50);
}

/* Works @depth calls down, giving up the CPU between its rounds. */
static __attribute__((noipa)) void descend(int depth)
{
	if (depth > 1) {
		descend(depth - 1);
	} else {
		for (int i = 0; i < 20; i++) {
			usleep(1);
			counted_loop(2000, &word);
		}
	}
	/* No tail call. */
	asm volatile("");
}

TEST_F(lbr, a_call_stack_follows_its_task)
{
	struct perf_event_attr attr = sampler(INSTRUCTIONS, PERF_SAMPLE_BRANCH_CALL_STACK);

	attr.sample_type |= PERF_SAMPLE_IP;
	for (int whole_cpu = 0; whole_cpu < 2; whole_cpu++) {
		struct event event = whole_cpu ? event_open_cpu(attr, core_cpu()) :
						 event_open(attr, NULL);
		unsigned int samples[2] = {};
		pid_t child;

		event_enable(&event);
		child = fork();
		descend(child ? 5 : 9);
		/* The child stays until the parent is done. */
		if (!child)
			raise(SIGSTOP);
		waitpid(child, NULL, WUNTRACED);
		kill(child, SIGKILL);
		event_disable(&event);

		for_each_sample(&event, sample) {
			bool is_child = sample.pid == (__u32)child;
			size_t depth = 1;

			if (!is_in_loop(sample.ip))
				continue;
			ASSERT_EQ((__u64)counted_loop, sample.branches[0].to);
			while (depth < sample.nr_branches &&
			       sample.branches[depth].from == sample.branches[1].from)
				depth++;
			ASSERT_EQ(is_child ? 9 : 5, depth);
			ASSERT_EQ((__u64)descend, sample.branches[depth].to);
			samples[is_child]++;
		}
		EXPECT_GT(samples[0], 50);
		EXPECT_EQ(whole_cpu, samples[1] > 50);
		event_close(&event);
	}
}

TEST_F(lbr, logging_is_accepted_only_where_it_is_offered)
{
	EXPECT_EQ(pmu_has(core_pmu(), "caps/branch_counter_nr") ? 0 : EINVAL,
		  open_errno(sampler(BRANCHES, ANY | COUNTERS), -1));
}

TEST_F(lbr, no_task_sees_the_branches_of_another)
{
	/* Indirect calls are rare enough that the other task's would still be there. */
	struct perf_event_attr attr = sampler(INSTRUCTIONS, PERF_SAMPLE_BRANCH_IND_CALL);
	unsigned int own = 0, childs = 0, empty = 0;
	struct event event;
	pid_t child;

	attr.sample_period = 2003;
	event = event_open_cpu(attr, core_cpu());
	event_enable(&event);
	child = fork();
	for (int i = 0; i < 50; i++) {
		if (child)
			counted_loop(500, &word);
		else
			calling_loop(1000);
		usleep(1);
	}
	if (!child)
		_exit(0);
	wait(NULL);
	event_disable(&event);

	for_each_sample(&event, sample) {
		own += sample.pid == (__u32)getpid();
		empty += !sample.nr_branches;
		for (size_t i = 0; i < sample.nr_branches; i++) {
			if (sample.branches[i].from != indirect_call)
				continue;
			ASSERT_EQ(child, sample.pid);
			childs++;
		}
	}
	EXPECT_GT(empty, 100);
	EXPECT_GT(own, 100);
	EXPECT_GT(childs, 100);
}

TEST_HARNESS_MAIN
