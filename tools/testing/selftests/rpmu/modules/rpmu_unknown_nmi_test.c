// SPDX-License-Identifier: GPL-2.0
/* Counts the NMIs that would reach the IPMI watchdog's handler, which can panic on any of them. */
#include <linux/module.h>

#include <asm/nmi.h>

static unsigned int seen;
module_param(seen, uint, 0444);
MODULE_PARM_DESC(seen, "The NMIs that no local handler has claimed");

static int count(unsigned int type, struct pt_regs *regs)
{
	seen++;
	return NMI_DONE;
}

static int __init rpmu_unknown_nmi_test_init(void)
{
	return register_nmi_handler(NMI_UNKNOWN, count, 0, KBUILD_MODNAME);
}
module_init(rpmu_unknown_nmi_test_init);

static void __exit rpmu_unknown_nmi_test_exit(void)
{
	unregister_nmi_handler(NMI_UNKNOWN, KBUILD_MODNAME);
}
module_exit(rpmu_unknown_nmi_test_exit);

MODULE_DESCRIPTION("Counts unknown NMIs, for rpmu's tests");
MODULE_LICENSE("GPL");
