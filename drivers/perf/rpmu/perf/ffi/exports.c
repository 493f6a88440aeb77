// SPDX-License-Identifier: GPL-2.0
/* What other modules can link to. */

#include <linux/export.h>
#include <rpmu/msr.h>

EXPORT_SYMBOL_GPL(rpmu_msr_claim);
EXPORT_SYMBOL_GPL(rpmu_msr_release);
EXPORT_SYMBOL_GPL(rpmu_msr_claim_group);
EXPORT_SYMBOL_GPL(rpmu_msr_release_group);
EXPORT_SYMBOL_GPL(rpmu_msr_add_group);

/*
 * Generic and inline Rust code is compiled into the module that uses it, and can call anything in
 * our crates and helpers. Kbuild lists those symbols. EXPORT_SYMBOL_NS_GPL() would not do, for
 * only some kernels want its namespace in quotes.
 */
#define EXPORT_TO_RUST(symbol)	\
	extern int symbol;	\
	__EXPORT_SYMBOL(symbol, "GPL", "RPMU_RUST")

#include "exports_generated.h"
