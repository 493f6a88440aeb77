// SPDX-License-Identifier: GPL-2.0
/*
 * cache-misses [ROUNDS [MIB]]: takes turns in a loop that misses every cache and one that
 * stays in L1. MIB must exceed the L3 several times; the default suits the hardware model.
 */
#include <sys/mman.h>

#include "count.h"
#include "loops.h"

#define PAGE 4096
#define LAPS 100000

int main(int argc, char **argv)
{
	unsigned long rounds = count_argument(argc, argv, 1, 100);
	size_t size = count_argument(argc, argv, 2, 16) << 20;
	char *buffer;

	if (size & (size - 1))
		errx(2, "the size must be a power of two");
	buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (buffer == MAP_FAILED)
		err(1, "mmap");
	/* Pages that were never written all share one frame, which would stay cached. */
	for (size_t offset = 0; offset < size; offset += PAGE)
		buffer[offset] = 1;

	while (rounds--) {
		missing_loop(LAPS, buffer, size);
		hitting_loop(LAPS, buffer, PAGE);
	}
	return 0;
}
