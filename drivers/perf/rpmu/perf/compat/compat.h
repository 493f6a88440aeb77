/* SPDX-License-Identifier: GPL-2.0 */
/* One interface to what differs between kernels. "probes" lists the differences. */
#ifndef _RPMU_COMPAT_H
#define _RPMU_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/perf_event.h>
#include <linux/syscore_ops.h>
#include <linux/version.h>
#include <linux/vmalloc.h>

#include "features_generated.h"

/* A kernel without the flag has no mediated guests to guard against. */
#ifndef PERF_PMU_CAP_MEDIATED_VPMU
#define PERF_PMU_CAP_MEDIATED_VPMU 0
#endif

/* signatures.c */
typedef enum hrtimer_restart (*rpmu_hrtimer_fn)(struct hrtimer *timer);
void rpmu_hrtimer_setup(struct hrtimer *timer, rpmu_hrtimer_fn function);
int rpmu_rdmsr_safe(u32 msr, u64 *value);
int rpmu_wrmsr_safe(u32 msr, u64 value);
void rpmu_inc_perf_irq_stat(void);
int rpmu_perf_allow_kernel(void);
int rpmu_perf_pmu_unregister(struct pmu *pmu);
bool rpmu_has_aux_action(const struct perf_event_attr *attr);

/* An inline function's arguments, chosen here so that the call costs the same on every kernel. */
static __always_inline void rpmu_save_raw_data(struct perf_sample_data *data,
					       struct perf_event *event,
					       struct perf_raw_record *raw)
{
#if RPMU_HAS_CHECKED_RAW_DATA
	perf_sample_save_raw_data(data, event, raw);
#else
	perf_sample_save_raw_data(data, raw);
#endif
}

/* syscore.c */
#if RPMU_HAS_SYSCORE_DATA
typedef struct syscore_ops rpmu_syscore_ops_t;
typedef struct syscore rpmu_syscore_t;
#else
typedef struct {
	int (*suspend)(void *data);
	void (*resume)(void *data);
	void (*shutdown)(void *data);
} rpmu_syscore_ops_t;

typedef struct {
	struct list_head node;
	const rpmu_syscore_ops_t *ops;
	void *data;
} rpmu_syscore_t;
#endif

void rpmu_register_syscore(rpmu_syscore_t *syscore);
void rpmu_unregister_syscore(rpmu_syscore_t *syscore);

/* task_data.c */
void *rpmu_task_data(struct perf_event_pmu_context *context, struct task_struct *task,
		     struct kmem_cache *cache);
bool rpmu_any_task_has_cache(struct kmem_cache *cache);
size_t rpmu_count_tasks(void);
u64 rpmu_current_key(void);
bool rpmu_current_is_exiting(void);
void *rpmu_vzalloc(size_t bytes);

/* find_events.c */
struct perf_cpu_pmu_context *rpmu_cpu_context(struct pmu *pmu, int cpu);
bool rpmu_pmu_has_events(struct pmu *pmu);
bool rpmu_builtin_has_pebs_buffers(void);
pid_t rpmu_next_task_opening_an_event(pid_t after);
pid_t rpmu_current_pid(void);
void rpmu_name_holders(struct pmu *pmu, char *text, size_t size);

/* irq_count.c */
unsigned long rpmu_local_interrupt_disable(void);
void rpmu_local_interrupt_enable(unsigned long flags);

/* unexported_calls.c */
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

/* optional_calls.c */
const struct rpmu_unexported *rpmu_optional(const char *name);

typedef int (*rpmu_match_fn)(void *data, unsigned long address);
int rpmu_kallsyms_on_each_match_symbol(rpmu_match_fn found, const char *name, void *data);
void rpmu_lockup_detector_reconfigure(void);
int rpmu_x86_reserve_hardware(void);
void rpmu_x86_release_hardware(void);
int rpmu_x86_add_exclusive(unsigned int what);
void rpmu_x86_del_exclusive(unsigned int what);
void rpmu_perf_clear_dirty_counters(void);
void rpmu_intel_pt_interrupt(void);
int rpmu_intel_bts_interrupt(void);
void rpmu_intel_bts_disable_local(void);
void rpmu_intel_bts_enable_local(void);

/* redirects.c */
typedef struct perf_guest_switch_msr *(*rpmu_guest_msrs_fn)(int *count, void *guest_pmu);
struct perf_guest_switch_msr *rpmu_builtin_guest_get_msrs(int *count, void *guest_pmu);
bool rpmu_divert_guest_get_msrs(void *key, void *trampoline, void *builtin, rpmu_guest_msrs_fn ours);
void rpmu_restore_guest_get_msrs(void *key, void *trampoline);
int rpmu_divert_branch_snapshot(void *builtin);
void rpmu_restore_branch_snapshot(void);
/* That one calls this, which is in Rust. */
int rpmu_branch_snapshot(void *entries, unsigned int room);

#endif
