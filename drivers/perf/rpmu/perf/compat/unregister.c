// SPDX-License-Identifier: GPL-2.0
/*
 * perf_pmu_unregister(), without the timers that let a PMU's events take turns. Such a timer outlasts
 * the events by up to perf_event_mux_interval_ms, and the core would free it while it is queued.
 */

#include "compat.h"

/* The core does not start a timer that it takes to be active. */
static void hold_timer(struct perf_cpu_pmu_context *context)
{
	bool is_held;

	do {
		hrtimer_cancel(&context->hrtimer);
		scoped_guard(raw_spinlock_irqsave, &context->hrtimer_lock) {
			context->hrtimer_active = 1;
			is_held = !hrtimer_active(&context->hrtimer);
		}
	} while (!is_held);
}

/* It stops by itself if no events are taking turns. */
static void restart_timer(void *data)
{
	struct perf_cpu_pmu_context *context = data;

	hrtimer_start(&context->hrtimer, context->hrtimer_interval, HRTIMER_MODE_REL_PINNED_HARD);
}

static int unregister(struct pmu *pmu)
{
#if RPMU_HAS_SAFE_UNREGISTER
	return perf_pmu_unregister(pmu);
#else
	perf_pmu_unregister(pmu);
	return 0;
#endif
}

int rpmu_perf_pmu_unregister(struct pmu *pmu)
{
	int cpu, error;

	for_each_possible_cpu(cpu)
		hold_timer(rpmu_cpu_context(pmu, cpu));
	error = unregister(pmu);
	if (!error)
		return 0;

	for_each_possible_cpu(cpu) {
		struct perf_cpu_pmu_context *context = rpmu_cpu_context(pmu, cpu);

		/* That fails for a CPU that is offline. */
		if (smp_call_function_single(cpu, restart_timer, context, true))
			WRITE_ONCE(context->hrtimer_active, 0);
	}
	return error;
}
