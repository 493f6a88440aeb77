// SPDX-License-Identifier: GPL-2.0
/*
 * Where the built-in IBS driver is known to go wrong. These mean most on a model with
 * ibs-late-nmi=on, where every stop completes one last sample and raises its NMI.
 */
#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "totals.h"

#define MSR_OP_CTL	0xc0011033
#define OP_ENABLE	BIT(17)
#define OP_VALID	BIT(18)
#define LONGEST		0x7fffff0

static char page[4096];

FIXTURE(races) {
	struct perf_event_attr op;
};

FIXTURE_SETUP(races)
{
	SKIP_UNLESS(pmu_type("ibs_op") >= 0, "this CPU has no IBS");
	NEEDS_MODEL();
	NEEDS_RPMU("ibs_op");
	pin_to_cpu(0);
	self->op = (struct perf_event_attr) {
		.type = pmu_type("ibs_op"),
		.sample_period = LONGEST,
		.sample_type = PERF_SAMPLE_IP,
	};
}

FIXTURE_TEARDOWN(races)
{
	restore_sample_rate();
}

static bool all_nmis_claimed(void)
{
	return !shell("dmesg | grep -q 'NMI received for unknown reason'");
}

TEST_F(races, a_late_nmi_leaves_the_unit_off)
{
	struct event event = event_open(self->op, NULL);

	for (int i = 0; i < 50; i++) {
		while_enabled(&event)
			hitting_loop(100, page, sizeof(page));
		ASSERT_EQ(0, read_msr(0, MSR_OP_CTL) & OP_ENABLE);
	}
	/*
	 * Zen 6 keeps the valid bit of each late sample, whose period then counts, once. Before
	 * that the bit is erased, and a period would mean that the NMI was taken for an overflow.
	 */
	if (pmu_has("ibs_op", "format/strmst")) {
		EXPECT_GE(event_count(&event) / LONGEST, 50);
		EXPECT_LT(event_count(&event) / LONGEST, 100);
	} else {
		EXPECT_LT(event_count(&event), LONGEST);
	}
	EXPECT_EQ(0, drain(&event));
	EXPECT_TRUE(all_nmis_claimed());
}

/* The handlers of unknown NMIs include watchdogs that panic. */
TEST_F(races, a_late_nmi_is_not_shown_to_the_handlers_of_unknown_ones)
{
	struct event event = event_open(self->op, NULL);

	ASSERT_TRUE(shell("modprobe rpmu_unknown_nmi_test"));
	for (int i = 0; i < 50; i++) {
		while_enabled(&event)
			hitting_loop(100, page, sizeof(page));
	}
	EXPECT_TRUE(shell("grep -qx 0 /sys/module/rpmu_unknown_nmi_test/parameters/seen"));
	ASSERT_TRUE(shell("rmmod rpmu_unknown_nmi_test"));
}

TEST_F(races, late_nmis_are_claimed_among_unrelated_ones)
{
	struct perf_event_attr cycles = { .sample_period = 3000, .sample_type = PERF_SAMPLE_IP };
	struct perf_event_attr fetch_attr = self->op;
	struct event unrelated, op, fetch;

	fetch_attr.type = pmu_type("ibs_fetch");
	op = event_open(self->op, NULL);
	fetch = event_open(fetch_attr, NULL);
	unrelated = event_open(cycles, NULL);
	while_enabled(&unrelated) {
		for (int i = 0; i < 100; i++) {
			event_enable(&fetch);
			while_enabled(&op)
				hitting_loop(100, page, sizeof(page));
			event_disable(&fetch);
		}
	}
	EXPECT_GT(drain(&unrelated), 100);
	EXPECT_EQ(0, drain(&op) + drain(&fetch));
	EXPECT_EQ(0, read_msr(0, MSR_OP_CTL) & OP_ENABLE);
	EXPECT_TRUE(all_nmis_claimed());
}

TEST_F_TIMEOUT(races, a_stale_valid_bit_gives_no_sample, 120)
{
	struct perf_event_attr attr = self->op;
	struct event op = event_open(self->op, NULL), fetch;

	attr.type = pmu_type("ibs_fetch");
	/* At this period it is only throttling that lets the test go on. */
	limit_sample_rate(100000);
	attr.sample_period = 256;
	fetch = event_open(attr, NULL);
	write_msr(0, MSR_OP_CTL, 0);
	while_enabled(&fetch) {
		for (int i = 0; i < 100; i++) {
			write_msr(0, MSR_OP_CTL, OP_VALID);
			/* Moves the fetch NMI through the op unit's start. */
			hitting_loop(1 + 3 * i, page, sizeof(page));
			while_enabled(&op)
				;
		}
	}
	EXPECT_GT(drain(&fetch), 100);
	EXPECT_EQ(0, drain(&op));
}

/* Samples the kernel alone while it hardly runs, so that nearly every sample is discarded. */
static struct event open_discarding(struct perf_event_attr attr, int frequency)
{
	attr.freq = 1;
	attr.sample_freq = frequency;
	attr.exclude_user = 1;
	attr.config2 = 1;
	return event_open(attr, NULL);
}

TEST_F(races, discarded_samples_never_shorten_the_period_too_far)
{
	__u64 before = model_total(TOTAL_SHORT_IBS_PERIODS), nmis = model_total(TOTAL_NMIS);
	struct event event = open_discarding(self->op, 100000);

	while_enabled(&event)
		hitting_loop(30000, page, sizeof(page));
	EXPECT_GT(model_total(TOTAL_NMIS) - nmis, 100);
	EXPECT_EQ(before, model_total(TOTAL_SHORT_IBS_PERIODS));
}

TEST_F(races, discarded_samples_are_throttled)
{
	struct event event;

	limit_sample_rate(1000);
	event = open_discarding(self->op, 1000);
	while_enabled(&event)
		hitting_loop(2000000, page, sizeof(page));
	drain(&event);
	EXPECT_GT(event.throttles, 0);
}

TEST_HARNESS_MAIN
