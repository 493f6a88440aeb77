/* SPDX-License-Identifier: GPL-2.0 */
/* What the machine under test offers, and the settings that tests change. */
#ifndef RPMU_MACHINE_H
#define RPMU_MACHINE_H

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

#define PMUS "/sys/bus/event_source/devices/"

/* Returns -1 if there is no such PMU. */
int pmu_type(const char *pmu);
bool pmu_has(const char *pmu, const char *file);
bool is_rpmu(const char *pmu);
__u32 ibs_caps(void);

/* The core PMU under test: $CORE_PMU, or else "cpu" or "cpu_core". */
const char *core_pmu(void);
/* The first of the PMUs that rpmu would drive: "ibs_op", or else that one. */
const char *main_pmu(void);
/* The first CPU that has @pmu, and that of core_pmu(). */
int first_cpu(const char *pmu);
#define core_cpu() first_cpu(core_pmu())
/* The current CPU's general counters. */
unsigned int general_counters(void);
/* Whether core_pmu() has four off-module response registers, and not two offcore ones. */
#define has_off_module_responses() pmu_has(core_pmu(), "format/offmodule_rsp")
#define is_arctic_wolf() (has_off_module_responses() && pmu_has(core_pmu(), "format/snoop_rsp"))
bool has_architectural_pebs(void);
/* Whether the built-in driver refuses vector registers on core_pmu(), though it has them. */
bool builtin_overlooks_vectors(void);
/* The config of one of core_pmu()'s named events, or 0. */
__u64 named_event(const char *name);

bool try_to_pin(int cpu);
void pin_to_cpu(int cpu);
/* Needs the msr module. */
bool try_read_msr(int cpu, __u32 msr, __u64 *value);
__u64 read_msr(int cpu, __u32 msr);
void write_msr(int cpu, __u32 msr, __u64 value);

/* Returns whether the file took the text. */
bool write_file(const char *path, const char *text);
/* Returns whether the shell command succeeded. */
bool shell(const char *command);

/* The installed rpmu.ko, for finit_module(). */
int open_module(void);

/* Sets kernel.perf_event_max_sample_rate. */
void limit_sample_rate(int rate);
void restore_sample_rate(void);
/* Takes on an ordinary user's rights, or gets root's back. */
void be_ordinary(bool ordinary);

/* Memory that outgrows the model's caches, with every page present. */
#define BIG_BUFFER (16UL << 20)
char *big_buffer(void);

#define SKIP_UNLESS(condition, why)			\
	do {						\
		if (!(condition))			\
			SKIP(exit(KSFT_SKIP), why);	\
	} while (0)

#define NEEDS_MODEL() SKIP_UNLESS(on_model(), "the exact answer holds only on the model")
#define NEEDS_INTEL() \
	SKIP_UNLESS(pmu_has(core_pmu(), "caps/branches"), "this is not an Intel CPU with an LBR")
#define NEEDS_RPMU(pmu) SKIP_UNLESS(is_rpmu(pmu), "the built-in driver differs here on purpose")

#endif
