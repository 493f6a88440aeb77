// SPDX-License-Identifier: GPL-2.0
/* Symbols for the kernel's inline functions and macros, which Rust cannot call. */

#include <linux/errname.h>
#include <linux/sched.h>

#include "bindings.h"

void *rpmu_runtime_kmalloc(size_t size, gfp_t flags)
{
	return kmalloc(size, flags);
}

void *rpmu_runtime_kvmalloc(size_t size, gfp_t flags)
{
	return kvmalloc(size, flags | __GFP_NOWARN);
}

size_t rpmu_runtime_cpumask_size(void)
{
	return cpumask_size();
}

unsigned int rpmu_runtime_nr_cpu_ids(void)
{
	return nr_cpu_ids;
}

struct task_struct *rpmu_runtime_current(void)
{
	return current;
}

const char *rpmu_runtime_errname(int error)
{
	return errname(-error);
}

void rpmu_runtime_printk(int level, const char *prefix, const char *text, int length)
{
	/* printk() takes the level from the start of the text, once it has formatted that. */
	_printk(KERN_SOH "%d%s: %.*s", level, prefix, length, text);
}

void rpmu_runtime_mutex_init(struct mutex *mutex)
{
	mutex_init(mutex);
}

void rpmu_runtime_mutex_lock(struct mutex *mutex)
{
	mutex_lock(mutex);
}

void rpmu_runtime_mutex_unlock(struct mutex *mutex)
{
	mutex_unlock(mutex);
}

void rpmu_runtime_rcu_read_lock(void)
{
	rcu_read_lock();
}

void rpmu_runtime_rcu_read_unlock(void)
{
	rcu_read_unlock();
}

void rpmu_runtime_refcount_inc(refcount_t *count)
{
	refcount_inc(count);
}

bool rpmu_runtime_refcount_dec_and_test(refcount_t *count)
{
	return refcount_dec_and_test(count);
}

static int text_show(struct seq_file *file, void *unused)
{
	const struct rpmu_runtime_text *text = file->private;

	text->show(text, file);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(text);

struct dentry *rpmu_runtime_debugfs_create_dir(const char *name)
{
	return debugfs_create_dir(name, NULL);
}

struct dentry *rpmu_runtime_debugfs_create_file(const char *name, struct dentry *parent,
						struct rpmu_runtime_text *text)
{
	return debugfs_create_file(name, 0400, parent, text, &text_fops);
}

void rpmu_runtime_debugfs_remove(struct dentry *entry)
{
	debugfs_remove(entry);
}
