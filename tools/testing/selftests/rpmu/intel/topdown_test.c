// SPDX-License-Identifier: GPL-2.0
/*
 * Topdown analysis, whichever driver is behind it. On the model each cycle has four slots, and an
 * instruction that nothing holds up retires in one of them.
 */
#include <sys/ioctl.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"
#include "user_page.h"

#define LAPS		50000
#define SLOTS_CODE	0x0400
#define METRICS_INDEX	BIT(29)
#define SLOTS_INDEX	(BIT(30) | 3)

enum { SLOTS, RETIRING, BAD_SPEC, FRONT_END, BACK_END, HEAVY, MISPREDICT, LATENCY, MEMORY, KINDS };

static const char * const names[KINDS] = {
	"slots", "topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound",
	"topdown-heavy-ops", "topdown-br-mispredict", "topdown-fetch-lat", "topdown-mem-bound",
};

static unsigned long word;

FIXTURE(topdown) {
	struct event events[KINDS];
	bool has_metrics;
};

static struct perf_event_attr named(int kind)
{
	return (struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = named_event(names[kind]),
		.exclude_kernel = 1,
		.read_format = PERF_FORMAT_GROUP,
	};
}

/* An Atom core has only the first level, and its leader stands in for the slots. */
FIXTURE_SETUP(topdown)
{
	struct perf_event_attr leader = named(SLOTS);

	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
	NEEDS_EXACT("it knows what becomes of each slot");
	self->has_metrics = leader.config;
	leader.config = leader.config ?: 0x003c;
	self->events[SLOTS] = event_open(leader, NULL);
	for (int kind = RETIRING; kind < (self->has_metrics ? KINDS : HEAVY); kind++)
		self->events[kind] = event_open(named(kind), &self->events[SLOTS]);
}

FIXTURE_TEARDOWN(topdown)
{
}

#define NEEDS_METRICS() SKIP_UNLESS(self->has_metrics, "needs a big core")

/* Reads the group and resets it. Leaves each kind as a percentage, and returns the slots. */
static __u64 percentages(FIXTURE_DATA(topdown) * self, int percent[KINDS])
{
	__u64 values[1 + KINDS] = {}, *counts = values + 1;

	if (read(self->events[SLOTS].fd, values, sizeof(values)) < 0)
		err(1, "read");
	ioctl(self->events[SLOTS].fd, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
	counts[SLOTS] *= self->has_metrics ? 1 : 4;
	for (int kind = 0; kind < KINDS; kind++)
		percent[kind] = (100 * counts[kind] + counts[SLOTS] / 2) / (counts[SLOTS] ?: 1);
	return counts[SLOTS];
}

#define EXPECT_PERCENT(expected, found) EXPECT_LE(abs((expected) - (found)), 2)

static void expect_whole(struct __test_metadata *_metadata, const int percent[KINDS])
{
	EXPECT_PERCENT(100, percent[RETIRING] + percent[BAD_SPEC] + percent[FRONT_END] +
			    percent[BACK_END]);
}

/* As "perf stat -I" does: the group runs on, and each reading is of its own interval. */
TEST_F(topdown, the_shares_follow_the_workload)
{
	char *buffer = big_buffer();
	int percent[KINDS];

	event_enable(&self->events[SLOTS]);
	percentages(self, percent);
	missing_loop(LAPS, buffer, BIG_BUFFER);
	percentages(self, percent);
	expect_whole(_metadata, percent);
	EXPECT_GT(percent[BACK_END], 80);
	EXPECT_EQ(self->has_metrics ? percent[BACK_END] : 0, percent[MEMORY]);

	guessing_loop(LAPS);
	percentages(self, percent);
	expect_whole(_metadata, percent);
	EXPECT_GT(percent[BAD_SPEC], 25);
	EXPECT_PERCENT(0, percent[BACK_END]);
	EXPECT_EQ(self->has_metrics ? percent[BAD_SPEC] : 0, percent[MISPREDICT]);

	counted_loop(LAPS, &word);
	percentages(self, percent);
	EXPECT_PERCENT(25, percent[RETIRING]);
	EXPECT_PERCENT(75, percent[FRONT_END]);
	if (!self->has_metrics)
		return;
	EXPECT_PERCENT(25 * COUNTED_LOOP_STORES / COUNTED_LOOP_INSTRUCTIONS, percent[HEAVY]);
	EXPECT_PERCENT(75 * COUNTED_LOOP_BRANCHES / COUNTED_LOOP_INSTRUCTIONS, percent[LATENCY]);
}

TEST_F(topdown, a_task_switch_loses_nothing)
{
	int percent[KINDS];
	__u64 slots;

	while_enabled(&self->events[SLOTS]) {
		for (int i = 0; i < 10; i++) {
			counted_loop(LAPS, &word);
			usleep(5000);
		}
	}
	slots = percentages(self, percent);
	EXPECT_EQ(4 * 10 * COUNTED_LOOP_INSTRUCTIONS, (slots + LAPS * 2) / (LAPS * 10) * 10);
	EXPECT_PERCENT(25, percent[RETIRING]);
	expect_whole(_metadata, percent);
}

TEST_F(topdown, a_metric_has_no_share_in_the_time_that_it_was_disabled)
{
	int percent[KINDS];

	NEEDS_METRICS();
	event_enable(&self->events[SLOTS]);
	counted_loop(LAPS, &word);
	event_disable(&self->events[FRONT_END]);
	counted_loop(LAPS, &word);
	event_enable(&self->events[FRONT_END]);
	counted_loop(LAPS, &word);
	percentages(self, percent);
	EXPECT_PERCENT(25, percent[RETIRING]);
	EXPECT_PERCENT(50, percent[FRONT_END]);
}

/* As tools/perf/Documentation/topdown.txt describes it. */
TEST_F(topdown, a_program_can_read_both_registers)
{
	__u64 before;

	NEEDS_METRICS();
	event_enable(&self->events[SLOTS]);
	EXPECT_EQ(SLOTS_INDEX + 1, map_first_page(&self->events[SLOTS])->index);
	EXPECT_EQ(METRICS_INDEX + 1, map_first_page(&self->events[RETIRING])->index);
	before = __rdpmc(SLOTS_INDEX);
	for (int i = 0; i < 2; i++) {
		counted_loop(LAPS, &word);
		usleep(5000);
	}
	EXPECT_EQ(2 * COUNTED_LOOP_INSTRUCTIONS, (__rdpmc(SLOTS_INDEX) - before) / (4 * LAPS));
	EXPECT_PERCENT(25, (int)(__rdpmc(METRICS_INDEX) & 0xff) * 100 / 255);
}

TEST_F(topdown, reading_the_metrics_can_clear_them)
{
	struct perf_event_attr attr = named(SLOTS);
	struct event leader;

	SKIP_UNLESS(pmu_has(core_pmu(), "format/metrics_clear"), "needs metrics_clear");
	attr.config1 = 1;
	leader = event_open(attr, NULL);
	event_open(named(RETIRING), &leader);
	map_first_page(&leader);
	event_enable(&leader);
	counted_loop(LAPS, &word);
	EXPECT_GT(__rdpmc(SLOTS_INDEX), LAPS);
	word = __rdpmc(METRICS_INDEX);
	EXPECT_LT(__rdpmc(SLOTS_INDEX), LAPS);
}

/* That takes about four hours on a real core. */
TEST_F(topdown, the_slots_go_on_past_the_top_of_the_counter)
{
	int percent[KINDS];

	NEEDS_METRICS();
	NEEDS_RPMU(core_pmu());
	event_enable(&self->events[SLOTS]);
	write_msr(core_cpu(), 0x30c, BIT(48) - LAPS);
	counted_loop(LAPS, &word);
	EXPECT_EQ(4 * COUNTED_LOOP_INSTRUCTIONS - 1, (percentages(self, percent) - BIT(48)) / LAPS);
}

TEST_F(topdown, a_metric_needs_slots_that_only_count)
{
	struct perf_event_attr sampling = named(SLOTS), metric = named(RETIRING);
	__u64 values[1 + KINDS];
	struct event leader;

	NEEDS_METRICS();
	EXPECT_EQ(EINVAL, open_errno(metric, -1));
	/* Each can be on a CPU once. */
	EXPECT_EQ(EINVAL, open_errno(metric, self->events[SLOTS].fd));
	sampling.sample_period = 100000;
	sampling.sample_type = PERF_SAMPLE_IP;
	leader = event_open(sampling, NULL);
	EXPECT_EQ(EINVAL, open_errno(metric, leader.fd));
	while_enabled(&leader)
		counted_loop(LAPS, &word);
	EXPECT_EQ(4 * COUNTED_LOOP_INSTRUCTIONS * LAPS / 100000, drain(&leader));

	/* One whose leader has gone is in error, and so counts no more. */
	event_enable(&self->events[SLOTS]);
	event_close(&self->events[SLOTS]);
	EXPECT_EQ(0, read(self->events[RETIRING].fd, values, sizeof(values)));
}

TEST_HARNESS_MAIN
