// SPDX-License-Identifier: GPL-2.0
/*
 * hot-set KIND [MIB]: gives nine in ten of its accesses to a hot set, which moves at each SIGUSR1.
 *
 *   skewed   an eighth of its small pages, scattered
 *   even     one half of its small pages, in one piece
 *   huge     an eighth of its transparent huge pages, scattered
 *   hugetlb  the same, from hugetlb's pool
 *
 * It prints "ready", and works until SIGTERM or SIGINT. Then, and at each SIGUSR2, it says where its
 * pages are. It fails unless its data is intact. The hot set must exceed the L3; the default suits
 * the hardware model.
 */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "count.h"
#include "pages.h"

#define HUGE_PAGE (2UL << 20)

static _Atomic int phase, asked, stopped;

static void on_signal(int signal)
{
	if (signal == SIGUSR1)
		phase++;
	else if (signal == SIGUSR2)
		asked = true;
	else
		stopped = true;
}

static struct page *allocate(size_t bytes, bool huge, bool hugetlb)
{
	char *start = mmap(NULL, bytes + (hugetlb ? 0 : HUGE_PAGE), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | (hugetlb ? MAP_HUGETLB : 0), -1, 0);

	if (start == MAP_FAILED)
		err(1, "cannot have %zu bytes", bytes);
	start += -(uintptr_t)start % HUGE_PAGE;
	madvise(start, bytes, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
	return (struct page *)start;
}

/* Lists the pages in runs of @run, and the runs in a random order. */
static void shuffle(const struct pages *pages, size_t run)
{
	uint64_t state = 1;

	for (size_t i = 0; i < pages->count / run; i++) {
		size_t other = pick(&state, i + 1);

		for (size_t j = 0; j < run; j++) {
			pages->order[i * run + j] = pages->order[other * run + j];
			pages->order[other * run + j] = &pages->buffer[i * run + j];
		}
	}
}

int main(int argc, char **argv)
{
	const char *kind = argc > 1 ? argv[1] : "";
	bool even = !strcmp(kind, "even"), hugetlb = !strcmp(kind, "hugetlb");
	bool huge = hugetlb || !strcmp(kind, "huge");
	size_t bytes = count_argument(argc, argv, 2, 128) << 20, hot, first = 0;
	struct pages pages = { .count = bytes / PAGE };
	uint64_t state = 2, visits = 0;

	if (!even && !huge && strcmp(kind, "skewed"))
		errx(2, "usage: hot-set skewed|even|huge|hugetlb [MIB]");
	if (bytes % (8 * HUGE_PAGE))
		errx(2, "MIB must be a multiple of 16");
	hot = pages.count / (even ? 2 : 8);
	pages.buffer = allocate(bytes, huge, hugetlb);
	pages.order = calloc(pages.count, sizeof(*pages.order));
	if (!pages.order)
		err(1, "calloc");
	shuffle(&pages, even ? pages.count : huge ? HUGE_PAGE / PAGE : 1);
	fill(&pages);

	signal(SIGUSR1, on_signal);
	signal(SIGUSR2, on_signal);
	signal(SIGTERM, on_signal);
	signal(SIGINT, on_signal);
	puts("ready");
	fflush(stdout);
	while (!stopped) {
		/* The pages that were touched first are the likeliest to be in fast memory. */
		first = (phase + 1) * hot % pages.count;
		for (int i = 0; i < 9; i++)
			visit(pages.order + first, hot, &state);
		visit(pages.order, pages.count, &state);
		visits += 10;
		if (asked) {
			asked = false;
			print_nodes(&pages, (phase + 1) * hot % pages.count, hot);
			fflush(stdout);
		}
	}

	print_nodes(&pages, first, hot);
	check(&pages, visits);
	return 0;
}
