// SPDX-License-Identifier: GPL-2.0
/*
 * tier_meter SECONDS: reports what the model knows of the misses on CPU 0.
 *
 * Each second it prints the time, the misses that each node has served, and the pages that have
 * migrated. At the end it reads a number, and prints the misses of so many of the hottest pages,
 * and all the misses.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "event.h"
#include "machine.h"
#include "totals.h"

static __u64 migrations(void)
{
	FILE *file = fopen("/proc/vmstat", "r");
	__u64 pages = 0;
	char line[128];

	if (!file)
		err(1, "/proc/vmstat");
	while (fgets(line, sizeof(line), file) && sscanf(line, "pgmigrate_success %llu", &pages) != 1)
		;
	fclose(file);
	return pages;
}

static __u64 rank_pages(unsigned long pages)
{
	__u64 misses;

	pin_to_cpu(0);
	misses = model_rank_pages(pages);
	pin_to_cpu(1);
	return misses;
}

int main(int argc, char **argv)
{
	__u64 near, far, moved, best;
	struct timespec wake;
	unsigned long pages;
	struct event event;

	if (argc != 2 || !on_model())
		errx(2, "usage: tier_meter SECONDS, on the model");
	/* The model follows a CPU only while it counts something, which slows each policy alike. */
	event = event_open_cpu((struct perf_event_attr){ .type = PERF_TYPE_HARDWARE }, 0);
	event_enable(&event);
	rank_pages(0);
	near = model_total(TOTAL_NEAR_MISSES);
	far = model_total(TOTAL_FAR_MISSES);
	moved = migrations();
	clock_gettime(CLOCK_MONOTONIC, &wake);
	for (int second = 1; second <= atoi(argv[1]); second++) {
		wake.tv_sec++;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
		printf("second %d %llu %llu %llu\n", second, model_total(TOTAL_NEAR_MISSES) - near,
		       model_total(TOTAL_FAR_MISSES) - far, migrations() - moved);
	}
	if (scanf("%lu", &pages) != 1)
		errx(2, "expected a number of pages");
	best = rank_pages(pages);
	printf("best %llu %llu\n", best,
	       model_total(TOTAL_NEAR_MISSES) - near + model_total(TOTAL_FAR_MISSES) - far);
	return 0;
}
