// SPDX-License-Identifier: GPL-2.0
/* Symbols for the kernel's inline functions and macros, which Rust cannot call. */

#include <linux/cpuhotplug.h>
#include <linux/ratelimit.h>

#include <asm/cpu_entry_area.h>
#include <asm/irq_regs.h>

#include "bindings.h"

/* Rust can initialise neither a static mutex nor a per-CPU variable at compile time. */
DEFINE_MUTEX(rpmu_global_lock);
DEFINE_PER_CPU_ALIGNED(struct rpmu_frames, rpmu_frames);
DEFINE_PER_CPU(bool, rpmu_has_pebs_buffer);
DEFINE_PER_CPU(struct rpmu_guest_sides, rpmu_guest_sides);

static_assert(offsetof(struct rpmu_frame, vectors) - offsetof(struct rpmu_frame, regs) ==
	      offsetof(struct x86_perf_regs, xmm_regs));
/* As perf/intel/pebs_memory.rs takes them to be. */
static_assert(offsetof(struct debug_store, pebs_event_reset) == 8 * sizeof(u64));
static_assert(PEBS_BUFFER_SIZE == SZ_64K);

void rpmu_on_each_cpu(smp_call_func_t function, void *data)
{
	on_each_cpu(function, data, true);
}

bool rpmu_printk_ratelimit(void)
{
	static DEFINE_RATELIMIT_STATE(state, DEFAULT_RATELIMIT_INTERVAL, DEFAULT_RATELIMIT_BURST);

	return __ratelimit(&state);
}

void rpmu_synchronize_rcu_tasks(void)
{
	synchronize_rcu_tasks();
}

unsigned long rpmu_start_kernel_map(void)
{
	return __START_KERNEL_map;
}

unsigned long rpmu_modules_vaddr(void)
{
	return MODULES_VADDR;
}

unsigned long rpmu_modules_end(void)
{
	return MODULES_END;
}

void *rpmu_alloc_percpu(size_t size, size_t align)
{
	return (void *)(uintptr_t)__alloc_percpu(size, align);
}

void rpmu_free_percpu(void *base)
{
	free_percpu((void __percpu *)(uintptr_t)base);
}

void *rpmu_per_cpu_ptr(void *base, unsigned int cpu)
{
	return per_cpu_ptr((void __percpu *)(uintptr_t)base, cpu);
}

bool rpmu_cpu_possible(unsigned int cpu)
{
	return cpu_possible(cpu);
}

bool rpmu_cpu_online(unsigned int cpu)
{
	return cpu_online(cpu);
}

bool rpmu_cpumask_test_cpu(int cpu, const struct cpumask *mask)
{
	return cpumask_test_cpu(cpu, mask);
}

bool rpmu_cpumask_replace_this_cpu(struct cpumask *mask, bool set)
{
	return set ? cpumask_test_and_set_cpu(smp_processor_id(), mask) :
		     cpumask_test_and_clear_cpu(smp_processor_id(), mask);
}

ssize_t rpmu_sysfs_emit_cpus(char *page, const struct cpumask *mask)
{
	return sysfs_emit(page, "%*pbl\n", cpumask_pr_args(mask));
}

bool rpmu_has_pti(void)
{
	return boot_cpu_has(X86_FEATURE_PTI);
}

void *rpmu_debug_store(unsigned int cpu)
{
	return &get_cpu_entry_area(cpu)->cpu_debug_store;
}

void *rpmu_debug_store_records(unsigned int cpu)
{
	return get_cpu_entry_area(cpu)->cpu_debug_buffers.pebs_buffer;
}

void *rpmu_kzalloc_near(size_t size, unsigned int cpu)
{
	return kzalloc_node(size, GFP_KERNEL | __GFP_NOWARN, cpu_to_node(cpu));
}

u64 rpmu_virt_to_phys(const void *address)
{
	return __pa(address);
}

struct kmem_cache *rpmu_kmem_cache_create(const char *name, unsigned int size, unsigned int align)
{
	return kmem_cache_create(name, size, align, SLAB_NO_MERGE, NULL);
}

const char *rpmu_module_name(struct module *module)
{
	return module_name(module);
}

enum module_state rpmu_module_state(struct module *module)
{
	return READ_ONCE(module->state);
}

void rpmu_module_get(struct module *module)
{
	__module_get(module);
}

void rpmu_module_put(struct module *module)
{
	module_put(module);
}

struct kobject *rpmu_find_module_kobject(struct module *beside, const char *name)
{
	return kset_find_obj(beside->mkobj.kobj.kset, name);
}

int rpmu_notifier_from_errno(int error)
{
	return notifier_from_errno(error);
}

int rpmu_cpuhp_setup_state_multi(const char *name, rpmu_cpuhp_fn up, rpmu_cpuhp_fn down)
{
	return cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, name, up, down);
}

int rpmu_cpuhp_state_add_instance(int state, struct hlist_node *node)
{
	return cpuhp_state_add_instance(state, node);
}

void rpmu_cpuhp_state_remove_instance(int state, struct hlist_node *node)
{
	cpuhp_state_remove_instance(state, node);
}

void rpmu_cpuhp_remove_multi_state(int state)
{
	cpuhp_remove_multi_state(state);
}

/* The static calls behind apic_read() and apic_write() are not exported. */
u32 rpmu_apic_read(u32 reg)
{
	return apic->read(reg);
}

void rpmu_apic_write(u32 reg, u32 value)
{
	apic->write(reg, value);
}

struct pt_regs *rpmu_get_irq_regs(void)
{
	return get_irq_regs();
}

void rpmu_hrtimer_start(struct hrtimer *timer, u64 nanoseconds)
{
	hrtimer_start(timer, ns_to_ktime(nanoseconds), HRTIMER_MODE_REL_PINNED_HARD);
}

void rpmu_hrtimer_forward_now(struct hrtimer *timer, u64 nanoseconds)
{
	hrtimer_forward_now(timer, ns_to_ktime(nanoseconds));
}

void rpmu_init_attribute(struct device_attribute *attr, const char *name, rpmu_show_fn show)
{
	*attr = (struct device_attribute){ .attr = { .name = name, .mode = 0444 }, .show = show };
	sysfs_attr_init(&attr->attr);
}

void rpmu_init_group(struct attribute_group *group, const char *name, struct attribute **attrs)
{
	*group = (struct attribute_group){ .name = name, .attrs = attrs };
}

const struct attribute *const *rpmu_group_attributes(const struct attribute_group *group)
{
	return (const struct attribute *const *)group->attrs;
}

bool rpmu_device_has_file(struct device *dev, const char *directory, const struct attribute *attr)
{
	struct kernfs_node *parent = directory ? sysfs_get_dirent(dev->kobj.sd, directory) :
						 sysfs_get(dev->kobj.sd);
	struct kernfs_node *file = parent ? sysfs_get_dirent(parent, attr->name) : NULL;

	sysfs_put(file);
	sysfs_put(parent);
	return file;
}

ssize_t rpmu_show_attribute(const struct attribute *attr, char *page)
{
	struct device_attribute *file = container_of(attr, struct device_attribute, attr);

	return file->show(NULL, file, page);
}

struct device *rpmu_pmu_null_dev(void)
{
	return PMU_NULL_DEV;
}

bool rpmu_current_is_vcpu(void)
{
	return current->flags & PF_VCPU;
}

pid_t rpmu_current_tgid(void)
{
	return task_tgid_nr(current);
}

u64 rpmu_current_tid_entry(void)
{
	return pid_alive(current) ? (u64)task_pid_nr(current) << 32 | task_tgid_nr(current) : 0;
}

pid_t rpmu_current_tgid_in(struct pid_namespace *ns)
{
	return task_tgid_nr_ns(current, ns);
}

void rpmu_allow_user_read(struct perf_event *event)
{
	event->hw.flags |= PERF_EVENT_FLAG_USER_READ_CNT;
}

void rpmu_perf_sample_data_init(struct perf_sample_data *data, u64 period)
{
	perf_sample_data_init(data, 0, period);
}

void rpmu_perf_sample_save_raw_data(struct perf_sample_data *data, struct perf_event *event,
				    struct perf_raw_record *raw)
{
	rpmu_save_raw_data(data, event, raw);
}

void rpmu_perf_sample_save_brstack(struct perf_sample_data *data, struct perf_event *event,
				   struct perf_branch_stack *stack, u64 *counters)
{
	perf_sample_save_brstack(data, event, stack, counters);
}
