/* SPDX-License-Identifier: GPL-2.0 */
#ifndef RPMU_COUNT_H
#define RPMU_COUNT_H

#include <err.h>
#include <stdlib.h>

/* Argument number @index as a positive number, or @fallback if there is none. */
static inline unsigned long count_argument(int argc, char **argv, int index, long fallback)
{
	char *end;
	long count;

	if (index >= argc)
		return fallback;
	count = strtol(argv[index], &end, 0);
	if (*end || count <= 0 || count > 1L << 40)
		errx(2, "'%s' is not a number from 1 to 2^40", argv[index]);
	return count;
}

#endif
