/* SPDX-License-Identifier: GPL-2.0 */
/* For the tests that give both drivers the same input. Include it after the harness. */
#ifndef RPMU_COMPARE_H
#define RPMU_COMPARE_H

#include "event.h"
#include "machine.h"
#include "random.h"

#define ATTRIBUTES 6000

/* Loads or unloads the module; returns whether @pmu then has the driver wanted. */
static inline bool use_rpmu(const char *pmu, bool rpmu)
{
	if (is_rpmu(pmu) != rpmu)
		shell(rpmu ? "modprobe rpmu" : "rmmod rpmu");
	return is_rpmu(pmu) == rpmu;
}

struct attempt {
	struct perf_event_attr attr;
	int error;
};

/* @open_all tries ATTRIBUTES events. */
static inline void expect_same_errors(struct __test_metadata *_metadata, const char *pmu,
				      void (*open_all)(struct attempt *attempts))
{
	static struct attempt attempts[2][ATTRIBUTES];
	int accepted = 0, invalid = 0;

	for (int rpmu = 0; rpmu < 2; rpmu++) {
		ASSERT_TRUE(use_rpmu(pmu, rpmu));
		srandom(1);
		open_all(attempts[rpmu]);
	}
	for (int i = 0; i < ATTRIBUTES; i++) {
		int error = attempts[0][i].error;

		/* The attempts before may be members of its group. */
		for (int j = i < 12 ? 0 : i - 12; error != attempts[1][i].error && j <= i; j++) {
			const struct perf_event_attr *attr = &attempts[0][j].attr;

			TH_LOG("type %u config %#llx %#llx %#llx :%u fields %#llx branches %#llx regs %#llx: %d",
			       attr->type, attr->config, attr->config1, attr->config2,
			       attr->precise_ip, attr->sample_type, attr->branch_sample_type,
			       attr->sample_regs_intr, attempts[0][j].error);
		}
		ASSERT_EQ(error, attempts[1][i].error);
		accepted += !error;
		invalid += error == EINVAL;
	}
	TH_LOG("%d attributes: %d accepted, %d invalid", ATTRIBUTES, accepted, invalid);
	EXPECT_GT(accepted, ATTRIBUTES / 10);
	EXPECT_GT(invalid, ATTRIBUTES / 10);
}

#endif
