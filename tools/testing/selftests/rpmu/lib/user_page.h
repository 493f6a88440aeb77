/* SPDX-License-Identifier: GPL-2.0 */
/* Reading a counter without a system call, as linux/perf_event.h describes it. */
#ifndef RPMU_USER_PAGE_H
#define RPMU_USER_PAGE_H

#include <err.h>
#include <sys/mman.h>
#include <x86intrin.h>

#include "event.h"

static inline struct perf_event_mmap_page *map_first_page(const struct event *event)
{
	void *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, event->fd, 0);

	if (page == MAP_FAILED)
		err(1, "mmap");
	return page;
}

/* The event must be this task's. */
static inline __u64 read_without_a_call(const struct perf_event_mmap_page *page)
{
	__u32 sequence;
	__u64 count;

	do {
		sequence = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
		count = page->offset;
		if (page->cap_user_rdpmc && page->index) {
			int spare_bits = 64 - page->pmc_width;

			count += (__s64)(__rdpmc(page->index - 1) << spare_bits) >> spare_bits;
		}
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (__atomic_load_n(&page->lock, __ATOMIC_RELAXED) != sequence);
	return count;
}

#endif
