// SPDX-License-Identifier: GPL-2.0
/*
 * can_record PMU[:p|:b|:H] [--hold|--count|--time]: succeeds if PMU delivers samples of this
 * program: precise with :p, with a branch stack with :b, and excluding guests with :H.
 * With --hold it opens the event, prints a line, and waits for one before it records.
 * With --count it prints the number of samples, and with --time the nanoseconds that one takes in
 * each of several rounds.
 */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "event.h"
#include "loops.h"
#include "machine.h"

#define LAPS		300000
#define TIMED_SAMPLES	500
#define ROUNDS		7

static unsigned long words[CACHE_LINE];

static double nanoseconds_for(struct event *event, unsigned long laps)
{
	struct timespec start, end;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
	while_enabled(event)
		hitting_loop(laps, words, sizeof(words));
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
	return (end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec;
}

/* What sampling adds to the same work under an event that hardly ever fires. */
static int print_time(struct perf_event_attr attr)
{
	struct event busy = event_open(attr, NULL), quiet;
	unsigned long laps;

	attr.sample_period = BIT(26);
	quiet = event_open(attr, NULL);
	nanoseconds_for(&busy, LAPS);
	laps = LAPS * TIMED_SAMPLES / (drain(&busy) + 10);
	for (int round = 0; round < ROUNDS; round++) {
		double without = nanoseconds_for(&quiet, laps), with = nanoseconds_for(&busy, laps);
		unsigned int samples = drain(&busy);

		if (!samples)
			return 1;
		printf("%.0f\n", (with - without) / samples);
	}
	return 0;
}

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .sample_period = 10000, .sample_type = PERF_SAMPLE_IP };
	const char *pmu, *mode = argc > 2 ? argv[2] : "";
	unsigned int in_workload = 0, samples = 0;
	struct event event;

	if (argc < 2)
		return 2;
	attr.precise_ip = !!strstr(argv[1], ":p");
	attr.exclude_guest = !!strstr(argv[1], ":H");
	if (strstr(argv[1], ":b")) {
		attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
		attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
	}
	pmu = strtok(argv[1], ":");
	attr.type = pmu_type(pmu);
	attr.config = strncmp(pmu, "cpu", 3) ? 0 : INSTRUCTIONS;
	/* A lap is only one fetch, and so few samples would be at the mercy of chance. */
	if (!strcmp(pmu, "ibs_fetch"))
		attr.sample_period = 2000;
	pin_to_cpu(first_cpu(pmu));
	if (!strcmp(mode, "--time")) {
		/* A wakeup for each sample rules batches out, so that all are of one kind. */
		attr.wakeup_events = attr.precise_ip;
		attr.sample_period = 4096;
		return print_time(attr);
	}
	event = event_open(attr, NULL);
	if (!strcmp(mode, "--hold")) {
		puts("open");
		fflush(stdout);
		getchar();
	}
	while_enabled(&event)
		hitting_loop(LAPS, words, sizeof(words));
	for_each_sample(&event, sample) {
		in_workload += in_loop(sample.ip, hitting_loop);
		samples++;
	}
	if (!strcmp(mode, "--count"))
		printf("%u\n", samples);
	return in_workload < 20;
}
