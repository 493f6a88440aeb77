/* SPDX-License-Identifier: GPL-2.0 */
/* What the perf crate sees of C: the input to bindgen, and the prototypes of our shims. */
#ifndef _RPMU_BINDINGS_H
#define _RPMU_BINDINGS_H

#include <linux/cpu.h>
#include <linux/device.h>
#include <linux/hrtimer.h>
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/perf_event.h>
#include <linux/sched/clock.h>
#include <linux/slab.h>
#include <linux/syscore_ops.h>
#include <linux/uaccess.h>
#include <linux/version.h>
#include <rpmu/msr.h>

#include <asm/apic.h>
#include <asm/nmi.h>
#include <asm/tsc.h>

/*
 * Takeover leans on the perf core's internals, so each new version must be read and tested.
 * tools/check-kernel and "rpmu status" say the same before anything is compiled.
 */
#if LINUX_VERSION_CODE < KERNEL_VERSION(7, 2, 0) || LINUX_VERSION_CODE >= KERNEL_VERSION(7, 4, 0)
#error "rpmu supports Linux 7.2 and 7.3"
#endif

/* Constants that bindgen cannot evaluate as macros. */
enum {
	RPMU_KSYM_SYMBOL_LEN = KSYM_SYMBOL_LEN,
};

/* Where a sample is put together, which would take too much of an NMI's stack. */
struct rpmu_frame {
	struct perf_sample_data data;
	struct pt_regs regs;
	struct perf_raw_record raw;
	bool is_taken;
};

struct rpmu_frames {
	struct rpmu_frame in_nmi, outside_nmi;
};

/* helpers.c: the kernel's inline functions and macros, which Rust cannot call. */
extern struct mutex rpmu_global_lock;
DECLARE_PER_CPU_ALIGNED(struct rpmu_frames, rpmu_frames);
DECLARE_PER_CPU(bool, rpmu_has_pebs_buffer);

void rpmu_on_each_cpu(smp_call_func_t function, void *data);
bool rpmu_printk_ratelimit(void);
void rpmu_synchronize_rcu_tasks(void);
unsigned long rpmu_start_kernel_map(void);
unsigned long rpmu_modules_vaddr(void);
unsigned long rpmu_modules_end(void);

void *rpmu_alloc_percpu(size_t size, size_t align);
void rpmu_free_percpu(void *base);
void *rpmu_per_cpu_ptr(void *base, unsigned int cpu);
bool rpmu_cpu_possible(unsigned int cpu);
bool rpmu_cpu_online(unsigned int cpu);
bool rpmu_cpumask_test_cpu(int cpu, const struct cpumask *mask);
bool rpmu_cpumask_replace_this_cpu(struct cpumask *mask, bool set);
ssize_t rpmu_sysfs_emit_cpus(char *page, const struct cpumask *mask);

bool rpmu_has_pti(void);
void *rpmu_kzalloc_near(size_t size, unsigned int cpu);
u64 rpmu_virt_to_phys(const void *address);
struct kmem_cache *rpmu_kmem_cache_create(const char *name, unsigned int size, unsigned int align);
bool rpmu_any_task_has_cache(struct kmem_cache *cache);
struct perf_ctx_data *rpmu_perf_ctx_data(struct task_struct *task);
const char *rpmu_module_name(struct module *module);
struct kobject *rpmu_find_module_kobject(struct module *beside, const char *name);
int rpmu_notifier_from_errno(int error);

typedef int (*rpmu_cpuhp_fn)(unsigned int cpu, struct hlist_node *node);
int rpmu_cpuhp_setup_state_multi(const char *name, rpmu_cpuhp_fn up, rpmu_cpuhp_fn down);
int rpmu_cpuhp_state_add_instance(int state, struct hlist_node *node);
void rpmu_cpuhp_state_remove_instance(int state, struct hlist_node *node);
void rpmu_cpuhp_remove_multi_state(int state);

int rpmu_rdmsr_safe(u32 msr, u64 *value);
int rpmu_wrmsr_safe(u32 msr, u64 value);
u32 rpmu_apic_read(u32 reg);
void rpmu_apic_write(u32 reg, u32 value);
void rpmu_inc_perf_irq_stat(void);

struct pt_regs *rpmu_get_irq_regs(void);
void rpmu_hrtimer_start(struct hrtimer *timer, u64 nanoseconds);
void rpmu_hrtimer_forward_now(struct hrtimer *timer, u64 nanoseconds);

typedef ssize_t (*rpmu_show_fn)(struct device *dev, struct device_attribute *attr, char *buf);
void rpmu_init_attribute(struct device_attribute *attr, const char *name, rpmu_show_fn show);
void rpmu_init_group(struct attribute_group *group, const char *name, struct attribute **attrs);
const struct attribute *const *rpmu_group_attributes(const struct attribute_group *group);
bool rpmu_device_has_file(struct device *dev, const char *directory, const struct attribute *attr);
struct device *rpmu_pmu_null_dev(void);

void rpmu_perf_sample_data_init(struct perf_sample_data *data, u64 period);
void rpmu_perf_sample_save_raw_data(struct perf_sample_data *data, struct perf_event *event,
				    struct perf_raw_record *raw);
void rpmu_perf_sample_save_brstack(struct perf_sample_data *data, struct perf_event *event,
				   struct perf_branch_stack *stack, u64 *counters);

/* compat/irq_count.c */
unsigned long rpmu_local_interrupt_disable(void);
void rpmu_local_interrupt_enable(unsigned long flags);

/* compat/unexported_calls.c: functions that the kernel does not export. */
struct rpmu_unexported {
	const char *name;
	void (*link)(void *address);
};

const struct rpmu_unexported *rpmu_unexported(unsigned int index);

typeof(perf_event_overflow) rpmu_perf_event_overflow;
typeof(perf_event_account_interrupt) rpmu_perf_event_account_interrupt;
typeof(perf_prepare_sample) rpmu_perf_prepare_sample;
typeof(perf_sample_event_took) rpmu_perf_sample_event_took;
typeof(perf_sched_cb_inc) rpmu_perf_sched_cb_inc;
typeof(perf_sched_cb_dec) rpmu_perf_sched_cb_dec;

#endif
