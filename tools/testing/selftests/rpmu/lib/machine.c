// SPDX-License-Identifier: GPL-2.0
#include <cpuid.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"

#define MAX_RATE "/proc/sys/kernel/perf_event_max_sample_rate"
#define MAX_PERCENT "/proc/sys/kernel/perf_cpu_time_max_percent"
#define NOBODY 65534

static int read_number(const char *path)
{
	FILE *file = fopen(path, "r");
	int number;

	if (!file)
		return -1;
	if (fscanf(file, "%d", &number) != 1)
		number = -1;
	fclose(file);
	return number;
}

bool write_file(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY);
	bool done = fd >= 0 && write(fd, text, strlen(text)) == (ssize_t)strlen(text);

	close(fd);
	return done;
}

static void write_number(const char *path, int number)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", number);
	if (!write_file(path, text))
		err(1, "%s", path);
}

bool shell(const char *command)
{
	return system(command) == 0;
}

int open_module(void)
{
	FILE *modinfo = popen("modinfo -n rpmu", "r");
	char path[256];
	int fd;

	if (!modinfo || fscanf(modinfo, "%255s", path) != 1)
		errx(1, "rpmu is not installed");
	pclose(modinfo);
	fd = open(path, O_RDONLY);
	if (fd < 0)
		err(1, "%s", path);
	return fd;
}

static const char *pmu_path(const char *pmu, const char *file)
{
	static char path[128];

	snprintf(path, sizeof(path), PMUS "%s/%s", pmu, file);
	return path;
}

int pmu_type(const char *pmu)
{
	return read_number(pmu_path(pmu, "type"));
}

bool pmu_has(const char *pmu, const char *file)
{
	return !access(pmu_path(pmu, file), F_OK);
}

bool is_rpmu(const char *pmu)
{
	return pmu_has(pmu, "caps/driver");
}

__u32 ibs_caps(void)
{
	unsigned int eax, unused;

	return __get_cpuid(0x8000001b, &eax, &unused, &unused, &unused) ? eax : 0;
}

const char *core_pmu(void)
{
	return getenv("CORE_PMU") ?: pmu_type("cpu_core") < 0 ? "cpu" : "cpu_core";
}

const char *main_pmu(void)
{
	return pmu_type("ibs_op") >= 0 ? "ibs_op" : core_pmu();
}

int first_cpu(const char *pmu)
{
	return pmu_has(pmu, "cpus") ? read_number(pmu_path(pmu, "cpus")) : 0;
}

bool has_architectural_pebs(void)
{
	unsigned int subleaves, unused;

	/* Subleaf 4 describes it. */
	return __get_cpuid_count(0x23, 0, &subleaves, &unused, &unused, &unused) && subleaves & 0x10;
}

bool builtin_overlooks_vectors(void)
{
	return !strcmp(core_pmu(), "cpu_core") && has_architectural_pebs();
}

unsigned int general_counters(void)
{
	unsigned int eax, unused;

	if (__get_cpuid_count(0x23, 1, &eax, &unused, &unused, &unused) && eax)
		return __builtin_popcount(eax);
	return __get_cpuid(0xa, &eax, &unused, &unused, &unused) ? eax >> 8 & 0xff : 0;
}

__u64 named_event(const char *name)
{
	unsigned int event = 0, umask = 0;
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "events/%s", name);
	file = fopen(pmu_path(core_pmu(), path), "r");
	if (!file)
		return 0;
	if (fscanf(file, "event=%x,umask=%x", &event, &umask) < 1)
		errx(1, "cannot parse %s", path);
	fclose(file);
	return umask << 8 | event;
}

bool try_to_pin(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	return !sched_setaffinity(0, sizeof(set), &set);
}

void pin_to_cpu(int cpu)
{
	if (!try_to_pin(cpu))
		err(1, "sched_setaffinity");
}

static int open_msrs(int cpu)
{
	char path[32];

	snprintf(path, sizeof(path), "/dev/cpu/%d/msr", cpu);
	if (access(path, F_OK) && !shell("modprobe msr allow_writes=on"))
		errx(1, "no msr module");
	return open(path, O_RDWR);
}

bool try_read_msr(int cpu, __u32 msr, __u64 *value)
{
	int fd = open_msrs(cpu);
	bool done = pread(fd, value, sizeof(*value), msr) == sizeof(*value);

	close(fd);
	return done;
}

__u64 read_msr(int cpu, __u32 msr)
{
	__u64 value;

	if (!try_read_msr(cpu, msr, &value))
		errx(1, "cannot read MSR %#x", msr);
	return value;
}

void write_msr(int cpu, __u32 msr, __u64 value)
{
	int fd = open_msrs(cpu);

	if (pwrite(fd, &value, sizeof(value), msr) != sizeof(value))
		err(1, "wrmsr %#x", msr);
	close(fd);
}

static int old_rate;

/* The rate cannot be changed while the kernel's own tuning of it is off. */
static void set_sample_rate(int rate)
{
	int percent = read_number(MAX_PERCENT);

	write_number(MAX_PERCENT, 25);
	write_number(MAX_RATE, rate);
	write_number(MAX_PERCENT, percent);
}

void restore_sample_rate(void)
{
	if (old_rate)
		set_sample_rate(old_rate);
}

void limit_sample_rate(int rate)
{
	old_rate = read_number(MAX_RATE);
	set_sample_rate(rate);
}

void be_ordinary(bool ordinary)
{
	static const char path[] = "/proc/sys/kernel/perf_event_paranoid";
	static int paranoia;

	if (ordinary) {
		/* Debian's default shuts ordinary users out altogether. */
		paranoia = read_number(path);
		write_number(path, 2);
	}
	if (seteuid(ordinary ? NOBODY : 0))
		err(1, "seteuid");
	if (!ordinary)
		write_number(path, paranoia);
}

char *big_buffer(void)
{
	char *buffer = mmap(NULL, BIG_BUFFER, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (buffer == MAP_FAILED)
		err(1, "mmap");
	return buffer;
}
