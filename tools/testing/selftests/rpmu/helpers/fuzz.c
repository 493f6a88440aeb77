// SPDX-License-Identifier: GPL-2.0
/*
 * fuzz SEED CALLS [--ordinary]: opens, changes, maps, forks and closes rpmu's events at random.
 *
 * What it is for is the kernel's log. As an ordinary user it also fails if a sample shows a
 * kernel or physical address.
 *
 * It leaves the built-in drivers alone: AMD's core PMU warns if an IBS NMI lands while it stops a
 * counter that has been throttled, whichever driver has IBS.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "event.h"
#include "guest.h"
#include "loops.h"
#include "machine.h"
#include "random.h"
#include "snapshot.h"
#include "user_page.h"

#define EVENTS		12
#define PAGE		4096
#define DATA		(8 * PAGE)
#define FIELD(name)	PERF_SAMPLE_##name
#define BRANCH(filter)	PERF_SAMPLE_BRANCH_##filter

static struct event events[EVENTS];
static unsigned long opened, samples;
/* How many calls an event gets, on average. */
static unsigned int lifetime;
static bool ordinary;

enum pmu { IBS_OP, IBS_FETCH, IBS_MPROF, CPU, CPU_CORE, CPU_ATOM, CLOCK, SOFTWARE };
static const char * const names[] = {
	"ibs_op", "ibs_fetch", "ibs_mprof", "cpu", "cpu_core", "cpu_atom", "rpmu_clock", "software"
};

static int types[ARRAY_SIZE(names)];

static __u64 some_of(__u64 bits)
{
	return bits & random() & random();
}

static void choose_ibs(struct perf_event_attr *attr, bool op)
{
	attr->config = op ? some_of(BIT(16) | BIT(19)) : PICK(0, 0, BIT(57), BIT(59));
	attr->config1 = one_in(8) ? PICK(128, 2048, BIT(12)) : 0;
	attr->config3 = op && one_in(3) ? some_of(0xff | BIT(22) | 0x27ULL << 32) : 0;
	attr->config2 = attr->exclude_kernel || attr->exclude_user;
	if (one_in(3))
		attr->sample_type = FIELD(RAW);
	if (op && attr->sample_type == FIELD(RAW) && one_in(2))
		attr->config3 |= IBS_GATHER;
}

static void choose_core(struct perf_event_attr *attr)
{
	attr->config = PICK(INSTRUCTIONS, BRANCHES, LOADS, STORES, 0x3c, 0x100, 0x300, 0x1cd, 0x5d0,
			    0x12a, 0x1b7, 0x400, 0x400, 0x8000, 0x8300);
	attr->config1 = PICK(0, 0, 3, 0x10001);
	attr->config2 = one_in(6) ? PICK(1, 2, 3, 6, -1) : 0;
	attr->precise_ip = PICK(0, 0, 1, 2, 3);
	attr->exclude_guest = one_in(2);
	attr->exclude_host = one_in(8);
	attr->sample_regs_intr |= attr->precise_ip && one_in(4) ? BIT(32) : 0;
	/* Or hardly any topdown group would open. */
	if ((attr->config == 0x400 || (attr->config & 0xf8ff) == 0x8000) && !one_in(8)) {
		attr->sample_period = attr->freq = attr->precise_ip = attr->config1 = 0;
		attr->sample_regs_intr = BIT(8);
		return;
	}
	if (one_in(2))
		return;
	attr->sample_type |= FIELD(BRANCH_STACK);
	attr->branch_sample_type = PICK(BRANCH(ANY), BRANCH(ANY), BRANCH(ANY) | BRANCH(COUNTERS),
					BRANCH(COUNTERS), BRANCH(CALL_STACK), BRANCH(ANY_RETURN));
}

static struct perf_event_attr random_attr(void)
{
	struct perf_event_attr attr = {
		.size = sizeof(attr),
		.sample_period = PICK(0, 2, 144, 160, 4096, 4096, 65536, BIT(31), BIT(50)),
		.sample_type = some_of(FIELD(IP) | FIELD(TID) | FIELD(TIME) | FIELD(ADDR) |
				       FIELD(READ) | FIELD(CALLCHAIN) | FIELD(RAW) | FIELD(WEIGHT) |
				       FIELD(DATA_SRC) | FIELD(REGS_INTR)),
		.read_format = PICK(0, PERF_FORMAT_GROUP),
		.sample_regs_intr = BIT(8),
		.disabled = one_in(4),
		.inherit = one_in(4),
		.pinned = one_in(16),
		.exclude_kernel = ordinary || one_in(2),
		.exclude_callchain_kernel = ordinary,
		.exclude_user = one_in(8),
		.wakeup_events = one_in(4),
	};
	enum pmu pmu = SOFTWARE;

	if (one_in(6)) {
		attr.freq = 1;
		attr.sample_freq = PICK(0, 50, 500);
	}
	/* Software events lead groups, and throttle and read them from other contexts. */
	for (int tries = one_in(10) ? 0 : 20; tries && pmu == SOFTWARE; tries--) {
		pmu = random() % SOFTWARE;
		pmu = types[pmu] < 0 ? SOFTWARE : pmu;
	}
	attr.type = types[pmu];
	if (pmu <= IBS_MPROF)
		choose_ibs(&attr, pmu != IBS_FETCH);
	else if (pmu <= CPU_ATOM)
		choose_core(&attr);
	else if (pmu == SOFTWARE)
		attr.config = PICK(PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_CONTEXT_SWITCHES);
	return attr;
}

static void open_event(struct event *event, const struct event *leader)
{
	struct perf_event_attr attr = random_attr();
	int pid = 0, cpu = one_in(3) ? random() % 2 : -1, flags = 0;
	static int cgroup;

	cgroup = cgroup ?: open("/sys/fs/cgroup", O_RDONLY);
	if (cpu >= 0 && one_in(2)) {
		flags = one_in(3) ? PERF_FLAG_PID_CGROUP : 0;
		pid = flags ? cgroup : -1;
	}
	/* A metric looks for the slots. */
	for (int i = 0; i < EVENTS && (attr.config & 0xf8ff) == 0x8000; i++) {
		if (events[i].fd > 0 && events[i].attr.config == 0x400) {
			leader = &events[i];
			attr.inherit = leader->attr.inherit;
		}
	}
	event->attr = attr;
	event->fd = syscall(SYS_perf_event_open, &attr, pid, cpu,
			    leader->fd > 0 && one_in(2) ? leader->fd : -1, flags);
	opened += event->fd > 0;
}

static void check_sample(const struct event *event, const __u64 *ring, __u64 first, __u64 words)
{
	/* The header and the capabilities come before the registers. */
	int type = event->attr.type;
	size_t physical = 2 + (type == types[IBS_OP] ? OP_PHYS :
			       type == types[IBS_MPROF] ? MPROF_PHYS : FETCH_PHYS);

	for (__u64 i = 1; i < words; i++) {
		__u64 word = ring[(first + i) % (DATA / 8)];
		bool is_address = word >> 47 == 0x1ffff && word < (__u64)PERF_CONTEXT_MAX;

		if (is_address || (word && event->attr.sample_type == FIELD(RAW) && i == physical))
			errx(1, "type %u config %#llx fields %#llx: word %llu of a sample is %#llx",
			     event->attr.type, event->attr.config, event->attr.sample_type, i, word);
	}
}

static void read_samples(const struct event *event)
{
	const __u64 *ring = (const __u64 *)event->page + PAGE / 8;
	__u64 head = __atomic_load_n(&event->page->data_head, __ATOMIC_ACQUIRE) / 8;

	for (__u64 at = event->page->data_tail / 8, words; at < head; at += words) {
		const struct perf_event_header *header = (const void *)&ring[at % (DATA / 8)];

		words = header->size / 8;
		samples += header->type == PERF_RECORD_SAMPLE;
		if (ordinary && header->type == PERF_RECORD_SAMPLE)
			check_sample(event, ring, at, words);
	}
	__atomic_store_n(&event->page->data_tail, 8 * head, __ATOMIC_RELEASE);
}

static void close_event(struct event *event)
{
	if (event->page) {
		read_samples(event);
		munmap(event->page, PAGE + DATA);
	}
	close(event->fd);
	*event = (struct event){};
}

static void work(void)
{
	static unsigned long word;

	counted_loop(1 + random() % 30, &word);
}

static void use_event(struct event *event)
{
	__u64 period = PICK(1, 128, 4096, 100000, BIT(40)), values[2 * EVENTS];
	int scope = PICK(0, PERF_IOC_FLAG_GROUP);
	void *page;

	if (event->page)
		read_samples(event);
	/* The counter is this CPU's, whichever event is on it, and so any value will do. */
	if (event->page && event->page->cap_user_rdpmc)
		__rdpmc(0);
	/* Opening and closing take as long as a hundred of the others. */
	if (one_in(lifetime)) {
		close_event(event);
		return;
	}
	if (!event->page && one_in(8)) {
		page = mmap(NULL, PAGE + DATA, PROT_READ | PROT_WRITE, MAP_SHARED, event->fd, 0);
		event->page = page == MAP_FAILED ? NULL : page;
		return;
	}
	switch (random() % 7) {
	case 0 ... 1:
		ioctl(event->fd, PERF_EVENT_IOC_ENABLE, scope);
		break;
	case 2:
		ioctl(event->fd, PICK(PERF_EVENT_IOC_DISABLE, PERF_EVENT_IOC_RESET), scope);
		break;
	case 3:
		ioctl(event->fd, PERF_EVENT_IOC_PERIOD, &period);
		break;
	case 4:
		ioctl(event->fd, PERF_EVENT_IOC_REFRESH, 1 + random() % 3);
		break;
	default:
		/* No counter has run for that long. */
		if (read(event->fd, values, sizeof(values)) == 8 && values[0] >= BIT(45))
			errx(1, "type %u config %#llx counted %#llx", event->attr.type,
			     event->attr.config, values[0]);
	}
}

static void change_task(void)
{
	if (one_in(4)) {
		enter_guest();
		fault_a_page();
	} else if (one_in(2)) {
		try_to_pin(random() % 2);
	} else if (!fork()) {
		work();
		_exit(0);
	} else {
		wait(NULL);
	}
}

int main(int argc, char **argv)
{
	unsigned long calls;

	if (argc < 3)
		errx(2, "usage: fuzz SEED CALLS [--ordinary]");
	srandom(atoi(argv[1]));
	calls = atol(argv[2]);
	ordinary = argc > 3;
	/* A short run must still see many events. */
	lifetime = calls < 10000 ? 8 : 64;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		types[i] = i >= CLOCK || is_rpmu(names[i]) ? pmu_type(names[i]) : -1;
	if (!ordinary && types[IBS_OP] < 0)
		snapshot_page_faults();
	if (ordinary)
		be_ordinary(true);

	for (unsigned long call = 0; call < calls; call++) {
		struct event *event = &events[random() % EVENTS];

		if (one_in(16 * lifetime))
			change_task();
		else if (event->fd > 0)
			use_event(event);
		else
			open_event(event, &events[random() % EVENTS]);
		work();
	}
	for (int i = 0; i < EVENTS; i++) {
		if (events[i].fd > 0)
			close_event(&events[i]);
	}
	if (ordinary)
		be_ordinary(false);
	printf("seed %s: %lu calls, %lu events, %lu samples\n", argv[1], calls, opened, samples);
	return opened ? 0 : 3;
}
