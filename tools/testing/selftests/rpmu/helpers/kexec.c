// SPDX-License-Identifier: GPL-2.0
/*
 * kexec KERNEL INITRAMFS COMMAND_LINE: starts another kernel while precise events are running, one
 * for the first CPU and one for this task and a busy child. It works only on the model.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/reboot.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "event.h"
#include "machine.h"
#include "totals.h"

int main(int argc, char **argv)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		.config = BRANCHES,
		.precise_ip = 2,
		.sample_period = 20000,
		.sample_type = PERF_SAMPLE_BRANCH_STACK,
		.branch_sample_type = PERF_SAMPLE_BRANCH_ANY,
	};
	struct event whole_cpu, tasks;

	if (argc != 4 || !on_model())
		errx(2, "usage, on the model: kexec KERNEL INITRAMFS COMMAND_LINE");
	if (syscall(SYS_kexec_file_load, open(argv[1], O_RDONLY), open(argv[2], O_RDONLY),
		    strlen(argv[3]) + 1, argv[3], 0))
		err(1, "kexec_file_load");
	if (!write_file("/proc/sys/kernel/nmi_watchdog", "1"))
		err(1, "nmi_watchdog");

	pin_to_cpu(0);
	whole_cpu = event_open_cpu(attr, 0);
	attr.inherit = 1;
	tasks = event_open(attr, NULL);
	event_enable(&whole_cpu);
	event_enable(&tasks);
	/* The child's event comes and goes even after the PMU has been shut down. */
	if (!fork()) {
		for (;;)
			usleep(10000);
	}
	reboot(LINUX_REBOOT_CMD_KEXEC);
	err(1, "reboot");
}
