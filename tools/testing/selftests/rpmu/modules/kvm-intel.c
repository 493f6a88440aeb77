// SPDX-License-Identifier: GPL-2.0
/*
 * Plays KVM, which cannot load because QEMU does not execute VMX instructions. It uses the perf core
 * as KVM does, and writes the registers that the processor would switch. It needs KVM's name: rpmu
 * can watch for that, and the kernel exports some functions to that name alone.
 */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/perf_event.h>

#include <asm/msr.h>

#define GUEST_LAPS	20000
#define STORES		0x82d0

static bool mediated;
module_param(mediated, bool, 0444);
MODULE_PARM_DESC(mediated, "Create a virtual machine that has a mediated PMU");

static unsigned long guest_count, guest_overflows;
module_param(guest_count, ulong, 0444);
MODULE_PARM_DESC(guest_count, "What the guest's own counter last counted");
module_param(guest_overflows, ulong, 0444);
MODULE_PARM_DESC(guest_overflows, "How often it overflowed");

/* A kernel that is built without KVM does not export it. */
static typeof(perf_guest_get_msrs) *get_msrs;

static void write_msr(u32 msr, u64 value)
{
	asm volatile("wrmsr" : : "c" (msr), "a" ((u32)value), "d" ((u32)(value >> 32)) : "memory");
}

static void run_guest_code(void)
{
	unsigned long laps = GUEST_LAPS, word;

	asm volatile("1: mov %0, %1; dec %0; jnz 1b" : "+r" (laps), "=m" (word));
}

static void switch_registers(const struct perf_guest_switch_msr *list, int count, bool to_guest)
{
	for (int i = 0; i < count; i++) {
		if (list[i].host != list[i].guest)
			write_msr(list[i].msr, to_guest ? list[i].guest : list[i].host);
	}
}

static void enter_with_switch(void)
{
	/* A struct kvm_pmu, of a guest that does not use PEBS. */
	static u64 guest_pmu[1024];
	int count = 0;
	struct perf_guest_switch_msr *list = get_msrs(&count, guest_pmu);

	switch_registers(list, list ? count : 0, true);
	run_guest_code();
	switch_registers(list, list ? count : 0, false);
}

#ifdef CONFIG_PERF_GUEST_MEDIATED_PMU
/* The guest has the counters to itself, and uses each of the first eight. */
static void enter_with_counters(void)
{
	const u64 select = STORES | ARCH_PERFMON_EVENTSEL_OS | ARCH_PERFMON_EVENTSEL_ENABLE;

	perf_load_guest_context();
	write_msr(MSR_CORE_PERF_GLOBAL_CTRL, 0);
	perf_load_guest_lvtpc(0);
	for (int i = 0; i < 8; i++) {
		write_msr(MSR_IA32_PMC0 + i, 0);
		write_msr(MSR_P6_EVNTSEL0 + i, select);
	}
	write_msr(MSR_CORE_PERF_GLOBAL_CTRL, 0xff);
	run_guest_code();
	write_msr(MSR_CORE_PERF_GLOBAL_CTRL, 0);
	guest_count = native_read_pmc(3);
	for (int i = 0; i < 8; i++) {
		write_msr(MSR_P6_EVNTSEL0 + i, 0);
		write_msr(MSR_IA32_PMC0 + i, 0);
	}
	perf_put_guest_lvtpc();
	perf_put_guest_context();
}
#else
#define enter_with_counters()		BUG()
#define perf_create_mediated_pmu()	(-EOPNOTSUPP)
#define perf_release_mediated_pmu()	BUG()
#endif

static int enter(const char *value, const struct kernel_param *parameter)
{
	guard(irq)();
	if (mediated)
		enter_with_counters();
	else
		enter_with_switch();
	return 0;
}
module_param_call(enter, enter, NULL, NULL, 0200);
MODULE_PARM_DESC(enter, "Writing to it runs the guest once");

static void count_overflow(struct perf_event *event, struct perf_sample_data *data,
			   struct pt_regs *regs)
{
	guest_overflows++;
}

/* The guest counts its stores for five entries, on a counter that overflows after @value of them. */
static int emulate_counter(const char *value, const struct kernel_param *parameter)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		.size = sizeof(attr),
		.config = STORES,
		.pinned = true,
		.exclude_idle = true,
		.exclude_host = true,
	};
	struct perf_event *event;
	int error = kstrtou64(value, 0, &attr.sample_period);

	if (error)
		return error;
	event = perf_event_create_kernel_counter(&attr, -1, current, count_overflow, NULL);
	if (IS_ERR(event))
		return PTR_ERR(event);
	guest_count = guest_overflows = 0;
	for (int i = 0; i < 5 && !error; i++) {
		enter(NULL, NULL);
		/* As when the guest writes to the counter. */
		guest_count += perf_event_pause(event, true);
		error = perf_event_period(event, attr.sample_period);
		perf_event_enable(event);
	}
	perf_event_release_kernel(event);
	return error;
}
module_param_call(emulate_counter, emulate_counter, NULL, NULL, 0200);
MODULE_PARM_DESC(emulate_counter, "Writing a period to it runs a guest with an emulated PMU");

static int __init kvm_intel_init(void)
{
	struct kprobe probe = { .symbol_name = "perf_guest_get_msrs", .flags = KPROBE_FLAG_DISABLED };
	int error = register_kprobe(&probe);

	if (error)
		return error;
	get_msrs = (void *)probe.addr;
	unregister_kprobe(&probe);
	return mediated ? perf_create_mediated_pmu() : 0;
}
module_init(kvm_intel_init);

static void __exit kvm_intel_exit(void)
{
	if (mediated)
		perf_release_mediated_pmu();
}
module_exit(kvm_intel_exit);

MODULE_DESCRIPTION("A stand-in for KVM, for rpmu's tests");
MODULE_LICENSE("GPL");
