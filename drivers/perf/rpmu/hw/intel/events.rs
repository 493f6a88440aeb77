// SPDX-License-Identifier: GPL-2.0

//! The architectural events. A code is a unit mask above an event number.

use super::Intel;
use core::ffi::CStr;

/// One of perf's generic hardware events.
pub(super) struct Generic {
    /// Its name in sysfs.
    pub(super) name: &'static CStr,
    /// Its code.
    pub(super) code: u16,
    /// Its `PERF_COUNT_HW_*` number.
    pub(super) id: u64,
    /// Its bit in CPUID's list of absent events.
    cpuid_bit: u32,
    /// A cautious guess at how many happen in a second, from which frequency mode sets out.
    pub(super) rate: u64,
}

/// The number of `PERF_COUNT_HW_*` events.
pub(super) const GENERIC_IDS: u64 = 10;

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
pub(super) const GENERIC: [Generic; 8] = [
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
    /// Whether the processor can count it.
    pub(super) fn is_present(&self, intel: &Intel) -> bool {
        intel.cpuid.absent_events.wrapping_shr(self.cpuid_bit) & 1 == 0
    }
}
