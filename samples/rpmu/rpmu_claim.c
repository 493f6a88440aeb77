// SPDX-License-Identifier: GPL-2.0
/*
 * Holds model-specific registers for as long as it is loaded:
 *
 *	modprobe rpmu_claim first=0xc0011033 count=1
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <rpmu/msr.h>

static struct rpmu_msr_range range = { .count = 1 };

module_param_named(first, range.first, uint, 0444);
MODULE_PARM_DESC(first, "The address of the first register");
module_param_named(count, range.count, uint, 0444);
MODULE_PARM_DESC(count, "The number of registers (default: 1)");

static int __init rpmu_claim_init(void)
{
	int error = rpmu_msr_claim(KBUILD_MODNAME, &range, 1);

	if (error)
		pr_err("cannot claim first=%#x count=%u: %pe\n", range.first, range.count,
		       ERR_PTR(error));
	return error;
}
module_init(rpmu_claim_init);

static void __exit rpmu_claim_exit(void)
{
	rpmu_msr_release(KBUILD_MODNAME, &range, 1);
}
module_exit(rpmu_claim_exit);

MODULE_DESCRIPTION("A sample user of rpmu's register allocator");
MODULE_LICENSE("GPL");
