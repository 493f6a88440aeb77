/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a test may expect of real hardware, which has skid, prefetchers, large caches and
 * interrupts of its own. With $ALLOW_NOISE, which "rpmu selftest" sets, the model is held to the
 * same.
 */
#ifndef RPMU_NOISE_H
#define RPMU_NOISE_H

#include <emmintrin.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "totals.h"

static inline bool is_exact(void)
{
	return on_model() && !getenv("ALLOW_NOISE");
}

#define NEEDS_EXACT(why) SKIP_UNLESS(is_exact(), "needs the model: " why)

/* For a floor that follows from the model's timing: real cores overlap their work. */
static inline __u64 some_of(__u64 on_the_model)
{
	return is_exact() ? on_the_model : on_the_model / 20;
}

/* For a floor that follows from the program: skid stretches periods, and moves samples. */
static inline __u64 at_least(__u64 without_skid)
{
	return is_exact() ? without_skid : without_skid / 2;
}

/* Returns @expected if @count is as near to it as noise explains, and @count if not. */
static inline __u64 roughly(__u64 expected, __u64 count)
{
	__u64 slack = is_exact() ? 0 : expected / 50 + 1;

	return count + slack >= expected && count <= expected + slack ? expected : count;
}

#define EXPECT_ABOUT(expected, count) EXPECT_EQ(expected, roughly(expected, count))
#define ASSERT_ABOUT(expected, count) ASSERT_EQ(expected, roughly(expected, count))

static inline __u64 task_switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

/*
 * After this, the first visit to each line of a big_buffer() misses. A real L3 holds all of one, and
 * the model's can still hold what the last test read from the same page frames.
 */
static inline void evict(const char *buffer)
{
	if (on_model()) {
		model_total(TOTAL_EMPTY_CACHES);
		return;
	}
	for (size_t offset = 0; offset < BIG_BUFFER; offset += CACHE_LINE)
		_mm_clflush(buffer + offset);
	_mm_mfence();
}

static inline bool has_precise_events(void)
{
	return open_errno((struct perf_event_attr){
		.type = PERF_TYPE_RAW,
		.config = BRANCHES,
		.precise_ip = 2,
		.sample_period = 100000,
	}, -1) != EOPNOTSUPP;
}

#define NEEDS_PRECISE() \
	SKIP_UNLESS(is_exact() || has_precise_events(), "no precise events here: see rpmu status")

#endif
