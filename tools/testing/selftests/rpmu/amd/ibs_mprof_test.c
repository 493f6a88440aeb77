// SPDX-License-Identifier: GPL-2.0
/* Zen 6's memory profiler against known answers. No other driver offers it to perf. */

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define LAPS		200000
#define PERIOD		1024
#define L3_MISS_ONLY	BIT(16)
#define COUNT_OPS	BIT(19)

static char page[4096];

FIXTURE(mprof) {
	char *buffer;
};

FIXTURE_SETUP(mprof)
{
	SKIP_UNLESS(pmu_type("ibs_mprof") >= 0, "needs Zen 6, and rpmu with memory_profiler=1");
	pin_to_cpu(0);
	self->buffer = big_buffer();
	evict(self->buffer);
}

FIXTURE_TEARDOWN(mprof)
{
}

static struct perf_event_attr accesses(__u64 config, __u64 fields)
{
	return (struct perf_event_attr) {
		.type = pmu_type("ibs_mprof"),
		.config = COUNT_OPS | config,
		.exclude_kernel = 1,
		.sample_period = PERIOD,
		.sample_type = PERF_SAMPLE_ADDR | fields,
	};
}

static void hit_and_miss(const struct event *event, const char *buffer)
{
	while_enabled(event) {
		hitting_loop(LAPS, page, sizeof(page));
		missing_loop(LAPS, buffer, BIG_BUFFER);
	}
}

#define ENOUGH some_of(LAPS / PERIOD / 2)

TEST_F(mprof, samples_have_an_address_and_a_source)
{
	struct event event = event_open(accesses(0, PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_PHYS_ADDR), NULL);
	unsigned int hits = 0, misses = 0;

	hit_and_miss(&event, self->buffer);
	for_each_sample(&event, sample) {
		union perf_mem_data_src source = { sample.data_src };

		ASSERT_FALSE(is_kernel(sample.addr));
		ASSERT_EQ(sample.addr % 4096, sample.phys_addr % 4096);
		ASSERT_FALSE(sample.misc & PERF_RECORD_MISC_EXACT_IP);
		hits += sample.addr - (__u64)page < sizeof(page) && source.mem_op == PERF_MEM_OP_LOAD &&
			source.mem_lvl_num == PERF_MEM_LVLNUM_L1;
		misses += sample.addr - (__u64)self->buffer < BIG_BUFFER &&
			  source.mem_lvl_num == PERF_MEM_LVLNUM_RAM;
	}
	EXPECT_GT(hits, ENOUGH);
	EXPECT_GT(misses, ENOUGH);
}

TEST_F(mprof, each_filter_keeps_only_misses)
{
	for (int by_latency = 0; by_latency < 2; by_latency++) {
		struct perf_event_attr attr = accesses(by_latency ? 0 : L3_MISS_ONLY, 0);
		unsigned int all = 0, misses = 0;
		struct event event;

		attr.config1 = by_latency ? 128 : 0;
		event = event_open(attr, NULL);
		hit_and_miss(&event, self->buffer);
		for_each_sample(&event, sample) {
			all++;
			misses += sample.addr - (__u64)self->buffer < BIG_BUFFER;
		}
		EXPECT_GT(misses, ENOUGH);
		EXPECT_GE(misses, all * 95 / 100);
		event_close(&event);
	}
}

TEST_F(mprof, it_runs_beside_the_op_unit)
{
	struct perf_event_attr attr = accesses(0, 0);
	struct event profiler = event_open(attr, NULL), op;

	attr.type = pmu_type("ibs_op");
	attr.exclude_kernel = 0;
	attr.sample_period = 16 * PERIOD;
	op = event_open(attr, NULL);
	while_enabled(&op)
		hit_and_miss(&profiler, self->buffer);
	EXPECT_GT(drain(&profiler), 2 * ENOUGH);
	EXPECT_GT(drain(&op), ENOUGH / 4);
}

TEST_F(mprof, an_ordinary_user_gets_no_physical_address)
{
	for (int is_ordinary = 0; is_ordinary < 2; is_ordinary++) {
		unsigned int samples = 0;
		struct event event;

		be_ordinary(is_ordinary);
		event = event_open(accesses(0, PERF_SAMPLE_RAW), NULL);
		be_ordinary(false);
		hit_and_miss(&event, self->buffer);
		for_each_sample(&event, sample) {
			ASSERT_EQ(sample.addr, sample.ibs[MPROF_LIN]);
			ASSERT_EQ(is_ordinary, !sample.ibs[MPROF_PHYS]);
			samples++;
		}
		EXPECT_GT(samples, ENOUGH);
		event_close(&event);
	}
}

TEST_F(mprof, bad_events_are_refused)
{
	struct perf_event_attr attr = accesses(0, 0);

	attr.config1 = 200;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
	attr.config1 = 2048 + 128;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
	attr.config1 = 2048;
	EXPECT_EQ(0, open_errno(attr, -1));
	attr.config3 = 1;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
	EXPECT_EQ(EINVAL, open_errno(accesses(BIT(17), 0), -1));
}

TEST_HARNESS_MAIN
