// SPDX-License-Identifier: GPL-2.0
/*
 * known-rates [SEED [LAPS]]: loops that are one block each, and miss L3 at rates from 1 in 1,000 to 2
 * for each lap; then a loop with one unpredictable branch.
 *
 * It prints the name of each loop, and the events in a lap of it, as a counter of its own finds them.
 */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "count.h"
#include "loops.h"

/* Larger than the model's L3. */
#define LINES (8UL << 20 >> 6)

static char *buffer;
static uint64_t state, next_line;

/* With no branch, loads the line that was used longest ago, or else one that is in the cache. */
static __always_inline void load(uint64_t *random, uint64_t *line, double chance)
{
	uint64_t is_cold;

	*random = *random * 6364136223846793005 + 1442695040888963407;
	is_cold = ((*random >> 32) - (uint64_t)(chance * (1UL << 32))) >> 63;
	*line += is_cold;
	asm volatile("" : : "r"(buffer[(*line % LINES * CACHE_LINE) & -is_cold]));
}

static __always_inline void run_laps(unsigned long laps, int loads, double chance)
{
	uint64_t random = state, line = next_line;

	do {
		load(&random, &line, chance);
		if (loads == 3) {
			load(&random, &line, chance);
			load(&random, &line, chance);
		}
	} while (--laps);
	state = random;
	next_line = line;
}

#define MISSING_LOOP(name, loads, chance)			\
static __attribute__((noinline)) void name(unsigned long laps)	\
{								\
	run_laps(laps, loads, chance);				\
}

MISSING_LOOP(one_in_1000, 1, 0.001)
MISSING_LOOP(one_in_25, 1, 0.04)
MISSING_LOOP(one_in_8, 1, 0.125)
MISSING_LOOP(one_in_2, 1, 0.5)
MISSING_LOOP(two, 3, 2.0 / 3)

static void measure(const char *name, void (*loop)(unsigned long), unsigned long laps, int event)
{
	struct perf_event_attr attr = { .size = sizeof(attr), .config = event, .exclude_kernel = 1 };
	int counter = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	uint64_t events;

	loop(laps);
	if (read(counter, &events, sizeof(events)) < 0)
		err(1, "cannot count");
	close(counter);
	printf("%s %lu %.6f\n", name, laps, (double)events / laps);
}

#define MEASURE(loop, laps, event) measure(#loop, loop, laps, PERF_COUNT_HW_##event)

int main(int argc, char **argv)
{
	unsigned long laps = count_argument(argc, argv, 2, 400000);

	state = count_argument(argc, argv, 1, 1);
	buffer = mmap(NULL, LINES * CACHE_LINE, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (buffer == MAP_FAILED)
		err(1, "mmap");
	MEASURE(one_in_1000, laps / 4 + 1, CACHE_MISSES);
	MEASURE(one_in_25, laps, CACHE_MISSES);
	MEASURE(one_in_8, laps / 2 + 1, CACHE_MISSES);
	MEASURE(one_in_2, laps / 8 + 1, CACHE_MISSES);
	MEASURE(two, laps / 8 + 1, CACHE_MISSES);
	MEASURE(guessing_loop, laps / 8 + 1, BRANCH_MISSES);
	return 0;
}
