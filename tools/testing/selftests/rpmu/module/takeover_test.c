// SPDX-License-Identifier: GPL-2.0
/*
 * A PMU that has an event is never taken, wherever that event is. Before Linux 6.16, rpmu has to
 * find that out by itself. Start with rpmu unloaded. The verdict is also the kernel's log.
 */
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>

#include "kselftest_harness.h"

#include "event.h"
#include "loops.h"
#include "machine.h"

#define PAGE	4096

FIXTURE(takeover) {
	const char *pmu;
	int module;
};

FIXTURE_SETUP(takeover)
{
	self->pmu = main_pmu();
	SKIP_UNLESS(pmu_type(self->pmu) >= 0, "this CPU has no PMU");
	SKIP_UNLESS(access("/sys/module/rpmu", F_OK), "needs rpmu to be unloaded");
	self->module = open_module();
	pin_to_cpu(first_cpu(self->pmu));
}

FIXTURE_TEARDOWN(takeover)
{
	syscall(SYS_delete_module, "rpmu", 0);
}

static struct perf_event_attr plain_attr(void)
{
	return (struct perf_event_attr) {
		.size = sizeof(struct perf_event_attr),
		.type = pmu_type(main_pmu()),
		.config = strcmp(main_pmu(), "ibs_op") ? INSTRUCTIONS : 0,
		.sample_period = 65536,
		.disabled = 1,
	};
}

static int open_for(pid_t task, struct perf_event_attr attr)
{
	return syscall(SYS_perf_event_open, &attr, task, -1, -1, 0);
}

static int load_errno(int module)
{
	return syscall(SYS_finit_module, module, "", 0) ? errno : 0;
}

static __u64 count_of_a_loop(int fd)
{
	struct event event = { .fd = fd };
	unsigned long word;

	while_enabled(&event)
		counted_loop(100000, &word);
	return event_count(&event);
}

TEST_F(takeover, an_event_that_has_outlived_its_task_counts_as_a_user)
{
	pid_t child = fork();
	int fd;

	if (!child)
		_exit(pause());
	fd = open_for(child, plain_attr());
	ASSERT_LE(0, fd);
	kill(child, SIGKILL);
	wait(NULL);
	EXPECT_EQ(EBUSY, load_errno(self->module));
	close(fd);
	EXPECT_EQ(0, load_errno(self->module));
}

TEST_F(takeover, an_event_that_only_a_mapping_holds_counts_as_a_user)
{
	int fd = open_for(0, plain_attr());
	void *ring = mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, fd, 0);

	ASSERT_NE(MAP_FAILED, ring);
	close(fd);
	EXPECT_EQ(EBUSY, load_errno(self->module));
	munmap(ring, 2 * PAGE);
	EXPECT_EQ(0, load_errno(self->module));
}

TEST_F(takeover, an_event_with_neither_task_nor_descriptor_counts_as_a_user)
{
	pid_t child;
	void *ring;
	int fd;

	SKIP_UNLESS(strcmp(self->pmu, "ibs_op"), "IBS's built-in driver keeps no trace of one");
	child = fork();
	if (!child)
		_exit(pause());
	fd = open_for(child, plain_attr());
	ring = mmap(NULL, 2 * PAGE, PROT_READ, MAP_SHARED, fd, 0);
	kill(child, SIGKILL);
	wait(NULL);
	close(fd);
	ASSERT_NE(MAP_FAILED, ring);
	EXPECT_EQ(EBUSY, load_errno(self->module));
	munmap(ring, 2 * PAGE);
	EXPECT_EQ(0, load_errno(self->module));
}

/* A thread that makes one system call, when it is told to. The loader's is to load fd. */
struct caller {
	pthread_t thread;
	atomic_int task;
	atomic_bool may_start;
	int fd;
	/* It reads fd into this, or without one, opens fd for the main thread. */
	void *page;
};

static void *call(void *data)
{
	struct caller *caller = data;

	caller->task = syscall(SYS_gettid);
	while (!caller->may_start)
		usleep(1000);
	if (caller->page)
		return (void *)read(caller->fd, caller->page, sizeof(__u64));
	caller->fd = open_for(getpid(), plain_attr());
	return NULL;
}

/* Returns once the thread is asleep in that call. */
static void block_in(struct caller *caller, int system_call)
{
	int current = -1;
	char path[64];

	while (!caller->task)
		usleep(1000);
	caller->may_start = true;
	snprintf(path, sizeof(path), "/proc/%d/syscall", caller->task);
	while (current != system_call) {
		FILE *file = fopen(path, "r");

		if (fscanf(file, "%d", &current) != 1)
			usleep(1000);
		fclose(file);
	}
}

/* An old kernel's takeover is then waiting for the half-open event, and this one meets its gate. */
static void *start_later(void *caller)
{
	sleep(2);
	((struct caller *)caller)->may_start = true;
	return call(caller);
}

/* The thread that loads must not be the one whose context is locked. */
static void *load_when_told(void *data)
{
	struct caller *loader = data;

	while (!loader->may_start)
		usleep(1000);
	return (void *)(long)load_errno(loader->fd);
}

/*
 * Reading an event into a missing page holds the lock of its task's context. A new event waits for
 * that lock after its PMU has accepted it, and is in no context meanwhile.
 */
TEST_F_TIMEOUT(takeover, a_half_open_event_counts_as_a_user_and_no_event_is_lost, 300)
{
	struct perf_event_attr dummy = { .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY };
	struct caller reader = {
		.fd = open_for(0, dummy),
		.page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	};
	struct caller early = {}, late = {}, loader = { .fd = self->module };
	struct uffdio_register missing = {
		.range = { (unsigned long)reader.page, PAGE },
		.mode = UFFDIO_REGISTER_MODE_MISSING,
	};
	int faults = syscall(SYS_userfaultfd, 0);
	struct utsname system;
	void *error;

	ASSERT_EQ(0, ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	ASSERT_EQ(0, ioctl(faults, UFFDIO_REGISTER, &missing));
	/* Making a thread takes that lock too. */
	pthread_create(&reader.thread, NULL, call, &reader);
	pthread_create(&early.thread, NULL, call, &early);
	pthread_create(&loader.thread, NULL, load_when_told, &loader);
	pthread_create(&late.thread, NULL, start_later, &late);
	block_in(&reader, SYS_read);
	block_in(&early, SYS_perf_event_open);

	loader.may_start = true;
	/* The load waits for the half-open event, which is stuck until the page is there. */
	sleep(5);
	close(faults);
	pthread_join(loader.thread, &error);
	EXPECT_EQ(EBUSY, (long)error);
	pthread_join(early.thread, NULL);
	pthread_join(late.thread, NULL);
	EXPECT_LT(0, count_of_a_loop(early.fd));
	/* A newer core hides the PMU while it decides. */
	uname(&system);
	if (late.fd >= 0 || strverscmp(system.release, "6.16") < 0)
		EXPECT_LT(0, count_of_a_loop(late.fd));
}

static bool set_turn(const char *pmu, int milliseconds)
{
	char command[128];

	snprintf(command, sizeof(command),
		 "echo %d >/sys/bus/event_source/devices/%s/perf_event_mux_interval_ms",
		 milliseconds, pmu);
	return shell(command);
}

/* The timer that lets events take turns goes on ticking for a while after they are closed. */
TEST_F_TIMEOUT(takeover, a_pmu_whose_events_took_turns_can_be_taken_at_once, 300)
{
	int fds[24];

	for (int round = 0; round < 2; round++) {
		ASSERT_TRUE(set_turn(self->pmu, 4000));
		for (int i = 0; i < ARRAY_SIZE(fds); i++) {
			fds[i] = open_for(0, plain_attr());
			ASSERT_EQ(0, ioctl(fds[i], PERF_EVENT_IOC_ENABLE, 0));
		}
		for (int i = 0; i < ARRAY_SIZE(fds); i++)
			close(fds[i]);
		ASSERT_EQ(0, round ? syscall(SYS_delete_module, "rpmu", 0) : load_errno(self->module));
		sleep(5);
	}
	fds[0] = open_for(0, plain_attr());
	EXPECT_LT(0, count_of_a_loop(fds[0]));
	close(fds[0]);
	EXPECT_TRUE(set_turn(self->pmu, 4));
}

TEST_F(takeover, events_go_on_taking_turns_after_a_refused_load)
{
	int fds[24];

	for (int i = 0; i < ARRAY_SIZE(fds); i++) {
		struct perf_event_attr attr = plain_attr();

		attr.disabled = 0;
		fds[i] = syscall(SYS_perf_event_open, &attr, -1, first_cpu(self->pmu), -1, 0);
	}
	ASSERT_EQ(EBUSY, load_errno(self->module));
	for (int i = 0; i < ARRAY_SIZE(fds); i++) {
		struct event event = { .fd = fds[i] };
		__u64 before = event_count(&event);

		/* The harness ends a test whose turn never comes. */
		while (event_count(&event) == before)
			;
	}
}

TEST_HARNESS_MAIN
