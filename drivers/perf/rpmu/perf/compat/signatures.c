// SPDX-License-Identifier: GPL-2.0
/* Functions whose name or arguments have changed. */

#include <linux/hardirq.h>

#include <asm/msr.h>

#include "compat.h"

void rpmu_hrtimer_setup(struct hrtimer *timer, rpmu_hrtimer_fn function)
{
#if RPMU_HAS_HRTIMER_SETUP
	hrtimer_setup(timer, function, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
#else
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED_HARD);
	timer->function = function;
#endif
}

int rpmu_rdmsr_safe(u32 msr, u64 *value)
{
	int error;

#if RPMU_HAS_WHOLE_MSR_READ
	error = native_read_msr_safe(msr, value);
#else
	*value = native_read_msr_safe(msr, &error);
#endif
	return error;
}

int rpmu_wrmsr_safe(u32 msr, u64 value)
{
#if RPMU_HAS_WHOLE_MSR_WRITE
	return native_write_msr_safe(msr, value);
#else
	return native_write_msr_safe(msr, lower_32_bits(value), upper_32_bits(value));
#endif
}

void rpmu_inc_perf_irq_stat(void)
{
#ifdef inc_perf_irq_stat
	inc_perf_irq_stat();
#else
	inc_irq_stat(apic_perf_irqs);
#endif
}

int rpmu_perf_allow_kernel(void)
{
#if RPMU_HAS_PLAIN_ALLOW_KERNEL
	return perf_allow_kernel();
#else
	/* The attributes only go to the security modules, which decide by the task. */
	return perf_allow_kernel(&(struct perf_event_attr){});
#endif
}

bool rpmu_has_aux_action(const struct perf_event_attr *attr)
{
#if RPMU_HAS_AUX_ACTION
	return attr->aux_action;
#else
	return false;
#endif
}
