/* SPDX-License-Identifier: GPL-2.0 */
/* For the tests that give both drivers the same input. Include it after the harness. */
#ifndef RPMU_COMPARE_H
#define RPMU_COMPARE_H

#include "machine.h"

#define ATTRIBUTES 6000

#define PICK(...) ({ __u64 all[] = { __VA_ARGS__ }; all[random() % ARRAY_SIZE(all)]; })

static inline bool one_in(int n)
{
	return random() % n == 0;
}

/* Loads or unloads the module; returns whether @pmu then has the driver wanted. */
static inline bool use_rpmu(const char *pmu, bool rpmu)
{
	if (is_rpmu(pmu) != rpmu)
		shell(rpmu ? "modprobe rpmu" : "rmmod rpmu");
	return is_rpmu(pmu) == rpmu;
}

/* @open_all tries ATTRIBUTES events, and stores the errno of each. */
static inline void expect_same_errors(struct __test_metadata *_metadata, const char *pmu,
				      void (*open_all)(int *errors))
{
	static int errors[2][ATTRIBUTES];
	int accepted = 0, invalid = 0;

	for (int rpmu = 0; rpmu < 2; rpmu++) {
		ASSERT_TRUE(use_rpmu(pmu, rpmu));
		srandom(1);
		open_all(errors[rpmu]);
	}
	for (int i = 0; i < ATTRIBUTES; i++) {
		ASSERT_EQ(errors[0][i], errors[1][i])
			TH_LOG("attribute %d", i);
		accepted += !errors[0][i];
		invalid += errors[0][i] == EINVAL;
	}
	TH_LOG("%d attributes: %d accepted, %d invalid", ATTRIBUTES, accepted, invalid);
	EXPECT_GT(accepted, ATTRIBUTES / 10);
	EXPECT_GT(invalid, ATTRIBUTES / 10);
}

#endif
