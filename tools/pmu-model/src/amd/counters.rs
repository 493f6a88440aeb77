// SPDX-License-Identifier: GPL-2.0

//! AMD's six core counters, without the global control of later parts.

use crate::pmu::{bit, bits, only, Fault, Op, Signal};

const USER: u64 = bit(16);
const KERNEL: u64 = bit(17);
const INTERRUPT: u64 = bit(20);
const ENABLE: u64 = bit(22);
const GUEST_ONLY: u64 = bit(40);
const HOST_ONLY: u64 = bit(41);
const SELECT_BITS: u64 = bits(0, 18) | INTERRUPT | bits(22, 35) | GUEST_ONLY | HOST_ONLY;
const COUNT_BITS: u64 = bits(0, 47);

#[derive(Default)]
pub struct Counters {
    select: [u64; 6],
    count: [u64; 6],
    enabled: bool,
}

fn signal(select: u64) -> Option<Signal> {
    if select & ENABLE == 0 || select & (GUEST_ONLY | HOST_ONLY) == GUEST_ONLY {
        return None;
    }
    Some(match select & (bits(0, 7) | bits(32, 35)) {
        0x76 => Signal::Cycles,
        0xc0 | 0xc1 => Signal::Instructions,
        0xc2 => Signal::Branches,
        0xc3 => Signal::BranchMisses,
        0x60 => Signal::CacheReferences,
        0x64 => Signal::CacheMisses,
        _ => return None,
    })
}

impl Counters {
    fn register(&mut self, msr: u32) -> Result<(&mut u64, u64), Fault> {
        let (index, is_count) = match msr {
            0xc001_0000..=0xc001_0007 => (msr & 3, msr & 4 != 0),
            0xc001_0200..=0xc001_020b => ((msr >> 1) & 7, msr & 1 != 0),
            _ => return Err(Fault),
        };
        Ok(match is_count {
            true => (&mut self.count[index as usize], COUNT_BITS),
            false => (&mut self.select[index as usize], SELECT_BITS),
        })
    }

    pub fn read(&mut self, msr: u32) -> Result<u64, Fault> {
        Ok(*self.register(msr)?.0)
    }

    pub fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        let (register, defined) = self.register(msr)?;
        *register = only(defined, value)?;
        self.enabled = self.select.iter().any(|select| select & ENABLE != 0);
        Ok(())
    }

    pub fn rdpmc(&self, index: u32) -> Result<u64, Fault> {
        self.count.get(index as usize).copied().ok_or(Fault)
    }

    pub fn is_counting(&self) -> bool {
        self.enabled
    }

    /// Returns whether a counter overflowed and asks for an interrupt.
    pub fn observe(&mut self, op: &Op) -> bool {
        if !self.enabled {
            return false;
        }
        let mut interrupt = false;
        for (&select, count) in self.select.iter().zip(&mut self.count) {
            if select & if op.user { USER } else { KERNEL } != 0 {
                *count += signal(select).map_or(0, |signal| op.count(signal));
                interrupt |= *count > COUNT_BITS && select & INTERRUPT != 0;
                *count &= COUNT_BITS;
            }
        }
        interrupt
    }
}
