// SPDX-License-Identifier: GPL-2.0
/*
 * hot-pages [MIB [NODE]]: gives four in five of its accesses to a scattered 5% of its pages.
 *
 * It puts MIB on NODE, prints the addresses of the hot pages and then "ready", and works until
 * SIGTERM or SIGINT. Then it says where its pages are, and fails unless its data is intact.
 * 5% of MIB must exceed the L3; the default suits the hardware model.
 */
#include <linux/mempolicy.h>
#include <signal.h>
#include <sys/mman.h>

#include "count.h"
#include "pages.h"

static struct page *buffer, **order;
static size_t pages, hot_pages;
static _Atomic int stopped;

static void stop(int signal)
{
	stopped = signal;
}

static void bind_to_node(const char *name)
{
	char *end;
	unsigned long node = strtoul(name, &end, 10), mask = 1UL << node % MAX_NODES;

	if (end == name || *end || node >= MAX_NODES)
		errx(2, "'%s' is not a node from 0 to %d", name, MAX_NODES - 1);
	/* This also keeps the kernel's own NUMA balancing away. */
	if (syscall(SYS_mbind, buffer, pages * PAGE, MPOL_BIND, &mask, MAX_NODES + 1, 0))
		err(1, "cannot use node %lu", node);
}

/* Leaves every page in @order, with the hot ones first: clusters of them, and some strays. */
static void choose_hot_pages(void)
{
	uint64_t state = 1;

	for (size_t i = 0; i < pages; i++)
		order[i] = &buffer[i];
	for (size_t i = 0; i < hot_pages; i++) {
		size_t left = pages - i;
		size_t other = i % 4 ? left / 4 * (i % 4) + pick(&state, left / 8) * (i % 4) / 3 :
				       pick(&state, left);
		struct page *chosen = order[i + other];

		order[i + other] = order[i];
		order[i] = chosen;
	}
}

static uint64_t work(void)
{
	uint64_t state = 2, visits = 0;

	while (!stopped) {
		for (int i = 0; i < 5; i++, visits++)
			visit(order, i ? hot_pages : pages, &state);
	}
	return visits;
}

int main(int argc, char **argv)
{
	struct pages all;
	uint64_t visits;

	pages = (count_argument(argc, argv, 1, 128) << 20) / PAGE;
	hot_pages = pages / 20;
	order = calloc(pages, sizeof(*order));
	buffer = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		      -1, 0);
	if (!order || buffer == MAP_FAILED)
		err(1, "cannot have %zu pages", pages);
	madvise(buffer, pages * PAGE, MADV_NOHUGEPAGE);
	if (argc > 2)
		bind_to_node(argv[2]);
	choose_hot_pages();
	all = (struct pages){ buffer, order, pages };
	fill(&all);

	signal(SIGTERM, stop);
	signal(SIGINT, stop);
	for (size_t i = 0; i < hot_pages; i++)
		printf("%p\n", (void *)order[i]);
	puts("ready");
	fflush(stdout);
	visits = work();

	print_nodes(&all, 0, hot_pages);
	check(&all, visits);
	return 0;
}
