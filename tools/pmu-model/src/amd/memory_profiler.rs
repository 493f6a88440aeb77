// SPDX-License-Identifier: GPL-2.0

//! Zen 6's IBS memory profiler, with only the registers and bits that AMD's patches for Linux name.
//!
//! They do not say how it picks an access. Here it picks an instruction as the op unit does, and
//! passes over one that is no load or store.

use super::tagging::{Tagger, VALID};
use crate::{
    cpu::memory::Level,
    pmu::{bit, bits, only, when, Fault, Op},
};

const EXCLUDE_USER: u64 = bit(1);
const EXCLUDE_KERNEL: u64 = bit(2);

pub struct MemoryProfiler {
    tagger: Tagger,
    /// Data 2, data 3, and the linear and the physical address.
    report: [u64; 4],
}

impl MemoryProfiler {
    pub fn new(seed: u64) -> Self {
        Self {
            tagger: Tagger::new(!seed),
            report: [0; 4],
        }
    }

    pub fn is_counting(&self) -> bool {
        self.tagger.is_counting()
    }

    pub fn read(&self, msr: u32) -> Result<u64, Fault> {
        match msr as usize & 7 {
            0 => Ok(self.tagger.control),
            1 => Ok(self.tagger.control2),
            number => self.report.get(number - 2).copied().ok_or(Fault),
        }
    }

    pub fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        match msr & 7 {
            0 => {
                self.tagger.control = only(bits(0, 26) | bits(59, 63), value)?;
                self.tagger.count = 0;
            }
            1 => self.tagger.control2 = only(bits(0, 2), value)?,
            _ => return Err(Fault),
        }
        Ok(())
    }

    /// Returns whether `op` became a sample.
    pub fn observe(&mut self, op: &Op) -> bool {
        if !self.tagger.tags(op) {
            return false;
        }
        let Some(access) = op.load.or(op.store).filter(|_| self.keeps(op)) else {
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
        self.tagger.control |= VALID;
        true
    }

    #[cold]
    fn keeps(&self, op: &Op) -> bool {
        let excluded = if op.user {
            EXCLUDE_USER
        } else {
            EXCLUDE_KERNEL
        };
        self.tagger.control2 & excluded == 0 && self.tagger.is_slow_enough(op)
    }
}
