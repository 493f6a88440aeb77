// SPDX-License-Identifier: GPL-2.0
/*
 * can_record PMU[:p] [--hold|--count]: succeeds if PMU delivers samples of this program.
 * With --hold it opens the event, prints a line, and waits for one before it records.
 * With --count it prints the number of samples.
 */
#include <stdio.h>
#include <string.h>

#include "event.h"
#include "loops.h"
#include "machine.h"

int main(int argc, char **argv)
{
	struct perf_event_attr attr = { .sample_period = 10000, .sample_type = PERF_SAMPLE_IP };
	unsigned int in_workload = 0, samples = 0;
	unsigned long words[CACHE_LINE];
	struct event event;
	const char *pmu;

	if (argc < 2)
		return 2;
	attr.precise_ip = !!strchr(argv[1], ':');
	pmu = strtok(argv[1], ":");
	attr.type = pmu_type(pmu);
	attr.config = strncmp(pmu, "cpu", 3) ? 0 : INSTRUCTIONS;
	pin_to_cpu(first_cpu(pmu));
	event = event_open(attr, NULL);
	if (argc > 2 && !strcmp(argv[2], "--hold")) {
		puts("open");
		fflush(stdout);
		getchar();
	}
	while_enabled(&event)
		hitting_loop(300000, words, sizeof(words));
	for_each_sample(&event, sample) {
		in_workload += in_loop(sample.ip, hitting_loop);
		samples++;
	}
	if (argc > 2 && !strcmp(argv[2], "--count"))
		printf("%u\n", samples);
	return in_workload < 20;
}
