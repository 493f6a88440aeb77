/* SPDX-License-Identifier: GPL-2.0 */
/* Pages for a tiering policy to move, which can tell whether a move has lost anything. */
#ifndef RPMU_PAGES_H
#define RPMU_PAGES_H

#include <err.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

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

struct pages {
	struct page *buffer;
	/* Every page, with the hot ones together. */
	struct page **order;
	size_t count;
};

/* A number below @limit, from a fixed sequence. */
static inline size_t pick(uint64_t *state, size_t limit)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return (__uint128_t)*state * limit >> 64;
}

/* Visits one line of the @count pages in @list. */
static inline void visit(struct page **list, size_t count, uint64_t *state)
{
	size_t line = pick(state, count * LINES);

	list[line / LINES]->lines[line % LINES].visits++;
}

static inline void fill(const struct pages *pages)
{
	struct line *end = pages->buffer[pages->count].lines;

	for (struct line *line = pages->buffer->lines; line < end; line++) {
		for (int i = 0; i < 7; i++)
			line->pattern[i] = (uintptr_t)&line->pattern[i];
	}
}

static inline void check(const struct pages *pages, uint64_t visits)
{
	struct line *end = pages->buffer[pages->count].lines;

	for (struct line *line = pages->buffer->lines; line < end; line++) {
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

/* The hot pages are the @hot from @first on. */
static inline void print_nodes(const struct pages *pages, size_t first, size_t hot)
{
	size_t counts[MAX_NODES][2] = {};
	int *nodes = calloc(pages->count, sizeof(*nodes));

	if (!nodes || syscall(SYS_move_pages, 0, pages->count, pages->order, NULL, nodes, 0))
		err(1, "move_pages");
	for (size_t i = 0; i < pages->count; i++) {
		if (nodes[i] >= 0 && nodes[i] < MAX_NODES)
			counts[nodes[i]][i - first >= hot]++;
	}
	for (int node = 0; node < MAX_NODES; node++) {
		if (counts[node][0] || counts[node][1])
			printf("node %d has %zu hot and %zu cold pages\n", node, counts[node][0],
			       counts[node][1]);
	}
	free(nodes);
}

#endif
