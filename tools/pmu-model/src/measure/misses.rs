// SPDX-License-Identifier: GPL-2.0

//! Where the loads of CPU 0's programs miss L3: the truth by which a tiering policy is judged.

use crate::{cpu::memory::Level, measure::totals::Total, pmu::Op};
use std::collections::HashMap;

/// The misses of each virtual page of 4 KiB.
#[derive(Default)]
pub struct MissMap(HashMap<u64, u64>);

impl MissMap {
    pub fn add(&mut self, op: &Op) {
        let Some(load) = op.load.filter(|_| op.user) else {
            return;
        };
        match load.level {
            Level::Dram => Total::NearMisses.add(1),
            Level::FarDram => Total::FarMisses.add(1),
            _ => return,
        }
        *self.0.entry(load.request.address >> 12).or_default() += 1;
    }

    /// The misses of the `pages` that had the most.
    pub fn best(self, pages: usize) -> u64 {
        let mut counts: Vec<u64> = self.0.into_values().collect();
        counts.sort_unstable();
        counts.iter().rev().take(pages).sum()
    }
}
