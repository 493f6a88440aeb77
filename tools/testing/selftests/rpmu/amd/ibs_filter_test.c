// SPDX-License-Identifier: GPL-2.0
/*
 * ibs_op's software filters must deliver exactly the samples that match.
 *
 * The samples are those of "tools/vm/run --ibs-replay", with rows from tools/testing/guest/ibs-rows.
 * $IBS_REPLAY_ROWS says how many there are. What must match is worked out from the fields of
 * samples that were not filtered, which ibs_compare_test checks against the built-in driver.
 */
#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"

#define MAX_ROWS	1024
#define CAP_ZEN4	BIT(11)
#define L3_MISS_ONLY	BIT(16)

#define LOAD_FILTER	BIT(0)
#define STORE_FILTER	BIT(1)
#define BRANCH_FILTER	BIT(2)
#define ADDR_VALID	BIT(3)
#define TLB_MISS	BIT(4)
#define LOCKED		BIT(5)
#define MISALIGNED	BIT(6)
#define HITM		BIT(7)
#define MIN_LATENCY(n)	((__u64)(n) << 16)
#define DATA_SRC(mask)	((__u64)(mask) << 32)

enum source {
	L1, L2, L3, NEAR_CACHE, FAR_CACHE, LOCAL_RAM, REMOTE_RAM, CXL, PERSISTENT, IO, UNCACHED,
	FILL_BUFFER, UNKNOWN, SOURCES
};

FIXTURE(filter) {
	size_t rows;
};

FIXTURE_SETUP(filter)
{
	SKIP_UNLESS(pmu_type("ibs_op") >= 0, "this CPU has no IBS");
	NEEDS_RPMU("ibs_op");
	self->rows = atol(getenv("IBS_REPLAY_ROWS") ?: "0");
	SKIP_UNLESS(self->rows && self->rows <= MAX_ROWS, "needs the model to replay registers");
	pin_to_cpu(0);
}

FIXTURE_TEARDOWN(filter)
{
}

static __u64 sources_of(const struct sample *sample)
{
	union perf_mem_data_src source = { .val = sample->data_src };

	if (source.mem_op & PERF_MEM_OP_NA)
		return 0;
	switch (source.mem_lvl_num) {
	case PERF_MEM_LVLNUM_L1 ... PERF_MEM_LVLNUM_L3:
		return BIT(L1 + source.mem_lvl_num - PERF_MEM_LVLNUM_L1);
	case PERF_MEM_LVLNUM_ANY_CACHE:
		if (source.mem_hops == PERF_MEM_HOPS_1)
			return BIT(FAR_CACHE);
		return BIT(NEAR_CACHE) | (source.mem_remote ? 0 : BIT(L3));
	case PERF_MEM_LVLNUM_RAM:
		return BIT(source.mem_remote ? REMOTE_RAM : LOCAL_RAM);
	case PERF_MEM_LVLNUM_CXL:
		return BIT(CXL);
	case PERF_MEM_LVLNUM_PMEM:
		return BIT(PERSISTENT);
	case PERF_MEM_LVLNUM_IO:
		return BIT(IO);
	case PERF_MEM_LVLNUM_UNC:
		return BIT(UNCACHED);
	case PERF_MEM_LVLNUM_LFB:
		return BIT(FILL_BUFFER);
	default:
		return BIT(UNKNOWN);
	}
}

static __u64 qualities_of(const struct sample *sample)
{
	union perf_mem_data_src source = { .val = sample->data_src };
	bool is_access = !(source.mem_op & PERF_MEM_OP_NA);
	bool is_cached = sources_of(sample) & (BIT(L3) | BIT(NEAR_CACHE) | BIT(FAR_CACHE));

	return (source.mem_dtlb & PERF_MEM_TLB_MISS ? TLB_MISS : 0) |
	       (source.mem_lock & PERF_MEM_LOCK_LOCKED ? LOCKED : 0) |
	       (is_access && sample->ibs[OP_DATA3] & BIT(8) ? MISALIGNED : 0) |
	       (is_cached && source.mem_snoop & PERF_MEM_SNOOP_HITM ? HITM : 0);
}

static bool matches(const struct perf_event_attr *attr, const struct sample *sample)
{
	__u64 data3 = sample->ibs[OP_DATA3], terms = attr->config3;
	__u64 kinds = (data3 & 3) | (sample->ibs[OP_DATA] & BIT(37) ? BRANCH_FILTER : 0);
	__u64 misses = BIT(FAR_CACHE) | BIT(LOCAL_RAM) | BIT(REMOTE_RAM) | BIT(IO);

	return (!(terms & 7) || terms & kinds) &&
	       (!(terms & ADDR_VALID) || (sample->addr && data3 & BIT(18))) &&
	       !(terms & (TLB_MISS | LOCKED | MISALIGNED | HITM) & ~qualities_of(sample)) &&
	       sample->weight >= (terms >> 16 & 0xffff) &&
	       (!(terms >> 32) || terms >> 32 & sources_of(sample)) &&
	       (!(attr->config & L3_MISS_ONLY) || sources_of(sample) & misses);
}

struct samples {
	struct sample all[MAX_ROWS];
	size_t len;
};

static bool has(const struct samples *samples, __u64 ip)
{
	for (size_t i = 0; i < samples->len; i++) {
		if (samples->all[i].ip == ip)
			return true;
	}
	return false;
}

/* Gives each row once, apart from those with no valid address. */
static void replay(struct perf_event_attr attr, size_t rows, struct samples *samples)
{
	struct event event = record_replay(attr, rows);

	samples->len = 0;
	for_each_sample(&event, sample) {
		if (sample.misc & PERF_RECORD_MISC_EXACT_IP && !has(samples, sample.ip))
			samples->all[samples->len++] = sample;
	}
	event_close(&event);
}

/* Returns how many rows match. */
static size_t check(struct __test_metadata *_metadata, size_t rows, struct perf_event_attr attr)
{
	static struct samples all, kept;
	size_t matching = 0;

	if (!all.len) {
		replay((struct perf_event_attr){
			.sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT |
				       PERF_SAMPLE_DATA_SRC,
		}, rows, &all);
		ASSERT_GT(all.len, rows * 9 / 10);
	}
	replay(attr, rows, &kept);
	for (size_t i = 0; i < all.len; i++) {
		const struct sample *row = &all.all[i];
		bool wanted = matches(&attr, row) && !(attr.exclude_kernel && is_kernel(row->ip));

		ASSERT_EQ(wanted, has(&kept, row->ip))
			TH_LOG("config3 %#llx: data2 %#llx, data3 %#llx", attr.config3,
			       row->ibs[OP_DATA2], row->ibs[OP_DATA3]);
		matching += wanted;
	}
	EXPECT_EQ(matching, kept.len);
	for (size_t i = 0; i < kept.len; i++)
		ASSERT_EQ(REPLAY_PERIOD, kept.all[i].period);
	return matching;
}

#define CHECK(...) check(_metadata, self->rows, (struct perf_event_attr){ __VA_ARGS__ })

TEST_F_TIMEOUT(filter, each_term_and_some_together, 300)
{
	static const __u64 terms[] = {
		LOAD_FILTER, STORE_FILTER, BRANCH_FILTER, LOAD_FILTER | STORE_FILTER,
		STORE_FILTER | BRANCH_FILTER, ADDR_VALID, MIN_LATENCY(1), MIN_LATENCY(512),
		STORE_FILTER | ADDR_VALID, BRANCH_FILTER | DATA_SRC(BIT(L1)),
		TLB_MISS, LOCKED, MISALIGNED, LOAD_FILTER | LOCKED | MISALIGNED,
		LOAD_FILTER | ADDR_VALID | MIN_LATENCY(100) | DATA_SRC(~BIT(L2) & (BIT(SOURCES) - 1)),
	};

	for (size_t i = 0; i < ARRAY_SIZE(terms); i++)
		EXPECT_GT(CHECK(.config3 = terms[i]), 5);
}

TEST_F_TIMEOUT(filter, each_data_source, 300)
{
	int seen = 0;

	for (int source = 0; source < SOURCES; source++)
		seen += !!CHECK(.config3 = DATA_SRC(BIT(source)));
	EXPECT_GE(seen, 9);
}

TEST_F(filter, modified_lines_where_the_cpu_reports_them)
{
	struct perf_event_attr attr = {
		.type = pmu_type("ibs_op"), .config3 = HITM, .sample_period = REPLAY_PERIOD,
	};

	/* Of the modelled CPUs, only Zen 3 has the erratum. */
	if (shell("grep -q '^cpu family.*25' /proc/cpuinfo") && !(ibs_caps() & CAP_ZEN4)) {
		EXPECT_EQ(EINVAL, open_errno(attr, -1));
		return;
	}
	EXPECT_GT(CHECK(.config3 = HITM), 0);
}

TEST_F(filter, works_for_an_ordinary_user)
{
	EXPECT_GT(CHECK(.config3 = LOAD_FILTER | ADDR_VALID, .exclude_kernel = 1), 5);
}

TEST_F(filter, l3missonly_in_software)
{
	SKIP_UNLESS(!(ibs_caps() & CAP_ZEN4), "this CPU filters L3 misses in hardware");
	EXPECT_FALSE(pmu_has("ibs_op", "caps/zen4_ibs_extensions"));
	EXPECT_GT(CHECK(.config = L3_MISS_ONLY), 0);
}

TEST_F(filter, dropped_samples_are_throttled)
{
	struct perf_event_attr attr = {
		.type = pmu_type("ibs_op"),
		.config3 = MIN_LATENCY(0xffff),
		.sample_period = REPLAY_PERIOD,
		.sample_type = PERF_SAMPLE_IP,
	};
	struct event event = event_open(attr, NULL);
	static char page[4096];

	limit_sample_rate(500);
	while_enabled(&event)
		hitting_loop(100000, page, sizeof(page));
	restore_sample_rate();
	EXPECT_EQ(0, drain(&event));
	EXPECT_GT(event.throttles, 0);
}

TEST_F(filter, unknown_bits_and_contradictions_are_refused)
{
	static const __u64 refused[][2] = {
		{ 0, BIT(9) }, { 0, BIT(48) }, { 0, DATA_SRC(BIT(SOURCES)) },
		{ 0, STORE_FILTER | MIN_LATENCY(1) }, { 0, STORE_FILTER | DATA_SRC(BIT(LOCAL_RAM)) },
		{ 0, MIN_LATENCY(1) | DATA_SRC(BIT(L1)) }, { L3_MISS_ONLY, DATA_SRC(BIT(L3)) },
		{ 0, HITM | STORE_FILTER }, { 0, HITM | DATA_SRC(BIT(LOCAL_RAM)) }, { 0, IBS_GATHER },
	};
	struct perf_event_attr attr = { .type = pmu_type("ibs_op"), .sample_period = REPLAY_PERIOD };

	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		attr.config = refused[i][0];
		attr.config3 = refused[i][1];
		EXPECT_EQ(EINVAL, open_errno(attr, -1))
			TH_LOG("case %zu", i);
	}
	attr.type = pmu_type("ibs_fetch");
	attr.config = 0;
	attr.config3 = LOAD_FILTER;
	EXPECT_EQ(EINVAL, open_errno(attr, -1));
}

TEST_HARNESS_MAIN
