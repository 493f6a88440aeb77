// SPDX-License-Identifier: GPL-2.0

//! Totals over all CPUs, which the guest reads through CPUID.
//!
//! Subleaf `n` of [`LEAF`] returns total `n` in EDX:EAX, and "PMUm" in EBX.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const LEAF: u32 = 0x4fff_0000;
/// The subleaf that writes out the profile, if one is being kept.
pub const FLUSH_PROFILE: u32 = 0x100;
/// The subleaf that sets a hostile option, from the `NAME=HEX` in the 48 bytes at RBX.
pub const SET_HOSTILITY: u32 = 0x101;
/// The subleaf that returns the misses of CPU 0's RBX hottest pages, and starts counting afresh.
pub const RANK_PAGES: u32 = 0x102;
/// The subleaf that empties this CPU's data caches.
pub const EMPTY_CACHES: u32 = 0x103;

#[derive(Clone, Copy)]
pub enum Total {
    Nmis,
    InstructionsInNmi,
    RegisterAccessesInNmi,
    LbrWipes,
    /// IBS op was started with a period too short for real hardware.
    ShortIbsPeriods,
    /// These two are of CPU 0, and are counted only while a profile is being kept.
    KernelInstructions,
    PmuAccesses,
    NmisRaised,
    LbrXsaves,
    /// These two are of user code on CPU 0, from the first [`RANK_PAGES`] on.
    NearMisses,
    FarMisses,
}

static TOTALS: [AtomicU64; 11] = [const { AtomicU64::new(0) }; 11];

impl Total {
    pub fn add(self, amount: u64) {
        TOTALS[self as usize].fetch_add(amount, Relaxed);
    }
}

pub fn cpuid(subleaf: u32) -> [u32; 4] {
    let total = TOTALS
        .get(subleaf as usize)
        .map_or(0, |total| total.load(Relaxed));
    [
        total as u32,
        u32::from_le_bytes(*b"PMUm"),
        0,
        (total >> 32) as u32,
    ]
}
