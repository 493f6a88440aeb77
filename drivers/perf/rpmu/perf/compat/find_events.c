// SPDX-License-Identifier: GPL-2.0
/*
 * Looks for a PMU's events, of which the perf core keeps no list before Linux 6.16.
 * takeover/gate.rs says why the answer can be trusted.
 */

#include <linux/cgroup.h>
#include <linux/fdtable.h>
#include <linux/magic.h>
#include <linux/sched/signal.h>
#include <linux/sched/task_stack.h>
#include <linux/uaccess.h>

#include <asm/cpu_entry_area.h>
#include <asm/unistd.h>

#include "compat.h"

/* The number of perf_event_open() for 32-bit programs. */
#define IA32_PERF_EVENT_OPEN	336

struct perf_cpu_pmu_context *rpmu_cpu_context(struct pmu *pmu, int cpu)
{
#if RPMU_HAS_COUNTED_CPU_CONTEXTS
	return *per_cpu_ptr(pmu->cpu_pmu_context, cpu);
#else
	return per_cpu_ptr(pmu->cpu_pmu_context, cpu);
#endif
}

/* Each event holds a reference to its PMU's part of its context, also while it is disabled. */
static bool cpu_has_events(struct pmu *pmu, int cpu)
{
	struct perf_event_pmu_context *part = &rpmu_cpu_context(pmu, cpu)->epc;

	/* The count means nothing until the first event has linked the part to a context. */
	return READ_ONCE(part->ctx) && atomic_read(&part->refcount) > RPMU_HAS_COUNTED_CPU_CONTEXTS;
}

static bool task_has_events(struct pmu *pmu, struct task_struct *task)
{
	struct perf_event_context *context = rcu_dereference(task->perf_event_ctxp);
	struct perf_event_pmu_context *part;

	if (!context)
		return false;
	guard(raw_spinlock_irqsave)(&context->lock);
	list_for_each_entry(part, &context->pmu_ctx_list, pmu_ctx_entry) {
		if (part->pmu == pmu)
			return true;
	}
	return false;
}

static int is_event_of(const void *pmu, struct file *file, unsigned int descriptor)
{
	struct dentry *name = file->f_path.dentry;

	/* Only the kernel names the files of that file system. */
	return name->d_sb->s_magic == ANON_INODE_FS_MAGIC &&
	       !strcmp(name->d_name.name, "[perf_event]") &&
	       ((struct perf_event *)file->private_data)->pmu == pmu;
}

/* An event outlives the task that it counted, and is then in no task's context. */
static bool task_holds_events(struct pmu *pmu, struct task_struct *task)
{
	bool holds;

	if (!thread_group_leader(task) && READ_ONCE(task->files) == READ_ONCE(task->group_leader->files))
		return false;
	task_lock(task);
	holds = iterate_fd(task->files, 0, is_event_of, pmu);
	task_unlock(task);
	return holds;
}

bool rpmu_pmu_has_events(struct pmu *pmu)
{
	struct task_struct *process, *task;
	int cpu;

	for_each_possible_cpu(cpu) {
		if (cpu_has_events(pmu, cpu))
			return true;
	}

	/* In this order, so that an event is found even if its task exits meanwhile. */
	guard(rcu)();
	for_each_process_thread(process, task) {
		if (task_has_events(pmu, task))
			return true;
	}
	for_each_process_thread(process, task) {
		if (task_holds_events(pmu, task))
			return true;
	}
	return false;
}

/* Lists the processes that have a descriptor for an event of @pmu, as many as fit. */
void rpmu_name_holders(struct pmu *pmu, char *text, size_t size)
{
	static const char more[] = " and others";
	struct task_struct *process, *task;
	size_t used = 0;

	guard(rcu)();
	text[0] = 0;
	for_each_process(process) {
		for_each_thread(process, task) {
			/* Its name is the process's own choice, so it is escaped. */
			char name[TASK_COMM_LEN], holder[4 * TASK_COMM_LEN + 32];
			size_t length;

			if (!task_holds_events(pmu, task))
				continue;
			get_task_comm(name, process);
			length = scnprintf(holder, sizeof(holder), "%s%*pEhp (pid %d)", used ? ", " : "",
					   (int)strlen(name), name, task_tgid_nr(process));
			if (used + length + sizeof(more) > size) {
				strscpy(text + used, more, size - used);
				return;
			}
			used += strscpy(text + used, holder, size - used);
			break;
		}
	}
}

/*
 * That search misses an event whose task has exited, if only a mapping or a BPF map holds it. But
 * Intel's built-in driver has its PEBS buffers mapped exactly while it has any event.
 */
bool rpmu_builtin_has_pebs_buffers(void)
{
	struct cpu_entry_area *area = get_cpu_entry_area(raw_smp_processor_id());
	char first;

	return !get_kernel_nofault(first, &area->cpu_debug_buffers.pebs_buffer[0]);
}

/* A task keeps the number of its last system call until it enters the kernel again. */
static bool may_be_opening_an_event(struct task_struct *task)
{
	unsigned long call;

	/* These never return to user space, or have stopped between two calls. */
	if (task->flags & (PF_KTHREAD | PF_USER_WORKER | PF_EXITING) ||
	    task_is_stopped_or_traced(task) || cgroup_task_frozen(task))
		return false;
	/* The stack goes as the task exits. */
	if (get_kernel_nofault(call, &task_pt_regs(task)->orig_ax))
		return false;
	call = (u32)call & ~__X32_SYSCALL_BIT;
	return call == __NR_perf_event_open || call == IA32_PERF_EVENT_OPEN;
}

/* Returns the lowest such PID above @after, or 0. */
pid_t rpmu_next_task_opening_an_event(pid_t after)
{
	struct task_struct *process, *task;
	pid_t next = 0;

	guard(rcu)();
	for_each_process_thread(process, task) {
		pid_t pid = READ_ONCE(task->pid);

		if (pid > after && (!next || pid < next) && may_be_opening_an_event(task))
			next = pid;
	}
	return next;
}

pid_t rpmu_current_pid(void)
{
	return current->pid;
}
