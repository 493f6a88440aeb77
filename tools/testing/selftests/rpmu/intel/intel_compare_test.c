// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the built-in Intel driver and rpmu the same attributes and groups, and compares the
 * errors and data sources. It asks for nothing that Documentation/differences.rst lists.
 */
#include "kselftest_harness.h"

#include "compare.h"
#include "event.h"
#include "loops.h"

#define LONGEST_GROUP 14
#define BRANCH(filter) PERF_SAMPLE_BRANCH_##filter

FIXTURE(compare) {
	bool was_loaded;
};

FIXTURE_SETUP(compare)
{
	NEEDS_INTEL();
	self->was_loaded = is_rpmu(core_pmu());
}

FIXTURE_TEARDOWN(compare)
{
	use_rpmu(core_pmu(), self->was_loaded);
}

static void avoid_differences(struct perf_event_attr *attr)
{
	__u16 code = attr->config;

	/* TSX has errors of its own, and an attribute with two faults may get either. */
	if (attr->config >> 32 & 3) {
		code = BRANCHES;
		attr->config = (attr->config & ~0xffffULL) | code;
		attr->sample_type &= ~PERF_SAMPLE_BRANCH_STACK;
		attr->branch_sample_type = 0;
	}
	if (attr->precise_ip && code == (attr->type ? INSTRUCTIONS : PERF_COUNT_HW_INSTRUCTIONS)) {
		attr->sample_type &= ~PERF_SAMPLE_BRANCH_STACK;
		attr->branch_sample_type = 0;
	}
	/* The built-in driver takes a metric with any further bit for an ordinary event. */
	if (attr->type == PERF_TYPE_RAW && (code & 0xf8ff) == 0x8000)
		attr->config &= ~(BIT(16) | BIT(22) | BIT(35));
	if (attr->sample_regs_intr > 1 && builtin_overlooks_vectors())
		attr->sample_regs_intr = 1;
	/* No offcore value comes under both of its codes. */
	if (attr->type == PERF_TYPE_RAW && (code == 0x12b || code == 0x22a || code == 0x2b7))
		attr->config1 = 0;
	if (attr->type == PERF_TYPE_RAW && (code == 0x12a || code == 0x14f || code == 0x1b7))
		attr->config1 |= 1 | random() % 4 << 1;
	if (!attr->sample_period || (attr->precise_ip == 3 && attr->type != PERF_TYPE_RAW))
		attr->config2 = 0;
}

/* The drivers give such an event different counters, so they agree only while it has no company. */
static bool must_be_alone(const struct perf_event_attr *attr)
{
	__u16 code = attr->config;
	bool is_response = attr->type == PERF_TYPE_RAW ?
		code == 0x12a || code == 0x12b || code == 0x1b7 || code == 0x2b7 :
		attr->type == PERF_TYPE_HW_CACHE &&
		((__u8)code == PERF_COUNT_HW_CACHE_LL || (__u8)code == PERF_COUNT_HW_CACHE_NODE);

	return is_response && (has_off_module_responses() ? is_arctic_wolf() : attr->precise_ip);
}

static struct perf_event_attr random_attr(__u64 usual_filter, bool reloads)
{
	struct perf_event_attr attr = {
		.type = PICK(PERF_TYPE_RAW, PERF_TYPE_RAW, PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE),
		.sample_period = PICK(0, 2, 100000, 100000),
		.exclude_kernel = one_in(3),
		.exclude_guest = one_in(3),
		.exclude_host = one_in(8),
		.exclude_idle = one_in(8),
		.precise_ip = PICK(0, 0, 0, 1, 2, 3),
		.config2 = reloads && one_in(2) ? PICK(1, 2, 3, 5) : 0,
	};

	if (attr.type == PERF_TYPE_HARDWARE) {
		attr.config = random() % (PERF_COUNT_HW_MAX + 1);
	} else if (attr.type == PERF_TYPE_HW_CACHE) {
		attr.config = random() % 8 | PICK(0, 0, 1, 2, 3) << 8 | PICK(0, 0, 1, 1, 2) << 16;
	} else {
		/* Fixed, constrained, and with an extra register, on one core or another. */
		attr.config = PICK(0xc0, 0xc4, 0x3c, 0x13c, 0x100, 0x200, 0x300, 0x400, LOADS, 0x8a3,
				   0x4a4, 0x1cd, 0x2cd, 0x12a, 0x12b, 0x1b7, 0x2b7, 0x1c6, 0x4c2,
				   0x127, 0x3c6, 0x6d0, 0x8203, 0x148, 0x500, 0x73, 0x400, 0x400,
				   0x12a, 0x22a, 0x14f, 0x175, 0x21d3, 0x2b2,
				   0x8000 + random() % 8 * 0x100, 0x8000 + random() % 8 * 0x100,
				   random() % 0xff00 | 1);
		if (one_in(8))
			attr.config |= PICK(BIT(18), BIT(23), BIT(24), BIT(16), BIT(22), BIT(35),
					    BIT(19), BIT(32), BIT(33), BIT(32) | BIT(33));
		attr.config1 = PICK(0, 0, 0, 1, 8, 0x10001, BIT(40));
	}
	if (one_in(2)) {
		attr.sample_type = PERF_SAMPLE_BRANCH_STACK | (one_in(4) ? PERF_SAMPLE_READ : 0);
		attr.branch_sample_type = BRANCH(USER) |
			PICK(usual_filter, usual_filter, usual_filter | BRANCH(COUNTERS),
			     BRANCH(COUNTERS), BRANCH(ANY_RETURN), BRANCH(ANY) | BRANCH(KERNEL),
			     BRANCH(CALL_STACK), usual_filter | BRANCH(CALL_STACK));
	}
	attr.sample_type |= PICK(0, 0, 0, PERF_SAMPLE_DATA_SRC, PERF_SAMPLE_WEIGHT);
	if (one_in(10)) {
		attr.sample_type |= PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_REGS_USER |
				    PERF_SAMPLE_TRANSACTION;
		attr.sample_regs_intr = PICK(1, BIT(32), BIT(63) | 1);
		attr.sample_regs_user = PICK(1, 1, 1, BIT(32));
	}
	/* The built-in driver refuses a metric's code beside an acr_mask, even on a small core. */
	if (reloads && attr.type == PERF_TYPE_RAW && (attr.config & 0xf8ff) == 0x8000)
		attr.config = BRANCHES;
	avoid_differences(&attr);
	if (must_be_alone(&attr))
		attr.config2 = 0;
	if (!reloads && one_in(40))
		attr = (struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE };
	return attr;
}

static void open_all(struct attempt *attempts)
{
	/* It saves allocating the PEBS buffers again for each group. */
	struct event holder = event_open((struct perf_event_attr){
		.precise_ip = 1, .sample_period = 1000 }, NULL);

	for (int i = 0; i < ATTRIBUTES;) {
		__u64 filter = PICK(BRANCH(ANY), BRANCH(ANY), BRANCH(COND), BRANCH(CALL_STACK),
				    BRANCH(ANY_CALL) | BRANCH(NO_TX));
		int group[LONGEST_GROUP], members = 0;
		bool is_topdown = one_in(5), reloads = !is_topdown && one_in(4);

		for (int tries = 1 + random() % LONGEST_GROUP; tries && i < ATTRIBUTES; tries--) {
			struct perf_event_attr attr = random_attr(filter, reloads);
			int fd;

			if (is_topdown && !one_in(3)) {
				attr = (struct perf_event_attr){
					.type = PERF_TYPE_RAW,
					.config = members ? 0x8000 + random() % 8 * 0x100 : 0x400,
					.config1 = one_in(10),
				};
			}
			fd = try_open(attr, -1, members && !must_be_alone(&attr) ? group[0] : -1);
			attempts[i++] = (struct attempt){ attr, fd < 0 ? -fd : 0 };
			if (fd >= 0 && must_be_alone(&attr))
				close(fd);
			else if (fd >= 0)
				group[members++] = fd;
			/* Under the built-in driver, a refused acr_mask still constrains the group. */
			if (fd < 0 && attr.config2)
				break;
		}
		while (members)
			close(group[--members]);
	}
	event_close(&holder);
}

TEST_F_TIMEOUT(compare, errors, 600)
{
	expect_same_errors(_metadata, core_pmu(), open_all);
}

/* With pebs-sweep the model takes the data source word from these bits of the address. */
#define SOURCES		(1 << 15)
#define source_of(address) ((address) / CACHE_LINE % SOURCES)

static void sweep(__u64 config, bool store, __u64 *sources)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_RAW,
		.config = config,
		.exclude_kernel = 1,
		.precise_ip = 2,
		.sample_period = 3,
		.sample_type = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION,
	};
	struct event leader = open_mem_loads_leader(), event = event_open(attr, &leader);
	static char buffer[SOURCES * CACHE_LINE];

	/* Each line is touched more often than the period, if records do not skid. */
	while_enabled(&leader) {
		for (int i = 0; i < 4 * SOURCES; i++) {
			char *line = &buffer[i / 4 * CACHE_LINE];

			if (store)
				asm volatile("movb $0, %0" : "=m" (*line));
			else
				asm volatile("cmpb $0, %0" : : "m" (*line));
		}
	}
	for_each_sample(&event, sample) {
		/* With TSX, the sweep also gives each cause of an abort. A source has no top byte. */
		if (sample.addr - (__u64)buffer < sizeof(buffer))
			sources[source_of(sample.addr)] = sample.data_src | sample.transaction << 56;
	}
	event_close(&event);
	event_close(&leader);
}

TEST_F_TIMEOUT(compare, data_sources, 600)
{
	const __u64 configs[] = { named_event("mem-loads"), named_event("mem-stores"), LOADS, STORES };
	static __u64 sources[2][ARRAY_SIZE(configs)][SOURCES];
	unsigned int changes = 0;

	SKIP_UNLESS(getenv("PEBS_SWEEP"), "needs the model to sweep the data sources, with no skid");
	pin_to_cpu(core_cpu());
	for (int rpmu = 0; rpmu < 2; rpmu++) {
		ASSERT_TRUE(use_rpmu(core_pmu(), rpmu));
		for (size_t i = 0; i < ARRAY_SIZE(configs); i++)
			sweep(configs[i], i % 2, sources[rpmu][i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(configs); i++) {
		for (int word = 0; word < SOURCES; word++) {
			ASSERT_NE(0, sources[0][i][word]);
			ASSERT_EQ(sources[0][i][word], sources[1][i][word])
				TH_LOG("event %#llx, word %#x", configs[i], word);
			changes += word && sources[0][i][word] != sources[0][i][word - 1];
		}
	}
	EXPECT_GT(changes, SOURCES / 20);
}

TEST_HARNESS_MAIN
