// SPDX-License-Identifier: GPL-2.0
/*
 * move_pages(2) for "rpmu hot", which has no unsafe code.
 *
 * Reads "PID NODE COUNT ADDRESS...", and answers with a line that has a node or a negative errno
 * for each page. NODE -1 only asks where the pages are.
 */
#include <errno.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MAX_PAGES 512

int main(void)
{
	int pid, node, nodes[MAX_PAGES], status[MAX_PAGES];
	unsigned long count, pages[MAX_PAGES];

	while (scanf("%d %d %lu", &pid, &node, &count) == 3) {
		int error = 0;

		if (count > MAX_PAGES)
			return 2;
		for (unsigned long i = 0; i < count; i++) {
			if (scanf("%lx", &pages[i]) != 1)
				return 2;
			nodes[i] = node;
			/* The kernel gives up at the first batch that fails. */
			status[i] = -EBUSY;
		}
		if (syscall(SYS_move_pages, pid, count, pages, node < 0 ? NULL : nodes, status,
			    MPOL_MF_MOVE) < 0)
			error = -errno;
		for (unsigned long i = 0; i < count; i++)
			printf("%d ", error ?: status[i]);
		putchar('\n');
		fflush(stdout);
	}
	return 0;
}
