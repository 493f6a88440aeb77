// SPDX-License-Identifier: GPL-2.0
/* ibs_op's gather term: the records, when they arrive, and who may see what. */
#include <sched.h>
#include <sys/wait.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "totals.h"

#define L3_MISS_ONLY	BIT(16)
#define COUNT_OPS	BIT(19)
#define LOCAL_RAM	5
#define PERIOD		1024

struct record {
	__u64 address;
	__u32 pid;
	__u16 latency;
	__u8 source, page_shift;
};

/* The records of an event, one after another. */
struct records {
	struct event *event;
	struct sample batch;
	size_t taken, batches;
};

static const struct record *next_record(struct records *records)
{
	while (records->taken == records->batch.raw_size / sizeof(struct record)) {
		if (!next_sample(records->event, &records->batch))
			return NULL;
		records->taken = 0;
		records->batches++;
	}
	return (const struct record *)records->batch.raw + records->taken++;
}

FIXTURE(gather) {
	struct perf_event_attr attr;
	char *buffer;
};

FIXTURE_SETUP(gather)
{
	SKIP_UNLESS(pmu_type("ibs_op") >= 0, "this CPU has no IBS");
	NEEDS_RPMU("ibs_op");
	pin_to_cpu(0);
	self->buffer = big_buffer();
	self->attr = (struct perf_event_attr){
		.type = pmu_type("ibs_op"),
		.config = COUNT_OPS,
		.config3 = IBS_GATHER,
		.sample_period = PERIOD,
		.sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_IP,
		.exclude_kernel = 1,
	};
}

FIXTURE_TEARDOWN(gather)
{
}

static __u64 delivered(void)
{
	FILE *stats = popen("awk '$1 == \"ibs_op\" { print $2 }' /sys/kernel/debug/rpmu/stats", "r");
	__u64 count = 0;

	if (fscanf(stats, "%llu", &count) != 1)
		count = -1;
	pclose(stats);
	return count;
}

TEST_F(gather, every_record_arrives_and_describes_its_miss)
{
	/* Before Zen 5, a small page that has missed both TLBs has no size. */
	bool is_huge = !access("/sys/kernel/mm/transparent_hugepage", F_OK);
	unsigned int records = 0, right = 0;
	__u64 before = delivered();
	struct event event;
	struct records all = { &event };
	const struct record *record;

	NEEDS_MODEL();
	self->attr.config |= L3_MISS_ONLY;
	event = event_open(self->attr, NULL);
	while_enabled(&event)
		missing_loop(1000000, self->buffer, BIG_BUFFER);
	while ((record = next_record(&all))) {
		ASSERT_EQ(sizeof(*record), all.batch.ibs_caps);
		ASSERT_EQ(getpid(), record->pid);
		records++;
		right += record->address - (__u64)self->buffer < BIG_BUFFER &&
			 record->latency == 200 + record->address / 64 % 200 &&
			 record->source == LOCAL_RAM &&
			 (is_huge ? record->page_shift == 21 : record->page_shift <= 12);
	}
	TH_LOG("%u records in %zu batches, %u of them the loop's", records, all.batches, right);
	EXPECT_EQ(delivered() - before, records);
	EXPECT_GT(right, records * 9 / 10);
	EXPECT_GT(records, 2 * all.batches);
}

TEST_F(gather, a_batch_that_never_fills_arrives_while_the_event_runs)
{
	struct event event;
	int waits = 0;

	/* An event of the whole CPU is never removed, so only the timer can flush it. */
	self->attr.config |= L3_MISS_ONLY;
	self->attr.sample_period = 16 * PERIOD;
	event = event_open_cpu(self->attr, 0);
	event_enable(&event);
	while (event_count(&event) < 24 * self->attr.sample_period)
		missing_loop(100000, self->buffer, BIG_BUFFER);
	/* The limit is only for a test that has failed. */
	while (!drain(&event) && waits++ < 100)
		usleep(50000);
	EXPECT_LT(waits, 100);
}

TEST_F(gather, each_nmi_counts_towards_throttling)
{
	struct event event;

	/* No sample is dropped, and a tick has room for far fewer than a batch. */
	self->attr.config |= L3_MISS_ONLY;
	self->attr.exclude_kernel = 0;
	event = event_open(self->attr, NULL);
	limit_sample_rate(500);
	while_enabled(&event)
		missing_loop(500000, self->buffer, BIG_BUFFER);
	restore_sample_rate();
	EXPECT_GT(drain(&event), 0);
	EXPECT_GT(event.throttles, 0);
}

TEST_F(gather, an_ordinary_user_sees_no_kernel_address)
{
	unsigned int records = 0;
	struct event event;
	struct records all = { &event };
	const struct record *record;

	/* On a debug kernel, the usual period would end within each NMI. */
	self->attr.sample_period = 16 * PERIOD;
	be_ordinary(true);
	event = event_open(self->attr, NULL);
	be_ordinary(false);
	while_enabled(&event) {
		for (int call = 0; call < 3000; call++) {
			getppid();
			hitting_loop(1 + random() % 1000, self->buffer, 4096);
		}
	}
	while ((record = next_record(&all))) {
		ASSERT_FALSE(is_kernel(record->address | all.batch.ip));
		records++;
	}
	EXPECT_GT(records, 10);
}

TEST_F(gather, processes_are_numbered_in_the_namespace_of_the_event)
{
	int status;

	SKIP_UNLESS(!access("/proc/self/ns/pid", F_OK), "this kernel has no PID namespaces");
	ASSERT_EQ(0, unshare(CLONE_NEWPID));
	if (!fork()) {
		struct event event = event_open(self->attr, NULL);
		struct records all = { &event };
		const struct record *record;
		unsigned int ours = 0, others = 0;

		while_enabled(&event)
			hitting_loop(100000, self->buffer, 4096);
		while ((record = next_record(&all)))
			*(record->pid == 1 ? &ours : &others) += 1;
		_exit(!ours || others);
	}
	wait(&status);
	EXPECT_EQ(0, status);
}

TEST_F(gather, fields_of_a_single_sample_are_refused)
{
	static const __u64 fields[] = {
		PERF_SAMPLE_ADDR, PERF_SAMPLE_CALLCHAIN, PERF_SAMPLE_PHYS_ADDR, PERF_SAMPLE_WEIGHT,
	};

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		self->attr.sample_type = PERF_SAMPLE_RAW | fields[i];
		EXPECT_EQ(EINVAL, open_errno(self->attr, -1));
	}
}

TEST_HARNESS_MAIN
