// SPDX-License-Identifier: GPL-2.0
/*
 * A driver in safe Rust must not be able to harm the kernel; modules/rpmu_misuse_test.rs tries.
 * Start on the model's Intel CPU, with rpmu loaded and "intel=0".
 */
#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "totals.h"

#define PMU "rpmu_misuse"

enum config {
	BEHAVE, WRITE_PROBED_REGISTERS, STACK_BUFFERS, DROP_INTERRUPT_GUARD, TAKE_OVER_ANY_PMU,
	TAKE_OVER_ANY_HANDLER, FORGE_SCHED, KEEP_TASK_MEMORY,
};

FIXTURE(misuse) {
};

FIXTURE_SETUP(misuse)
{
	NEEDS_MODEL();
	NEEDS_INTEL();
	ASSERT_TRUE(shell("modprobe rpmu_misuse_test"));
	pin_to_cpu(0);
}

FIXTURE_TEARDOWN(misuse)
{
}

static struct perf_event_attr misuse(enum config config)
{
	return (struct perf_event_attr){ .type = pmu_type(PMU), .config = config };
}

TEST_F(misuse, a_register_that_is_only_probed_cannot_be_written)
{
	EXPECT_EQ(0, open_errno(misuse(WRITE_PROBED_REGISTERS), -1));
}

TEST_F(misuse, the_processor_is_never_left_pointing_at_a_freed_pebs_buffer)
{
	EXPECT_EQ(0, open_errno(misuse(STACK_BUFFERS), -1));
}

TEST_F(misuse, interrupts_stay_off_when_an_older_guard_is_dropped)
{
	struct event ticking = event_open_cpu(misuse(BEHAVE), 0);

	while_enabled(&ticking)
		EXPECT_EQ(0, open_errno(misuse(DROP_INTERRUPT_GUARD), -1));
}

TEST_F(misuse, only_pmus_that_are_never_freed_can_be_taken_over)
{
	EXPECT_EQ(0, open_errno(misuse(TAKE_OVER_ANY_PMU), -1));
	EXPECT_EQ(0, open_errno(misuse(TAKE_OVER_ANY_HANDLER), -1));
}

TEST_F(misuse, a_forged_token_cannot_overwrite_a_sample)
{
	struct perf_event_attr honest = misuse(BEHAVE), forger = misuse(FORGE_SCHED);
	unsigned int samples = 0;
	struct event leader;

	/* The forger is read in the middle of each of the leader's samples. */
	honest.sample_period = 1;
	honest.sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_DATA_SRC;
	honest.read_format = PERF_FORMAT_GROUP;
	forger.sample_period = 1;
	forger.sample_type = PERF_SAMPLE_DATA_SRC;
	leader = event_open(honest, NULL);
	event_open(forger, &leader);
	while_enabled(&leader) {
		while (samples < 20) {
			for_each_sample(&leader, sample) {
				ASSERT_EQ(BEHAVE, sample.data_src);
				samples++;
			}
		}
	}
}

TEST_F(misuse, the_builtin_driver_stays_out_of_a_tasks_memory)
{
	struct event keeper = event_open(misuse(KEEP_TASK_MEMORY), NULL);
	struct event call_stacks = event_open((struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = INSTRUCTIONS,
		.exclude_kernel = 1,
		.sample_period = 1009,
		.sample_type = PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_USER,
	}, NULL);

	while_enabled(&keeper) {
		while_enabled(&call_stacks) {
			for (int i = 0; i < 20; i++) {
				calling_loop(1000);
				usleep(1);
			}
		}
	}
	EXPECT_EQ(0, event_count(&keeper));
	EXPECT_GT(drain(&call_stacks), 20);
}

TEST_HARNESS_MAIN
