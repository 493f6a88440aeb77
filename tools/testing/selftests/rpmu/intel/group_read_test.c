// SPDX-License-Identifier: GPL-2.0
/* Precise samples that take their group's counts from their PEBS record, as perf's ":S" asks. */

#include <cpuid.h>
#include <sys/mman.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define LAPS	100000
/* A whole number of laps of counted_loop, for its loads and for its stores. */
#define LAPS_A_PERIOD	200

static unsigned long word;

FIXTURE(group_read) {
};

FIXTURE_SETUP(group_read)
{
	unsigned int version, unused;

	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
	NEEDS_EXACT("it allows for no skid");
	__cpuid(0xa, version, unused, unused, unused);
	SKIP_UNLESS((version & 0xff) >= 6, "needs counter snapshots");
}

FIXTURE_TEARDOWN(group_read)
{
}

static struct perf_event_attr counting(__u64 config)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_RAW, .config = config, .exclude_kernel = 1 };
}

static struct perf_event_attr reading_its_group(__u64 config, __u64 period, int precise_ip)
{
	struct perf_event_attr attr = counting(config);

	attr.sample_period = period;
	attr.precise_ip = precise_ip;
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_READ;
	attr.read_format = PERF_FORMAT_GROUP;
	return attr;
}

static struct event open_loads(void)
{
	return event_open(reading_its_group(LOADS, LAPS_A_PERIOD * COUNTED_LOOP_LOADS, 3), NULL);
}

/*
 * Counts the samples of @event in which the stores, at place 1, have grown since the one before as
 * counted_loop makes them, against the loads at place 0. No count may go back.
 */
static unsigned int steady_samples(struct __test_metadata *_metadata, struct event *event)
{
	__u64 before[8] = {};
	unsigned int steady = 0;

	for_each_sample(event, sample) {
		__s64 loads = sample.values[0] - before[0], stores = sample.values[1] - before[1];

		/* Within a lap, up to three stores come early or late. */
		steady += loads && llabs(loads * COUNTED_LOOP_STORES - stores * COUNTED_LOOP_LOADS) <=
				   (event->attr.precise_ip == 3 ? 0 : 3 * COUNTED_LOOP_LOADS);
		for (size_t i = 0; i < sample.nr_values; i++) {
			ASSERT_GE(sample.values[i], before[i]);
			before[i] = sample.values[i];
		}
	}
	return steady;
}

/* A task switch can stretch a period. */
#define MOST_PERIODS (LAPS / LAPS_A_PERIOD * 95 / 100)

TEST_F(group_read, counts_are_those_of_the_sampled_instruction)
{
	struct event loads = open_loads(), stores = event_open(counting(STORES), &loads);
	__u64 nmis = model_total(TOTAL_NMIS), exact = 0, before[3] = {};

	event_open(counting(INSTRUCTIONS), &loads);
	while_enabled(&loads)
		counted_loop(LAPS, &word);
	nmis = model_total(TOTAL_NMIS) - nmis;
	for_each_sample(&loads, sample) {
		exact += sample.values[0] - before[0] == LAPS_A_PERIOD * COUNTED_LOOP_LOADS &&
			 sample.values[2] - before[2] == LAPS_A_PERIOD * COUNTED_LOOP_INSTRUCTIONS;
		memcpy(before, sample.values, sizeof(before));
	}
	EXPECT_GE(exact, MOST_PERIODS);
	EXPECT_EQ(LAPS * COUNTED_LOOP_STORES / 100, event_count(&stores) / 100);
	EXPECT_LT(nmis, 10);
}

TEST_F(group_read, reading_a_member_spoils_no_sample_that_waits)
{
	struct event loads = open_loads(), stores = event_open(counting(STORES), &loads);
	/* The built-in driver reads a member as of the last record. */
	__u64 lag = is_rpmu(core_pmu()) ? 0 : LAPS_A_PERIOD * COUNTED_LOOP_STORES;

	while_enabled(&loads) {
		for (int i = 1; i <= 10; i++) {
			counted_loop(LAPS / 10, &word);
			ASSERT_EQ(i * COUNTED_LOOP_STORES, (event_count(&stores) + lag) / (LAPS / 10));
		}
	}
	EXPECT_GE(steady_samples(_metadata, &loads), MOST_PERIODS);
}

TEST_F(group_read, a_member_can_sample_too)
{
	NEEDS_RPMU(core_pmu());
	for (int precise_ip = 0; precise_ip <= 2; precise_ip += 2) {
		struct event loads = open_loads();
		struct event stores = event_open(reading_its_group(STORES, 7001, precise_ip), &loads);

		while_enabled(&loads)
			counted_loop(LAPS, &word);
		EXPECT_GE(steady_samples(_metadata, &loads), MOST_PERIODS);
		EXPECT_GE(steady_samples(_metadata, &stores), LAPS * COUNTED_LOOP_STORES / 7001 - 3);
		event_close(&stores);
		event_close(&loads);
	}
}

TEST_F(group_read, frequency_mode_loses_no_event)
{
	struct perf_event_attr attr = reading_its_group(LOADS, 2000, 2);
	struct event loads;
	__u64 last[2] = {};

	NEEDS_RPMU(core_pmu());
	attr.freq = 1;
	loads = event_open(attr, NULL);
	event_open(counting(STORES), &loads);
	while_enabled(&loads)
		counted_loop(20 * LAPS, &word);
	for_each_sample(&loads, sample)
		memcpy(last, sample.values, sizeof(last));
	ASSERT_GT(last[0], LAPS);
	EXPECT_LT(llabs((__s64)(last[0] * COUNTED_LOOP_STORES - last[1] * COUNTED_LOOP_LOADS)), 400);
}

TEST_F(group_read, a_software_member_is_read_with_each_sample)
{
	struct event loads = open_loads();
	__u64 grown = 0, before = 0;

	NEEDS_RPMU(core_pmu());
	event_open((struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_PAGE_FAULTS }, &loads);
	while_enabled(&loads) {
		for (int i = 0; i < 50; i++) {
			counted_loop(2 * LAPS_A_PERIOD, &word);
			*(char *)mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
		}
	}
	for_each_sample(&loads, sample) {
		grown += sample.values[1] > before;
		before = sample.values[1];
	}
	EXPECT_GE(grown, 49);
}

TEST_HARNESS_MAIN
