// SPDX-License-Identifier: GPL-2.0
#include <err.h>
#include <errno.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "event.h"
#include "loops.h"
#include "machine.h"

#define PAGE 4096
#define BUFFER_SIZE (1024 * PAGE)

static bool is_generic(__u32 type)
{
	return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

int try_open(struct perf_event_attr attr, int cpu, int leader)
{
	static int core_type;
	int fd;

	core_type = core_type ?: pmu_type(core_pmu());
	if (core_type > PERF_TYPE_RAW && attr.type == PERF_TYPE_RAW)
		attr.type = core_type;
	else if (core_type > PERF_TYPE_RAW && is_generic(attr.type))
		attr.config |= (__u64)core_type << PERF_PMU_TYPE_SHIFT;
	attr.size = sizeof(attr);
	attr.disabled |= leader < 0;
	fd = syscall(SYS_perf_event_open, &attr, cpu < 0 ? 0 : -1, cpu, leader, 0);
	return fd < 0 ? -errno : fd;
}

int open_errno(struct perf_event_attr attr, int leader)
{
	int fd = try_open(attr, -1, leader);

	return fd < 0 ? -fd : close(fd);
}

static struct event must_open(struct perf_event_attr attr, int cpu, int leader)
{
	struct event event = { .attr = attr, .fd = try_open(attr, cpu, leader) };

	if (event.fd < 0)
		errx(1, "perf_event_open: %s", strerror(-event.fd));
	if (!attr.sample_type || attr.inherit)
		return event;
	event.page = mmap(NULL, PAGE + BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
			  event.fd, 0);
	if (event.page == MAP_FAILED)
		err(1, "mmap");
	return event;
}

struct event event_open(struct perf_event_attr attr, const struct event *leader)
{
	return must_open(attr, -1, leader ? leader->fd : -1);
}

struct event event_open_cpu(struct perf_event_attr attr, int cpu)
{
	return must_open(attr, cpu, -1);
}

struct event open_mem_loads_leader(void)
{
	__u64 config = named_event("mem-loads-aux") ?: BRANCHES;

	return event_open((struct perf_event_attr){ .type = PERF_TYPE_RAW, .config = config }, NULL);
}

struct event record_replay(struct perf_event_attr attr, size_t rows)
{
	static char page[PAGE];
	struct event event;

	attr.type = pmu_type("ibs_op");
	attr.sample_period = REPLAY_PERIOD;
	attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_PERIOD;
	if (attr.exclude_kernel) {
		/*
		 * Under either driver, a task's event can miss a row at each task switch: up
		 * to one row in 200. Two rounds would now and then miss the same one.
		 */
		rows *= 4;
		be_ordinary(true);
		event = event_open(attr, NULL);
		be_ordinary(false);
	} else {
		event = event_open_cpu(attr, 0);
	}
	while_enabled(&event) {
		while (event_count(&event) < (rows + 8) * REPLAY_PERIOD)
			hitting_loop(5000, page, sizeof(page));
	}
	return event;
}

void event_close(struct event *event)
{
	if (event->page)
		munmap(event->page, PAGE + BUFFER_SIZE);
	close(event->fd);
}

bool attach_bpf(const struct event *event, bool keep)
{
	struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = keep },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	union bpf_attr load = {
		.prog_type = BPF_PROG_TYPE_PERF_EVENT,
		.insn_cnt = 2,
		.insns = (__u64)code,
		.license = (__u64)"GPL",
	};
	int program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));

	if (program >= 0 && ioctl(event->fd, PERF_EVENT_IOC_SET_BPF, program))
		err(1, "PERF_EVENT_IOC_SET_BPF");
	return program >= 0;
}

void event_enable(const struct event *event)
{
	if (ioctl(event->fd, PERF_EVENT_IOC_ENABLE, 0))
		err(1, "enable");
}

void event_disable(const struct event *event)
{
	if (ioctl(event->fd, PERF_EVENT_IOC_DISABLE, 0))
		err(1, "disable");
}

__u64 event_count(const struct event *event)
{
	__u64 values[3];

	if (read(event->fd, values, sizeof(values)) < 8)
		err(1, "read");
	return values[0];
}

static const __u64 *take(const __u64 **cursor, __u64 words)
{
	*cursor += words;
	return *cursor - words;
}

static void parse(const struct perf_event_attr *attr, const struct perf_event_header *header,
		  struct sample *sample)
{
	const __u64 *cursor = (const __u64 *)(header + 1);
	const __u64 *end = (const __u64 *)header + header->size / 8;
	__u64 type = attr->sample_type;

#define WORD(field) (type & (field) ? *cursor++ : 0)
	*sample = (struct sample){ .misc = header->misc };
	sample->ip = WORD(PERF_SAMPLE_IP);
	sample->pid = WORD(PERF_SAMPLE_TID);
	sample->time = WORD(PERF_SAMPLE_TIME);
	sample->addr = WORD(PERF_SAMPLE_ADDR);
	sample->period = WORD(PERF_SAMPLE_PERIOD);
	sample->nr_values = WORD(PERF_SAMPLE_READ);
	sample->values = take(&cursor, sample->nr_values);
	sample->nr_callchain = WORD(PERF_SAMPLE_CALLCHAIN);
	sample->callchain = take(&cursor, sample->nr_callchain);
	if (type & PERF_SAMPLE_RAW) {
		sample->raw_size = *cursor;
		sample->ibs_caps = *cursor++ >> 32;
		sample->raw = take(&cursor, sample->raw_size / 8);
		if (sample->raw_size <= sizeof(sample->ibs) + 4)
			memcpy(sample->ibs, sample->raw, sample->raw_size & ~7);
		else if (!(attr->config3 & IBS_GATHER))
			errx(1, "%u bytes of raw data", sample->raw_size);
	}
	sample->nr_branches = WORD(PERF_SAMPLE_BRANCH_STACK);
	sample->branches = (const void *)take(&cursor, 3 * sample->nr_branches);
	/* Nothing but the size shows the counts, so no test asks for a field after them. */
	if (sample->nr_branches && cursor != end)
		sample->counts = take(&cursor, sample->nr_branches);
	if (WORD(PERF_SAMPLE_REGS_USER))
		sample->user_reg = *cursor++;
	sample->weight = WORD(PERF_SAMPLE_WEIGHT_TYPE);
	sample->data_src = WORD(PERF_SAMPLE_DATA_SRC);
	sample->transaction = WORD(PERF_SAMPLE_TRANSACTION);
	if (WORD(PERF_SAMPLE_REGS_INTR))
		sample->intr_reg = *cursor++;
	sample->phys_addr = WORD(PERF_SAMPLE_PHYS_ADDR);
#undef WORD

	if (cursor != end)
		errx(1, "a sample has %td words to spare", end - cursor);
}

bool next_sample(struct event *event, struct sample *sample)
{
	static __u64 record[8192];
	const struct perf_event_header *header = (const void *)record;
	const __u64 *ring = (const __u64 *)event->page + PAGE / 8;
	__u64 head = __atomic_load_n(&event->page->data_head, __ATOMIC_ACQUIRE);
	__u64 tail = event->page->data_tail;

	while (tail != head) {
		/* The size is in the top bits of the first word. */
		for (size_t i = 0; !i || i < record[0] >> 48 >> 3; i++, tail += 8)
			record[i] = ring[tail % BUFFER_SIZE / 8];
		__atomic_store_n(&event->page->data_tail, tail, __ATOMIC_RELEASE);

		event->throttles += header->type == PERF_RECORD_THROTTLE;
		if (header->type == PERF_RECORD_SAMPLE) {
			parse(&event->attr, header, sample);
			return true;
		}
	}
	return false;
}

unsigned int drain(struct event *event)
{
	unsigned int samples = 0;

	for_each_sample(event, sample)
		samples++;
	return samples;
}
