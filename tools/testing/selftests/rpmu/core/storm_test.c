// SPDX-License-Identifier: GPL-2.0
/* Storms of NMIs and of forks. $STORM_NMIS and $STORM_FORKS say how big. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"
#include "totals.h"

#define IBS_COUNT_OPS	BIT(19)
#define CPUS		2
#define CGROUP		"/sys/fs/cgroup/rpmu_test"

/* The instructions of a child's work. */
#define CHILD_LAPS	2000
#define CHILD_WORK	(CHILD_LAPS * COUNTED_LOOP_INSTRUCTIONS)

FIXTURE(storm) {
	const char *pmu;
	struct perf_event_attr attr;
	unsigned long forks;
};

FIXTURE_SETUP(storm)
{
	bool is_ibs = pmu_type("ibs_op") >= 0;

	self->pmu = is_ibs ? "ibs_op" : "cpu";
	SKIP_UNLESS(is_rpmu(self->pmu), "needs rpmu to drive ibs_op or cpu");
	SKIP_UNLESS(sysconf(_SC_NPROCESSORS_ONLN) >= CPUS, "needs two CPUs");
	self->forks = atol(getenv("STORM_FORKS") ?: "40");
	self->attr = (struct perf_event_attr) {
		.type = pmu_type(self->pmu),
		.config = is_ibs ? IBS_COUNT_OPS : INSTRUCTIONS,
		.sample_period = 1 << 16,
	};
}

FIXTURE_TEARDOWN(storm)
{
	restore_sample_rate();
	rmdir(CGROUP);
}

struct statistics {
	__u64 delivered, filtered, late, spurious;
};

static struct statistics statistics_of(const char *pmu)
{
	FILE *file = fopen("/sys/kernel/debug/rpmu/stats", "r");
	struct statistics all = {}, row;
	char name[32], line[128];

	/* Any of the PMUs may claim a late NMI. */
	while (file && fgets(line, sizeof(line), file)) {
		if (sscanf(line, "%31s %llu %llu %llu %llu", name, &row.delivered, &row.filtered,
			   &row.late, &row.spurious) != 5)
			continue;
		all.delivered += strcmp(name, pmu) ? 0 : row.delivered;
		all.filtered += row.filtered;
		all.late += row.late;
		all.spurious += row.spurious;
	}
	if (file)
		fclose(file);
	return all;
}

static void work(void)
{
	unsigned long word;

	counted_loop(CHILD_LAPS, &word);
}

/* With one event on a CPU, each NMI has one cause. */
TEST_F_TIMEOUT(storm, every_nmi_of_the_least_period_is_accounted_for, 3000)
{
	__u64 wanted = atol(getenv("STORM_NMIS") ?: "5000"), raised, samples = 0, throttles = 0;
	struct statistics before = statistics_of(self->pmu), after;
	struct event events[CPUS];
	pid_t companion;

	NEEDS_MODEL();
	self->attr.sample_period = strcmp(self->pmu, "cpu") ? 0x90 : 2;
	self->attr.sample_type = PERF_SAMPLE_IP;
	limit_sample_rate(4000);
	companion = fork();
	pin_to_cpu(!companion);
	while (!companion)
		work();

	raised = model_total(TOTAL_NMIS_RAISED);
	for (int cpu = 0; cpu < CPUS; cpu++)
		events[cpu] = event_open_cpu(self->attr, cpu);
	/* Each stop can race with an NMI. */
	while (model_total(TOTAL_NMIS_RAISED) - raised < wanted) {
		for (int cpu = 0; cpu < CPUS; cpu++)
			event_enable(&events[cpu]);
		for (int round = 0; round < 20; round++)
			work();
		for (int cpu = 0; cpu < CPUS; cpu++)
			event_disable(&events[cpu]);
		for (int cpu = 0; cpu < CPUS; cpu++)
			samples += drain(&events[cpu]);
	}
	kill(companion, SIGKILL);
	waitpid(companion, NULL, 0);
	raised = model_total(TOTAL_NMIS_RAISED) - raised;
	after = statistics_of(self->pmu);
	for (int cpu = 0; cpu < CPUS; cpu++)
		throttles += events[cpu].throttles;

	TH_LOG("%llu NMIs: %llu samples, %llu late; throttled %llu times", raised, samples,
	       after.late - before.late, throttles);
	EXPECT_EQ(raised, samples + after.late - before.late);
	EXPECT_EQ(samples, after.delivered - before.delivered);
	EXPECT_EQ(before.filtered, after.filtered);
	EXPECT_EQ(before.spurious, after.spurious);
	EXPECT_GT(throttles, 0);
}

/* Keeps several children alive at a time. Each forks a grandchild, and both work. */
static void fork_many(unsigned long forks)
{
	for (unsigned long i = 0; i < forks / 2; i++) {
		if (!fork()) {
			fork();
			work();
			wait(NULL);
			_exit(0);
		}
		if (i >= 4)
			wait(NULL);
	}
	while (wait(NULL) > 0)
		;
}

TEST_F_TIMEOUT(storm, every_child_is_counted, 3000)
{
	struct event event;

	self->attr.inherit = 1;
	event = event_open(self->attr, NULL);
	while_enabled(&event)
		fork_many(self->forks);
	EXPECT_GE(event_count(&event), self->forks * CHILD_WORK);
}

TEST_F_TIMEOUT(storm, a_cgroup_is_counted_and_nothing_else, 3000)
{
	struct event events[CPUS] = {};
	__u64 outside = 0, inside = 0;
	int cgroup;

	SKIP_UNLESS(!mkdir(CGROUP, 0755), "needs cgroup v2");
	cgroup = open(CGROUP, O_RDONLY);
	self->attr.size = sizeof(self->attr);
	for (int cpu = 0; cpu < CPUS; cpu++) {
		events[cpu].fd = syscall(SYS_perf_event_open, &self->attr, cgroup, cpu, -1,
					 PERF_FLAG_PID_CGROUP);
		SKIP_UNLESS(events[cpu].fd >= 0 || errno != ENOENT, "cgroups here have no perf_event");
		ASSERT_GE(events[cpu].fd, 0);
	}
	fork_many(4);
	for (int cpu = 0; cpu < CPUS; cpu++)
		outside += event_count(&events[cpu]);
	if (!fork()) {
		if (write_file(CGROUP "/cgroup.procs", "0"))
			fork_many(self->forks);
		_exit(0);
	}
	fork_many(self->forks / 4);
	for (int cpu = 0; cpu < CPUS; cpu++)
		inside += event_count(&events[cpu]);
	EXPECT_EQ(0, outside);
	EXPECT_GE(inside, self->forks * CHILD_WORK);
}

TEST_HARNESS_MAIN
