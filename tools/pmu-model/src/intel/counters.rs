// SPDX-License-Identifier: GPL-2.0

//! The general and fixed counters, and the controls that enable them.

use super::{Core, Part};
use crate::pmu::{bit, bits, only, when, Fault, Op, Signal};
use std::collections::BTreeMap;

const USER: u64 = bit(16);
const KERNEL: u64 = bit(17);
const INTERRUPT: u64 = bit(20);
const ENABLE: u64 = bit(22);
const LOG: u64 = bit(35);
const SELECT_BITS: u64 = bits(0, 20) | bits(22, 31);
const COUNT_BITS: u64 = bits(0, 47);

/// Counters are numbered as in the global registers.
const FIRST_FIXED: usize = 32;
const FIXED_SIGNALS: [Signal; 4] = [
    Signal::Instructions,
    Signal::Cycles,
    Signal::Cycles,
    Signal::Cycles,
];

/// Any other event is legal and never happens. Edge, invert and the counter mask do nothing.
fn plain_signal(code: u16) -> Option<Signal> {
    Some(match code {
        0x003c | 0x013c => Signal::Cycles,
        0x00c0 => Signal::Instructions,
        0x00c4 => Signal::Branches,
        0x00c5 => Signal::BranchMisses,
        0x4f2e => Signal::CacheReferences,
        0x412e => Signal::CacheMisses,
        0x81d0 => Signal::Loads,
        0x82d0 => Signal::Stores,
        _ => return None,
    })
}

struct Enabled {
    index: usize,
    signal: Signal,
    interrupt: bool,
    log: bool,
}

#[derive(Default)]
pub struct Overflow {
    pub counters: u64,
    pub interrupt: bool,
}

pub struct Counters {
    part: Part,
    count: [u64; 64],
    select: [u64; FIRST_FIXED],
    extra: BTreeMap<u32, u64>,
    fixed_control: u64,
    global_control: u64,
    /// What counts in kernel mode and in user mode, worked out from the controls above.
    enabled: [Vec<Enabled>; 2],
}

impl Counters {
    pub fn new(part: Part) -> Self {
        Self {
            part,
            count: [0; 64],
            select: [0; FIRST_FIXED],
            extra: part
                .core
                .extra_registers()
                .iter()
                .map(|&msr| (msr, 0))
                .collect(),
            fixed_control: 0,
            global_control: bit(part.general_counters) - 1,
            enabled: Default::default(),
        }
    }

    pub fn present(&self) -> u64 {
        (bit(self.part.general_counters) - 1) | ((bit(self.part.fixed_counters) - 1) << FIRST_FIXED)
    }

    fn general(&self, number: u32) -> Result<usize, Fault> {
        (number < self.part.general_counters)
            .then_some(number as usize)
            .ok_or(Fault)
    }

    fn fixed(&self, number: u32) -> Result<usize, Fault> {
        (number < self.part.fixed_counters)
            .then_some(FIRST_FIXED + number as usize)
            .ok_or(Fault)
    }

    /// A register, with the bits that it defines.
    fn register(&mut self, msr: u32) -> Result<(&mut u64, u64), Fault> {
        Ok(match msr {
            0xc1..=0xcc => (&mut self.count[self.general(msr - 0xc1)?], COUNT_BITS),
            0x4c1..=0x4cf => (&mut self.count[self.general(msr - 0x4c1)?], COUNT_BITS),
            0x309..=0x318 => (&mut self.count[self.fixed(msr - 0x309)?], COUNT_BITS),
            0x186..=0x195 => {
                let index = self.general(msr - 0x186)?;
                let can_log = (self.part.logging_counters >> index) & 1 != 0;
                (&mut self.select[index], SELECT_BITS | when(can_log, LOG))
            }
            0x38d => (
                &mut self.fixed_control,
                0xbbbb_bbbb & (bit(4 * self.part.fixed_counters) - 1),
            ),
            0x38f => {
                let present = self.present();
                (&mut self.global_control, present)
            }
            _ => (self.extra.get_mut(&msr).ok_or(Fault)?, u64::MAX),
        })
    }

    pub fn read(&mut self, msr: u32) -> Result<u64, Fault> {
        Ok(*self.register(msr)?.0)
    }

    pub fn write(&mut self, msr: u32, mut value: u64) -> Result<(), Fault> {
        if (0xc1..=0xcc).contains(&msr) {
            // The legacy addresses take 32 bits and extend the sign.
            value = value as i32 as u64 & COUNT_BITS;
        }
        let (register, defined) = self.register(msr)?;
        *register = only(defined, value)?;
        self.enabled = [self.enabled_at(KERNEL), self.enabled_at(USER)];
        Ok(())
    }

    /// What a general counter counts. On the wrong counter an event counts nothing.
    fn signal(&self, index: usize) -> Option<Signal> {
        let code = self.select[index] as u16;
        let response = match (self.part.core, code) {
            (Core::GoldenCove, 0x012a | 0x012b | 0x81d0 | 0x82d0) if index > 3 => return None,
            (Core::GoldenCove, 0x012a) | (Core::Crestmont, 0x01b7) => self.extra[&0x1a6],
            (Core::GoldenCove, 0x012b) | (Core::Crestmont, 0x02b7) => self.extra[&0x1a7],
            _ => return plain_signal(code),
        };
        // Demand reads: with any response, and with one from beyond the L3.
        match response {
            0x1_0001 => Some(Signal::CacheReferences),
            0x3f_bfc0_0001 => Some(Signal::CacheMisses),
            _ => None,
        }
    }

    fn enabled_at(&self, privilege: u64) -> Vec<Enabled> {
        let general = (0..self.part.general_counters as usize).filter_map(|index| {
            let select = self.select[index];
            let signal = self
                .signal(index)
                .filter(|_| select & ENABLE != 0 && select & privilege != 0)?;
            Some(Enabled {
                index,
                signal,
                interrupt: select & INTERRUPT != 0,
                log: select & LOG != 0,
            })
        });
        let fixed = FIXED_SIGNALS
            .iter()
            .enumerate()
            .filter_map(|(number, &signal)| {
                let control = self.fixed_control >> (4 * number);
                let counter = Enabled {
                    index: FIRST_FIXED + number,
                    signal,
                    interrupt: control & 8 != 0,
                    log: false,
                };
                (control & if privilege == USER { 2 } else { 1 } != 0).then_some(counter)
            });
        general
            .chain(fixed)
            .filter(|counter| (self.global_control >> counter.index) & 1 != 0)
            .collect()
    }

    pub fn rdpmc(&self, index: u32) -> Result<u64, Fault> {
        const FIXED: u32 = 1 << 30;

        let index = if index & FIXED != 0 {
            self.fixed(index & !FIXED)
        } else {
            self.general(index)
        };
        Ok(self.count[index?])
    }

    pub fn is_counting(&self) -> bool {
        self.enabled.iter().any(|counters| !counters.is_empty())
    }

    /// Counts `op`, telling `log` what each logging counter saw.
    pub fn observe(&mut self, op: &Op, mut log: impl FnMut(usize, u64)) -> Overflow {
        let mut overflow = Overflow::default();
        for counter in &self.enabled[usize::from(op.user)] {
            let amount = op.count(counter.signal);
            if counter.log {
                log(counter.index, amount);
            }
            let count = &mut self.count[counter.index];
            *count += amount;
            if *count > COUNT_BITS {
                *count &= COUNT_BITS;
                overflow.counters |= 1 << counter.index;
                overflow.interrupt |= counter.interrupt;
            }
        }
        overflow
    }
}
