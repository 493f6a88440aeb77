// SPDX-License-Identifier: GPL-2.0

//! The architectural events.
//!
//! Their codes and CPUID bits are those of the table of pre-defined architectural events in Intel's
//! manual, and agree with Linux's `arch/x86/events/intel/core.c`.

use core::ffi::CStr;

/// One of perf's generic hardware events.
pub(crate) struct Generic {
    /// Its name in sysfs.
    pub(crate) name: &'static CStr,
    /// Its code.
    pub(crate) code: u16,
    /// Its `PERF_COUNT_HW_*` number.
    pub(crate) id: u64,
    /// Its bit in CPUID's list of absent events.
    cpuid_bit: u32,
    /// A cautious guess at how many happen in a second, from which frequency mode sets out.
    pub(crate) rate: u64,
}

/// The number of `PERF_COUNT_HW_*` events.
pub(crate) const GENERIC_IDS: u64 = 10;

const fn generic(
    id: u64,
    name: &'static CStr,
    code: u16,
    cpuid_bit: u32,
    millions: u64,
) -> Generic {
    Generic {
        name,
        code,
        id,
        cpuid_bit,
        rate: millions.wrapping_mul(1_000_000),
    }
}

/// The generic events that have an architectural code.
pub(crate) const GENERIC: [Generic; 8] = [
    generic(0, c"cpu-cycles", 0x003c, 0, 500),
    generic(1, c"instructions", 0x00c0, 1, 500),
    generic(2, c"cache-references", 0x4f2e, 3, 25),
    generic(3, c"cache-misses", 0x412e, 4, 25),
    generic(4, c"branch-instructions", 0x00c4, 5, 125),
    generic(5, c"branch-misses", 0x00c5, 6, 5),
    generic(6, c"bus-cycles", 0x013c, 2, 500),
    generic(9, c"ref-cycles", 0x013c, 2, 500),
];

impl Generic {
    /// Whether the processor can count it, given CPUID's bitmap.
    pub(crate) fn is_present(&self, absent_events: u32) -> bool {
        absent_events.wrapping_shr(self.cpuid_bit) & 1 == 0
    }
}
