// SPDX-License-Identifier: GPL-2.0
/*
 * Calls to the functions that the kernel does not export. unexported.rs finds their addresses.
 *
 * A kernel that has the patch in patches/ exports them all, and gets ordinary calls.
 */

#include "compat.h"
#include "linked_call.h"

#ifdef RPMU_KERNEL_EXPORTS_ALL

#define CALL(fn) fn

const struct rpmu_unexported *rpmu_unexported(unsigned int index)
{
	return NULL;
}

#else

#define CALL(fn) static_call(rpmu_##fn)

DEFINE_LINKED_CALL(perf_event_overflow)
DEFINE_LINKED_CALL(perf_event_account_interrupt)
DEFINE_LINKED_CALL(perf_prepare_sample)
DEFINE_LINKED_CALL(perf_sample_event_took)
DEFINE_LINKED_CALL(perf_sched_cb_inc)
DEFINE_LINKED_CALL(perf_sched_cb_dec)

static const struct rpmu_unexported functions[] = {
	LINKED_CALL(perf_event_overflow),
	LINKED_CALL(perf_event_account_interrupt),
	LINKED_CALL(perf_prepare_sample),
	LINKED_CALL(perf_sample_event_took),
	LINKED_CALL(perf_sched_cb_inc),
	LINKED_CALL(perf_sched_cb_dec),
};

const struct rpmu_unexported *rpmu_unexported(unsigned int index)
{
	return index < ARRAY_SIZE(functions) ? &functions[index] : NULL;
}

#endif

int rpmu_perf_event_overflow(struct perf_event *event, struct perf_sample_data *data,
			     struct pt_regs *regs)
{
	return CALL(perf_event_overflow)(event, data, regs);
}

int rpmu_perf_event_account_interrupt(struct perf_event *event)
{
	return CALL(perf_event_account_interrupt)(event);
}

void rpmu_perf_prepare_sample(struct perf_sample_data *data, struct perf_event *event,
			      struct pt_regs *regs)
{
	CALL(perf_prepare_sample)(data, event, regs);
}

void rpmu_perf_sample_event_took(u64 nanoseconds)
{
	CALL(perf_sample_event_took)(nanoseconds);
}

void rpmu_perf_sched_cb_inc(struct pmu *pmu)
{
	CALL(perf_sched_cb_inc)(pmu);
}

void rpmu_perf_sched_cb_dec(struct pmu *pmu)
{
	CALL(perf_sched_cb_dec)(pmu);
}
