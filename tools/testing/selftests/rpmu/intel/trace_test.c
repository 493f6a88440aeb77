// SPDX-License-Identifier: GPL-2.0
/* Processor trace and the branch trace store, whichever driver has the core PMU. */
#include <sys/mman.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define AUX_BYTES	(64 << 10)
/* Each takes about an eighth of the buffer. */
#define ROUNDS		40
#define PERIOD		1000

static unsigned long word;

FIXTURE(trace) {
	struct event event;
	const __u64 *aux;
};

FIXTURE_VARIANT(trace) {
	const char *pmu;
	/* On the model. */
	unsigned int bytes_per_branch;
	/* Processor trace stops at the end of the last part that we are known to have read. */
	unsigned int watermark;
};

FIXTURE_VARIANT_ADD(trace, pt) { "intel_pt", 1, AUX_BYTES / 8 };
FIXTURE_VARIANT_ADD(trace, bts) { "intel_bts", 24 };

FIXTURE_SETUP(trace)
{
	struct perf_event_mmap_page *page;

	NEEDS_INTEL();
	pin_to_cpu(core_cpu());
	NEEDS_EXACT("it knows the size of a trace");
	SKIP_UNLESS(pmu_type(variant->pmu) >= 0, "the kernel has no such PMU");
	self->event = event_open((struct perf_event_attr){
		.type = pmu_type(variant->pmu),
		.exclude_kernel = 1,
		.sample_type = PERF_SAMPLE_IP,
		.aux_watermark = variant->watermark,
	}, NULL);
	page = self->event.page;
	page->aux_offset = page->data_offset + page->data_size;
	page->aux_size = AUX_BYTES;
	self->aux = mmap(NULL, AUX_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, self->event.fd,
			 page->aux_offset);
	ASSERT_NE(MAP_FAILED, self->aux);
}

FIXTURE_TEARDOWN(trace)
{
}

/* Only the interrupt tells us of a part that is full, and a trace that we do not read stops. */
static unsigned long expect_whole_trace(struct __test_metadata *_metadata, FIXTURE_DATA(trace) * self,
					const FIXTURE_VARIANT(trace) * variant)
{
	unsigned int lap_bytes = COUNTED_LOOP_BRANCHES * variant->bytes_per_branch;
	unsigned long laps = AUX_BYTES / 8 / lap_bytes;
	struct perf_event_mmap_page *page = self->event.page;

	while_enabled(&self->event) {
		for (int round = 0; round < ROUNDS; round++) {
			counted_loop(laps, &word);
			page->aux_tail = __atomic_load_n(&page->aux_head, __ATOMIC_ACQUIRE);
		}
	}
	EXPECT_GE(page->aux_head, ROUNDS * (laps - 1) * lap_bytes);
	return ROUNDS * laps;
}

TEST_F(trace, goes_on_through_its_interrupts)
{
	unsigned int jumps = 0;

	expect_whole_trace(_metadata, self, variant);
	for (size_t i = 0; i < AUX_BYTES / 8; i++)
		jumps += self->aux[i] == after_1_load;
	if (variant->bytes_per_branch == 24)
		EXPECT_GT(jumps, 400);
}

TEST_F(trace, shares_the_interrupt_and_the_debug_store)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		.config = LOADS,
		.exclude_kernel = 1,
		.sample_period = PERIOD,
		.sample_type = PERF_SAMPLE_IP,
	};
	struct event plain = event_open(attr, NULL), precise;
	unsigned long samples;

	attr.precise_ip = 2;
	attr.wakeup_events = 1;
	precise = event_open(attr, NULL);
	event_enable(&plain);
	event_enable(&precise);
	samples = expect_whole_trace(_metadata, self, variant) * COUNTED_LOOP_LOADS / PERIOD;
	event_disable(&plain);
	event_disable(&precise);
	EXPECT_GE(drain(&plain), samples);
	EXPECT_GE(drain(&precise), samples * 99 / 100);
}

TEST_F(trace, only_the_store_excludes_the_lbr)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		.config = BRANCHES,
		.sample_period = PERIOD,
		.sample_type = PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = PERF_SAMPLE_BRANCH_ANY,
	};
	int error = variant->bytes_per_branch == 24 ? EBUSY : 0;

	EXPECT_EQ(error, open_errno(attr, -1));
	munmap((void *)self->aux, AUX_BYTES);
	event_close(&self->event);
	event_open(attr, NULL);
	EXPECT_EQ(error, open_errno(self->event.attr, -1));
}

TEST_HARNESS_MAIN
