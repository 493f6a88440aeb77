// SPDX-License-Identifier: GPL-2.0
/*
 * Keeps the perf core's hooks patched into the scheduler, and prints the process that does so.
 *
 * The core patches them in and out with breakpoints, as the first event opens and the last closes.
 * QEMU can be left with a stale breakpoint, and the model then has it translate the whole guest
 * afresh, which would hold up the test that is opening the event.
 */
#define _GNU_SOURCE
#include <err.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_DUMMY,
	};
	int ready[2], event;

	if (pipe(ready))
		err(1, "pipe");
	if (fork()) {
		close(ready[1]);
		return read(ready[0], &event, 1);
	}
	/* The mapping keeps the event, and no tool takes it for a profiler's open descriptor. */
	event = syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
	if (mmap(NULL, 4096, PROT_READ, MAP_SHARED, event, 0) == MAP_FAILED)
		err(1, "perf_event_open");
	printf("%d\n", getpid());
	fflush(stdout);
	close_range(0, ~0U, 0);
	pause();
}
