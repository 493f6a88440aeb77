// SPDX-License-Identifier: GPL-2.0
/*
 * can_record PMU [--hold]: succeeds if PMU delivers samples of this program. For the shell tests.
 * With --hold it opens the event, prints a line, and waits for one before it records.
 */
#include <stdio.h>
#include <string.h>

#include "event.h"
#include "loops.h"
#include "machine.h"

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .sample_period = 10000, .sample_type = PERF_SAMPLE_IP };
	unsigned int in_workload = 0;
	unsigned long words[CACHE_LINE];
	struct event event;

	if (argc < 2)
		return 2;
	attr.type = strcmp(argv[1], "cpu") ? pmu_type(argv[1]) : PERF_TYPE_HARDWARE;
	event = event_open(attr, NULL);
	if (argc > 2) {
		puts("open");
		fflush(stdout);
		getchar();
	}
	while_enabled(&event)
		hitting_loop(300000, words, sizeof(words));
	for_each_sample(&event, sample)
		in_workload += in_loop(sample.ip, hitting_loop);
	return in_workload < 20;
}
