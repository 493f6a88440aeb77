// SPDX-License-Identifier: GPL-2.0
/*
 * Fails each allocation in turn, of rpmu's initialisation and of opening events. The verdict is
 * also the kernel's log, and kmemleak's. Start with rpmu unloaded.
 */
#include <fcntl.h>
#include <sys/syscall.h>

#include "kselftest_harness.h"

#include "event.h"
#include "machine.h"

#define FAILSLAB "/sys/kernel/debug/failslab/"

FIXTURE(allocation) {
	const char *pmu;
	int fail_nth;
};

/* Has allocations fail only with @function on the stack, or only without it. */
static bool filter(const char *require_or_reject, const char *function)
{
	char command[256];

	snprintf(command, sizeof(command),
		 "set -- $(grep -m1 -A1 ' %s$' /proc/kallsyms) && cd " FAILSLAB
		 " && echo 0x$1 >%s-start && echo 0x$4 >%s-end",
		 function, require_or_reject, require_or_reject);
	return shell(command);
}

FIXTURE_SETUP(allocation)
{
	self->pmu = main_pmu();
	SKIP_UNLESS(pmu_type(self->pmu) >= 0, "this CPU has no PMU");
	SKIP_UNLESS(write_file(FAILSLAB "ignore-gfp-wait", "N"), "needs CONFIG_FAILSLAB");
	SKIP_UNLESS(write_file(FAILSLAB "stacktrace-depth", "32"),
		    "needs CONFIG_FAULT_INJECTION_STACKTRACE_FILTER");
	write_file(FAILSLAB "verbose", "0");
	/* kmemleak's own records would double the work, and it does without them. */
	filter("reject", "__alloc_object");
	self->fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	ASSERT_GE(self->fail_nth, 0);
	pin_to_cpu(core_cpu());
}

FIXTURE_TEARDOWN(allocation)
{
	write_file(FAILSLAB "require-start", "0");
	write_file(FAILSLAB "require-end", "0xffffffffffffffff");
	syscall(SYS_delete_module, "rpmu", 0);
}

static void arm(int fail_nth, int nth)
{
	dprintf(fail_nth, "%d", nth);
}

/* Returns whether an allocation has failed. */
static bool disarm(int fail_nth)
{
	char left[16] = {};

	pread(fail_nth, left, sizeof(left) - 1, 0);
	arm(fail_nth, 0);
	return !atoi(left);
}

static int can_open(const char *pmu)
{
	return !open_errno((struct perf_event_attr){
		.type = pmu_type(pmu),
		.sample_period = 4096,
	}, -1);
}

TEST_F_TIMEOUT(allocation, of_loading, 3000)
{
	int nth = 0, refusals = 0, type = pmu_type(self->pmu), module = open_module(), error;
	bool failed;

	ASSERT_TRUE(filter("require", "do_one_initcall"));
	do {
		arm(self->fail_nth, ++nth);
		error = syscall(SYS_finit_module, module, "", 0);
		failed = disarm(self->fail_nth);
		refusals += !!error;
		/* The kernel can do without some. */
		if (!error) {
			ASSERT_TRUE(can_open(self->pmu));
			ASSERT_EQ(0, syscall(SYS_delete_module, "rpmu", 0));
		}
		ASSERT_FALSE(is_rpmu(self->pmu));
		ASSERT_EQ(type, pmu_type(self->pmu));
		ASSERT_TRUE(can_open(self->pmu));
	} while (failed);
	TH_LOG("%d allocations, of which %d failed the load", nth - 1, refusals);
	EXPECT_EQ(0, error);
	EXPECT_GT(refusals, 50);
}

TEST_F_TIMEOUT(allocation, of_opening, 600)
{
	struct perf_event_attr plain = { .type = pmu_type(self->pmu), .sample_period = 4096 };
	struct perf_event_attr attrs[] = { plain, plain, plain };
	bool is_ibs = !strcmp(self->pmu, "ibs_op");

	for (int i = 0; i < 3 && !is_ibs; i++) {
		attrs[i].config = BRANCHES;
		attrs[i].precise_ip = i == 2;
		attrs[i].exclude_kernel = 1;
		attrs[i].sample_type = i ? PERF_SAMPLE_BRANCH_STACK : 0;
		attrs[i].branch_sample_type = i ? PERF_SAMPLE_BRANCH_CALL_STACK : 0;
	}
	ASSERT_TRUE(shell("modprobe rpmu"));
	for (int i = 0; i < (is_ibs ? 1 : 3); i++) {
		int nth = 0, refusals = 0, error;
		bool failed;

		ASSERT_EQ(0, open_errno(attrs[i], -1));
		do {
			arm(self->fail_nth, ++nth);
			error = open_errno(attrs[i], -1);
			failed = disarm(self->fail_nth);
			ASSERT_TRUE(!error || error == ENOMEM);
			refusals += !!error;
		} while (failed);
		TH_LOG("%d allocations, of which %d failed the event", nth - 1, refusals);
		EXPECT_EQ(0, error);
		EXPECT_GT(refusals, 3);
	}
	/* No event has kept a claim or the module. */
	EXPECT_FALSE(shell("grep -w rpmu /sys/kernel/debug/rpmu/msr_owners"));
	EXPECT_EQ(0, syscall(SYS_delete_module, "rpmu", 0));
}

TEST_HARNESS_MAIN
