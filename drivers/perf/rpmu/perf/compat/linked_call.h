/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Calls to functions that the kernel does not export, once we have found their addresses.
 *
 * These are static calls because the kernel removes ENDBR from functions whose address it never
 * takes, so that a call through a pointer would fault under IBT.
 */
#ifndef _RPMU_LINKED_CALL_H
#define _RPMU_LINKED_CALL_H

#include <linux/static_call.h>

#define DEFINE_LINKED_CALL(fn)						\
	DEFINE_STATIC_CALL_NULL(rpmu_##fn, rpmu_##fn);			\
	static void link_##fn(void *address)				\
	{								\
		static_call_update(rpmu_##fn, (typeof(rpmu_##fn) *)address); \
	}

/* A struct rpmu_unexported. */
#define LINKED_CALL(fn) { .name = #fn, .link = link_##fn }

#endif
