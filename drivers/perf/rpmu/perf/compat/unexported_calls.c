// SPDX-License-Identifier: GPL-2.0
/*
 * Calls to the functions that the kernel does not export. unexported.rs finds their addresses.
 *
 * These are static calls because the kernel removes ENDBR from functions whose address it never
 * takes, so that a call through a pointer would fault under IBT.
 *
 * A kernel that has the patch in patches/ exports them all, and gets ordinary calls.
 */

#include <linux/static_call.h>

#include "compat.h"

#ifdef RPMU_KERNEL_EXPORTS_ALL

#define CALL(fn) fn

const struct rpmu_unexported *rpmu_unexported(unsigned int index)
{
	return NULL;
}

#else

#define CALL(fn) static_call(rpmu_##fn)

#define UNEXPORTED(fn)							\
	DEFINE_STATIC_CALL_NULL(rpmu_##fn, fn);				\
	static void link_##fn(void *address)				\
	{								\
		static_call_update(rpmu_##fn, (typeof(fn) *)address);	\
	}

UNEXPORTED(perf_event_overflow)
UNEXPORTED(perf_event_account_interrupt)
UNEXPORTED(perf_prepare_sample)
UNEXPORTED(perf_sample_event_took)
UNEXPORTED(perf_sched_cb_inc)
UNEXPORTED(perf_sched_cb_dec)

#define ENTRY(fn) { .name = #fn, .link = link_##fn }

static const struct rpmu_unexported functions[] = {
	ENTRY(perf_event_overflow),
	ENTRY(perf_event_account_interrupt),
	ENTRY(perf_prepare_sample),
	ENTRY(perf_sample_event_took),
	ENTRY(perf_sched_cb_inc),
	ENTRY(perf_sched_cb_dec),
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
