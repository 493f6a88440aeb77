/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Loops whose every instruction is known. Each runs @laps times; @laps must not be 0.
 * The constants after each are addresses within it.
 */
#ifndef RPMU_LOOPS_H
#define RPMU_LOOPS_H

#include <stddef.h>

#define CACHE_LINE 64

/*
 * Both load one word a lap from @buffer, whose @size is a power of two. They are the same
 * code under two names: give one a buffer far larger than the caches, the other a small one.
 */
void missing_loop(unsigned long laps, const void *buffer, size_t size);
void hitting_loop(unsigned long laps, const void *buffer, size_t size);
extern const unsigned long missing_load, missing_loop_end, hitting_load, hitting_loop_end;

/*
 * Five taken branches a lap. Before each come these accesses to @word:
 *
 *	after_1_load	1 load			direct jump
 *	after_2_loads	2 loads, 1 store	direct jump
 *	after_5_loads	5 loads			direct jump
 *	after_2_stores	2 stores		indirect jump
 *	lap_end		nothing			conditional
 */
void counted_loop(unsigned long laps, unsigned long *word);
extern const unsigned long after_1_load, after_2_loads, after_5_loads, after_2_stores, lap_end;
#define COUNTED_LOOP_INSTRUCTIONS	17
#define COUNTED_LOOP_BRANCHES		5
#define COUNTED_LOOP_LOADS		8
#define COUNTED_LOOP_STORES		3

/* A direct call, an indirect call and their returns. */
void calling_loop(unsigned long laps);
extern const unsigned long direct_call, indirect_call, leaf_return;

/* One branch that goes either way at random, then two that are never taken. */
void guessing_loop(unsigned long laps);

#endif
