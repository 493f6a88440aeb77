/* SPDX-License-Identifier: GPL-2.0 */
/* A BPF program that calls bpf_get_branch_snapshot(), as retsnoop and bpftrace do. */
#ifndef RPMU_SNAPSHOT_H
#define RPMU_SNAPSHOT_H

#include <err.h>
#include <linux/bpf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "kselftest.h"

#include "event.h"

struct snapshot {
	/* Or a negative errno. */
	__s64 bytes;
	struct perf_branch_entry entries[32];
};

/* Has each sample of @event take a snapshot. Returns where the latest will be. */
static inline struct snapshot *attach_snapshots(const struct event *event)
{
	union bpf_attr create = {
		.map_type = BPF_MAP_TYPE_ARRAY,
		.key_size = 4,
		.value_size = sizeof(struct snapshot),
		.max_entries = 1,
		.map_flags = BPF_F_MMAPABLE,
	};
	int map = syscall(SYS_bpf, BPF_MAP_CREATE, &create, sizeof(create));
	struct bpf_insn code[] = {
		{ BPF_LD | BPF_DW | BPF_IMM, BPF_REG_6, BPF_PSEUDO_MAP_VALUE, 0, map },
		{},
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_6 },
		{ BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_1, .imm = offsetof(struct snapshot, entries) },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_2, .imm = 32 * sizeof(struct perf_branch_entry) },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_3 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_branch_snapshot },
		{ BPF_STX | BPF_MEM | BPF_DW, BPF_REG_6, BPF_REG_0 },
		{ BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, .imm = 1 },
		{ BPF_JMP | BPF_EXIT },
	};
	union bpf_attr load = {
		.prog_type = BPF_PROG_TYPE_PERF_EVENT,
		.insn_cnt = ARRAY_SIZE(code),
		.insns = (__u64)code,
		.license = (__u64)"GPL",
	};
	int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
	void *latest = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, map, 0);

	if (program < 0 || latest == MAP_FAILED || ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, program))
		err(1, "the snapshot program");
	close(program);
	close(map);
	return latest;
}

/* As that, on each of this task's page faults. Such an event keeps neither driver loaded. */
static inline struct snapshot *snapshot_page_faults(void)
{
	struct event faults = event_open((struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_PAGE_FAULTS,
		.sample_period = 1,
	}, NULL);
	struct snapshot *latest = attach_snapshots(&faults);

	event_enable(&faults);
	return latest;
}

static inline void fault_a_page(void)
{
	static char page[4096] __attribute__((aligned(4096)));

	madvise(page, sizeof(page), MADV_DONTNEED);
	asm volatile("movb $1, %0" : "=m" (page[0]));
}

#endif
