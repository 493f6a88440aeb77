/* SPDX-License-Identifier: GPL-2.0 */
/* Choices from random(), for the seeded tests. */
#ifndef RPMU_RANDOM_H
#define RPMU_RANDOM_H

#include <stdbool.h>
#include <stdlib.h>

#include "kselftest.h"

#define PICK(...) ({ __u64 all[] = { __VA_ARGS__ }; all[random() % ARRAY_SIZE(all)]; })

static inline bool one_in(int n)
{
	return random() % n == 0;
}

#endif
