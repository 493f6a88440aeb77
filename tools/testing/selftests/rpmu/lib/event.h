/* SPDX-License-Identifier: GPL-2.0 */
/* Opening events and reading their samples. A failure that no test expects ends the test. */
#ifndef RPMU_EVENT_H
#define RPMU_EVENT_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>

#define BIT(n)			(1ULL << (n))
#define is_kernel(address)	((address) >> 63)
#define in_loop(ip, name)	((ip) >= (unsigned long)name && (ip) < name##_end)

/* Intel's codes. */
#define INSTRUCTIONS	0x00c0
#define BRANCHES	0x00c4
#define LOADS		0x81d0
#define STORES		0x82d0

/* In config3. */
#define IBS_GATHER	BIT(8)

struct event {
	struct perf_event_attr attr;
	int fd;
	struct perf_event_mmap_page *page;
	unsigned int throttles;
};

/* The pointers are valid until the next sample is read. */
struct sample {
	__u16 misc;
	__u32 pid;
	__u64 ip, time, addr, period, weight, data_src, transaction, phys_addr;
	__u64 nr_values, nr_callchain, nr_branches;
	const __u64 *values, *callchain, *counts;
	const struct perf_branch_entry *branches;
	/* For IBS: the capabilities, then the registers. */
	__u32 raw_size, ibs_caps;
	__u64 ibs[9];
	/* All that follows the capabilities. */
	const void *raw;
	/* The registers, if the event asks for exactly one. */
	__u64 user_reg, intr_reg;
};

enum ibs_op_register { OP_CTL, OP_RIP, OP_DATA, OP_DATA2, OP_DATA3, OP_LIN, OP_PHYS, OP_TARGET };
enum ibs_fetch_register { FETCH_CTL, FETCH_LIN, FETCH_PHYS };
enum ibs_mprof_register { MPROF_CTL, MPROF_DATA2, MPROF_DATA3, MPROF_LIN, MPROF_PHYS };

/*
 * Returns a descriptor or a negative errno. @cpu -1 means this task; a leader starts disabled.
 * Raw and generic events go to core_pmu().
 */
int try_open(struct perf_event_attr attr, int cpu, int leader);
/* Opens and closes, and returns 0 or the errno. */
int open_errno(struct perf_event_attr attr, int leader);

/* Opens an event for this task, and gives it a buffer if it samples. @leader may be NULL. */
struct event event_open(struct perf_event_attr attr, const struct event *leader);
struct event event_open_cpu(struct perf_event_attr attr, int cpu);
/* A leader for "mem-loads", which on some cores finds no data source without it. */
struct event open_mem_loads_leader(void);
/*
 * Has ibs_op sample until the model has replayed each of its @rows, and returns the event. With
 * @attr.exclude_kernel it is an ordinary user's.
 */
#define REPLAY_PERIOD 1024
struct event record_replay(struct perf_event_attr attr, size_t rows);
void event_close(struct event *event);

/* Attaches a BPF program that keeps every sample, or none. Returns whether the kernel can. */
bool attach_bpf(const struct event *event, bool keep);

void event_enable(const struct event *event);
void event_disable(const struct event *event);
__u64 event_count(const struct event *event);

bool next_sample(struct event *event, struct sample *sample);
/* Empties the buffer, and returns how many samples it held. */
unsigned int drain(struct event *event);

#define for_each_sample(event, sample) \
	for (struct sample sample; next_sample(event, &sample);)

#define while_enabled(event) \
	for (bool once = (event_enable(event), true); once; once = false, event_disable(event))

#endif
