// SPDX-License-Identifier: GPL-2.0
/* AMD IBS against known answers, whichever driver is behind it. */
#include <asm/perf_regs.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "noise.h"

#define OP_L3_MISS_ONLY		BIT(16)
#define OP_COUNT_OPS		BIT(19)
#define OP_RIP_INVALID		BIT(38)
#define FETCH_RANDOMISE		BIT(57)
#define FETCH_L3_MISS_ONLY	BIT(59)
#define SOFTWARE_FILTER		1
#define PAGE			4096

#define MEMORY_FIELDS \
	(PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT)

FIXTURE(ibs) {
	struct perf_event_attr op, fetch;
	char *buffer;
};

FIXTURE_SETUP(ibs)
{
	SKIP_UNLESS(pmu_type("ibs_op") >= 0, "this CPU has no IBS");
	pin_to_cpu(0);
	self->op = (struct perf_event_attr) {
		.type = pmu_type("ibs_op"),
		/* Well above the cycles that the end of the NMI handler takes. */
		.sample_period = 16384,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_RAW,
	};
	self->fetch = self->op;
	self->fetch.sample_period = 4096;
	self->fetch.type = pmu_type("ibs_fetch");
	self->buffer = big_buffer();
}

FIXTURE_TEARDOWN(ibs)
{
}

/* Takes millions of cycles in each of the two loops. */
static struct event record(struct perf_event_attr attr, const char *buffer)
{
	struct event event = event_open(attr, NULL);

	evict(buffer);
	while_enabled(&event) {
		missing_loop(50000, buffer, BIG_BUFFER);
		hitting_loop(500000, buffer, 4096);
	}
	return event;
}

/* Seven registers, then the branch target and the fourth data register where they exist. */
static unsigned int op_raw_size(void)
{
	return 4 + 8 * (7 + __builtin_popcount(ibs_caps() & (BIT(5) | BIT(10))));
}

static __u64 physical(__u64 address)
{
	int fd = open("/proc/self/pagemap", O_RDONLY);
	__u64 entry;

	if (pread(fd, &entry, sizeof(entry), address / 4096 * 8) != sizeof(entry))
		entry = 0;
	close(fd);
	return (entry & (BIT(55) - 1)) * 4096 + address % 4096;
}

TEST_F(ibs, op_samples_both_loops)
{
	struct event event = record(self->op, self->buffer);
	unsigned int missing = 0, hitting = 0;

	for_each_sample(&event, sample) {
		ASSERT_EQ(op_raw_size(), sample.raw_size);
		ASSERT_EQ(ibs_caps(), sample.ibs_caps);
		/* Real hardware sometimes misses the address. */
		if (!is_exact() && sample.ibs[OP_DATA] & OP_RIP_INVALID)
			continue;
		/* Enabled and valid. */
		ASSERT_EQ(BIT(17) | BIT(18), sample.ibs[OP_CTL] & 0xffff0000);
		ASSERT_EQ(sample.ip, sample.ibs[OP_RIP]);
		ASSERT_EQ(PERF_RECORD_MISC_EXACT_IP |
			  (is_kernel(sample.ip) ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER),
			  sample.misc);
		missing += in_loop(sample.ip, missing_loop);
		hitting += in_loop(sample.ip, hitting_loop);
	}
	EXPECT_GT(missing, some_of(400));
	EXPECT_GT(hitting, some_of(100));
}

/*
 * The model takes CPUID and the register instructions over, and must not lose the NMI of a period
 * that ends just before one. The unit would stay enabled and valid until the next interrupt.
 */
TEST_F(ibs, op_interrupts_when_its_period_ends_just_before_cpuid)
{
	const unsigned int periods = 50, nops = 200;
	struct event event;

	NEEDS_EXACT("it counts on one op for each instruction");
	self->op.config = OP_COUNT_OPS;
	event = event_open(self->op, NULL);
	while_enabled(&event) {
		for (int lap = 0; lap < periods * self->op.sample_period / nops; lap++)
			asm volatile(".fill 200, 1, 0x90; xor %%eax, %%eax; cpuid"
				     : : : "eax", "ebx", "ecx", "edx");
	}
	EXPECT_GE(drain(&event), periods);
}

TEST_F(ibs, op_l3missonly_keeps_only_misses)
{
	unsigned int samples = 0, missing = 0;
	struct event event;

	SKIP_UNLESS(pmu_has("ibs_op", "format/l3missonly"), "needs Zen 4");
	self->op.config = OP_L3_MISS_ONLY;
	event = event_open(self->op, NULL);
	/* Fills the model's caches, so that the kernel's own misses are behind us. */
	while_enabled(&event)
		hitting_loop(3000000, self->buffer, 4096);
	drain(&event);
	evict(self->buffer);
	while_enabled(&event) {
		missing_loop(250000, self->buffer, BIG_BUFFER);
		hitting_loop(500000, self->buffer, 4096);
	}
	for_each_sample(&event, sample) {
		/* It missed L1 and L2. */
		if (is_exact())
			ASSERT_EQ(BIT(7) | BIT(20), sample.ibs[OP_DATA3] & (BIT(7) | BIT(20)));
		missing += sample.ip == missing_load;
		samples++;
	}
	/* A real core tags any operation in the stalled loop, and few of those are the load. */
	EXPECT_GT(missing, is_exact() ? 3000 : 5);
	EXPECT_GE(100 * missing, (is_exact() ? 95 : 75) * samples);
}

TEST_F(ibs, op_describes_loads)
{
	unsigned int from_ram = 0, from_l1 = 0;
	struct event event;

	self->op.sample_type = PERF_SAMPLE_IP | MEMORY_FIELDS;
	/* Its random start keeps the period from locking onto one instruction of a loop. */
	self->op.config = OP_COUNT_OPS;
	self->op.sample_period = 4096;
	event = event_open(self->op, NULL);
	evict(self->buffer);
	while_enabled(&event) {
		missing_loop(250000, self->buffer, BIG_BUFFER);
		hitting_loop(250000, self->buffer, 4096);
	}
	for_each_sample(&event, sample) {
		union perf_mem_data_src source = { .val = sample.data_src };

		if (sample.ip != missing_load && sample.ip != hitting_load) {
			/* The last instruction, a return, is also a load. */
			if (in_loop(sample.ip, hitting_loop) && sample.ip + 1 != hitting_loop_end)
				ASSERT_EQ(PERF_MEM_OP_NA, (int)source.mem_op);
			continue;
		}
		/* On real hardware, an address may be flagged as not valid. */
		if (!is_exact() && !(sample.addr && sample.phys_addr))
			continue;
		ASSERT_EQ(PERF_MEM_OP_LOAD, (int)source.mem_op);
		ASSERT_LT(sample.addr - (__u64)self->buffer, BIG_BUFFER);
		ASSERT_EQ(physical(sample.addr), sample.phys_addr);
		if (source.mem_lvl_num == PERF_MEM_LVLNUM_RAM) {
			/* The model's latency for the line. */
			if (is_exact())
				ASSERT_EQ(200 + sample.addr / CACHE_LINE % 200, sample.weight);
			ASSERT_GT(sample.weight, 0);
			from_ram += sample.ip == missing_load;
		} else if (source.mem_lvl_num == PERF_MEM_LVLNUM_L1) {
			ASSERT_EQ(0, sample.weight);
			from_l1 += sample.ip == hitting_load;
		}
	}
	EXPECT_GT(from_ram, some_of(25));
	EXPECT_GT(from_l1, some_of(25));
}

TEST_F(ibs, op_cnt_ctl_counts_instructions_not_cycles)
{
	unsigned int missing = 0, hitting = 0;
	struct event event;

	self->op.config = OP_COUNT_OPS;
	event = record(self->op, self->buffer);
	for_each_sample(&event, sample) {
		missing += in_loop(sample.ip, missing_loop);
		hitting += in_loop(sample.ip, hitting_loop);
	}
	EXPECT_GT(missing, 0);
	EXPECT_GT(hitting, 5 * missing);
}

TEST_F(ibs, op_ldlat_keeps_only_slower_loads)
{
	unsigned int samples = 0;
	struct event event;

	SKIP_UNLESS(pmu_has("ibs_op", "format/ldlat"), "needs Zen 5");
	self->op.config1 = 300;
	self->op.sample_type = PERF_SAMPLE_WEIGHT;
	if (!is_exact())
		self->op.sample_period = 2048;
	event = record(self->op, self->buffer);
	for_each_sample(&event, sample) {
		ASSERT_GT(sample.weight, 300);
		samples++;
	}
	EXPECT_GT(samples, some_of(200));
}

TEST_F(ibs, op_strmst_reaches_the_hardware)
{
	struct event event;

	SKIP_UNLESS(pmu_has("ibs_op", "format/strmst"), "needs Zen 6");
	self->op.config1 = BIT(12);
	event = record(self->op, self->buffer);
	/* No store streams in the model, and none in these loops. */
	EXPECT_ABOUT(0, drain(&event));
}

TEST_F(ibs, call_chain_and_registers_are_those_of_the_interrupt)
{
	unsigned int differing = 0;
	struct event event;

	self->op.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
			       PERF_SAMPLE_REGS_INTR;
	self->op.sample_regs_user = BIT(PERF_REG_X86_IP);
	self->op.sample_regs_intr = BIT(PERF_REG_X86_IP);
	self->op.sample_max_stack = 4;
	/* An earlier test can have left these very lines in the caches, so that must not matter. */
	event = record(self->op, self->buffer);
	event_close(&event);
	event = record(self->op, self->buffer);
	for_each_sample(&event, sample) {
		ASSERT_GE(sample.nr_callchain, 2);
		ASSERT_EQ(sample.intr_reg, sample.callchain[1]);
		ASSERT_FALSE(is_kernel(sample.user_reg));
		/* Real hardware tags the load no more often than the rest of its loop. */
		if (is_exact() ? sample.ip == missing_load : in_loop(sample.ip, missing_loop))
			differing += sample.user_reg != sample.ip;
	}
	EXPECT_GT(differing, is_exact() ? 200 : 0);
}

TEST_F(ibs, fetch_samples_the_loop)
{
	unsigned int hitting = 0;
	struct event event;

	self->fetch.config = FETCH_RANDOMISE;
	event = record(self->fetch, self->buffer);
	for_each_sample(&event, sample) {
		ASSERT_EQ(ibs_caps() & BIT(9) ? 36 : 28, sample.raw_size);
		/* Enabled, valid and randomised. */
		ASSERT_EQ(BIT(48) | BIT(49) | FETCH_RANDOMISE,
			  sample.ibs[FETCH_CTL] & (BIT(48) | BIT(49) | FETCH_RANDOMISE));
		ASSERT_EQ(sample.ip, sample.ibs[FETCH_LIN]);
		if (in_loop(sample.ip, hitting_loop)) {
			/* A real fetch may be abandoned before it has a physical address. */
			if (is_exact() || sample.ibs[FETCH_CTL] & BIT(52))
				ASSERT_EQ(physical(sample.ip) / PAGE, sample.ibs[FETCH_PHYS] / PAGE);
			if (is_exact())
				ASSERT_EQ(sample.ip % PAGE, sample.ibs[FETCH_PHYS] % PAGE);
			hitting++;
		}
	}
	EXPECT_GT(hitting, some_of(100));
}

/* Sweeps the kernel's code out of the caches, then runs it. */
static struct event record_cold_code(struct perf_event_attr attr, const char *buffer)
{
	struct event event;

	attr.sample_period = 16;
	event = event_open(attr, NULL);
	while_enabled(&event) {
		for (int i = 0; i < 3; i++) {
			missing_loop(100000, buffer, BIG_BUFFER);
			physical(0);
		}
	}
	return event;
}

TEST_F(ibs, fetch_l3missonly_keeps_only_misses)
{
	unsigned int samples = 0;
	struct event event;

	NEEDS_EXACT("it sweeps code out of a small L3");
	SKIP_UNLESS(pmu_has("ibs_fetch", "format/l3missonly"), "needs Zen 4");
	self->fetch.config = FETCH_L3_MISS_ONLY;
	event = record_cold_code(self->fetch, self->buffer);
	for_each_sample(&event, sample) {
		ASSERT_NE(0, sample.ibs[FETCH_CTL] & BIT(61));
		samples++;
	}
	EXPECT_GT(samples, 10);
}

TEST_F(ibs, fetchlat_keeps_only_slower_fetches)
{
	unsigned int samples = 0;
	struct event event;

	NEEDS_EXACT("it sweeps code out of a small L3");
	SKIP_UNLESS(pmu_has("ibs_fetch", "format/fetchlat"), "needs Zen 6");
	self->fetch.config1 = 300;
	event = record_cold_code(self->fetch, self->buffer);
	for_each_sample(&event, sample) {
		ASSERT_GE(sample.ibs[FETCH_CTL] >> 32 & 0xffff, 300);
		samples++;
	}
	EXPECT_GT(samples, 10);
}

TEST_F(ibs, a_long_period_runs_in_pieces)
{
	struct event event;
	unsigned int samples = 0;

	NEEDS_EXACT("it counts on one fetch for each lap");
	/* The fetch unit counts to 0xffff0 at most. */
	self->fetch.sample_period = 0x180000;
	self->fetch.sample_type = PERF_SAMPLE_PERIOD;
	event = event_open(self->fetch, NULL);
	while_enabled(&event)
		hitting_loop(2 * 0x180000, self->buffer, 4096);
	for_each_sample(&event, sample) {
		ASSERT_EQ(0x180000, sample.period);
		samples++;
	}
	EXPECT_GE(samples, 2);
	EXPECT_EQ(event_count(&event) / 0x180000, samples);
}

TEST_F(ibs, the_period_can_come_from_config)
{
	struct event event;
	struct sample sample;

	self->op.sample_period = 0;
	self->op.config = 0x1000;
	self->op.sample_type = PERF_SAMPLE_PERIOD;
	event = record(self->op, self->buffer);
	ASSERT_TRUE(next_sample(&event, &sample));
	EXPECT_EQ(0x10000, sample.period);
}

TEST_F(ibs, a_period_from_config_is_inherited)
{
	/* The built-in driver refuses the child's copy, and so the fork fails. */
	NEEDS_RPMU("ibs_op");
	self->op.sample_period = 0;
	self->op.config = 0x1000;
	self->op.inherit = 1;
	event_open(self->op, NULL);
	EXPECT_TRUE(shell("true"));
}

TEST_F(ibs, a_new_period_must_be_exact)
{
	struct event event = event_open(self->op, NULL);
	__u64 uneven = 0x1001, too_short = 0x80, shortest = 0x90;

	EXPECT_EQ(-1, ioctl(event.fd, PERF_EVENT_IOC_PERIOD, &uneven));
	EXPECT_EQ(-1, ioctl(event.fd, PERF_EVENT_IOC_PERIOD, &too_short));
	EXPECT_EQ(0, ioctl(event.fd, PERF_EVENT_IOC_PERIOD, &shortest));
}

TEST_F(ibs, two_events_take_turns)
{
	struct event first = event_open(self->op, NULL), second = event_open(self->op, NULL);

	EXPECT_EQ(EINVAL, open_errno(self->op, first.fd));
	event_enable(&first);
	/* A turn lasts a timer tick, and a real core does much in one. */
	while_enabled(&second)
		hitting_loop(on_model() ? 2000000 : 200000000, self->buffer, 4096);
	event_disable(&first);
	EXPECT_GT(drain(&first), some_of(25));
	EXPECT_GT(drain(&second), some_of(25));
}

TEST_F(ibs, runs_beside_core_counters)
{
	struct perf_event_attr attr = {
		.config = PERF_COUNT_HW_INSTRUCTIONS,
		.exclude_kernel = 1,
	};
	struct event leader = event_open(attr, NULL);
	struct event op = event_open(self->op, NULL), fetch = event_open(self->fetch, NULL);

	/* The perf core refuses a group of two hardware PMUs, whatever their drivers say. */
	EXPECT_EQ(EINVAL, open_errno(self->op, leader.fd));
	event_enable(&op);
	event_enable(&fetch);
	while_enabled(&leader)
		hitting_loop(300000, self->buffer, 4096);
	event_disable(&op);
	event_disable(&fetch);
	EXPECT_ABOUT(6 * 300000 / 1000, event_count(&leader) / 1000);
	EXPECT_GT(drain(&op), some_of(75));
	EXPECT_GT(drain(&fetch), some_of(50));
}

TEST_F(ibs, precise_cycles_reach_the_op_unit)
{
	struct event event;
	struct sample sample;

	self->op.type = PERF_TYPE_HARDWARE;
	self->op.precise_ip = 1;
	event = record(self->op, self->buffer);
	ASSERT_TRUE(next_sample(&event, &sample));
	EXPECT_EQ(op_raw_size(), sample.raw_size);
}

/* With stays of one length, the period could fall into step and never end in user code. */
static void enter_and_leave_the_kernel(unsigned int mean_stay, const char *buffer)
{
	for (int call = 0; call < 3000; call++) {
		getppid();
		hitting_loop(1 + random() % (2 * mean_stay), buffer, 4096);
	}
}

TEST_F(ibs, privilege_levels_are_filtered)
{
	for (int i = 0; i < 4; i++) {
		struct perf_event_attr attr = i & 1 ? self->fetch : self->op;
		unsigned int samples = 0;
		struct event event;

		attr.config2 = SOFTWARE_FILTER;
		attr.exclude_user = i >> 1;
		attr.exclude_kernel = !attr.exclude_user;
		event = event_open(attr, NULL);
		while_enabled(&event)
			enter_and_leave_the_kernel(200, self->buffer);
		for_each_sample(&event, sample) {
			ASSERT_EQ(i >> 1, is_kernel(sample.ip));
			samples++;
		}
		EXPECT_GT(samples, some_of(5));
		event_close(&event);
	}
}

TEST_F(ibs, an_ordinary_user_sees_no_kernel_or_physical_address)
{
	/* The built-in driver passes on whatever the registers last held. */
	NEEDS_RPMU("ibs_op");
	for (int i = 0; i < 2; i++) {
		struct perf_event_attr attr = i ? self->fetch : self->op;
		unsigned int samples = 0;
		struct event event;

		attr.config2 = SOFTWARE_FILTER;
		attr.exclude_kernel = 1;
		attr.exclude_callchain_kernel = 1;
		attr.sample_type |= PERF_SAMPLE_ADDR | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_INTR;
		attr.sample_regs_intr = BIT(PERF_REG_X86_IP);
		attr.sample_max_stack = 1;
		be_ordinary(true);
		event = event_open(attr, NULL);
		be_ordinary(false);
		while_enabled(&event)
			enter_and_leave_the_kernel(50, self->buffer);
		for_each_sample(&event, sample) {
			ASSERT_FALSE(is_kernel(sample.ip | sample.addr | sample.intr_reg));
			ASSERT_FALSE(sample.nr_callchain > 1 && is_kernel(sample.callchain[1]));
			ASSERT_FALSE(is_kernel(sample.ibs[OP_RIP] | sample.ibs[OP_LIN] |
					       sample.ibs[OP_TARGET]));
			ASSERT_EQ(0, sample.ibs[i ? FETCH_PHYS : OP_PHYS]);
			samples++;
		}
		EXPECT_GT(samples, some_of(10));
		event_close(&event);
	}
}

TEST_HARNESS_MAIN
