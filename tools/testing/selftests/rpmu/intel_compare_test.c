// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the built-in Intel driver and rpmu the same attributes and groups, and compares the
 * errors. It asks for nothing that Documentation/differences.rst lists.
 */
#include "kselftest_harness.h"

#include "compare.h"
#include "event.h"

#define LONGEST_GROUP 14
#define BRANCH(filter) PERF_SAMPLE_BRANCH_##filter

FIXTURE(compare) {
	bool was_loaded;
};

FIXTURE_SETUP(compare)
{
	SKIP_UNLESS(pmu_has("cpu", "caps/branches"), "this is not an Intel CPU with an LBR");
	self->was_loaded = is_rpmu("cpu");
}

FIXTURE_TEARDOWN(compare)
{
	use_rpmu("cpu", self->was_loaded);
}

static struct perf_event_attr random_attr(__u64 usual_filter)
{
	struct perf_event_attr attr = {
		.type = PICK(PERF_TYPE_RAW, PERF_TYPE_RAW, PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE),
		.sample_period = PICK(0, 2, 100000),
		.exclude_kernel = one_in(3),
	};

	if (attr.type == PERF_TYPE_HARDWARE) {
		attr.config = random() % (PERF_COUNT_HW_MAX + 1);
	} else if (attr.type == PERF_TYPE_HW_CACHE) {
		attr.config = random() % 8 | PICK(0, 0, 1, 2, 3) << 8 | PICK(0, 0, 1, 1, 2) << 16;
	} else {
		/* Fixed, constrained, and with an extra register, on one core or another. */
		attr.config = PICK(0xc0, 0xc4, 0x3c, 0x13c, 0x100, 0x200, 0x300, 0x400, LOADS, 0x8a3,
				   0x4a4, 0x1cd, 0x2cd, 0x12a, 0x12b, 0x1b7, 0x2b7, 0x1c6, 0x4c2,
				   0x127, random() % 0xff00 | 1);
		if (one_in(8))
			attr.config |= PICK(BIT(18), BIT(23), BIT(24), BIT(16), BIT(22), BIT(35));
		attr.config1 = PICK(0, 0, 0, 1, 8, 0x10001, BIT(40));
	}
	if (one_in(2)) {
		attr.sample_type = PERF_SAMPLE_BRANCH_STACK | (one_in(4) ? PERF_SAMPLE_READ : 0);
		attr.branch_sample_type = BRANCH(USER) |
			PICK(usual_filter, usual_filter, usual_filter | BRANCH(COUNTERS),
			     BRANCH(COUNTERS), BRANCH(ANY_RETURN), BRANCH(ANY) | BRANCH(KERNEL));
	}
	if (one_in(40))
		attr = (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE };
	return attr;
}

static void open_all(int *errors)
{
	for (int i = 0; i < ATTRIBUTES;) {
		__u64 filter = PICK(BRANCH(ANY), BRANCH(COND), BRANCH(ANY_CALL) | BRANCH(NO_TX));
		int group[LONGEST_GROUP], members = 0;

		for (int tries = 1 + random() % LONGEST_GROUP; tries && i < ATTRIBUTES; tries--) {
			int fd = try_open(random_attr(filter), -1, members ? group[0] : -1);

			errors[i++] = fd < 0 ? -fd : 0;
			if (fd >= 0)
				group[members++] = fd;
		}
		while (members)
			close(group[--members]);
	}
}

TEST_F_TIMEOUT(compare, errors, 600)
{
	expect_same_errors(_metadata, "cpu", open_all);
}

TEST_HARNESS_MAIN
