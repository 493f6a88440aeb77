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
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "count.h"

#define PAGE		4096
#define LINES		64
#define MAX_NODES	64

/* Every access is also a store, so a move that lost one would show. */
struct line {
	uint64_t visits, pattern[7];
};

struct page {
	struct line lines[LINES];
};

static struct page *buffer, **order;
static size_t pages, hot_pages;
static _Atomic int stopped;

static void stop(int signal)
{
	stopped = signal;
}

/* A number below @limit, from a fixed sequence. */
static inline size_t pick(uint64_t *state, size_t limit)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return (__uint128_t)*state * limit >> 64;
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

static void fill(void)
{
	for (struct line *line = buffer->lines; line < buffer[pages].lines; line++) {
		for (int i = 0; i < 7; i++)
			line->pattern[i] = (uintptr_t)&line->pattern[i];
	}
}

static uint64_t work(void)
{
	uint64_t state = 2, visits = 0;

	while (!stopped) {
		for (int i = 0; i < 5; i++, visits++) {
			size_t line = pick(&state, (i ? hot_pages : pages) * LINES);

			order[line / LINES]->lines[line % LINES].visits++;
		}
	}
	return visits;
}

static void check(uint64_t visits)
{
	for (struct line *line = buffer->lines; line < buffer[pages].lines; line++) {
		visits -= line->visits;
		for (int i = 0; i < 7; i++) {
			if (line->pattern[i] != (uintptr_t)&line->pattern[i])
				errx(1, "the data at %p has changed", (void *)line);
		}
	}
	if (visits)
		errx(1, "stores were lost");
	puts("the data is intact");
}

static void print_nodes(void)
{
	size_t counts[MAX_NODES][2] = {};
	int *nodes = calloc(pages, sizeof(*nodes));

	if (!nodes || syscall(SYS_move_pages, 0, pages, order, NULL, nodes, 0))
		err(1, "move_pages");
	for (size_t i = 0; i < pages; i++) {
		if (nodes[i] >= 0 && nodes[i] < MAX_NODES)
			counts[nodes[i]][i >= hot_pages]++;
	}
	for (int node = 0; node < MAX_NODES; node++) {
		if (counts[node][0] || counts[node][1])
			printf("node %d has %zu hot and %zu cold pages\n", node, counts[node][0],
			       counts[node][1]);
	}
	free(nodes);
}

int main(int argc, char **argv)
{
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
	fill();

	signal(SIGTERM, stop);
	signal(SIGINT, stop);
	for (size_t i = 0; i < hot_pages; i++)
		printf("%p\n", (void *)order[i]);
	puts("ready");
	fflush(stdout);
	visits = work();

	print_nodes();
	check(visits);
	return 0;
}
