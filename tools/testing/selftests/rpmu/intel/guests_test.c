// SPDX-License-Identifier: GPL-2.0
/* Events beside the guests of modules/kvm-intel.c, whichever driver is behind them. */
#include "kselftest_harness.h"

#include "event.h"
#include "guest.h"
#include "loops.h"
#include "machine.h"

/* The host's share of the work, which is too unlike the guest's to be taken for it. */
#define HOST_STORES	(10 * GUEST_LAPS)
/* More than the stores of the system calls, and of any timer tick. */
#define SLACK		(GUEST_LAPS / 2)

#define EXPECT_STORES(expected, count) do {		\
	EXPECT_GE(count, expected);			\
	EXPECT_LT(count, (expected) + SLACK);		\
} while (0)

FIXTURE(guests) {
};

FIXTURE_SETUP(guests)
{
	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
	SKIP_UNLESS(has_mock_kvm(), "needs the stand-in for KVM");
}

FIXTURE_TEARDOWN(guests)
{
}

static struct perf_event_attr stores(bool in_host, bool in_guest)
{
	return (struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = STORES,
		.exclude_host = !in_host,
		.exclude_guest = !in_guest,
		.exclude_user = 1,
	};
}

static unsigned long parameter(const char *path)
{
	FILE *file = fopen(path, "r");
	unsigned long value = -1;

	if (file && fscanf(file, "%lu", &value))
		fclose(file);
	return value;
}

static bool is_mediated(void)
{
	return shell("grep -q Y " KVM_PARAMETER("mediated"));
}

/* Returns the least of several counts of one entry, which leaves out timer ticks. */
static __u64 count_an_entry(struct perf_event_attr attr)
{
	struct event event = event_open(attr, NULL);
	__u64 least = -1, before = 0;

	for (int i = 0; i < 10; i++) {
		while_enabled(&event)
			enter_guest();
		if (event_count(&event) - before < least)
			least = event_count(&event) - before;
		before = event_count(&event);
	}
	event_close(&event);
	return least;
}

TEST_F(guests, each_side_is_counted_by_the_events_that_ask_for_it)
{
	__u64 both, host, guest;

	SKIP_UNLESS(!is_mediated(), "the guest has the counters");
	both = count_an_entry(stores(true, true));
	host = count_an_entry(stores(true, false));
	guest = count_an_entry(stores(false, true));
	EXPECT_STORES(GUEST_LAPS, both);
	EXPECT_STORES(100, host);
	EXPECT_GE(guest, GUEST_LAPS);
	EXPECT_LT(guest, GUEST_LAPS + 10);
	EXPECT_EQ(0, count_an_entry(stores(false, false)));
}

TEST_F(guests, the_host_counts_on_after_an_exit)
{
	struct perf_event_attr attr = stores(true, false);
	struct event event;
	unsigned long word;

	attr.exclude_user = 0;
	attr.exclude_kernel = 1;
	event = event_open(attr, NULL);
	while_enabled(&event) {
		for (int i = 0; i < 10; i++) {
			ASSERT_TRUE(enter_guest());
			counted_loop(HOST_STORES / 10, &word);
		}
	}
	EXPECT_STORES(COUNTED_LOOP_STORES * HOST_STORES, event_count(&event));
}

/* Its records would be stored at an address that is then the guest's. */
TEST_F(guests, a_precise_event_stops_within_a_guest)
{
	struct perf_event_attr attr = stores(true, true);

	SKIP_UNLESS(!is_mediated(), "the guest has the counters");
	attr.precise_ip = 2;
	attr.sample_period = 1000;
	attr.sample_type = PERF_SAMPLE_IP;
	EXPECT_STORES(100, count_an_entry(attr));
}

TEST_F(guests, an_emulated_counter_counts_and_overflows)
{
	SKIP_UNLESS(!is_mediated(), "the guest has the counters");
	SKIP_UNLESS(pmu_type(core_pmu()) == PERF_TYPE_RAW, "KVM knows only one PMU");
	ASSERT_TRUE(write_file(KVM_PARAMETER("emulate_counter"), "1000000"));
	EXPECT_EQ(5 * GUEST_LAPS / 100, parameter(KVM_PARAMETER("guest_count")) / 100);
	EXPECT_EQ(0, parameter(KVM_PARAMETER("guest_overflows")));
	/* An NMI ends a real entry, and here it puts the host's values back: one for each entry. */
	ASSERT_TRUE(write_file(KVM_PARAMETER("emulate_counter"), "15000"));
	EXPECT_EQ(5, parameter(KVM_PARAMETER("guest_overflows")));
}

TEST_F(guests, a_mediated_guest_has_the_counters_to_itself)
{
	SKIP_UNLESS(is_mediated(), "needs a mediated PMU");
	EXPECT_STORES(100, count_an_entry(stores(true, false)));
	EXPECT_EQ(GUEST_LAPS / 100, parameter(KVM_PARAMETER("guest_count")) / 100);
	EXPECT_EQ(EOPNOTSUPP, open_errno(stores(true, true), -1));
}

TEST_HARNESS_MAIN
