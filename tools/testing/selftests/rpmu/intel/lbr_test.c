// SPDX-License-Identifier: GPL-2.0
/* Branch stacks and branch counters against known answers, whichever driver is behind them. */
#include <sched.h>
#include <sys/resource.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define LAPS		50000
#define LBR_CONTROL	0x14ce

#define ANY		PERF_SAMPLE_BRANCH_ANY
#define COUNTERS	PERF_SAMPLE_BRANCH_COUNTERS

static unsigned long word;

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

FIXTURE(logging) {
};

FIXTURE_SETUP(logging)
{
	SKIP_UNLESS(pmu_has(core_pmu(), "caps/branch_counter_nr"), "this CPU has no branch counters");
	pin_to_cpu(core_cpu());
}

FIXTURE_TEARDOWN(logging)
{
}

/* Samples user code with a branch stack. */
static struct perf_event_attr sampler(__u64 config, __u64 branches)
{
	return (struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = config,
		.exclude_kernel = 1,
		.sample_period = 10007,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = branches | PERF_SAMPLE_BRANCH_USER,
	};
}

/* Only counts, and is logged. */
static struct perf_event_attr logged(__u64 config)
{
	struct perf_event_attr attr = sampler(config, COUNTERS);

	attr.sample_period = 0;
	return attr;
}

static void run(const struct event *leader)
{
	while_enabled(leader)
		counted_loop(LAPS, &word);
}

/* The count of @config before the branch at @from, or -1 if that is not in counted_loop. */
static int expected(__u64 from, __u64 config)
{
	const struct {
		__u64 from;
		int loads, stores;
	} branches[] = {
		/* Five loads saturate at three. */
		{ after_1_load, 1, 0 }, { after_2_loads, 2, 1 }, { after_5_loads, 3, 0 },
		{ after_2_stores, 0, 2 }, { lap_end, 0, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(branches); i++) {
		if (branches[i].from != from)
			continue;
		return config == LOADS ? branches[i].loads :
		       config == STORES ? branches[i].stores : config == BRANCHES;
	}
	return -1;
}

/* @order has the logged members' codes, with 0 for one that must log nothing. */
static void check_counts(struct __test_metadata *_metadata, struct event *event,
			 const __u64 *order, size_t members)
{
	unsigned int entries = 0, wrong = 0;

	for_each_sample(event, sample) {
		ASSERT_TRUE(sample.counts || !sample.nr_branches);
		for (size_t i = 0; i < sample.nr_branches; i++) {
			__u64 from = sample.branches[i].from, want = 0;

			/* The oldest entry after a wipe covers only part of its block. */
			if (expected(from, 0) < 0 || i + 1 == sample.nr_branches)
				continue;
			for (size_t member = 0; member < members; member++)
				want |= expected(from, order[member]) << 2 * member;
			if (sample.counts[i] != want && is_exact())
				TH_LOG("entry %zu, from %#llx after %d cycles, has %#llx and not %#llx", i,
				       from, sample.branches[i].cycles, sample.counts[i], want);
			wrong += sample.counts[i] != want;
			entries++;
		}
	}
	EXPECT_GT(entries, 500);
	/* A real core can count an event in the next entry. */
	EXPECT_LE(wrong, is_exact() ? 0 : entries / 20);
}

#define CHECK_COUNTS(event, ...) do {					\
	const __u64 order[] = { __VA_ARGS__ };				\
	check_counts(_metadata, event, order, ARRAY_SIZE(order));	\
} while (0)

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
		if (sample.ip < (__u64)counted_loop || sample.ip > lap_end)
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

/* A debugger's step or watchpoint raises #DB, and the processor then clears the enable bit. */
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
		fresh += sample.nr_branches && expected(sample.branches[0].from, 0) >= 0;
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

			if (sample.ip < (__u64)counted_loop || sample.ip > lap_end)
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

TEST_F(logging, mispredictions_are_flagged_and_logged)
{
	struct event event = event_open(sampler(BRANCHES, ANY | COUNTERS), NULL);
	unsigned int entries = 0, missed = 0;

	event_open(logged(0xc5), &event);
	while_enabled(&event)
		guessing_loop(LAPS);
	for_each_sample(&event, sample) {
		for (size_t i = 0; i < sample.nr_branches; i++, entries++) {
			if (!sample.branches[i].mispred)
				continue;
			/* A real count may land in the next entry. */
			ASSERT_GE(sample.counts[i] >> 2, is_exact());
			missed += sample.counts[i] >> 2 >= 1;
		}
	}
	EXPECT_GT(missed, entries / 20);
	EXPECT_LT(missed, entries / 2);
}

TEST_F(logging, counts_are_per_branch)
{
	struct event leader = event_open(sampler(LOADS, ANY | COUNTERS), NULL);

	event_open(logged(STORES), &leader);
	event_open(logged(BRANCHES), &leader);
	run(&leader);
	CHECK_COUNTS(&leader, LOADS, STORES, BRANCHES);
}

TEST_F(logging, counts_are_in_group_order_and_skip_unlogged_members)
{
	struct perf_event_attr unlogged = { .type = PERF_TYPE_RAW, .config = BRANCHES };
	struct event leader = event_open(sampler(INSTRUCTIONS, ANY), NULL);

	event_open(logged(STORES), &leader);
	event_open(unlogged, &leader);
	event_open(logged(BRANCHES), &leader);
	event_open(logged(LOADS), &leader);
	event_open(logged(STORES), &leader);
	run(&leader);
	CHECK_COUNTS(&leader, STORES, BRANCHES, LOADS, STORES);
}

TEST_F(logging, precise_samples_have_the_counts)
{
	NEEDS_PRECISE();
	/* With the group's values each sample interrupts; without, they come in batches. */
	for (int read_group = 0; read_group < 2; read_group++) {
		struct perf_event_attr attr = sampler(BRANCHES, ANY | COUNTERS);
		struct event leader, member;

		attr.precise_ip = 3;
		attr.sample_period = 1009;
		attr.sample_type |= read_group ? PERF_SAMPLE_READ : 0;
		attr.read_format = PERF_FORMAT_GROUP;
		leader = event_open(attr, NULL);
		member = event_open(logged(LOADS), &leader);
		run(&leader);
		CHECK_COUNTS(&leader, BRANCHES, LOADS);
		event_close(&member);
		event_close(&leader);
	}
}

TEST_F(logging, precise_instructions_are_logged)
{
	struct perf_event_attr attr = sampler(INSTRUCTIONS, ANY | COUNTERS);
	unsigned int logged = 0;
	struct event event;

	NEEDS_PRECISE();
	NEEDS_RPMU(core_pmu());
	attr.precise_ip = 3;
	event = event_open(attr, NULL);
	run(&event);
	/* The last block of a lap has two. A fixed counter would log none. */
	for_each_sample(&event, sample) {
		for (size_t i = 0; i < sample.nr_branches; i++)
			logged += sample.branches[i].from == lap_end && sample.counts[i] == 2;
	}
	EXPECT_GT(logged, 300);
}

TEST_F(logging, two_groups_each_get_their_own_counts)
{
	struct event first = event_open(sampler(LOADS, ANY | COUNTERS), NULL);
	struct event second = event_open(sampler(INSTRUCTIONS, ANY), NULL);

	event_open(logged(BRANCHES), &first);
	event_open(logged(STORES), &second);
	while_enabled(&first)
		run(&second);
	CHECK_COUNTS(&first, LOADS, BRANCHES);
	CHECK_COUNTS(&second, STORES);
}

TEST_F(logging, members_that_overflow_together_all_get_the_counts)
{
	struct event members[3];

	NEEDS_RPMU(core_pmu());
	for (int i = 0; i < 3; i++)
		members[i] = event_open(sampler(LOADS, ANY | COUNTERS), i ? &members[0] : NULL);
	run(&members[0]);
	for (int i = 0; i < 3; i++)
		CHECK_COUNTS(&members[i], LOADS, LOADS, LOADS);
}

TEST_F(logging, a_disabled_member_logs_zero)
{
	struct event leader = event_open(sampler(LOADS, ANY | COUNTERS), NULL);
	struct perf_event_attr disabled = logged(BRANCHES);

	NEEDS_RPMU(core_pmu());
	disabled.disabled = 1;
	event_open(disabled, &leader);
	event_open(logged(STORES), &leader);
	run(&leader);
	CHECK_COUNTS(&leader, LOADS, 0, STORES);
}

TEST_F(logging, counts_do_not_leak_into_another_events_flags)
{
	struct event logging = event_open(sampler(LOADS, ANY | COUNTERS), NULL);
	struct event plain = event_open(sampler(INSTRUCTIONS, ANY), NULL);
	unsigned int entries = 0;

	NEEDS_RPMU(core_pmu());
	while_enabled(&logging)
		run(&plain);
	for_each_sample(&plain, sample) {
		for (size_t i = 0; i < sample.nr_branches; i++, entries++)
			ASSERT_EQ(0, (int)sample.branches[i].reserved);
	}
	EXPECT_GT(entries, 500);
}

TEST_F(logging, bad_groups_are_refused)
{
	struct perf_event_attr software = { .type = PERF_TYPE_SOFTWARE };
	struct perf_event_attr counting = { .type = PERF_TYPE_RAW, .config = LOADS };
	struct event leader = event_open(sampler(LOADS, ANY | COUNTERS), NULL);

	/* A counter mask, and an event that only a fixed counter has. */
	EXPECT_EQ(EINVAL, open_errno(logged(LOADS | BIT(24)), leader.fd));
	EXPECT_EQ(EINVAL, open_errno(logged(0x0300), leader.fd));
	/* There is one LBR, and so one filter. */
	EXPECT_EQ(EINVAL, open_errno(sampler(LOADS, PERF_SAMPLE_BRANCH_COND), leader.fd));
	/* The leader must use the LBR. */
	EXPECT_EQ(EINVAL, open_errno(logged(LOADS), -1));
	EXPECT_EQ(EINVAL, open_errno(logged(LOADS), event_open(counting, NULL).fd));
	EXPECT_EQ(EINVAL, open_errno(logged(LOADS), event_open(software, NULL).fd));
	/* Four counters can log. */
	for (int i = 1; i < 4; i++)
		event_open(logged(STORES), &leader);
	EXPECT_EQ(EINVAL, open_errno(logged(STORES), leader.fd));
}

TEST_F(logging, a_group_that_leaves_is_wiped_once)
{
	/* It keeps the LBR on, so that the group's arrival needs no wipe. */
	struct event bystander = event_open_cpu(sampler(INSTRUCTIONS, ANY), core_cpu());
	struct event leader = event_open_cpu(sampler(LOADS, ANY | COUNTERS), core_cpu());
	__u64 fewest = -1;

	NEEDS_EXACT("it counts the wipes");
	for (int i = 1; i < 4; i++)
		ASSERT_GE(try_open(sampler(STORES, ANY | COUNTERS), core_cpu(), leader.fd), 0);
	event_enable(&bystander);
	/* A task switch in between adds its own. */
	for (int i = 0; i < 20; i++) {
		__u64 wipes;

		event_enable(&leader);
		wipes = model_total(TOTAL_LBR_WIPES);
		event_disable(&leader);
		wipes = model_total(TOTAL_LBR_WIPES) - wipes;
		if (wipes < fewest)
			fewest = wipes;
	}
	EXPECT_EQ(1, fewest);
}

TEST_F(logging, the_last_group_leaves_no_entries_behind)
{
	struct event leader = event_open(sampler(LOADS, ANY | COUNTERS), NULL);

	event_open(logged(STORES), &leader);
	run(&leader);
	EXPECT_EQ(0, read_msr(core_cpu(), 0x1500));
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
