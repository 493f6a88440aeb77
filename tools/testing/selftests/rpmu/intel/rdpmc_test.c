// SPDX-License-Identifier: GPL-2.0
/* Reading counters from user space, whichever driver is behind them. */
#include <cpuid.h>
#include <sys/ioctl.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"
#include "user_page.h"

#define LAPS		20000
#define THOUSANDS	(LAPS * COUNTED_LOOP_INSTRUCTIONS / 1000)

static unsigned long word;

static bool set_rdpmc(const char *mode)
{
	char path[64];

	snprintf(path, sizeof(path), PMUS "%s/rdpmc", core_pmu());
	return write_file(path, mode);
}

FIXTURE(rdpmc) {
};

FIXTURE_SETUP(rdpmc)
{
	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
	NEEDS_EXACT("it changes the rdpmc file");
	ASSERT_TRUE(set_rdpmc("1"));
}

FIXTURE_TEARDOWN(rdpmc)
{
	set_rdpmc("1");
}

static struct event open_counter(__u64 config)
{
	return event_open((struct perf_event_attr){
		.type = PERF_TYPE_RAW, .config = config, .exclude_kernel = 1 }, NULL);
}

static __u64 thousands_in_loop(const struct perf_event_mmap_page *page)
{
	__u64 before = read_without_a_call(page);

	counted_loop(LAPS, &word);
	return (read_without_a_call(page) - before) / 1000;
}

TEST_F(rdpmc, fixed_and_general_counters_can_be_read)
{
	struct event fixed = open_counter(INSTRUCTIONS), general = open_counter(STORES);
	struct perf_event_mmap_page *pages[] = { map_first_page(&fixed), map_first_page(&general) };

	event_enable(&fixed);
	event_enable(&general);
	ASSERT_TRUE(!!pages[0]->cap_user_rdpmc);
	EXPECT_EQ(48, pages[0]->pmc_width);
	EXPECT_EQ(THOUSANDS, thousands_in_loop(pages[0]));
	EXPECT_EQ(LAPS * COUNTED_LOOP_STORES / 1000, thousands_in_loop(pages[1]));
}

TEST_F(rdpmc, it_agrees_with_read_whatever_comes_between)
{
	struct event event = open_counter(INSTRUCTIONS), rival = open_counter(0x0100);
	struct perf_event_mmap_page *page = map_first_page(&event);
	/* After a reset, the built-in driver's offset is out by 2^48. */
	__u64 known_bits = is_rpmu(core_pmu()) ? -1 : BIT(48) - 1;

	event_enable(&event);
	for (int step = 0; step < 6; step++) {
		__u64 direct;

		counted_loop(LAPS, &word);
		if (step == 1)
			usleep(20000);
		if (step == 2)
			ioctl(event.fd, PERF_EVENT_IOC_RESET, 0);
		/* It needs the fixed counter, so the event moves. */
		if (step == 3)
			event_enable(&rival);
		if (step == 5)
			event_disable(&event);
		EXPECT_EQ(step != 5, !!page->index);
		direct = read_without_a_call(page);
		EXPECT_LT((event_count(&event) - direct) & known_bits, 2000)
			TH_LOG("step %d", step);
	}
}

TEST_F(rdpmc, another_events_count_cannot_be_read)
{
	struct event own = open_counter(0x0200);
	int status;

	if (!fork()) {
		struct event leader = open_counter(STORES);

		for (unsigned int i = 1; i < 4; i++)
			event_open(leader.attr, &leader);
		event_enable(&leader);
		counted_loop(LAPS, &word);
		_exit(0);
	}
	wait(&status);
	ASSERT_EQ(0, status);
	map_first_page(&own);
	/* The kernel's check of the hardware, as it boots, leaves 0xffff in one of them. */
	for (unsigned int counter = 0; counter < general_counters(); counter++)
		EXPECT_TRUE(__rdpmc(counter) == 0 || __rdpmc(counter) == 0xffff);
}

/* The sum of what this task can see in the general counters, and in the one for instructions. */
static __u64 all_that_is_visible(void)
{
	__u64 sum = __rdpmc(BIT(30));

	for (unsigned int counter = 0; counter < general_counters(); counter++)
		sum += __rdpmc(counter);
	return sum;
}

TEST_F(rdpmc, a_whole_cpus_counters_are_hidden_unless_all_may_read)
{
	unsigned int features = 0, unused;

	__get_cpuid_count(0x23, 0, &unused, &features, &unused, &unused);
	SKIP_UNLESS(features & BIT(2), "this CPU cannot hide a counter");
	for (int to_all = 0; to_all < 2; to_all++) {
		struct event own = open_counter(0x0200), whole[2];
		struct perf_event_attr attr = own.attr;
		__u64 before;

		ASSERT_TRUE(set_rdpmc(to_all ? "2" : "1"));
		map_first_page(&own);
		for (int i = 0; i < 2; i++) {
			attr.config = i ? STORES : INSTRUCTIONS;
			whole[i] = event_open_cpu(attr, core_cpu());
			event_enable(&whole[i]);
			EXPECT_EQ(to_all, !!map_first_page(&whole[i])->index);
		}
		before = all_that_is_visible();
		counted_loop(LAPS, &word);
		EXPECT_EQ(to_all, all_that_is_visible() != before);
		EXPECT_GE(event_count(&whole[1]), LAPS * COUNTED_LOOP_STORES);
		for (int i = 0; i < 2; i++)
			event_disable(&whole[i]);
	}
}

TEST_F_SIGNAL(rdpmc, it_needs_a_mapped_event, SIGSEGV)
{
	struct event event = open_counter(INSTRUCTIONS);
	void *page = map_first_page(&event);

	munmap(page, 4096);
	word = __rdpmc(0);
}

TEST_F(rdpmc, the_administrator_can_forbid_it_or_allow_it_to_all)
{
	struct event event;

	ASSERT_TRUE(set_rdpmc("0"));
	event = open_counter(INSTRUCTIONS);
	EXPECT_FALSE(!!map_first_page(&event)->cap_user_rdpmc);
	ASSERT_TRUE(set_rdpmc("2"));
	word = __rdpmc(0);
	EXPECT_FALSE(set_rdpmc("3"));
}

TEST_F(rdpmc, freeze_on_smi_reaches_the_register)
{
	char path[64];

	snprintf(path, sizeof(path), PMUS "%s/freeze_on_smi", core_pmu());
	for (int on = 1; on >= 0; on--) {
		ASSERT_TRUE(write_file(path, on ? "1" : "0"));
		EXPECT_EQ(on, !!(read_msr(core_cpu(), 0x1d9) & BIT(14)));
	}
}

TEST_HARNESS_MAIN
