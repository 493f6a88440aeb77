// SPDX-License-Identifier: GPL-2.0
/* Where the perf core keeps the objects that it takes from a PMU's task_ctx_cache. */

#include <linux/hash.h>
#include <linux/sched/signal.h>

#include "compat.h"

#if RPMU_HAS_PERF_CTX_DATA

/* A task has one object, from the cache of whichever PMU asked first. */
void *rpmu_task_data(struct perf_event_pmu_context *context, struct task_struct *task,
		     struct kmem_cache *cache)
{
	struct perf_ctx_data *data = rcu_dereference_sched(task->perf_ctx_data);

	return data && data->ctx_cache == cache ? data->data : NULL;
}

bool rpmu_any_task_has_cache(struct kmem_cache *cache)
{
	struct task_struct *process, *task;

	guard(rcu)();
	for_each_process_thread(process, task) {
		struct perf_ctx_data *data = rcu_dereference(task->perf_ctx_data);

		if (data && data->ctx_cache == cache)
			return true;
	}
	return false;
}

#else

/*
 * A task has an object for each PMU on which it has an event of its own. PMUs that share a cache
 * all use the first, so that the data follows the task from one kind of core to another.
 */
void *rpmu_task_data(struct perf_event_pmu_context *context, struct task_struct *task,
		     struct kmem_cache *cache)
{
	struct perf_event_pmu_context *other;

	if (!context || !context->task_ctx_data)
		return NULL;
	/* The core holds the lock of the task's context. */
	list_for_each_entry(other, &context->ctx->pmu_ctx_list, pmu_ctx_entry) {
		if (other->task_ctx_data && other->pmu->task_ctx_cache == cache)
			return other->task_ctx_data;
	}
	return NULL;
}

/* An object goes with the last of its PMU's events. */
bool rpmu_any_task_has_cache(struct kmem_cache *cache)
{
	return false;
}

#endif

/* The rest is for pmu/spare_memory.rs. */

size_t rpmu_count_tasks(void)
{
	struct task_struct *process, *task;
	size_t tasks = 0;

	guard(rcu)();
	for_each_process_thread(process, task)
		tasks++;
	return tasks;
}

/* A later task at the same address has another start time. */
u64 rpmu_current_key(void)
{
	return (unsigned long)current * GOLDEN_RATIO_64 + current->start_time;
}

bool rpmu_current_is_exiting(void)
{
	return current->flags & PF_EXITING;
}

void *rpmu_vzalloc(size_t bytes)
{
	return vzalloc(bytes);
}
