// SPDX-License-Identifier: GPL-2.0
/*
 * Unloads and loads rpmu $LOAD_CYCLES times, while another process opens events and records.
 * With the stand-in for KVM loaded, a third runs guests and takes branch snapshots all the while.
 * Start with rpmu loaded. The verdict is also the kernel's log.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "kselftest_harness.h"

#include "event.h"
#include "guest.h"
#include "loops.h"
#include "machine.h"
#include "random.h"
#include "snapshot.h"

/* In microseconds. With no gap between events, the PMU would seldom be idle. */
#define LONGEST_GAP	500000
#define LONGEST_STAY	100000
#define RETRY		10000

struct race {
	_Atomic bool over;
	/* Those of the built-in driver, and rpmu's. */
	_Atomic unsigned long events[2];
};

static struct perf_event_attr random_attr(const char *pmu)
{
	struct perf_event_attr attr = {
		.type = pmu_type(pmu),
		.sample_period = 16384,
		.inherit = one_in(4),
	};

	if (!strcmp(pmu, "ibs_op"))
		return attr;
	attr.config = INSTRUCTIONS;
	attr.precise_ip = one_in(4);
	if (one_in(3)) {
		attr.sample_type = PERF_SAMPLE_BRANCH_STACK;
		attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
	}
	return attr;
}

/* Exits with 1 if an event is revoked: any use of one then fails. */
static void open_events(struct race *race, const char *pmu)
{
	unsigned long word;

	pin_to_cpu(first_cpu(pmu));
	while (!race->over) {
		struct event event = {
			.fd = try_open(random_attr(pmu), PICK(-1, first_cpu(pmu)), -1),
		};

		if (event.fd >= 0) {
			race->events[is_rpmu(pmu)]++;
			while_enabled(&event)
				counted_loop(2000, &word);
			event_count(&event);
			event_close(&event);
		}
		usleep(random() % LONGEST_GAP);
	}
	_exit(0);
}

static void call_what_is_diverted(struct race *race)
{
	snapshot_page_faults();
	while (!race->over) {
		fault_a_page();
		if (!enter_guest())
			_exit(1);
		usleep(RETRY);
	}
	_exit(0);
}

/* Returns whether an open event has made the call fail. */
static bool is_refused(struct __test_metadata *_metadata, long result, int busy)
{
	if (!result)
		return false;
	ASSERT_EQ(busy, errno);
	usleep(RETRY);
	return true;
}

FIXTURE(reload) {
	const char *pmu;
};

FIXTURE_SETUP(reload)
{
	self->pmu = main_pmu();
	SKIP_UNLESS(is_rpmu(self->pmu), "needs rpmu to drive a PMU");
}

FIXTURE_TEARDOWN(reload)
{
}

TEST_F_TIMEOUT(reload, races_with_opening, 7200)
{
	struct race *race = mmap(NULL, sizeof(*race), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned long wanted = atol(getenv("LOAD_CYCLES") ?: "5"), cycles, unloads = 0, loads = 0;
	int type = pmu_type(self->pmu), module = open_module(), status;

	ASSERT_NE(MAP_FAILED, race);
	if (!fork())
		open_events(race, self->pmu);
	if (has_mock_kvm() && !fork())
		call_what_is_diverted(race);
	for (cycles = 0; cycles < wanted || !race->events[0] || !race->events[1]; cycles++) {
		while (is_refused(_metadata, syscall(SYS_delete_module, "rpmu", 0), EAGAIN))
			unloads++;
		ASSERT_EQ(type, pmu_type(self->pmu));
		while (is_refused(_metadata, syscall(SYS_finit_module, module, "", 0), EBUSY))
			loads++;
		ASSERT_TRUE(is_rpmu(self->pmu));
		ASSERT_EQ(0, waitpid(-1, &status, WNOHANG));
		usleep(random() % LONGEST_STAY);
	}
	race->over = true;
	while (wait(&status) > 0)
		EXPECT_EQ(0, status);
	TH_LOG("%lu load cycles; %lu built-in events refused %lu loads, and %lu of ours %lu unloads",
	       cycles, race->events[0], loads, race->events[1], unloads);
}

TEST_HARNESS_MAIN
