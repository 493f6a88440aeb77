/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The allocator that gives every PMU register one owner.
 *
 * A claim covers a register on every CPU, and under every address that it has. Names of owners
 * and groups are 1 to 31 printable characters with no space, and are copied. Each function may
 * sleep, and changes nothing if it fails.
 */
#ifndef _RPMU_MSR_H
#define _RPMU_MSR_H

#include <linux/compiler_attributes.h>
#include <linux/types.h>

/**
 * struct rpmu_msr_range - adjacent model-specific registers
 * @first: the address of the first
 * @count: how many there are, from 1 to 4096; they must not wrap
 */
struct rpmu_msr_range {
	u32 first;
	u32 count;
};

/**
 * rpmu_msr_claim() - become the owner of registers
 * @owner: the name for the log and debugfs, usually KBUILD_MODNAME
 * @ranges: the registers
 * @count: the number of @ranges
 *
 * A claim on a general counter also takes the kernel's reserve_perfctr_nmi() or
 * reserve_evntsel_nmi() reservation. Release every claim before your module goes.
 *
 * Context: Process context. May sleep.
 * Return: 0; -EBUSY if a register has an owner, even @owner, which the log names; -ENOENT if one
 * is in no group; -EINVAL for a bad name or range, or none; or -ENOMEM.
 */
int __must_check rpmu_msr_claim(const char *owner, const struct rpmu_msr_range *ranges,
				unsigned int count);

/**
 * rpmu_msr_release() - give up registers
 * @owner: the name that they were claimed under
 * @ranges: the registers, which may be part of a claim or of several
 * @count: the number of @ranges
 *
 * The registers of a driver in Rust cannot be released here, even under its name.
 *
 * Context: Process context. May sleep.
 * Return: 0; -EPERM if a register is not @owner's; -ENOENT if one is in no group; -EINVAL for a
 * bad name or range, or none; or -ENOMEM.
 */
int rpmu_msr_release(const char *owner, const struct rpmu_msr_range *ranges, unsigned int count);

/**
 * rpmu_msr_claim_group() - become the owner of a whole group
 * @owner: the name for the log and debugfs
 * @group: its name, as in /sys/kernel/debug/rpmu/msr_owners
 *
 * Context: Process context. May sleep.
 * Return: As for rpmu_msr_claim(), with -ENOENT if this machine has no such group.
 */
int __must_check rpmu_msr_claim_group(const char *owner, const char *group);

/**
 * rpmu_msr_release_group() - give up a whole group
 * @owner: the name that it was claimed under
 * @group: its name
 *
 * Context: Process context. May sleep.
 * Return: As for rpmu_msr_release(), with -ENOENT if this machine has no such group.
 */
int rpmu_msr_release_group(const char *owner, const char *group);

/**
 * rpmu_msr_add_group() - make more registers known
 * @group: a new name for them
 * @ranges: the registers, at any addresses
 * @count: the number of @ranges
 *
 * The group has no owner, and stays until rpmu is unloaded. So a module that can be loaded twice
 * calls this only if rpmu_msr_claim_group() gives -ENOENT.
 *
 * Context: Process context. May sleep.
 * Return: 0; -EEXIST if the name or a register is already known, or @ranges overlap; -EINVAL for
 * a bad name or range, or none; or -ENOMEM.
 */
int __must_check rpmu_msr_add_group(const char *group, const struct rpmu_msr_range *ranges,
				    unsigned int count);

#endif
