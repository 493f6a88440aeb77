// SPDX-License-Identifier: GPL-2.0

#include <linux/interrupt.h>

#include "../ffi/bindings.h"

/*
 * From Linux 7.3, Rust's guards count how often interrupts are disabled, and we must be counted
 * with them. That is forbidden in an NMI, where no guard from outside can be dropped.
 */
#ifdef HARDIRQ_DISABLE_OFFSET
#define IF_COUNTED(call) ({ if (!in_nmi()) call; !in_nmi(); })
#else
#define IF_COUNTED(call) false
#endif

unsigned long rpmu_local_interrupt_disable(void)
{
	unsigned long flags = 0;

	if (!IF_COUNTED(local_interrupt_disable()))
		local_irq_save(flags);
	return flags;
}

void rpmu_local_interrupt_enable(unsigned long flags)
{
	if (!IF_COUNTED(local_interrupt_enable()))
		local_irq_restore(flags);
}
