// SPDX-License-Identifier: GPL-2.0

//! How the op unit and the memory profiler pick an instruction. Their control registers agree on it.

use crate::{
    cpu::memory::Level,
    pmu::{bit, bits, Op},
};

pub const L3_MISS_ONLY: u64 = bit(16);
pub const ENABLE: u64 = bit(17);
pub const VALID: u64 = bit(18);
pub const COUNT_OPS: u64 = bit(19);
const LATENCY_FILTER: u64 = bit(63);

/// Of the second control register.
pub const DISABLE: u64 = bit(0);

pub struct Tagger {
    pub control: u64,
    pub control2: u64,
    pub count: u64,
    random: fastrand::Rng,
}

impl Tagger {
    pub fn new(seed: u64) -> Self {
        Self {
            control: 0,
            control2: 0,
            count: 0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn period(&self) -> u64 {
        ((self.control & bits(0, 15)) << 4) | self.control & bits(20, 26)
    }

    pub fn is_counting(&self) -> bool {
        self.control & (ENABLE | VALID) == ENABLE
            && self.control2 & DISABLE == 0
            && self.period() != 0
    }

    /// Counts `op`, and returns whether it ends a period.
    pub fn tags(&mut self, op: &Op) -> bool {
        if !self.is_counting() {
            return false;
        }
        self.count += if self.control & COUNT_OPS != 0 {
            1
        } else {
            op.cycles
        };
        if self.count < self.period() {
            return false;
        }
        self.count = self.random.u64(1..=127);
        true
    }

    /// Whether `op` passes the filters for L3 misses and for latency.
    pub fn is_slow_enough(&self, op: &Op) -> bool {
        let threshold = (((self.control >> 59) & 0xf) + 1) * 128;
        (self.control & L3_MISS_ONLY == 0
            || op.load.or(op.store).is_some_and(|a| a.level > Level::L3))
            && (self.control & LATENCY_FILTER == 0
                || op.load.is_some_and(|a| a.miss_latency() > threshold))
    }
}
