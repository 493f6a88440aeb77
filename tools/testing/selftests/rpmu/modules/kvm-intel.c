// SPDX-License-Identifier: GPL-2.0
/*
 * Plays KVM, which cannot load because QEMU does not execute VMX instructions. It needs KVM's name:
 * rpmu watches for that, and the kernel exports some functions to that name alone.
 */
#include <linux/module.h>
#include <linux/perf_event.h>

static bool mediated;
module_param(mediated, bool, 0444);
MODULE_PARM_DESC(mediated, "Create a virtual machine that has a mediated PMU");

static int __init kvm_intel_init(void)
{
#ifdef CONFIG_PERF_GUEST_MEDIATED_PMU
	if (mediated)
		return perf_create_mediated_pmu();
#endif
	return mediated ? -EOPNOTSUPP : 0;
}
module_init(kvm_intel_init);

static void __exit kvm_intel_exit(void)
{
#ifdef CONFIG_PERF_GUEST_MEDIATED_PMU
	if (mediated)
		perf_release_mediated_pmu();
#endif
}
module_exit(kvm_intel_exit);

MODULE_DESCRIPTION("A stand-in for KVM, for rpmu's tests");
MODULE_LICENSE("GPL");
