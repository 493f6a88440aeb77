// SPDX-License-Identifier: GPL-2.0
/*
 * Plays a PMU driver that loads at the worst moment. Each time that some PMU leaves, it registers
 * one of its own for an instant, and logs the type number that it was given.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/device.h>
#include <linux/module.h>
#include <linux/perf_event.h>

static int refuse(struct perf_event *event)
{
	return -ENOENT;
}

/* It has a device, which leads to the bus of all PMUs. */
static struct pmu anchor = { .module = THIS_MODULE, .event_init = refuse };
static const struct bus_type *bus;

static int try_number(struct notifier_block *block, unsigned long action, void *device)
{
	static struct pmu rival;
	struct pmu *leaving = dev_get_drvdata(device);

	if (action != BUS_NOTIFY_DEL_DEVICE)
		return NOTIFY_DONE;
	rival = (struct pmu){ .module = THIS_MODULE, .event_init = refuse, .dev = PMU_NULL_DEV };
	if (perf_pmu_register(&rival, "rival", -1))
		return NOTIFY_DONE;
	/* The kernel itself frees the number of the PMU that is leaving, for this moment. */
	if (rival.type != leaving->type)
		pr_info("got number %d\n", rival.type);
	perf_pmu_unregister(&rival);
	return NOTIFY_OK;
}

static struct notifier_block watcher = { .notifier_call = try_number };

static int __init rpmu_rival_test_init(void)
{
	int error = perf_pmu_register(&anchor, KBUILD_MODNAME, -1);

	if (error)
		return error;
	bus = anchor.dev->bus;
	error = bus_register_notifier(bus, &watcher);
	if (error)
		perf_pmu_unregister(&anchor);
	return error;
}
module_init(rpmu_rival_test_init);

static void __exit rpmu_rival_test_exit(void)
{
	bus_unregister_notifier(bus, &watcher);
	perf_pmu_unregister(&anchor);
}
module_exit(rpmu_rival_test_exit);

MODULE_DESCRIPTION("Competes for PMU type numbers, for rpmu's tests");
MODULE_LICENSE("GPL");
