// SPDX-License-Identifier: GPL-2.0

//! Zen 6's IBS memory profiler, with only the registers and bits that AMD's patches for Linux name.
//!
//! They do not say how it picks an access. Here it picks an instruction as the op unit does, and
//! passes over one that is no load or store.

use crate::{
    cpu::memory::{Access, Level},
    pmu::{bit, bits, only, when, Fault, Op},
};

const L3_MISS_ONLY: u64 = bit(16);
const ENABLE: u64 = bit(17);
const VALID: u64 = bit(18);
const COUNT_OPS: u64 = bit(19);
const LATENCY_FILTER: u64 = bit(63);

const DISABLE: u64 = bit(0);
const EXCLUDE_USER: u64 = bit(1);
const EXCLUDE_KERNEL: u64 = bit(2);

pub struct MemoryProfiler {
    control: u64,
    control2: u64,
    count: u64,
    /// Data 2, data 3, and the linear and the physical address.
    report: [u64; 4],
    random: fastrand::Rng,
}

impl MemoryProfiler {
    pub fn new(seed: u64) -> Self {
        Self {
            control: 0,
            control2: 0,
            count: 0,
            report: [0; 4],
            random: fastrand::Rng::with_seed(!seed),
        }
    }

    fn period(&self) -> u64 {
        ((self.control & bits(0, 15)) << 4) | self.control & bits(20, 26)
    }

    pub fn is_counting(&self) -> bool {
        self.control & (ENABLE | VALID) == ENABLE && self.control2 & DISABLE == 0
    }

    pub fn read(&self, msr: u32) -> Result<u64, Fault> {
        match msr as usize & 7 {
            0 => Ok(self.control),
            1 => Ok(self.control2),
            number => self.report.get(number - 2).copied().ok_or(Fault),
        }
    }

    pub fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        match msr & 7 {
            0 => (self.control, self.count) = (only(bits(0, 26) | bits(59, 63), value)?, 0),
            1 => self.control2 = only(bits(0, 2), value)?,
            _ => return Err(Fault),
        }
        Ok(())
    }

    /// Returns whether `op` became a sample.
    pub fn observe(&mut self, op: &Op) -> bool {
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
        let Some(access) = op.load.or(op.store).filter(|access| self.keeps(op, access)) else {
            return false;
        };
        let source = match access.level {
            Level::L3 => 1,
            Level::Dram => 3,
            Level::FarDram => 7 | bit(4),
            Level::L1 | Level::L2 | Level::Io => 0,
        };
        let data3 = when(op.load.is_some(), bit(0))
            | when(op.store.is_some(), bit(1))
            | when(access.level > Level::L1, bit(7))
            | bit(17)
            | when(access.physical.is_some(), bit(18))
            | when(access.level > Level::L2, bit(20));
        let physical = access.physical.unwrap_or(self.report[3]);
        self.report = [source, data3, access.request.address, physical];
        self.control |= VALID;
        true
    }

    #[cold]
    fn keeps(&self, op: &Op, access: &Access) -> bool {
        let excluded = if op.user {
            EXCLUDE_USER
        } else {
            EXCLUDE_KERNEL
        };
        let threshold = (((self.control >> 59) & 0xf) + 1) * 128;
        self.control2 & excluded == 0
            && (self.control & L3_MISS_ONLY == 0 || access.level > Level::L3)
            && (self.control & LATENCY_FILTER == 0
                || op.load.is_some_and(|load| load.miss_latency() > threshold))
    }
}
