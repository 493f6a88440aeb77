// SPDX-License-Identifier: GPL-2.0
/* The two calls that rpmu diverts from the built-in Intel driver. perf/intel/ says why. */

#include <linux/ftrace.h>
#include <linux/static_call.h>

#include "compat.h"

static rpmu_guest_msrs_fn builtin_guest_get_msrs;

struct perf_guest_switch_msr *rpmu_builtin_guest_get_msrs(int *count, void *guest_pmu)
{
	return builtin_guest_get_msrs(count, guest_pmu);
}

/* Changes nothing, and returns false, unless the static call @key now goes to @builtin. */
bool rpmu_divert_guest_get_msrs(void *key, void *trampoline, void *builtin, rpmu_guest_msrs_fn ours)
{
	if (READ_ONCE(((struct static_call_key *)key)->func) != builtin)
		return false;
	builtin_guest_get_msrs = builtin;
	__static_call_update(key, trampoline, ours);
	return true;
}

void rpmu_restore_guest_get_msrs(void *key, void *trampoline)
{
	__static_call_update(key, trampoline, builtin_guest_get_msrs);
	/* KVM makes the call with interrupts off. */
	synchronize_rcu();
}

#ifdef CONFIG_DYNAMIC_FTRACE_WITH_REGS

static notrace int return_argument(int result)
{
	return result;
}

/* Each branch on the way costs the snapshot an entry, so we do the work here and not afterwards. */
static notrace void take_snapshot(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
				  struct ftrace_regs *fregs)
{
	struct pt_regs *regs = (struct pt_regs *)fregs;
	unsigned long flags;

	local_irq_save(flags);
	regs->di = rpmu_branch_snapshot((void *)regs->di, regs->si);
	local_irq_restore(flags);
	regs->ip = (unsigned long)return_argument;
}

static struct ftrace_ops snapshot_ops;

int rpmu_divert_branch_snapshot(void *builtin)
{
	int error;

	snapshot_ops = (struct ftrace_ops){
		.func = take_snapshot,
		.flags = FTRACE_OPS_FL_SAVE_REGS | FTRACE_OPS_FL_IPMODIFY | FTRACE_OPS_FL_PERMANENT,
	};
	error = ftrace_set_filter_ip(&snapshot_ops, (unsigned long)builtin, 0, 0) ?:
		register_ftrace_function(&snapshot_ops);
	if (error)
		ftrace_free_filter(&snapshot_ops);
	return error;
}

/* For a module's operations, ftrace waits until no task is in the code that they lead to. */
void rpmu_restore_branch_snapshot(void)
{
	unregister_ftrace_function(&snapshot_ops);
	ftrace_free_filter(&snapshot_ops);
}

#else

int rpmu_divert_branch_snapshot(void *builtin)
{
	return -ENODEV;
}

void rpmu_restore_branch_snapshot(void)
{
}

#endif
