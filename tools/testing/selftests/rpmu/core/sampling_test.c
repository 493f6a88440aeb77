// SPDX-License-Identifier: GPL-2.0
/* What every sampling PMU must do, whichever driver is behind it. */
#include <sys/ioctl.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define IBS_COUNT_OPS		BIT(19)
#define IBS_SOFTWARE_FILTER	1
#define LAPS			200000

FIXTURE(pmu) {
	const char *name;
	int cpu;
	struct perf_event_attr attr;
};

FIXTURE_VARIANT(pmu) {
	const char *name;
	__u64 config;
	/* How many events there are in a lap of hitting_loop. */
	unsigned int per_lap;
	bool precise;
};

FIXTURE_VARIANT_ADD(pmu, ibs_op) { .name = "ibs_op", .config = IBS_COUNT_OPS, .per_lap = 6 };
FIXTURE_VARIANT_ADD(pmu, ibs_fetch) { .name = "ibs_fetch", .per_lap = 1 };
FIXTURE_VARIANT_ADD(pmu, fixed) { .name = "cpu", .config = 0xc0, .per_lap = 6 };
FIXTURE_VARIANT_ADD(pmu, general) { .name = "cpu", .config = 0xc4, .per_lap = 1 };
FIXTURE_VARIANT_ADD(pmu, precise) { .name = "cpu", .config = 0xc4, .per_lap = 1, .precise = true };

FIXTURE_SETUP(pmu)
{
	bool is_ibs = strcmp(variant->name, "cpu");

	self->name = is_ibs ? variant->name : core_pmu();
	self->cpu = first_cpu(self->name);
	SKIP_UNLESS(is_ibs ? pmu_type(self->name) >= 0 : pmu_has(self->name, "caps/branches"),
		    "this CPU has no such PMU");
	if (variant->precise)
		NEEDS_PRECISE();
	pin_to_cpu(self->cpu);
	self->attr = (struct perf_event_attr) {
		.type = pmu_type(self->name),
		/* A wakeup for each sample rules batches out. */
		.precise_ip = 2 * variant->precise,
		.wakeup_events = variant->precise,
		.config = variant->config,
		.sample_period = 4000 * variant->per_lap,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_PERIOD,
	};
}

FIXTURE_TEARDOWN(pmu)
{
	restore_sample_rate();
}

static void work(unsigned long laps)
{
	static char page[4096];

	hitting_loop(laps, page, sizeof(page));
}

static unsigned int samples_in_work(struct event *event)
{
	unsigned int samples = 0;

	for_each_sample(event, sample)
		samples += in_loop(sample.ip, hitting_loop);
	return samples;
}

/*
 * The loop is worth LAPS / 4000 = 50 samples; timer ticks shift the phase. A real core fuses
 * operations, and need not fetch a short loop for every lap.
 */
#define ENOUGH (is_exact() ? 25 : 5)

/* The fewest events that @laps can count. */
#define EVENTS_IN(laps) \
	((laps) * variant->per_lap / 100 * (is_exact() || !strcmp(variant->name, "cpu") ? 99 : 10))

TEST_F(pmu, samples_add_up_to_the_count)
{
	struct event event = event_open(self->attr, NULL);
	__u64 period = self->attr.sample_period, samples = 0, in_work = 0;

	while_enabled(&event)
		work(LAPS);
	for_each_sample(&event, sample) {
		ASSERT_EQ(period, sample.period);
		ASSERT_EQ(getpid(), sample.pid);
		in_work += in_loop(sample.ip, hitting_loop);
		samples++;
	}
	EXPECT_GE(in_work, ENOUGH);
	EXPECT_GE(event_count(&event), EVENTS_IN(LAPS));
	/* A period that ends just as the task is switched out is counted and not sampled. */
	EXPECT_LE(samples, event_count(&event) / period + 1);
	EXPECT_GE(samples + (is_exact() ? 2 : 2 + samples / 10), event_count(&event) / period);
}

TEST_F(pmu, samples_a_whole_cpu)
{
	struct event event = event_open_cpu(self->attr, self->cpu);

	while_enabled(&event)
		work(LAPS);
	EXPECT_GE(samples_in_work(&event), ENOUGH)
		TH_LOG("counted %llu; throttled %u times", event_count(&event), event.throttles);
}

TEST_F(pmu, a_period_survives_task_switches)
{
	struct event event = event_open(self->attr, NULL);

	while_enabled(&event) {
		for (int i = 0; i < 200; i++) {
			work(LAPS / 200);
			usleep(1);
		}
	}
	EXPECT_GE(drain(&event), ENOUGH);
}

TEST_F(pmu, children_inherit)
{
	struct event event;

	self->attr.inherit = 1;
	event = event_open(self->attr, NULL);
	while_enabled(&event) {
		if (!fork()) {
			work(10 * LAPS);
			_exit(0);
		}
		ASSERT_GT(wait(NULL), 0);
	}
	EXPECT_GE(event_count(&event), EVENTS_IN(10 * LAPS));
}

TEST_F(pmu, frequency_mode_tunes_the_period)
{
	__u64 mean[2];

	self->attr.freq = 1;
	for (int i = 0; i < 2; i++) {
		__u64 samples = 0, total = 0;
		struct event event;

		self->attr.sample_freq = i ? 800 : 100;
		event = event_open(self->attr, NULL);
		while_enabled(&event) {
			/* The first hundred are for settling down. */
			while (samples < 200) {
				work(LAPS / 10);
				for_each_sample(&event, sample) {
					if (++samples > 100)
						total += sample.period;
				}
			}
		}
		mean[i] = total / (samples - 100);
		event_close(&event);
	}
	EXPECT_GT(mean[0], 2 * mean[1]);
}

TEST_F(pmu, is_throttled_and_recovers)
{
	struct event event;

	limit_sample_rate(500);
	self->attr.sample_period = 256;
	event = event_open(self->attr, NULL);
	while_enabled(&event) {
		while (event.throttles < 10) {
			work(LAPS);
			drain(&event);
		}
	}
	EXPECT_GE(event.throttles, 10);
}

TEST_F(pmu, the_period_can_be_changed)
{
	struct event event = event_open(self->attr, NULL);
	__u64 period = 2 * self->attr.sample_period, samples = 0;

	while_enabled(&event) {
		ASSERT_EQ(0, ioctl(event.fd, PERF_EVENT_IOC_PERIOD, &period));
		drain(&event);
		work(2 * LAPS);
	}
	for_each_sample(&event, sample) {
		ASSERT_EQ(period, sample.period);
		samples++;
	}
	EXPECT_GE(samples, ENOUGH);
	EXPECT_LE(samples, event_count(&event) / period + 1);
}

TEST_F(pmu, refresh_stops_after_so_many_samples)
{
	struct event event = event_open(self->attr, NULL);

	ASSERT_EQ(0, ioctl(event.fd, PERF_EVENT_IOC_REFRESH, 3));
	work(LAPS);
	/* The event is stopped by an interrupt, which a real core may outrun. */
	EXPECT_ABOUT(3, drain(&event));
}

TEST_F(pmu, a_bpf_program_decides_which_samples_to_keep)
{
	for (int keep = 0; keep < 2; keep++) {
		struct event event;

		/* The built-in driver lets all but the last of a batch past the program. */
		if (is_rpmu(self->name))
			self->attr.wakeup_events = 0;
		event = event_open(self->attr, NULL);
		SKIP_UNLESS(attach_bpf(&event, keep), "needs CONFIG_BPF_EVENTS");
		while_enabled(&event)
			work(LAPS);
		EXPECT_EQ(keep, !!drain(&event));
		event_close(&event);
	}
}

static _Atomic int traps;

static void count_trap(int signal)
{
	traps++;
}

TEST_F(pmu, each_sample_can_signal_its_task)
{
	struct event event;

	signal(SIGTRAP, count_trap);
	/* On a debug kernel, delivering the signal could take a whole period. */
	self->attr.exclude_kernel = 1;
	self->attr.config2 = strcmp(variant->name, "cpu") ? IBS_SOFTWARE_FILTER : 0;
	self->attr.sigtrap = 1;
	self->attr.remove_on_exec = 1;
	event = event_open(self->attr, NULL);
	while_enabled(&event)
		work(LAPS);
	EXPECT_GE((int)traps, ENOUGH);
	EXPECT_LE((int)traps, drain(&event));
}

TEST_F(pmu, works_on_a_cpu_that_came_back)
{
	static const char online[] = "/sys/devices/system/cpu/cpu1/online";
	struct event event;

	NEEDS_EXACT("it takes a CPU offline");
	SKIP_UNLESS(!access(online, W_OK), "needs a second CPU");
	SKIP_UNLESS(self->cpu == 1 || !pmu_has(self->name, "cpus"), "CPU 1 has another PMU");
	/* The built-in driver trusts its copy of a register that the model has reset. */
	if (self->attr.precise_ip && has_architectural_pebs())
		NEEDS_RPMU(self->name);
	event = event_open_cpu(self->attr, 1);
	event_enable(&event);
	ASSERT_TRUE(write_file(online, "0"));
	ASSERT_TRUE(write_file(online, "1"));
	event_close(&event);

	pin_to_cpu(1);
	event = event_open(self->attr, NULL);
	while_enabled(&event)
		work(LAPS);
	EXPECT_GE(samples_in_work(&event), ENOUGH);
}

TEST_F(pmu, goes_on_after_system_sleep)
{
	struct event event = event_open_cpu(self->attr, self->cpu);

	NEEDS_EXACT("it suspends the machine");
	/* The built-in drivers never restart a counter that overflowed while the APIC was off. */
	NEEDS_RPMU(self->name);
	SKIP_UNLESS(!self->cpu, "sleep takes other CPUs offline, which ends their events");
	while_enabled(&event) {
		EXPECT_TRUE(shell("sleep-and-wake"));
		drain(&event);
		work(LAPS);
	}
	EXPECT_GE(samples_in_work(&event), ENOUGH);
}

TEST_HARNESS_MAIN
