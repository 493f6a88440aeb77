// SPDX-License-Identifier: GPL-2.0
/* BPF's branch snapshots, whichever driver is behind them. */
#include "kselftest_harness.h"

#include "compare.h"
#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"
#include "snapshot.h"

static char page[4096];

FIXTURE(snapshots) {
	struct snapshot *latest;
	bool was_loaded;
};

FIXTURE_SETUP(snapshots)
{
	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
	NEEDS_EXACT("nothing may come between a loop and its snapshot");
	self->was_loaded = is_rpmu(core_pmu());
	self->latest = snapshot_page_faults();
}

FIXTURE_TEARDOWN(snapshots)
{
	use_rpmu(core_pmu(), self->was_loaded);
}

static struct event record_branches(__u64 period, __u64 level)
{
	struct event event = event_open_cpu((struct perf_event_attr){
		.type = PERF_TYPE_RAW,
		.config = LOADS,
		.exclude_kernel = 1,
		.sample_period = period,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | level,
	}, core_cpu());

	event_enable(&event);
	return event;
}

/* The loop that most of the branches are from: 0 for hitting_loop, 1 for missing_loop, or -1. */
static int loop_of(const struct perf_branch_entry *entries, size_t count)
{
	int hitting = 0, missing = 0;

	for (size_t i = 0; i < count; i++) {
		hitting += in_loop(entries[i].from, hitting_loop);
		missing += in_loop(entries[i].from, missing_loop);
	}
	return hitting > 16 ? 0 : missing > 16 ? 1 : -1;
}

static int loop_in(const struct snapshot *snapshot)
{
	return loop_of(snapshot->entries, snapshot->bytes > 0 ? snapshot->bytes / 24 : 0);
}

/* Of ten snapshots, those that show the loop that ran last. */
static int fresh_snapshots(const struct snapshot *latest)
{
	int fresh = 0;

	for (int taken = 0; taken < 10;) {
		__u64 switches = task_switches();
		bool is_fresh;

		(taken % 2 ? missing_loop : hitting_loop)(100, page, sizeof(page));
		fault_a_page();
		is_fresh = loop_in(latest) == taken % 2;
		/* A task switch wipes the LBR. */
		if (task_switches() == switches) {
			fresh += is_fresh;
			taken++;
		}
	}
	return fresh;
}

TEST_F(snapshots, each_is_fresh_and_the_recording_goes_on)
{
	struct event event = record_branches(5000, PERF_SAMPLE_BRANCH_USER);
	unsigned int whole = 0;

	fresh_snapshots(self->latest);
	EXPECT_EQ(10, fresh_snapshots(self->latest));
	drain(&event);
	hitting_loop(50000, page, sizeof(page));
	event_disable(&event);
	for_each_sample(&event, sample)
		whole += loop_of(sample.branches, sample.nr_branches) == 0;
	EXPECT_GE(whole, 9);
	event_close(&event);
}

TEST_F(snapshots, one_can_be_taken_in_the_nmi)
{
	struct event event = record_branches(5000, PERF_SAMPLE_BRANCH_USER);
	struct snapshot *latest = attach_snapshots(&event);

	for (int i = 0; i < 4; i++) {
		latest->bytes = 0;
		(i % 2 ? missing_loop : hitting_loop)(12000, page, sizeof(page));
		EXPECT_EQ(i % 2, loop_in(latest));
	}
	event_disable(&event);
	EXPECT_GE(drain(&event), 8);
	event_close(&event);
}

/* The program is where modules are, and it calls into the kernel's own code. */
TEST_F(snapshots, few_entries_go_on_taking_it)
{
	const __u64 modules = 0xffffffffc0000000;
	struct event event = record_branches(0, PERF_SAMPLE_BRANCH_KERNEL);
	const struct perf_branch_entry *entries = self->latest->entries;
	size_t newer = 0;

	SKIP_UNLESS(shell("grep -qs 1 /proc/sys/net/core/bpf_jit_enable"), "needs the BPF compiler");
	fault_a_page();
	event_disable(&event);
	ASSERT_EQ(sizeof(self->latest->entries), self->latest->bytes);
	while (newer < 32 && !(entries[newer].from >= modules && entries[newer].to < modules))
		newer++;
	TH_LOG("%zu entries are newer than the program's call", newer);
	EXPECT_LE(newer, 4);
	event_close(&event);
}

TEST_F(snapshots, a_program_works_on_through_changes_of_driver)
{
	for (int change = 1; change <= 2; change++) {
		struct event event;

		ASSERT_TRUE(use_rpmu(core_pmu(), self->was_loaded ^ (change % 2)));
		event = record_branches(0, PERF_SAMPLE_BRANCH_USER);
		fresh_snapshots(self->latest);
		EXPECT_EQ(10, fresh_snapshots(self->latest));
		event_close(&event);
	}
}

TEST_HARNESS_MAIN
