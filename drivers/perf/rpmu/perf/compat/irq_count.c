// SPDX-License-Identifier: GPL-2.0

#include <linux/interrupt.h>

#include "compat.h"

/*
 * From Linux 7.3, Rust's guards count how often interrupts are disabled, and we must be counted
 * with them. That is forbidden in an NMI, where no guard from outside can be dropped.
 */
unsigned long rpmu_local_interrupt_disable(void)
{
	unsigned long flags;

#ifdef HARDIRQ_DISABLE_OFFSET
	if (!in_nmi()) {
		local_interrupt_disable();
		return 0;
	}
#endif
	local_irq_save(flags);
	return flags;
}

void rpmu_local_interrupt_enable(unsigned long flags)
{
#ifdef HARDIRQ_DISABLE_OFFSET
	if (!in_nmi()) {
		local_interrupt_enable();
		return;
	}
#endif
	local_irq_restore(flags);
}
