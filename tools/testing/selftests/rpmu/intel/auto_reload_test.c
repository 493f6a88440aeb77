// SPDX-License-Identifier: GPL-2.0
/* Auto counter reload, which samples only where one event is frequent against another. */

#include <sys/ioctl.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define LAPS	100000
/*
 * counted_loop has 8 loads in 17 instructions, and hitting_loop one in at least four. So only in
 * the first do this many loads come before this many instructions.
 */
#define LOAD_PERIOD		1000
#define INSTRUCTION_PERIOD	3000
#define WINDOWS			(LAPS * COUNTED_LOOP_LOADS / LOAD_PERIOD)

static unsigned long word;
static char page[4096];

FIXTURE(auto_reload) {
};

FIXTURE_SETUP(auto_reload)
{
	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
	SKIP_UNLESS(pmu_has(core_pmu(), "format/acr_mask"), "needs auto counter reload");
}

FIXTURE_TEARDOWN(auto_reload)
{
}

static struct perf_event_attr reloaded(__u64 config, __u64 period, __u64 acr_mask)
{
	return (struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = config,
		.config2 = acr_mask,
		.exclude_kernel = 1,
		.sample_period = period,
		.sample_type = PERF_SAMPLE_IP,
	};
}

struct pair {
	struct event loads, instructions;
};

/* As perf's ratio-to-prev has them. */
static struct pair open_pair(int precise_ip)
{
	struct perf_event_attr attr = reloaded(LOADS, LOAD_PERIOD, 0x2);
	struct pair pair;

	attr.precise_ip = precise_ip;
	pair.loads = event_open(attr, NULL);
	pair.instructions = event_open(reloaded(INSTRUCTIONS, INSTRUCTION_PERIOD, 0x3), &pair.loads);
	return pair;
}

static void close_pair(struct pair *pair)
{
	event_close(&pair->instructions);
	event_close(&pair->loads);
}

static void expect_only_dense_samples(struct __test_metadata *_metadata, struct pair *pair)
{
	unsigned int samples;

	while_enabled(&pair->loads)
		hitting_loop(4 * LAPS, page, sizeof(page));
	EXPECT_EQ(0, drain(&pair->loads));
	while_enabled(&pair->loads)
		counted_loop(LAPS, &word);
	samples = drain(&pair->loads);
	EXPECT_GE(samples, at_least(WINDOWS * 98 / 100));
	EXPECT_LE(samples, WINDOWS + 1);
	EXPECT_EQ(0, drain(&pair->instructions));
}

TEST_F(auto_reload, samples_come_only_where_the_ratio_is_high)
{
	for (int precise_ip = 0; precise_ip <= 2 * has_precise_events(); precise_ip += 2) {
		struct pair pair = open_pair(precise_ip);

		expect_only_dense_samples(_metadata, &pair);
		close_pair(&pair);
	}
}

TEST_F(auto_reload, the_counters_stay_linked_when_a_member_moves)
{
	struct pair pair = open_pair(0);
	/* It needs the fixed counter, which the instructions may have. */
	struct event rival = event_open(reloaded(0x0100, 0, 0), NULL);

	event_enable(&pair.loads);
	event_enable(&rival);
	expect_only_dense_samples(_metadata, &pair);
}

TEST_F(auto_reload, a_member_with_no_mask_can_be_a_cause)
{
	/* Left to itself, it would take a counter that can be no cause. */
	struct event cause = event_open(reloaded(BRANCHES, 500, 0), NULL);
	struct event loads = event_open(reloaded(LOADS, LOAD_PERIOD, 0x1), &cause);
	struct event rivals = event_open(reloaded(0xc5, 0, 0), NULL);

	for (int i = 0; i < 3; i++)
		event_open(rivals.attr, &rivals);
	event_enable(&rivals);
	event_open(reloaded(STORES, 0, 0), &cause);
	while_enabled(&cause)
		counted_loop(LAPS, &word);
	EXPECT_GE(drain(&cause), at_least(LAPS * COUNTED_LOOP_BRANCHES / 500));
	EXPECT_EQ(0, drain(&loads));
}

TEST_F(auto_reload, a_window_goes_on_after_a_pause)
{
	struct pair pair = open_pair(0);

	NEEDS_RPMU(core_pmu());
	/* Each round is shorter than either period. */
	for (int round = 0; round < 400; round++) {
		while_enabled(&pair.loads)
			hitting_loop(130, page, sizeof(page));
	}
	EXPECT_EQ(0, drain(&pair.loads));
	for (int round = 0; round < 400; round++) {
		while_enabled(&pair.loads)
			counted_loop(100, &word);
	}
	EXPECT_GE(drain(&pair.loads), at_least(400 * 100 * COUNTED_LOOP_LOADS / LOAD_PERIOD));
}

TEST_F(auto_reload, the_count_is_of_the_periods_that_were_sampled)
{
	struct pair pair = open_pair(0);

	NEEDS_RPMU(core_pmu());
	while_enabled(&pair.loads) {
		for (int round = 0; round < 20; round++) {
			hitting_loop(1234, page, sizeof(page));
			counted_loop(1234, &word);
			event_count(&pair.loads);
		}
	}
	EXPECT_GT(event_count(&pair.loads), 0);
	EXPECT_EQ(drain(&pair.loads) * LOAD_PERIOD, event_count(&pair.loads));
	EXPECT_EQ(0, event_count(&pair.instructions));
}

TEST_F(auto_reload, the_next_events_on_those_counters_are_not_reloaded)
{
	struct pair pair = open_pair(0);
	struct event leader, members[3];

	expect_only_dense_samples(_metadata, &pair);
	close_pair(&pair);
	leader = event_open(reloaded(INSTRUCTIONS, INSTRUCTION_PERIOD, 0), NULL);
	for (int i = 0; i < 3; i++)
		members[i] = event_open(reloaded(LOADS, 0, 0), &leader);
	while_enabled(&leader)
		counted_loop(LAPS, &word);
	for (int i = 0; i < 3; i++)
		EXPECT_ABOUT(LAPS * COUNTED_LOOP_LOADS / 1000, event_count(&members[i]) / 1000);
}

TEST_F(auto_reload, bad_events_are_refused)
{
	struct perf_event_attr attr = reloaded(LOADS, LOAD_PERIOD, 0x2);
	struct event software = event_open((struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE }, NULL);
	__u64 period = BIT(31);

	EXPECT_EQ(EINVAL, open_errno(attr, software.fd));
	attr.freq = 1;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
	attr.freq = 0;
	attr.precise_ip = 3;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
	if (!is_rpmu(core_pmu()))
		return;
	/* The built-in driver cuts these down to 32 bits. */
	attr.precise_ip = 0;
	EXPECT_EQ(-1, ioctl(event_open(attr, NULL).fd, PERF_EVENT_IOC_PERIOD, &period));
	EXPECT_EQ(EINVAL, open_errno(reloaded(LOADS, period, 0x2), -1));
	EXPECT_EQ(EINVAL, open_errno(reloaded(LOADS, 0, 0x2), -1));
}

TEST_HARNESS_MAIN
