/* SPDX-License-Identifier: GPL-2.0 */
/* What the perf crate sees of C: the input to bindgen, and the prototypes of our shims. */
#ifndef _RPMU_BINDINGS_H
#define _RPMU_BINDINGS_H

#include <linux/cpu.h>
#include <linux/delay.h>
#include <linux/device.h>
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/pid_namespace.h>
#include <linux/sched/clock.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <rpmu/msr.h>

#include <asm/apic.h>
#include <asm/nmi.h>
#include <asm/tsc.h>

#include "../compat/compat.h"

/* Constants that bindgen cannot evaluate as macros. */
enum {
	RPMU_EV_CAP_SIBLING = PERF_EV_CAP_SIBLING,
	RPMU_KSYM_SYMBOL_LEN = KSYM_SYMBOL_LEN,
};

/* Where a sample is put together, which would take too much of an NMI's stack. */
struct rpmu_frame {
	struct perf_sample_data data;
	/* These two are a struct x86_perf_regs. */
	struct pt_regs regs;
	const void *vectors;
	struct perf_raw_record raw;
	bool is_taken;
};

struct rpmu_frames {
	struct rpmu_frame in_nmi, outside_nmi;
};

/* Bits of Intel's global control. */
struct rpmu_guest_sides {
	u64 host_only, guest_only, precise;
};

/*
 * What Rust shares with the kernel, as bindgen's libclang lays it out. abi_checks.rs compares these
 * with Rust's layout, and layout.c with that of the kernel's compiler.
 */
enum {
	RPMU_LAYOUT_DEVICE = sizeof(struct device),
	RPMU_LAYOUT_DEVICE_ATTRIBUTE = sizeof(struct device_attribute),
	RPMU_LAYOUT_DRIVER_DATA = offsetof(struct device, driver_data),
	RPMU_LAYOUT_EVENT = sizeof(struct perf_event),
	RPMU_LAYOUT_EVENT_ATTR = offsetof(struct perf_event, attr),
	RPMU_LAYOUT_EVENT_DESTROY = offsetof(struct perf_event, destroy),
	RPMU_LAYOUT_EVENT_HW = offsetof(struct perf_event, hw),
	RPMU_LAYOUT_FRAME = sizeof(struct rpmu_frame),
	RPMU_LAYOUT_HRTIMER = sizeof(struct hrtimer),
	RPMU_LAYOUT_KPROBE = sizeof(struct kprobe),
	RPMU_LAYOUT_MUTEX = sizeof(struct mutex),
	RPMU_LAYOUT_NMI_ACTION = sizeof(struct nmiaction),
	RPMU_LAYOUT_PMU = sizeof(struct pmu),
	RPMU_LAYOUT_PMU_CHECK_PERIOD = offsetof(struct pmu, check_period),
	RPMU_LAYOUT_PMU_EVENT_INIT = offsetof(struct pmu, event_init),
};

/* helpers.c: the kernel's inline functions and macros, which Rust cannot call. */
extern struct mutex rpmu_global_lock;
DECLARE_PER_CPU_ALIGNED(struct rpmu_frames, rpmu_frames);
DECLARE_PER_CPU(bool, rpmu_has_pebs_buffer);
DECLARE_PER_CPU(struct rpmu_guest_sides, rpmu_guest_sides);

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
void *rpmu_debug_store(unsigned int cpu);
void *rpmu_debug_store_records(unsigned int cpu);
void *rpmu_kzalloc_near(size_t size, unsigned int cpu);
u64 rpmu_virt_to_phys(const void *address);
struct kmem_cache *rpmu_kmem_cache_create(const char *name, unsigned int size, unsigned int align);
const char *rpmu_module_name(struct module *module);
enum module_state rpmu_module_state(struct module *module);
void rpmu_module_get(struct module *module);
void rpmu_module_put(struct module *module);
struct kobject *rpmu_find_module_kobject(struct module *beside, const char *name);
int rpmu_notifier_from_errno(int error);

typedef int (*rpmu_cpuhp_fn)(unsigned int cpu, struct hlist_node *node);
int rpmu_cpuhp_setup_state_multi(const char *name, rpmu_cpuhp_fn up, rpmu_cpuhp_fn down);
int rpmu_cpuhp_state_add_instance(int state, struct hlist_node *node);
void rpmu_cpuhp_state_remove_instance(int state, struct hlist_node *node);
void rpmu_cpuhp_remove_multi_state(int state);

u32 rpmu_apic_read(u32 reg);
void rpmu_apic_write(u32 reg, u32 value);

struct pt_regs *rpmu_get_irq_regs(void);
void rpmu_hrtimer_start(struct hrtimer *timer, u64 nanoseconds);
void rpmu_hrtimer_forward_now(struct hrtimer *timer, u64 nanoseconds);

typedef ssize_t (*rpmu_show_fn)(struct device *dev, struct device_attribute *attr, char *buf);
void rpmu_init_attribute(struct device_attribute *attr, const char *name, rpmu_show_fn show);
void rpmu_init_group(struct attribute_group *group, const char *name, struct attribute **attrs);
const struct attribute *const *rpmu_group_attributes(const struct attribute_group *group);
bool rpmu_device_has_file(struct device *dev, const char *directory, const struct attribute *attr);
ssize_t rpmu_show_attribute(const struct attribute *attr, char *page);
struct device *rpmu_pmu_null_dev(void);

bool rpmu_current_is_vcpu(void);
pid_t rpmu_current_tgid(void);
u64 rpmu_current_tid_entry(void);
pid_t rpmu_current_tgid_in(struct pid_namespace *ns);

void rpmu_allow_user_read(struct perf_event *event);
void rpmu_perf_sample_data_init(struct perf_sample_data *data, u64 period);
void rpmu_perf_sample_save_raw_data(struct perf_sample_data *data, struct perf_event *event,
				    struct perf_raw_record *raw);
void rpmu_perf_sample_save_brstack(struct perf_sample_data *data, struct perf_event *event,
				   struct perf_branch_stack *stack, u64 *counters);

#endif
