/* SPDX-License-Identifier: GPL-2.0 */
/* The guest's view of the model's totals; see src/totals.rs. */
#ifndef PMU_MODEL_TOTALS_H
#define PMU_MODEL_TOTALS_H

#include <cpuid.h>
#include <linux/types.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#define MODEL_LEAF 0x4fff0000

enum model_total {
	TOTAL_NMIS,
	TOTAL_INSTRUCTIONS_IN_NMI,
	TOTAL_REGISTER_ACCESSES_IN_NMI,
	TOTAL_LBR_WIPES,
	TOTAL_SHORT_IBS_PERIODS,
	/* These two are of CPU 0, and are counted only while a profile is being kept. */
	TOTAL_KERNEL_INSTRUCTIONS,
	TOTAL_PMU_ACCESSES,
	TOTAL_NMIS_RAISED,
	TOTAL_LBR_XSAVES,
	/* These two are of user code on CPU 0, from the first model_rank_pages() on. */
	TOTAL_NEAR_MISSES,
	TOTAL_FAR_MISSES,
	/* Not a total: asking for it writes out the profile. */
	TOTAL_FLUSH_PROFILE = 0x100,
	/* Nor is this: it empties the data caches of the CPU that asks. */
	TOTAL_EMPTY_CACHES = 0x103,
};

static inline bool on_model(void)
{
	unsigned int eax, ebx, ecx, edx;

	__cpuid_count(MODEL_LEAF, 0, eax, ebx, ecx, edx);
	return !memcmp(&ebx, "PMUm", sizeof(ebx));
}

static inline __u64 model_total(enum model_total total)
{
	unsigned int eax, ebx, ecx, edx;

	if (!on_model())
		return 0;
	__cpuid_count(MODEL_LEAF, total, eax, ebx, ecx, edx);
	return (__u64)edx << 32 | eax;
}

/* On CPU 0: returns the misses of its hottest @pages since the last call. */
static inline __u64 model_rank_pages(unsigned long pages)
{
	unsigned long eax = MODEL_LEAF, ecx = 0x102, edx;

	asm volatile("cpuid" : "+a"(eax), "+b"(pages), "+c"(ecx), "=d"(edx));
	return edx << 32 | eax;
}

/* Sets one of the options of src/hostility.rs. */
static inline void model_misbehave(const char *setting)
{
	char text[48] __attribute__((aligned(64))) = {};
	unsigned long eax = MODEL_LEAF, ebx = (unsigned long)text, ecx = 0x101;

	snprintf(text, sizeof(text), "%s", setting);
	asm volatile("cpuid" : "+a"(eax), "+b"(ebx), "+c"(ecx) : : "rdx", "memory");
}

#endif
