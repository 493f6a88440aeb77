// SPDX-License-Identifier: GPL-2.0

//! An Intel core with architectural performance monitoring, version 5.

mod counters;
mod lbr;

use crate::{
    block::BranchKind,
    pmu::{bit, bits, is_pmu_register, only, Branch, Fault, Lvt, Op, Pmu},
};
use {counters::Counters, lbr::Lbr};

const DEBUG_CONTROL: u32 = 0x1d9;
const FREEZE_LBR_ON_PMI: u64 = bit(11);
const FREEZE_COUNTERS_ON_PMI: u64 = bit(12);

const LBR_FROZEN: u64 = bit(58);
const COUNTERS_FROZEN: u64 = bit(59);

#[derive(Clone, Copy, PartialEq)]
pub enum Core {
    GoldenCove,
    Crestmont,
}

impl Core {
    /// The registers that give some events a parameter.
    fn extra_registers(self) -> &'static [u32] {
        match self {
            Self::GoldenCove => &[0x1a6, 0x1a7, 0x3f6, 0x3f7],
            Self::Crestmont => &[0x1a6, 0x1a7, 0x3f6, 0x1328, 0x1329],
        }
    }
}

#[derive(Clone, Copy)]
pub struct Part {
    pub signature: u32,
    pub core: Core,
    pub general_counters: u32,
    pub fixed_counters: u32,
    /// The general counters that can log to the LBR, as a bitmap.
    pub logging_counters: u32,
}

pub struct Intel {
    part: Part,
    counters: Counters,
    lbr: Lbr,
    status: u64,
    debug_control: u64,
    lvt: Lvt,
    nmi: bool,
}

impl Intel {
    pub fn new(part: Part) -> Self {
        Self {
            part,
            counters: Counters::new(part),
            lbr: Lbr::new(),
            status: 0,
            debug_control: 0,
            lvt: Lvt::MASKED,
            nmi: false,
        }
    }

    fn is_recording(&self) -> bool {
        self.lbr.is_enabled() && self.status & LBR_FROZEN == 0
    }

    fn raise_pmi(&mut self) {
        if self.debug_control & FREEZE_LBR_ON_PMI != 0 {
            self.status |= LBR_FROZEN;
        }
        if self.debug_control & FREEZE_COUNTERS_ON_PMI != 0 {
            self.status |= COUNTERS_FROZEN;
        }
        if self.lvt.delivers_nmi() {
            self.lvt.0 |= Lvt::MASKED.0;
            self.nmi = true;
        }
    }
}

impl Pmu for Intel {
    fn cpuid(&self, leaf: u32, subleaf: u32, values: &mut [u32; 4]) {
        let Part {
            general_counters: general,
            fixed_counters: fixed,
            ..
        } = self.part;
        let (general_map, fixed_map) = ((1 << general) - 1, (1 << fixed) - 1);
        let atom = self.part.core == Core::Crestmont;
        let events = if atom { 7 } else { 8 };
        match (leaf, subleaf) {
            (0, _) => values[0] = values[0].max(if atom { 0x23 } else { 0x20 }),
            (1, _) => {
                values[0] = self.part.signature;
                values[2] |= 1 << 15;
            }
            (7, 0) => {
                values[0] = values[0].max(1);
                values[3] |= 1 << 19;
            }
            (7, 1) if atom => values[0] |= 1 << 8,
            (0xa, _) => {
                *values = [
                    (events << 24) | (48 << 16) | (general << 8) | 5,
                    0,
                    fixed_map,
                    (1 << 15) | (48 << 5) | fixed,
                ]
            }
            (0x1c, _) => {
                *values = [
                    (u32::from(atom) << 31) | 0x4000_000b,
                    7,
                    (self.part.logging_counters << 16) | 7,
                    0,
                ]
            }
            (0x23, 0) => *values = [0xb, 0, 0, 0],
            (0x23, 1) => *values = [general_map, fixed_map, 0, 0],
            (0x23, 3) => *values = [0x7f, 0, 0, 0],
            (0x23, _) => *values = [0; 4],
            _ => {}
        }
    }

    fn has_register(&self, msr: u32) -> bool {
        msr == DEBUG_CONTROL || is_pmu_register(msr)
    }

    fn extra_bits(&self, msr: u32) -> u32 {
        // MISC_ENABLE: there is a PMU, but neither BTS nor PEBS.
        if msr == 0x1a0 {
            (1 << 7) | (1 << 11) | (1 << 12)
        } else {
            0
        }
    }

    fn read(&mut self, msr: u32) -> Result<u64, Fault> {
        match msr {
            DEBUG_CONTROL => Ok(self.debug_control),
            // PERF_CAPABILITIES: architectural LBR, freeze in SMM, full-width writes.
            0x345 => Ok(0x3f | bit(12) | bit(13)),
            0x38e => Ok(self.status),
            0x390 => Ok(0),
            0x834 => Ok(self.lvt.0),
            0x1200..=0x12ff | 0x1400..=0x16ff => self.lbr.read(msr),
            _ => self.counters.read(msr),
        }
    }

    fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        match msr {
            DEBUG_CONTROL => self.debug_control = only(bits(0, 2) | bits(11, 12) | bit(14), value)?,
            0x390 => self.status &= !only(self.counters.present() | bits(58, 63), value)?,
            0x834 => self.lvt = Lvt::new(value)?,
            0x1200..=0x12ff | 0x1400..=0x16ff => self.lbr.write(msr, value)?,
            _ => self.counters.write(msr, value)?,
        }
        Ok(())
    }

    fn rdpmc(&mut self, index: u32) -> Result<u64, Fault> {
        self.counters.rdpmc(index)
    }

    fn is_running(&self) -> bool {
        self.counters.is_counting() || self.is_recording()
    }

    fn retire(&mut self, op: &Op) {
        let recording = self.is_recording();
        let mut overflow = counters::Overflow::default();
        if self.status & COUNTERS_FROZEN == 0 {
            overflow = self.counters.observe(op, |counter, amount| {
                if recording {
                    self.lbr.log(counter, amount);
                }
            });
        }
        if recording {
            self.lbr.observe(op);
        }
        self.status |= overflow.counters;
        if overflow.interrupt {
            self.raise_pmi();
        }
    }

    fn interrupt(&mut self, from: u64, from_user: bool, to: u64) {
        if self.is_recording() {
            let branch = Branch {
                kind: BranchKind::Far,
                to,
                to_user: false,
                taken: true,
                mispredicted: false,
            };
            self.lbr.observe(&Op {
                address: from,
                user: from_user,
                branch: Some(branch),
                ..Op::default()
            });
        }
    }

    fn take_nmi(&mut self) -> bool {
        std::mem::take(&mut self.nmi)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USER_INSTRUCTIONS: u64 = 0x41_00c0;

    fn programmed(writes: &[(u32, u64)]) -> Intel {
        let mut intel = Intel::new(Part {
            signature: 0,
            core: Core::Crestmont,
            general_counters: 8,
            fixed_counters: 3,
            logging_counters: 0xf,
        });
        for &(msr, value) in writes {
            intel.write(msr, value).unwrap();
        }
        intel
    }

    /// Retires `instructions`, of which the last is a jump from `address`.
    fn run(intel: &mut Intel, instructions: u32, address: u64) {
        let plain = Op {
            address,
            user: true,
            cycles: 1,
            ..Op::default()
        };
        (1..instructions).for_each(|_| intel.retire(&plain));
        let branch = Branch {
            kind: BranchKind::Jump,
            to: 1,
            to_user: true,
            taken: true,
            mispredicted: false,
        };
        intel.retire(&Op {
            branch: Some(branch),
            ..plain
        });
    }

    #[test]
    fn branch_counters_saturate_and_restart() {
        let mut intel = programmed(&[(0x188, USER_INSTRUCTIONS | bit(35)), (0x14ce, 0x7f_0005)]);
        for instructions in [9, 2, 1] {
            run(&mut intel, instructions, 0x10);
        }
        let counts = [0x1200, 0x1201, 0x1202].map(|msr| (intel.read(msr).unwrap() >> 32) & 0xff);
        assert_eq!(counts, [1 << 4, 2 << 4, 3 << 4]);
    }

    #[test]
    fn an_overflow_freezes_the_lbr_and_masks_the_lvt() {
        let mut intel = programmed(&[
            (0x834, 0x400),
            (0x1d9, FREEZE_LBR_ON_PMI),
            (0x14ce, 0x7f_0005),
            (0xc1, 0xffff_fffe),
            (0x186, USER_INSTRUCTIONS | bit(20)),
        ]);
        run(&mut intel, 2, 0x10);
        run(&mut intel, 2, 0x20);
        assert!(intel.take_nmi());
        assert_eq!(intel.read(0x38e), Ok(LBR_FROZEN | 1));
        assert_eq!(intel.read(0x1500), Ok(0x10));
        assert_eq!(intel.read(0x834), Ok(0x1_0400));
    }

    #[test]
    fn what_cpuid_does_not_offer_faults() {
        let mut intel = programmed(&[]);
        let illegal = [
            (0x18a, bit(35)),
            (0x186, bit(21)),
            (0x18e, 0),
            (0x38f, bit(35)),
            (0x38e, 0),
            (0x14cf, 24),
            (0x1520, 0),
        ];
        for (msr, value) in illegal {
            assert_eq!(intel.write(msr, value), Err(Fault), "{msr:#x}");
        }
    }
}
