// SPDX-License-Identifier: GPL-2.0
/* Branch counters against known answers, whichever driver is behind them. */
#include "kselftest_harness.h"

#include "branches.h"
#include "machine.h"
#include "noise.h"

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

/* Only counts, and is logged. */
static struct perf_event_attr logged(__u64 config)
{
	struct perf_event_attr attr = sampler(config, COUNTERS);

	attr.sample_period = 0;
	return attr;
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

TEST_HARNESS_MAIN
