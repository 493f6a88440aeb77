// SPDX-License-Identifier: GPL-2.0
/*
 * Gives the built-in IBS driver and rpmu the same input, and compares all that comes out.
 * Documentation/differences.rst lists the exceptions that are made here.
 *
 * The samples are those of "tools/vm/run --ibs-replay", with rows from tools/testing/guest/ibs-rows.
 * $IBS_REPLAY_ROWS says how many there are.
 */
#include <err.h>

#include "kselftest_harness.h"

#include "compare.h"
#include "event.h"
#include "machine.h"

#define CAP_ZEN4	BIT(11)

#define IS_BRANCH	BIT(37)
#define LINEAR_VALID	BIT(17)
/* ibs-rows sets this in the physical address of each row that has no valid linear one. */
#define MARK_NO_LINEAR	1

/* What only rpmu has in sysfs. Its l3missonly is done in software before Zen 4. */
#define ADDITIONS	"'caps/driver|^events$|config3|op/format/l3missonly'"

FIXTURE(compare) {
	bool was_loaded;
};

FIXTURE_SETUP(compare)
{
	SKIP_UNLESS(pmu_type("ibs_op") >= 0, "this CPU has no IBS");
	self->was_loaded = is_rpmu("ibs_op");
	pin_to_cpu(0);
}

FIXTURE_TEARDOWN(compare)
{
	use_rpmu("ibs_op", self->was_loaded);
}

TEST_F(compare, sysfs)
{
	for (int rpmu = 0; rpmu < 2; rpmu++) {
		ASSERT_TRUE(use_rpmu("ibs_op", rpmu));
		setenv("listing", rpmu ? "/tmp/ibs.rpmu" : "/tmp/ibs.builtin", 1);
		ASSERT_TRUE(shell("cd " PMUS " && { ls ibs_*/; grep . ibs_*/type ibs_*/[fc]*/*; } | grep -vE " ADDITIONS " >$listing"));
	}
	EXPECT_TRUE(shell("grep -q swfilt /tmp/ibs.rpmu && diff /tmp/ibs.builtin /tmp/ibs.rpmu"));
}

/* Mostly valid, so that each fault is also seen on its own. */
static struct perf_event_attr random_attr(int op, int fetch)
{
	struct perf_event_attr attr = { .type = PICK(op, fetch), .sample_period = 4096 };

	if (one_in(2))
		attr.config = PICK(BIT(16), BIT(19), BIT(57), BIT(59), 1, 8, 9, 0xffff, BIT(20),
				   BIT(16) | BIT(19), BIT(random() % 64));
	if (attr.type == (__u32)op && !(ibs_caps() & CAP_ZEN4))
		attr.config &= ~BIT(16);
	if (one_in(3))
		attr.config1 = PICK(1, 127, 128, 300, 1920, 1921, 2047, 2048, 2049, BIT(12),
				    BIT(12) | 256, BIT(random() % 64));
	if (one_in(2))
		attr.config2 = PICK(1, 1, 1, 2, 3);
	if (one_in(2))
		attr.sample_period = PICK(0, 0, 1, 15, 16, 17, 0x8f, 0x90, 0x9f, 0xffff0, BIT(40));
	attr.freq = one_in(6);
	attr.precise_ip = one_in(4) ? random() % 4 : 0;
	attr.exclude_user = one_in(8);
	attr.exclude_kernel = one_in(4);
	attr.exclude_hv = one_in(10);
	/* Only the built-in driver needs swfilt for those. */
	attr.config2 |= attr.exclude_user || attr.exclude_kernel || attr.exclude_hv;
	attr.exclude_idle = one_in(30);
	attr.exclude_host = one_in(30);
	attr.exclude_guest = one_in(30);
	attr.sample_type = PICK(0, PERF_SAMPLE_RAW, PERF_SAMPLE_PHYS_ADDR, PERF_SAMPLE_WEIGHT);
	if (one_in(15)) {
		attr.sample_type |= PERF_SAMPLE_BRANCH_STACK;
		attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
	}
	if (one_in(10)) {
		/* For the core PMU, which passes the precise ones on. */
		attr.type = PICK(PERF_TYPE_HARDWARE, PERF_TYPE_RAW);
		attr.config = PICK(0, 1, 0x76, 0xc1);
		attr.precise_ip = random() % 4;
	}
	return attr;
}

static void open_all(struct attempt *attempts)
{
	int op = pmu_type("ibs_op"), fetch = pmu_type("ibs_fetch");
	int leaders[] = {
		-1, -1, -1,
		try_open((struct perf_event_attr){ .type = op, .sample_period = 4096 }, -1, -1),
		try_open((struct perf_event_attr){ .type = PERF_TYPE_HARDWARE }, -1, -1),
		try_open((struct perf_event_attr){ .type = PERF_TYPE_SOFTWARE }, -1, -1),
	};

	for (int i = 0; i < ATTRIBUTES; i++) {
		struct perf_event_attr attr = random_attr(op, fetch);

		if (i == ATTRIBUTES * 3 / 4)
			be_ordinary(true);
		attempts[i].attr = attr;
		attempts[i].error = open_errno(attr, leaders[random() % ARRAY_SIZE(leaders)]);
	}
	be_ordinary(false);
	for (size_t i = 0; i < ARRAY_SIZE(leaders); i++)
		close(leaders[i]);
}

TEST_F_TIMEOUT(compare, errors, 300)
{
	expect_same_errors(_metadata, "ibs_op", open_all);
}

/* A sample, less what differs from one recording to the next. */
struct outcome {
	__u64 ip, misc, addr, phys_addr, data_src, weight, period, raw_size, raw[9];
};

struct outcomes {
	struct outcome *all;
	size_t len;
};

static int order(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct outcome));
}

static void sort_unique(struct outcomes *set)
{
	size_t len = 0;

	qsort(set->all, set->len, sizeof(*set->all), order);
	for (size_t i = 0; i < set->len; i++) {
		if (!len || order(&set->all[i], &set->all[len - 1]))
			set->all[len++] = set->all[i];
	}
	set->len = len;
}

static struct outcome outcome_of(const struct sample *sample)
{
	bool exact = sample->misc & PERF_RECORD_MISC_EXACT_IP;
	struct outcome outcome = {
		.ip = exact ? sample->ip : 0,
		.misc = exact ? sample->misc : 0,
		.addr = sample->addr,
		.phys_addr = sample->phys_addr,
		.data_src = sample->data_src,
		.weight = sample->weight,
		.period = sample->period,
		.raw_size = sample->raw_size | (__u64)sample->ibs_caps << 32,
	};

	memcpy(outcome.raw, sample->ibs, sizeof(outcome.raw));
	/* The counter's low bits are random, and after a task switch the piece is a remainder. */
	outcome.raw[OP_CTL] &= ~(0x7fULL << 32 | 0xffff);
	return outcome;
}

/* Turns what the built-in driver reports into what rpmu must. */
static void apply_differences(struct outcome *outcome, bool ordinary)
{
	if (ibs_caps() & CAP_ZEN4 && outcome->phys_addr & MARK_NO_LINEAR)
		outcome->phys_addr = 0;
	if (ordinary && !(outcome->raw[OP_DATA3] & LINEAR_VALID))
		outcome->raw[OP_LIN] = 0;
	if (ordinary && !(outcome->raw[OP_DATA] & IS_BRANCH))
		outcome->raw[OP_TARGET] = 0;
}

static struct outcomes replay(struct perf_event_attr attr, size_t rows)
{
	struct event event = record_replay(attr, rows);
	bool rpmu = is_rpmu("ibs_op");
	struct outcomes set = {};

	for_each_sample(&event, sample) {
		/* With no address, the privilege filter goes by where the NMI happened to land. */
		if (attr.config2 && !(sample.misc & PERF_RECORD_MISC_EXACT_IP))
			continue;
		/* A CPU's event also samples other tasks, so there is no telling how many come. */
		set.all = reallocarray(set.all, set.len + 1, sizeof(*set.all));
		if (!set.all)
			err(1, "reallocarray");
		set.all[set.len] = outcome_of(&sample);
		if (!rpmu)
			apply_differences(&set.all[set.len], attr.exclude_kernel);
		set.len++;
	}
	event_close(&event);
	sort_unique(&set);
	return set;
}

#define MEMORY (PERF_SAMPLE_ADDR | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_DATA_SRC)

static const struct {
	const char *name;
	struct perf_event_attr attr;
	/* The share of the rows that must give distinct samples. */
	int percent;
} recordings[] = {
	{ "everything", { .sample_type = PERF_SAMPLE_RAW | MEMORY | PERF_SAMPLE_WEIGHT_STRUCT }, 100 },
	{ "memory", { .sample_type = MEMORY | PERF_SAMPLE_WEIGHT }, 90 },
	{ "ldlat", { .sample_type = PERF_SAMPLE_DATA_SRC, .config1 = 300, .config2 = 1,
		     .exclude_user = 1 }, 3 },
	{ "ordinary", { .sample_type = PERF_SAMPLE_RAW | PERF_SAMPLE_ADDR, .config2 = 1,
			.exclude_kernel = 1 }, 20 },
};

TEST_F_TIMEOUT(compare, samples, 600)
{
	struct outcomes sets[2][ARRAY_SIZE(recordings)];
	size_t rows = atol(getenv("IBS_REPLAY_ROWS") ?: "0");

	SKIP_UNLESS(rows, "needs the model to replay registers");
	for (int rpmu = 0; rpmu < 2; rpmu++) {
		ASSERT_TRUE(use_rpmu("ibs_op", rpmu));
		for (size_t i = 0; i < ARRAY_SIZE(recordings); i++)
			sets[rpmu][i] = replay(recordings[i].attr, rows);
	}
	for (size_t i = 0; i < ARRAY_SIZE(recordings); i++) {
		struct outcomes *builtin = &sets[0][i], *rpmu = &sets[1][i];

		TH_LOG("%s: %zu samples from %zu rows", recordings[i].name, rpmu->len, rows);
		EXPECT_GE(100 * rpmu->len, recordings[i].percent * rows);
		EXPECT_EQ(builtin->len, rpmu->len);
		for (size_t row = 0; row < builtin->len && row < rpmu->len; row++) {
			const __u64 *want = &builtin->all[row].ip, *got = &rpmu->all[row].ip;

			for (size_t word = 0; word < sizeof(struct outcome) / 8; word++) {
				ASSERT_EQ(want[word], got[word])
					TH_LOG("word %zu of the sample at %#llx", word, want[0]);
			}
		}
	}
}

TEST_HARNESS_MAIN
