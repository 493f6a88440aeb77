// SPDX-License-Identifier: GPL-2.0
/*
 * Calls to unexported functions that rpmu can do without. symbols.rs links each before its first
 * use. Most have their prototypes in a header that is private to the kernel.
 */

#include "compat.h"
#include "linked_call.h"

#define OPTIONAL(type, fn, parameters, ...)			\
	static void link_##fn(void *address);			\
	DEFINE_LINKED_CALL(fn)					\
	type rpmu_##fn parameters				\
	{							\
		return static_call(rpmu_##fn)(__VA_ARGS__);	\
	}

OPTIONAL(int, kallsyms_on_each_match_symbol, (rpmu_match_fn found, const char *name, void *data),
	 found, name, data)
OPTIONAL(void, lockup_detector_reconfigure, (void))
OPTIONAL(int, x86_reserve_hardware, (void))
OPTIONAL(void, x86_release_hardware, (void))
OPTIONAL(int, x86_add_exclusive, (unsigned int what), what)
OPTIONAL(void, x86_del_exclusive, (unsigned int what), what)
OPTIONAL(void, perf_clear_dirty_counters, (void))
OPTIONAL(void, intel_pt_interrupt, (void))
OPTIONAL(int, intel_bts_interrupt, (void))
OPTIONAL(void, intel_bts_disable_local, (void))
OPTIONAL(void, intel_bts_enable_local, (void))

static const struct rpmu_unexported functions[] = {
	LINKED_CALL(kallsyms_on_each_match_symbol),
	LINKED_CALL(lockup_detector_reconfigure),
	LINKED_CALL(x86_reserve_hardware),
	LINKED_CALL(x86_release_hardware),
	LINKED_CALL(x86_add_exclusive),
	LINKED_CALL(x86_del_exclusive),
	LINKED_CALL(perf_clear_dirty_counters),
	LINKED_CALL(intel_pt_interrupt),
	LINKED_CALL(intel_bts_interrupt),
	LINKED_CALL(intel_bts_disable_local),
	LINKED_CALL(intel_bts_enable_local),
};

const struct rpmu_unexported *rpmu_optional(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (!strcmp(functions[i].name, name))
			return &functions[i];
	}
	return NULL;
}
