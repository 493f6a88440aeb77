/* SPDX-License-Identifier: GPL-2.0 */
/* What the runtime sees of C: the input to bindgen, and the prototypes of helpers.c. */
#ifndef _RPMU_RUNTIME_BINDINGS_H
#define _RPMU_RUNTIME_BINDINGS_H

#include <linux/cpumask.h>
#include <linux/debugfs.h>
#include <linux/device.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

/* Constants that bindgen cannot evaluate as macros. */
static const size_t RPMU_RUNTIME_PAGE_SIZE = PAGE_SIZE;
static const gfp_t RPMU_RUNTIME_GFP_KERNEL = GFP_KERNEL;

/* What a file in debugfs shows. */
struct rpmu_runtime_text {
	void (*show)(const struct rpmu_runtime_text *text, struct seq_file *file);
};

void *rpmu_runtime_kmalloc(size_t size, gfp_t flags);
void *rpmu_runtime_kvmalloc(size_t size, gfp_t flags);
size_t rpmu_runtime_cpumask_size(void);
unsigned int rpmu_runtime_nr_cpu_ids(void);
struct task_struct *rpmu_runtime_current(void);
const char *rpmu_runtime_errname(int error);
void rpmu_runtime_printk(int level, const char *prefix, const char *text, int length);

void rpmu_runtime_mutex_init(struct mutex *mutex);
void rpmu_runtime_mutex_lock(struct mutex *mutex);
void rpmu_runtime_mutex_unlock(struct mutex *mutex);
void rpmu_runtime_rcu_read_lock(void);
void rpmu_runtime_rcu_read_unlock(void);
void rpmu_runtime_refcount_inc(refcount_t *count);
bool rpmu_runtime_refcount_dec_and_test(refcount_t *count);

struct dentry *rpmu_runtime_debugfs_create_dir(const char *name);
struct dentry *rpmu_runtime_debugfs_create_file(const char *name, struct dentry *parent,
						struct rpmu_runtime_text *text);
void rpmu_runtime_debugfs_remove(struct dentry *entry);

#endif
