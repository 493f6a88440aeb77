// SPDX-License-Identifier: GPL-2.0
/*
 * Reading the LBR with XSAVES and with RDMSR must give the same entries. Start with rpmu loaded,
 * under "tools/vm/run --model lbr-xsave=on".
 */
#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "totals.h"

#define SAMPLES	100
#define DEPTH	32
#define XFEATURE_LBR 15

struct entry {
	__u64 from, to, type, counts;
};

struct recording {
	struct entry entries[SAMPLES][DEPTH];
	size_t samples, xsaves;
};

/* The LBR freezes as the counter overflows, so one workload always gives the same stacks. */
static void record(struct recording *recording, __u64 branches)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		.config = BRANCHES,
		.exclude_kernel = 1,
		.sample_period = 1009,
		.sample_type = PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = branches | PERF_SAMPLE_BRANCH_COUNTERS |
				      PERF_SAMPLE_BRANCH_TYPE_SAVE,
	};
	struct event event = event_open(attr, NULL);
	unsigned long word;

	*recording = (struct recording){ .xsaves = -model_total(TOTAL_LBR_XSAVES) };
	while_enabled(&event) {
		for (int laps = 1; laps < 150; laps++) {
			counted_loop(laps, &word);
			calling_loop(1 + laps % 7);
		}
	}
	recording->xsaves += model_total(TOTAL_LBR_XSAVES);
	for_each_sample(&event, sample) {
		for (size_t i = 0; i < sample.nr_branches && recording->samples < SAMPLES; i++) {
			const struct perf_branch_entry *entry = &sample.branches[i];

			recording->entries[recording->samples][i] =
				(struct entry){ entry->from, entry->to, entry->type, sample.counts[i] };
		}
		recording->samples++;
	}
	event_close(&event);
}

TEST(both_ways_give_the_same_entries)
{
	static struct recording recordings[2];
	unsigned int size, unused;
	size_t same = 0;

	SKIP_UNLESS(on_model() && is_rpmu(core_pmu()), "needs rpmu on the model");
	pin_to_cpu(core_cpu());
	__cpuid_count(0xd, XFEATURE_LBR, size, unused, unused, unused);
	SKIP_UNLESS(size, "needs the model's lbr-xsave=on");
	for (int without = 0; without < 2; without++) {
		/* The driver asks IA32_XSS whether the kernel has enabled XSAVES for the LBR. */
		model_misbehave(without ? "faulting-msr=0xda0" : "faulting-msr=0");
		ASSERT_TRUE(shell("rmmod rpmu && modprobe rpmu"));
		model_misbehave("faulting-msr=0");
		record(&recordings[without], PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_CALL |
					     PERF_SAMPLE_BRANCH_IND_JUMP);
	}
	ASSERT_TRUE(shell("rmmod rpmu && modprobe rpmu"));
	EXPECT_EQ(recordings[0].samples, recordings[0].xsaves);
	EXPECT_EQ(0, recordings[1].xsaves);
	ASSERT_EQ(recordings[0].samples, recordings[1].samples);

	/* A task switch wipes the LBR, which then holds fewer entries. */
	for (size_t sample = 0; sample < SAMPLES; sample++) {
		const struct entry *with = recordings[0].entries[sample];
		const struct entry *without = recordings[1].entries[sample];

		for (size_t i = 0; i < DEPTH && with[i].from && without[i].from; i++, same++) {
			bool is_oldest = i + 1 < DEPTH && !(with[i + 1].from && without[i + 1].from);
			size_t size = is_oldest ? offsetof(struct entry, counts) : sizeof(*with);

			ASSERT_EQ(0, memcmp(&with[i], &without[i], size))
				TH_LOG("entry %zu of sample %zu", i, sample);
		}
	}
	TH_LOG("%zu entries agree", same);
	EXPECT_GT(same, 40 * DEPTH);
}

TEST_HARNESS_MAIN
