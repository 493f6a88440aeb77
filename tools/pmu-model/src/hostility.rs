// SPDX-License-Identifier: GPL-2.0

//! Hostile hardware. Each fault has a value, which is often a seed; zero is off.
//!
//! They are options, and the guest can also set them as it runs, so that one boot tests many.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

#[derive(Clone, Copy)]
pub enum Hostility {
    LateNmis,
    SpuriousNmis,
    StuckStatus,
    FaultingMsr,
    IbsControl,
    ScrambledCpuid,
    MalformedPebs,
}

const NAMES: [&str; 7] = [
    "late-nmis",
    "spurious-nmis",
    "stuck-status",
    "faulting-msr",
    "ibs-control",
    "scrambled-cpuid",
    "malformed-pebs",
];

static VALUES: [AtomicU64; NAMES.len()] = [const { AtomicU64::new(0) }; NAMES.len()];
static DRAWS: AtomicU64 = AtomicU64::new(0);

/// Returns whether there is such a fault.
pub fn set(name: &str, value: u64) -> bool {
    DRAWS.store(0, Relaxed);
    let index = NAMES.iter().position(|known| *known == name);
    index
        .inspect(|&index| VALUES[index].store(value, Relaxed))
        .is_some()
}

impl Hostility {
    pub fn value(self) -> Option<u64> {
        Some(VALUES[self as usize].load(Relaxed)).filter(|&value| value != 0)
    }

    /// The same dice for the same `occasion`.
    pub fn dice_for(self, occasion: u64) -> Option<fastrand::Rng> {
        let seed = fastrand::Rng::with_seed(self.value()?).u64(..);
        Some(fastrand::Rng::with_seed(seed ^ occasion))
    }

    /// New dice each time.
    pub fn dice(self) -> Option<fastrand::Rng> {
        self.value()?;
        self.dice_for(DRAWS.fetch_add(1, Relaxed))
    }
}

/// Flips a few bits of a leaf that describes the PMU, and leaves the PMU as it is.
pub fn scramble_cpuid(leaf: u32, subleaf: u32, values: &mut [u32; 4]) {
    let (registers, bits, flips) = match leaf {
        0xa | 0x1c | 0x23 => (4, 32, 0..=1),
        0x8000_001b => (1, 20, 1..=2),
        _ => return,
    };
    let occasion = (u64::from(leaf) << 32) | u64::from(subleaf);
    if let Some(mut dice) = Hostility::ScrambledCpuid.dice_for(occasion) {
        for _ in 0..dice.u32(flips) {
            values[dice.usize(..registers)] ^= 1 << dice.u32(..bits);
        }
    }
}

/// Spoils the size, the groups or some other word of one PEBS record in four.
pub fn spoil_record(record: &mut [u64]) {
    let Some(mut dice) = Hostility::MalformedPebs.dice() else {
        return;
    };
    match dice.u32(..16) {
        0 => record[0] = 0,
        1 => record[0] = dice.u64(..),
        2 => record[0] ^= 1 << dice.u32(..64),
        3 => record[dice.usize(..4)] = dice.u64(..),
        _ => {}
    }
}
