/* SPDX-License-Identifier: GPL-2.0 */
/* What the tests of branch stacks and of branch counters share. */
#ifndef RPMU_BRANCHES_H
#define RPMU_BRANCHES_H

#include "event.h"
#include "loops.h"

#define LAPS		50000

#define ANY		PERF_SAMPLE_BRANCH_ANY
#define COUNTERS	PERF_SAMPLE_BRANCH_COUNTERS

static unsigned long word;

/* Samples user code with a branch stack. */
static inline struct perf_event_attr sampler(__u64 config, __u64 branches)
{
	return (struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = config,
		.exclude_kernel = 1,
		.sample_period = 10007,
		.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = branches | PERF_SAMPLE_BRANCH_USER,
	};
}

static inline void run(const struct event *leader)
{
	while_enabled(leader)
		counted_loop(LAPS, &word);
}

#endif
