// SPDX-License-Identifier: GPL-2.0
/* Precise events against known answers, whichever driver is behind them. */
#include <asm/perf_regs.h>
#include <sys/ioctl.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define LAPS	200000
#define PERIOD	1000
/* The length of the load in hitting_loop. */
#define LOAD_BYTES 4
/*
 * On the model, the events from an overflow to its record. The reload then overwrites them. A
 * counter with precise distribution, which ":ppp" asks for, has none at a period of 128 or more.
 */
#define SKID 2

static char page[4096];

FIXTURE(pebs) {
};

FIXTURE_SETUP(pebs)
{
	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
	NEEDS_PRECISE();
}

FIXTURE_TEARDOWN(pebs)
{
}

static struct perf_event_attr precise(__u64 config, __u64 fields)
{
	return (struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = config,
		.exclude_kernel = 1,
		.precise_ip = 2,
		.sample_period = PERIOD,
		.sample_type = PERF_SAMPLE_IP | fields,
	};
}

static struct perf_event_attr without_skid(__u64 config, __u64 fields)
{
	struct perf_event_attr attr = precise(config, fields);

	attr.precise_ip = 3;
	return attr;
}

static void work(const struct event *event, unsigned long laps)
{
	while_enabled(event)
		hitting_loop(laps, page, sizeof(page));
}

/* A task switch between an overflow and its record loses that record, as it would on silicon. */
static __u64 fewest_records(__u64 events, __u64 switches_before)
{
	return at_least(events / (PERIOD + SKID) - (task_switches() - switches_before));
}

static unsigned int samples_at(struct event *event, __u64 ip, bool exact)
{
	unsigned int samples = 0;

	for_each_sample(event, sample)
		samples += sample.ip == ip && !!(sample.misc & PERF_RECORD_MISC_EXACT_IP) == exact;
	return samples;
}

TEST_F(pebs, samples_name_the_instruction_or_the_next)
{
	for (int level = 1; level <= 3; level++) {
		struct perf_event_attr attr = precise(LOADS, 0);
		struct event event;
		__u64 switches;

		attr.precise_ip = level;
		event = event_open(attr, NULL);
		switches = task_switches();
		work(&event, LAPS);
		EXPECT_GE(samples_at(&event, hitting_load + (level == 1) * LOAD_BYTES, level > 1),
			  fewest_records(LAPS, switches));
		event_close(&event);
	}
}

TEST_F(pebs, records_come_in_batches_unless_each_must_wake_a_task)
{
	NEEDS_EXACT("it counts interrupts");
	for (int wake = 0; wake < 2; wake++) {
		struct perf_event_attr attr = (wake ? without_skid : precise)(LOADS, 0);
		__u64 nmis = model_total(TOTAL_NMIS), records = LAPS / (wake ? PERIOD : 40);
		struct event event;

		/* Enough to fill the buffer more than once. */
		attr.sample_period = wake ? PERIOD : 40 - SKID;
		attr.wakeup_events = wake;
		event = event_open(attr, NULL);
		/* A task switch can stretch a period or lose a record, so aim between two answers. */
		work(&event, LAPS + (wake ? PERIOD / 2 : 5 * 40));
		nmis = model_total(TOTAL_NMIS) - nmis;
		EXPECT_EQ(records, drain(&event) / 10 * 10);
		EXPECT_EQ(records * attr.sample_period / PERIOD, event_count(&event) / PERIOD);
		EXPECT_GE(nmis, wake ? LAPS / PERIOD * 9 / 10 : 0);
		EXPECT_LT(nmis, wake ? LAPS / PERIOD * 11 / 10 : 10);
		event_close(&event);
	}
}

TEST_F(pebs, a_running_count_includes_the_records_that_wait)
{
	struct event event = event_open(without_skid(STORES, 0), NULL);
	unsigned long word, samples;

	event_enable(&event);
	for (int i = 1; i <= 30; i++) {
		counted_loop(10000, &word);
		ASSERT_ABOUT(i * COUNTED_LOOP_STORES, event_count(&event) / 10000);
	}
	/* A task switch can stretch a period, so end well past the last one. */
	counted_loop(PERIOD / 3 / COUNTED_LOOP_STORES, &word);
	event_disable(&event);
	samples = drain(&event);
	EXPECT_ABOUT(event_count(&event) / PERIOD, samples);
}

TEST_F(pebs, no_record_is_lost_when_a_restart_stretches_the_period)
{
	struct perf_event_attr attr = precise(STORES, 0);
	unsigned int samples = 0;
	struct event event;
	unsigned long word;

	NEEDS_EXACT("it allows for no skid");
	/* Each restart with less than 128 to go counts 128, so each round has one sample. */
	attr.precise_ip = 3;
	attr.sample_period = 128;
	event = event_open(attr, NULL);
	for (int i = 0; i < 100; i++) {
		while_enabled(&event)
			counted_loop(200 / COUNTED_LOOP_STORES, &word);
		samples += drain(&event) == 1;
	}
	EXPECT_GE(samples, 95);
}

/* An interrupt can then find the counter past zero, with its next record yet to come. */
TEST_F(pebs, a_period_as_short_as_the_skid_loses_no_record_and_invents_no_event)
{
	NEEDS_EXACT("it knows the skid");
	for (int period = 2; period < 8; period++) {
		/* A call chain rules batches out. */
		struct perf_event_attr attr = precise(LOADS, PERF_SAMPLE_CALLCHAIN);
		__u64 loads = 2400, samples;
		struct event event;

		attr.sample_period = period;
		event = event_open(attr, NULL);
		/* One load to a block, for the model stores a counter's record between blocks. */
		while_enabled(&event)
			hitting_loop(loads, page, sizeof(page));
		samples = drain(&event);
		EXPECT_GE(samples, loads / (period + SKID) * 98 / 100);
		EXPECT_GE(event_count(&event), samples * period);
		EXPECT_LT(event_count(&event), loads);
		event_close(&event);
	}
}

TEST_F(pebs, a_refresh_counts_down_each_record_of_a_batch)
{
	struct event event = event_open(precise(LOADS, 0), NULL);
	unsigned int samples;

	NEEDS_RPMU(core_pmu());
	ASSERT_EQ(0, ioctl(event.fd, PERF_EVENT_IOC_REFRESH, 3));
	hitting_loop(LAPS, page, sizeof(page));
	event_disable(&event);
	samples = drain(&event);
	EXPECT_ABOUT(3, samples);
}

TEST_F(pebs, the_period_of_a_batched_event_can_be_changed)
{
	struct event event = event_open(without_skid(LOADS, 0), NULL);
	__u64 period = 2 * PERIOD;

	NEEDS_RPMU(core_pmu());
	while_enabled(&event) {
		hitting_loop(LAPS, page, sizeof(page));
		ASSERT_EQ(0, ioctl(event.fd, PERF_EVENT_IOC_PERIOD, &period));
		hitting_loop(LAPS, page, sizeof(page));
	}
	EXPECT_ABOUT(LAPS / PERIOD * 3 / 2, (samples_at(&event, hitting_load, true) + 1) / 3 * 3);
	EXPECT_ABOUT(2 * LAPS / PERIOD, event_count(&event) / PERIOD);
}

TEST_F(pebs, batched_samples_belong_to_the_task_that_took_them)
{
	struct event event = event_open_cpu(precise(INSTRUCTIONS, PERF_SAMPLE_TID), core_cpu());
	unsigned int samples[2] = {};
	pid_t child;

	event_enable(&event);
	child = fork();
	for (int i = 0; i < 50; i++) {
		(child ? hitting_loop : missing_loop)(1000, page, sizeof(page));
		usleep(1);
	}
	if (!child)
		_exit(0);
	wait(NULL);
	event_disable(&event);

	for_each_sample(&event, sample) {
		bool is_child = in_loop(sample.ip, missing_loop);

		if (!is_child && !in_loop(sample.ip, hitting_loop))
			continue;
		ASSERT_EQ(is_child ? child : getpid(), sample.pid);
		samples[is_child]++;
	}
	EXPECT_GT(samples[0], at_least(250));
	EXPECT_GT(samples[1], at_least(250));
}

TEST_F(pebs, batched_samples_have_the_time_of_their_instruction)
{
	struct perf_event_attr attr = without_skid(LOADS, PERF_SAMPLE_TIME);
	__u64 times[2][LAPS / PERIOD] = {}, late = 0, switches;
	struct event events[2];

	NEEDS_EXACT("two counters must overflow together");
	/* The second samples the same loads, and is dated as it interrupts. */
	events[0] = event_open(attr, NULL);
	attr.precise_ip = 0;
	events[1] = event_open(attr, &events[0]);
	/* A task switch can stretch a period. */
	switches = task_switches();
	work(&events[0], LAPS + PERIOD / 2);
	switches = task_switches() - switches;
	for (int i = 0; i < 2; i++) {
		size_t taken = 0;

		for_each_sample(&events[i], sample) {
			ASSERT_LT(taken, LAPS / PERIOD);
			times[i][taken++] = sample.time;
		}
		ASSERT_EQ(LAPS / PERIOD, taken);
	}
	/* After a stretch, each record follows its twin's interrupt instead of preceding it. */
	for (size_t i = 1; i < LAPS / PERIOD - 1; i++)
		late += times[0][i] < times[1][i - 1] || times[0][i] > times[1][i + !!switches];
	EXPECT_LT(late, LAPS / PERIOD / 10);
}

TEST_F(pebs, events_that_share_the_buffer_get_their_own_fields)
{
	struct perf_event_attr attr = precise(BRANCHES, PERF_SAMPLE_REGS_INTR);
	struct event loads = event_open(precise(LOADS, PERF_SAMPLE_ADDR), NULL), branches;
	unsigned int samples[2] = {};
	__u64 switches;

	attr.sample_regs_intr = BIT(PERF_REG_X86_SI);
	branches = event_open(attr, NULL);
	switches = task_switches();
	while_enabled(&loads) {
		hitting_loop(LAPS, page, sizeof(page));
		work(&branches, LAPS);
	}
	for_each_sample(&loads, sample)
		samples[0] += sample.ip == hitting_load && sample.addr - (__u64)page < sizeof(page);
	for_each_sample(&branches, sample)
		samples[1] += in_loop(sample.ip, hitting_loop) && sample.intr_reg == (__u64)page;
	EXPECT_GE(samples[0], fewest_records(2 * LAPS, switches));
	EXPECT_GE(samples[1], fewest_records(LAPS, switches));
}

TEST_F(pebs, a_sample_has_a_call_chain_and_its_own_registers)
{
	struct perf_event_attr attr = precise(LOADS, PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER);
	unsigned int samples = 0;
	struct event event;

	attr.sample_regs_user = BIT(PERF_REG_X86_IP);
	event = event_open(attr, NULL);
	work(&event, LAPS);
	for_each_sample(&event, sample) {
		samples += sample.user_reg == hitting_load && sample.nr_callchain > 1 &&
			   in_loop(sample.callchain[1], hitting_loop);
	}
	EXPECT_GE(samples, at_least(LAPS / PERIOD * 9 / 10));
}

TEST_F(pebs, slow_loads_have_an_address_a_source_and_a_latency)
{
	__u64 fields = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT;
	struct perf_event_attr attr = precise(named_event("mem-loads"), fields);
	char *buffer = big_buffer();
	unsigned int from_ram = 0;
	struct event event, leader = open_mem_loads_leader();

	attr.config1 = 100;
	/* Real hardware times only a small share of the loads. */
	if (!on_model())
		attr.sample_period = 31;
	event = event_open(attr, &leader);
	evict(buffer);
	while_enabled(&leader) {
		hitting_loop(LAPS, page, sizeof(page));
		missing_loop(LAPS, buffer, BIG_BUFFER);
	}
	for_each_sample(&event, sample) {
		union perf_mem_data_src source = { sample.data_src };

		ASSERT_GE(sample.weight, 100);
		ASSERT_EQ(PERF_MEM_OP_LOAD, (int)source.mem_op);
		from_ram += sample.ip == missing_load && sample.addr - (__u64)buffer < BIG_BUFFER &&
			    source.mem_lvl_num == PERF_MEM_LVLNUM_RAM;
	}
	EXPECT_GT(from_ram, some_of(LAPS / PERIOD * 3 / 4));
}

/* Most cores have these only on counter 0. */
TEST_F(pebs, a_precise_offcore_event_gets_a_counter_that_stores_records)
{
	struct perf_event_attr attr = precise(PERF_COUNT_HW_CACHE_LL, 0);
	char *buffer = big_buffer();
	struct event event;

	NEEDS_EXACT("real hardware may store no record of such an event");
	attr.type = PERF_TYPE_HW_CACHE;
	event = event_open(attr, NULL);
	while_enabled(&event)
		missing_loop(LAPS, buffer, BIG_BUFFER);
	EXPECT_GT(samples_at(&event, missing_load, true), LAPS / PERIOD * 9 / 10);
}

TEST_F(pebs, bad_events_are_refused)
{
	struct perf_event_attr attr = precise(LOADS, 0);
	__u64 period = 127;

	attr.precise_ip = 3;
	EXPECT_EQ(-1, ioctl(event_open(attr, NULL).fd, PERF_EVENT_IOC_PERIOD, &period));
	attr.sample_period = period;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
	attr.sample_period = 0;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
}

TEST_F(pebs, a_sample_can_have_vector_registers)
{
	struct perf_event_attr attr = precise(LOADS, PERF_SAMPLE_REGS_INTR);
	static const __u64 value[2] = { 0x1111, 0x2222 };

	if (builtin_overlooks_vectors())
		NEEDS_RPMU(core_pmu());
	for (int half = 0; half < 2; half++) {
		unsigned int samples = 0;
		struct event event;

		attr.sample_regs_intr = BIT(PERF_REG_X86_XMM9 + half);
		event = event_open(attr, NULL);
		event_enable(&event);
		asm volatile("movdqu %0, %%xmm9" : : "m" (value) : "xmm9");
		hitting_loop(LAPS / 10, page, sizeof(page));
		event_disable(&event);
		for_each_sample(&event, sample)
			samples += sample.ip == hitting_load && sample.intr_reg == value[half];
		EXPECT_GE(samples, at_least(LAPS / 10 / PERIOD - 1));
	}
	/* Only a record has them. */
	attr.precise_ip = 0;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
	attr = precise(LOADS, PERF_SAMPLE_REGS_USER);
	attr.sample_regs_user = BIT(PERF_REG_X86_XMM9);
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
}

TEST_HARNESS_MAIN
