// SPDX-License-Identifier: GPL-2.0
/* Callbacks for system sleep and shutdown, with the argument that older kernels do not pass. */

#include "compat.h"

#if RPMU_HAS_SYSCORE_DATA

void rpmu_register_syscore(rpmu_syscore_t *syscore)
{
	register_syscore(syscore);
}

void rpmu_unregister_syscore(rpmu_syscore_t *syscore)
{
	unregister_syscore(syscore);
}

#else

/* Sleep walks the list with every task stopped, and needs no lock. */
static LIST_HEAD(members);
static DEFINE_MUTEX(members_lock);
/* The kernel holds its own lock as it shuts down, so we may not hold members_lock as we take that. */
static DEFINE_MUTEX(registration_lock);

static int suspend_all(void)
{
	rpmu_syscore_t *member;

	/* Ours never fail. */
	list_for_each_entry_reverse(member, &members, node)
		member->ops->suspend(member->data);
	return 0;
}

static void resume_all(void)
{
	rpmu_syscore_t *member;

	list_for_each_entry(member, &members, node)
		member->ops->resume(member->data);
}

static void shut_down_all(void)
{
	rpmu_syscore_t *member;

	guard(mutex)(&members_lock);
	list_for_each_entry_reverse(member, &members, node)
		member->ops->shutdown(member->data);
}

static struct syscore_ops all = {
	.suspend = suspend_all,
	.resume = resume_all,
	.shutdown = shut_down_all,
};

void rpmu_register_syscore(rpmu_syscore_t *syscore)
{
	guard(mutex)(&registration_lock);
	if (list_empty(&members))
		register_syscore_ops(&all);
	guard(mutex)(&members_lock);
	list_add_tail(&syscore->node, &members);
}

void rpmu_unregister_syscore(rpmu_syscore_t *syscore)
{
	guard(mutex)(&registration_lock);
	scoped_guard(mutex, &members_lock)
		list_del(&syscore->node);
	if (list_empty(&members))
		unregister_syscore_ops(&all);
}

#endif
