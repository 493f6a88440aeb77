// SPDX-License-Identifier: GPL-2.0

//! Registers that have several addresses, and those that the kernel's older allocator tracks.

// Runs only as claims are made, on constants that cannot overflow.
#![allow(clippy::arithmetic_side_effects)]

use crate::{amd::regs as amd, intel::regs as intel};

/// An array of registers: the address of the first, and the distance from one to the next.
type Array = (u32, u32);

const INTEL_COUNTS: Array = (intel::IA32_PMC0, 1);
const INTEL_SELECTS: Array = (intel::IA32_PERFEVTSEL0, 1);
const AMD_COUNTS: Array = (amd::EXT_PERF_CTR0, amd::EXT_STRIDE);
const AMD_SELECTS: Array = (amd::EXT_PERF_EVT_SEL0, amd::EXT_STRIDE);

/// Each row is a number of registers, and the arrays that are all names for them.
const ALIASED: [(u32, &[Array]); 5] = [
    (
        intel::LEGACY_COUNTERS,
        &[
            INTEL_COUNTS,
            (intel::IA32_A_PMC0, 1),
            (intel::IA32_PMC_GP0_CTR, intel::V6_STRIDE),
        ],
    ),
    (
        intel::LEGACY_COUNTERS,
        &[
            INTEL_SELECTS,
            (intel::IA32_PMC_GP0_CTR + intel::CFG_A, intel::V6_STRIDE),
        ],
    ),
    (
        16,
        &[
            (intel::IA32_FIXED_CTR0, 1),
            (intel::IA32_PMC_FX0_CTR, intel::V6_STRIDE),
        ],
    ),
    (
        amd::LEGACY_COUNTERS,
        &[(amd::PERF_EVT_SEL0, 1), AMD_SELECTS],
    ),
    (amd::LEGACY_COUNTERS, &[(amd::PERF_CTR0, 1), AMD_COUNTS]),
];

fn element((first, stride): Array, index: u32) -> u32 {
    first + index * stride
}

/// Every address that the register at `address` has on some processor, if it has several.
pub fn aliases(address: u32) -> impl Iterator<Item = u32> {
    let mut found = (0, &[][..]);
    for (len, arrays) in ALIASED {
        for &array in arrays {
            if let Some(index) = (0..len).find(|&index| element(array, index) == address) {
                found = (index, arrays);
            }
        }
    }
    let (index, arrays) = found;
    arrays.iter().map(move |&array| element(array, index))
}

/// One of the kernel's two older reservation bitmaps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Legacy {
    /// `reserve_perfctr_nmi()`.
    Counter,
    /// `reserve_evntsel_nmi()`.
    Select,
}

/// The registers that the kernel tracks in those. Aliases share a bit there, so each register is
/// listed under one address.
pub fn legacy() -> impl Iterator<Item = (u32, Legacy)> + Clone {
    let pairs = |len, counts, selects| {
        (0..len).flat_map(move |index| {
            [
                (element(counts, index), Legacy::Counter),
                (element(selects, index), Legacy::Select),
            ]
        })
    };
    pairs(intel::LEGACY_COUNTERS, INTEL_COUNTS, INTEL_SELECTS).chain(pairs(
        amd::EXT_COUNTERS,
        AMD_COUNTS,
        AMD_SELECTS,
    ))
}
