// SPDX-License-Identifier: GPL-2.0
/* Intel's counters against known answers, whichever driver is behind them. */
#include <sys/ioctl.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define LAPS 100000

static unsigned long word;

FIXTURE(counters) {
};

FIXTURE_SETUP(counters)
{
	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
}

FIXTURE_TEARDOWN(counters)
{
}

static struct perf_event_attr raw(__u64 config)
{
	return (struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = config,
		.exclude_kernel = 1,
	};
}

static struct perf_event_attr generic(__u64 config)
{
	return (struct perf_event_attr){ .config = config, .exclude_kernel = 1 };
}

static __attribute__((noipa)) void run(const struct event *leader, unsigned long laps)
{
	while_enabled(leader)
		counted_loop(laps, &word);
}

TEST_F(counters, a_group_counts_exactly)
{
	const struct {
		struct perf_event_attr attr;
		__u64 per_lap;
	} members[] = {
		{ generic(PERF_COUNT_HW_INSTRUCTIONS), COUNTED_LOOP_INSTRUCTIONS },
		{ generic(PERF_COUNT_HW_INSTRUCTIONS), COUNTED_LOOP_INSTRUCTIONS },
		{ generic(PERF_COUNT_HW_BRANCH_INSTRUCTIONS), COUNTED_LOOP_BRANCHES },
		{ raw(LOADS), COUNTED_LOOP_LOADS },
		{ raw(STORES), COUNTED_LOOP_STORES },
	};
	struct event events[ARRAY_SIZE(members)];
	__u64 warm[ARRAY_SIZE(members)], one_lap[ARRAY_SIZE(members)];

	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		events[i] = event_open(members[i].attr, i ? &events[0] : NULL);

	/* The first run binds symbols, and the second measures what surrounds the loop. */
	run(&events[0], 1);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		warm[i] = event_count(&events[i]);
	run(&events[0], 1);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		one_lap[i] = event_count(&events[i]) - warm[i];
	run(&events[0], 1 + LAPS);
	for (size_t i = 0; i < ARRAY_SIZE(members); i++)
		EXPECT_ABOUT(warm[i] + 2 * one_lap[i] + LAPS * members[i].per_lap,
			     event_count(&events[i]));
}

TEST_F(counters, a_running_counter_can_be_read)
{
	struct perf_event_attr attr = raw(STORES);
	struct event event;

	/* Overflows come between the reads, and must not be counted twice. */
	attr.sample_period = 1000;
	event = event_open(attr, NULL);
	event_enable(&event);
	for (int i = 1; i <= 30; i++) {
		counted_loop(10000, &word);
		ASSERT_ABOUT(i * COUNTED_LOOP_STORES, event_count(&event) / 10000)
			TH_LOG("read %d", i);
	}
}

TEST_F(counters, misses_follow_the_workload)
{
	struct event branches = event_open(generic(PERF_COUNT_HW_BRANCH_MISSES), NULL);
	struct event references = event_open(generic(PERF_COUNT_HW_CACHE_REFERENCES), &branches);
	struct event misses = event_open(generic(PERF_COUNT_HW_CACHE_MISSES), &branches);
	struct event warming = event_open(raw(LOADS), NULL);
	char *buffer = big_buffer();

	/* The caches may hold these pages from an earlier test. */
	while_enabled(&warming)
		missing_loop(BIG_BUFFER / CACHE_LINE, buffer, BIG_BUFFER);
	run(&branches, LAPS);
	EXPECT_LT(event_count(&branches), LAPS / 100);
	EXPECT_LT(event_count(&references), LAPS / 100);
	evict(buffer);
	while_enabled(&branches) {
		guessing_loop(LAPS);
		missing_loop(LAPS, buffer, BIG_BUFFER);
	}
	EXPECT_GT(event_count(&branches), LAPS * 4 / 10);
	EXPECT_LT(event_count(&branches), LAPS * 6 / 10);
	/* A real core fetches lines in pairs. */
	EXPECT_GT(event_count(&misses), is_exact() ? LAPS * 99 / 100 : LAPS / 4);
	EXPECT_GE(event_count(&references), event_count(&misses));
}

TEST_F(counters, cache_events_share_the_offcore_registers)
{
	struct perf_event_attr reads = generic(PERF_COUNT_HW_CACHE_LL), misses;
	char *buffer = big_buffer();
	struct event events[3];

	NEEDS_EXACT("it knows the sizes of the caches");
	if (is_arctic_wolf())
		NEEDS_RPMU(core_pmu());
	reads.type = PERF_TYPE_HW_CACHE;
	misses = reads;
	misses.config |= PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
	for (int i = 0; i < 3; i++)
		events[i] = event_open(i == 1 ? misses : reads, i ? &events[0] : NULL);
	/* A third value has no register left. */
	reads.config |= PERF_COUNT_HW_CACHE_OP_WRITE << 8;
	EXPECT_EQ(has_off_module_responses() ? 0 : EINVAL, open_errno(reads, events[0].fd));

	/* 2 MiB fit in the model's L3, and not in its L2. */
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < 3; i++)
			ioctl(events[i].fd, PERF_EVENT_IOC_RESET, 0);
		while_enabled(&events[0])
			missing_loop(LAPS, buffer, 2 << 20);
	}
	EXPECT_GT(event_count(&events[0]), LAPS * 9 / 10);
	EXPECT_EQ(event_count(&events[0]), event_count(&events[2]));
	EXPECT_LT(event_count(&events[1]), LAPS / 2);
	while_enabled(&events[0])
		missing_loop(LAPS, buffer, BIG_BUFFER);
	EXPECT_GT(event_count(&events[1]), LAPS * 3 / 4);
}

TEST_F(counters, four_off_module_responses_are_counted_at_once)
{
	struct perf_event_attr attr = raw(is_arctic_wolf() ? 0x1b7 : 0x12a);
	__u64 reads = is_arctic_wolf() ? 9 : 1, any_response = BIT(62);
	/* The model counts no write, and takes any supplier for memory. */
	const __u64 values[] = { 2 | any_response, reads | BIT(40), 2, reads | any_response };
	char *buffer = big_buffer();
	struct event events[4];

	NEEDS_EXACT("it knows the sizes of the caches");
	SKIP_UNLESS(has_off_module_responses(), "needs off-module response registers");
	for (int i = 0; i < 4; i++) {
		attr.config1 = values[i];
		events[i] = event_open(attr, NULL);
		event_enable(&events[i]);
	}
	evict(buffer);
	/* 2 MiB fit in the model's L3, and not in its L2. */
	missing_loop(LAPS, buffer, 2 << 20);
	EXPECT_EQ(0, event_count(&events[0]));
	EXPECT_EQ((2 << 20) / CACHE_LINE / 4000, event_count(&events[1]) / 4000);
	EXPECT_EQ(0, event_count(&events[2]));
	EXPECT_GT(event_count(&events[3]), LAPS * 9 / 10);
}

TEST_F(counters, more_events_than_counters_take_turns)
{
	struct perf_event_attr attr = raw(BRANCHES);
	struct event events[14];
	/* A turn lasts a timer tick, and a real core does much in one. */
	__u64 total = 0, laps = (on_model() ? 10 : 1000) * LAPS;

	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		events[i] = event_open(attr, NULL);
		event_enable(&events[i]);
	}
	counted_loop(laps, &word);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		struct { __u64 count, enabled, running; } reading;

		ASSERT_EQ(sizeof(reading), read(events[i].fd, &reading, sizeof(reading)));
		EXPECT_GT(reading.running, 0);
		EXPECT_LT(reading.running, reading.enabled);
		total += reading.count;
	}
	/* All the counters were busy all the time. */
	EXPECT_ABOUT(general_counters() * COUNTED_LOOP_BRANCHES, total / laps);
}

TEST_F(counters, a_group_must_fit)
{
	struct event leader = event_open(raw(BRANCHES), NULL);

	for (unsigned int i = 1; i < general_counters(); i++)
		event_open(raw(BRANCHES), &leader);
	EXPECT_EQ(EINVAL, open_errno(raw(BRANCHES), leader.fd));
	/* That one has a fixed counter. */
	event_open(generic(PERF_COUNT_HW_INSTRUCTIONS), &leader);
	EXPECT_EQ(EINVAL, open_errno(generic(PERF_COUNT_HW_INSTRUCTIONS), leader.fd));
}

TEST_F(counters, an_event_moves_to_make_room)
{
	struct event flexible = event_open(generic(PERF_COUNT_HW_INSTRUCTIONS), NULL);
	/* The name of the fixed counter that the first event has taken. */
	struct event fixed = event_open(raw(0x0100), NULL);

	while_enabled(&flexible) {
		counted_loop(LAPS, &word);
		run(&fixed, LAPS);
	}
	EXPECT_ABOUT(2 * COUNTED_LOOP_INSTRUCTIONS * LAPS / 1000, event_count(&flexible) / 1000);
	EXPECT_ABOUT(COUNTED_LOOP_INSTRUCTIONS * LAPS / 1000, event_count(&fixed) / 1000);
}

TEST_F(counters, a_sample_carries_the_counts_of_its_group)
{
	struct perf_event_attr attr = raw(LOADS);
	unsigned int samples = 0;
	struct event leader;

	attr.sample_period = 1000 * COUNTED_LOOP_LOADS;
	attr.sample_type = PERF_SAMPLE_READ;
	attr.read_format = PERF_FORMAT_GROUP;
	leader = event_open(attr, NULL);
	event_open(raw(STORES), &leader);
	run(&leader, LAPS);
	for_each_sample(&leader, sample) {
		__u64 laps = sample.values[0] / COUNTED_LOOP_LOADS;

		ASSERT_EQ(2, sample.nr_values);
		ASSERT_LT(llabs((long long)(sample.values[1] / COUNTED_LOOP_STORES - laps)),
			  is_exact() ? 10 : 10 + laps / 50);
		samples++;
	}
	EXPECT_GE(samples, at_least(LAPS / 1000 - 1));
}

TEST_F(counters, a_hybrid_event_counts_only_on_its_own_cores)
{
	const char *other_pmu = strcmp(core_pmu(), "cpu_atom") ? "cpu_atom" : "cpu_core";
	struct perf_event_attr other = raw(BRANCHES);
	struct event event;

	SKIP_UNLESS(pmu_type(other_pmu) >= 0, "this CPU is not hybrid");
	event = event_open(raw(BRANCHES), NULL);
	EXPECT_EQ(-ENOENT, try_open(raw(BRANCHES), first_cpu(other_pmu), -1));
	other.type = pmu_type(other_pmu);
	if (other.type != PERF_TYPE_RAW)
		EXPECT_EQ(EINVAL, open_errno(other, event.fd));

	while_enabled(&event) {
		for (int i = 0; i < 4; i++) {
			pin_to_cpu(first_cpu(i % 2 ? core_pmu() : other_pmu));
			counted_loop(LAPS, &word);
		}
	}
	EXPECT_ABOUT(2 * COUNTED_LOOP_BRANCHES * 10, event_count(&event) / (LAPS / 10));
}

TEST_F(counters, bad_events_are_refused)
{
	EXPECT_EQ(EINVAL, open_errno(generic(PERF_COUNT_HW_MAX), -1));
	EXPECT_EQ(ENOENT, open_errno(generic(PERF_COUNT_HW_STALLED_CYCLES_FRONTEND), -1));
}

/* The instructions of counted_loop, in thousands. */
static __u64 thousands_counted(struct perf_event_attr attr)
{
	struct event event = event_open(attr, NULL);
	__u64 count;

	run(&event, LAPS);
	count = event_count(&event);
	event_close(&event);
	return count / 1000;
}

#define THOUSANDS (COUNTED_LOOP_INSTRUCTIONS * LAPS / 1000)

/* rr excludes guests. */
TEST_F(counters, without_guests_every_event_is_the_hosts)
{
	struct perf_event_attr host = raw(INSTRUCTIONS), guest = host;

	host.exclude_guest = 1;
	guest.exclude_host = 1;
	EXPECT_ABOUT(THOUSANDS, thousands_counted(host));
	EXPECT_EQ(0, thousands_counted(guest));
}

/* Seastar's benchmarks ask for this. */
TEST_F(counters, an_event_may_exclude_the_idle_task)
{
	struct perf_event_attr attr = generic(PERF_COUNT_HW_INSTRUCTIONS);

	attr.pinned = 1;
	attr.exclude_idle = 1;
	attr.exclude_hv = 1;
	EXPECT_ABOUT(THOUSANDS, thousands_counted(attr));
	EXPECT_GE(try_open(attr, core_cpu(), -1), 0);
	attr.exclude_kernel = 0;
	EXPECT_EQ(0, open_errno(attr, -1));
	/* Both drivers count the idle task all the same. */
	EXPECT_GE(try_open(attr, core_cpu(), -1), 0);
}

TEST_F(counters, disabled_members_need_not_fit)
{
	struct event leader = event_open(raw(BRANCHES), NULL);
	struct perf_event_attr disabled = raw(BRANCHES);

	disabled.disabled = 1;
	for (unsigned int i = 0; i < 2 * general_counters(); i++)
		ASSERT_GE(try_open(disabled, -1, leader.fd), 0);
	run(&leader, LAPS);
	EXPECT_ABOUT(COUNTED_LOOP_BRANCHES * LAPS / 1000, event_count(&leader) / 1000);
}

/* The built-in driver leaves this behind after an event with acr_mask. */
TEST_F(counters, an_old_auto_counter_reload_does_not_disturb_a_count)
{
	const __u32 reloaded_by = 0x1902 + 4 * 7, reload_value = reloaded_by + 1;
	struct perf_event_attr overflowing = raw(INSTRUCTIONS);
	struct event counting = event_open(raw(BRANCHES), NULL);
	__u64 unused;

	NEEDS_EXACT("it writes to a counter's configuration");
	NEEDS_RPMU(core_pmu());
	SKIP_UNLESS(try_read_msr(core_cpu(), reloaded_by, &unused), "needs auto counter reload");
	write_msr(core_cpu(), reloaded_by, BIT(32));
	write_msr(core_cpu(), reload_value, 0xffff0000);
	overflowing.sample_period = 100000;
	event_open(overflowing, &counting);
	run(&counting, LAPS);
	EXPECT_EQ(COUNTED_LOOP_BRANCHES * LAPS / 1000, event_count(&counting) / 1000);
	/* The built-in driver keeps a copy of the register. */
	EXPECT_EQ(BIT(32), read_msr(core_cpu(), reloaded_by));
	write_msr(core_cpu(), reloaded_by, 0);
	write_msr(core_cpu(), reload_value, 0);
}

TEST_F(counters, registers_are_left_as_they_were_found)
{
	static const __u32 msrs[] = { 0x186, 0x18d, 0x1d9, 0x38d, 0x38f, 0x14ce };
	struct perf_event_attr attr = generic(PERF_COUNT_HW_INSTRUCTIONS);
	__u64 before[ARRAY_SIZE(msrs)];
	struct event leader;

	NEEDS_EXACT("it writes to the global control");
	NEEDS_RPMU(core_pmu());
	write_msr(core_cpu(), 0x38f, 0xff);
	for (size_t i = 0; i < ARRAY_SIZE(msrs); i++)
		before[i] = read_msr(core_cpu(), msrs[i]);
	attr.sample_period = 10000;
	attr.sample_type = PERF_SAMPLE_BRANCH_STACK;
	attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
	leader = event_open(attr, NULL);
	event_open(raw(LOADS), &leader);
	run(&leader, LAPS);
	for (size_t i = 0; i < ARRAY_SIZE(msrs); i++) {
		__u64 after = read_msr(core_cpu(), msrs[i]);

		/* The built-in driver leaves disabled selections behind, which we clear. */
		EXPECT_EQ(i < 2 ? 0 : before[i], i < 2 ? after & BIT(22) : after)
			TH_LOG("MSR %#x", msrs[i]);
	}
}

TEST_HARNESS_MAIN
