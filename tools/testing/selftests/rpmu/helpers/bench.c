// SPDX-License-Identifier: GPL-2.0
/*
 * bench CASE: prints how often the case happened, and the instructions and register
 * accesses that took. tools/bench/bench runs this on the model. The attributes are those that perf gives
 * the events of the case's name, with a fixed period.
 */
#include <err.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "totals.h"

#define FIELD(name)	PERF_SAMPLE_##name
#define USUAL		(FIELD(IP) | FIELD(TID) | FIELD(TIME))
#define LOGGING		(FIELD(BRANCH_ANY) | FIELD(BRANCH_COUNTERS) | FIELD(BRANCH_USER))
#define BRANCH_MISSES	0x00c5
#define STORE_FILTER	BIT(1)
#define SWITCHES	1000

static struct perf_event_attr user_event(__u64 config, __u64 fields)
{
	return (struct perf_event_attr) {
		.type = PERF_TYPE_RAW,
		.config = config,
		.exclude_kernel = 1,
		.sample_period = 5003,
		.sample_type = USUAL | fields,
		.branch_sample_type = fields & FIELD(BRANCH_STACK) ? LOGGING : 0,
	};
}

static struct event open_ibs(__u64 config, __u64 filters, __u64 fields)
{
	return event_open((struct perf_event_attr){
		.type = pmu_type("ibs_op"),
		.config = config,
		.config3 = filters,
		.sample_period = 16384,
		.sample_type = USUAL | fields,
	}, NULL);
}

/* The least that "perf record --filter" can cost: its program has much more to do than this one. */
static struct event open_with_bpf_filter(void)
{
	struct event event = open_ibs(0, 0, FIELD(ADDR) | FIELD(DATA_SRC));

	if (!attach_bpf(&event, false))
		err(1, "bpf");
	return event;
}

static struct event open_pair(bool precise)
{
	__u64 fields = FIELD(BRANCH_STACK) | FIELD(ID) | (precise ? FIELD(READ) : 0);
	struct perf_event_attr first = user_event(BRANCHES, fields);
	struct perf_event_attr second = user_event(BRANCH_MISSES, fields);
	struct event leader;

	if (precise) {
		first.precise_ip = 3;
		first.read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_LOST;
		second.sample_period = 0;
	}
	leader = event_open(first, NULL);
	event_open(second, &leader);
	return leader;
}

static struct event open_case(const char *name)
{
	if (!strcmp(name, "ibs"))
		return open_ibs(0, 0, 0);
	/* The loop has no store. The built-in driver ignores the filter, and delivers every sample. */
	if (!strcmp(name, "filtered"))
		return open_ibs(0, STORE_FILTER, 0);
	if (!strcmp(name, "bpf-filter"))
		return open_with_bpf_filter();
	if (!strcmp(name, "l3miss"))
		return open_ibs(BIT(16), 0, FIELD(ADDR) | FIELD(DATA_SRC));
	/* The built-in driver cannot gather, so it gives the samples of the case above. */
	if (!strcmp(name, "gathered"))
		return is_rpmu("ibs_op") ? open_ibs(BIT(16), IBS_GATHER, FIELD(RAW)) : open_case("l3miss");
	if (!strcmp(name, "instructions"))
		return event_open(user_event(INSTRUCTIONS, 0), NULL);
	if (!strcmp(name, "lbr"))
		return open_pair(false);
	/* The same events, whose records wait in the buffer where they have counter snapshots. */
	if (!strcmp(name, "precise") || !strcmp(name, "batched"))
		return open_pair(true);
	errx(2, "no case %s", name);
}

/* All are of one size, and the buffer does not wrap. */
static __u64 samples_so_far(const struct event *event)
{
	const struct perf_event_header *first = (void *)event->page + event->page->data_offset;
	__u64 bytes = __atomic_load_n(&event->page->data_head, __ATOMIC_ACQUIRE);

	return bytes ? bytes / first->size : 0;
}

static void be_real_time(void)
{
	if (sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }))
		err(1, "sched_setscheduler");
}

static long task_switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

static void measure_samples(const char *name)
{
	struct event event = open_case(name);
	bool is_ibs = event.attr.type != PERF_TYPE_RAW, is_batched = !strcmp(name, "batched");
	char *buffer = is_ibs ? big_buffer() : NULL;
	__u64 before[3], batched = 0;
	unsigned long word;

	/* A task switch would drain a batch outside an NMI. So does disabling, which is left out. */
	if (is_batched)
		be_real_time();
	/* The first round is for page faults, and for QEMU to start tracing. */
	for (int round = 0; round < 2; round++) {
		__u64 samples = samples_so_far(&event);
		long switches = task_switches();

		model_total(TOTAL_FLUSH_PROFILE);
		for (int total = 0; total < 3; total++)
			before[total] = model_total(total);
		while_enabled(&event) {
			if (is_ibs)
				missing_loop(round ? 50000 : 5000, buffer, BIG_BUFFER);
			else
				counted_loop(round ? 500000 : 50000, &word);
			batched = samples_so_far(&event) - samples;
		}
		if (is_batched && round && task_switches() != switches)
			errx(1, "a task switch has drained a batch, whose cost would be missing");
	}
	model_total(TOTAL_FLUSH_PROFILE);
	printf("%s %llu %llu %llu\n", name, is_batched ? batched : model_total(TOTAL_NMIS) - before[0],
	       model_total(TOTAL_INSTRUCTIONS_IN_NMI) - before[1],
	       model_total(TOTAL_REGISTER_ACCESSES_IN_NMI) - before[2]);
}

/* A task wakes another through a pipe, and is woken by it. The least of many leaves out ticks. */
static void measure_switches(const char *name)
{
	struct perf_event_attr attr = user_event(BRANCHES, FIELD(BRANCH_STACK));
	__u64 least[2] = { -1, -1 };
	int there[2], back[2];
	char byte = 0;

	/* The core takes its scheduler hooks out a second after the last event. */
	sleep(2);
	/* The fair scheduler's own cost varies by hundreds of instructions from run to run. */
	be_real_time();
	if (pipe(there) || pipe(back))
		err(1, "pipe");
	if (!fork()) {
		close(there[1]);
		while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
			;
		_exit(0);
	}
	if (!strcmp(name, "switch")) {
		struct event leader;

		attr.sample_period = BIT(30);
		leader = event_open(attr, NULL);
		for (int i = 1; i < 4; i++)
			event_open(attr, &leader);
		event_enable(&leader);
	}
	for (int i = 0; i < SWITCHES; i++) {
		__u64 before[2];

		for (int total = 0; total < 2; total++)
			before[total] = model_total(TOTAL_KERNEL_INSTRUCTIONS + total);
		if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
			err(1, "pipe");
		for (int total = 0; total < 2; total++) {
			__u64 cost = model_total(TOTAL_KERNEL_INSTRUCTIONS + total) - before[total];

			least[total] = cost < least[total] ? cost : least[total];
		}
	}
	printf("%s 1 %llu %llu\n", name, least[0], least[1]);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: bench CASE, as in tools/bench/bench");
	pin_to_cpu(0);
	if (strstr(argv[1], "switch"))
		measure_switches(argv[1]);
	else
		measure_samples(argv[1]);
	return 0;
}
