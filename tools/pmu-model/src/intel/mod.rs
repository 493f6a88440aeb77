// SPDX-License-Identifier: GPL-2.0

//! An Intel core with architectural performance monitoring, version 5 or 6.

mod bts;
mod counters;
mod lbr;
mod part;
mod pebs;
mod pt;
mod topdown;

pub use part::{Core, Design, Part};

use crate::{
    cpu::block::BranchKind,
    hostility::Hostility,
    measure::totals::Total,
    pmu::{bit, bits, is_pmu_register, only, when, Branch, Fault, Lvt, Machine, Op, Pmu},
};
use {
    bts::Bts,
    counters::Counters,
    lbr::Lbr,
    pebs::{Capture, Pebs},
    pt::Pt,
};

const DEBUG_CONTROL: u32 = 0x1d9;
const FREEZE_LBR_ON_PMI: u64 = bit(11);
const FREEZE_COUNTERS_ON_PMI: u64 = bit(12);

const XSS: u32 = 0xda0;
const LBR_STATE: u64 = bit(15);

const PEBS_THRESHOLD: u64 = bit(54);
const TRACE_OUTPUT: u64 = bit(55);
const LBR_FROZEN: u64 = bit(58);
const COUNTERS_FROZEN: u64 = bit(59);
const DEBUG_STORE_THRESHOLD: u64 = bit(62);

pub struct Intel {
    part: Part,
    core: Core,
    counters: Counters,
    lbr: Lbr,
    pebs: Pebs,
    bts: Bts,
    pt: Pt,
    /// The counters that make records, worked out from the controls of PEBS.
    precise: u64,
    captures: Vec<Capture>,
    status: u64,
    debug_control: u64,
    lvt: Lvt,
    nmi: bool,
}

impl Intel {
    pub fn new(part: Part, core: Core) -> Self {
        Self {
            part,
            core,
            counters: Counters::new(part, core),
            lbr: Lbr::new(),
            pebs: Pebs::default(),
            bts: Bts::default(),
            pt: Pt::default(),
            precise: 0,
            captures: Vec::new(),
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
        self.part.cpuid(&self.core, leaf, subleaf, values);
        match (self.part.has_lbr_xsave, leaf, subleaf) {
            (true, 0xd, 1) => {
                values[0] |= 1 << 3;
                values[2] |= LBR_STATE as u32;
            }
            (true, 0xd, 15) => *values = [808, 0, 1, 0],
            _ => {}
        }
    }

    fn has_register(&self, msr: u32) -> bool {
        msr == DEBUG_CONTROL || msr == XSS && self.part.has_lbr_xsave || is_pmu_register(msr)
    }

    fn own_bits(&self, msr: u32) -> Option<[u64; 2]> {
        // MISC_ENABLE: there is a PMU, with PEBS and BTS.
        (msr == 0x1a0).then_some([bit(7) | bits(11, 12), bit(7)])
    }

    fn read(&mut self, msr: u32) -> Result<u64, Fault> {
        match msr {
            DEBUG_CONTROL => Ok(self.debug_control),
            // PERF_CAPABILITIES: architectural LBR, PEBS, freeze in SMM, full-width writes,
            // the metrics, retire latencies, and clearing the metrics.
            0x345 => Ok(bits(0, 7)
                | (self.part.pebs_format << 8)
                | bits(12, 14)
                | when(self.core.design.has_metrics(), bit(15))
                | when(self.part.has_retire_latency, bit(17))
                | when(self.core.design.can_clear_metrics(), bit(19))),
            _ if Pt::has(msr) => Ok(self.pt.read(msr)),
            _ if Pebs::has(msr) => self.pebs.read(&self.part, msr),
            // As a kernel that uses XSAVES sets it.
            XSS => Ok(LBR_STATE),
            0x38e => Ok(self.status | Hostility::StuckStatus.value().unwrap_or(0)),
            0x390 => Ok(0),
            0x834 => Ok(self.lvt.0),
            0x1200..=0x12ff | 0x1400..=0x16ff => self.lbr.read(msr),
            _ => self.counters.read(msr),
        }
    }

    fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        match msr {
            DEBUG_CONTROL => {
                let defined = bits(0, 2) | bts::CONTROL_BITS | bits(11, 12) | bit(14);
                self.debug_control = only(defined, value)?;
            }
            _ if Pt::has(msr) => self.pt.write(msr, value)?,
            _ if Pebs::has(msr) => {
                self.pebs
                    .write(&self.part, msr, value, self.counters.present())?
            }
            0x390 => {
                self.status &= !only(
                    self.counters.global_bits() | PEBS_THRESHOLD | TRACE_OUTPUT | bits(58, 63),
                    value,
                )?
            }
            0x834 => self.lvt = Lvt::new(value)?,
            0x1200..=0x12ff | 0x1400..=0x16ff => self.lbr.write(msr, value)?,
            _ => self.counters.write(msr, value)?,
        }
        self.precise = self.pebs.enabled | self.counters.recording();
        Ok(())
    }

    fn rdpmc(&mut self, index: u32) -> Result<u64, Fault> {
        self.counters.rdpmc(index)
    }

    fn hides_from_users(&self, index: u32) -> bool {
        self.counters.hides_from_users(index)
    }

    fn xsaves(&mut self, components: u64) -> Option<Vec<u64>> {
        const COMPACTED: u64 = bit(63);

        if !self.part.has_lbr_xsave || components != LBR_STATE {
            return None;
        }
        Total::LbrXsaves.add(1);
        let state = self.lbr.state();
        let mut words = vec![0; 8];
        words[0] = when(state.is_some(), LBR_STATE);
        words[1] = COMPACTED | LBR_STATE;
        words.extend(state.into_iter().flatten());
        Some(words)
    }

    fn glitch(&mut self) {
        self.raise_pmi();
    }

    fn is_running(&self) -> bool {
        self.counters.is_counting()
            || self.is_recording()
            || self.pt.is_tracing()
            || bts::is_enabled(self.debug_control)
    }

    fn retire(&mut self, op: &Op) {
        let recording = self.is_recording();
        let mut overflow = counters::Overflow::default();
        if self.status & COUNTERS_FROZEN == 0 {
            overflow = self.counters.observe(op, self.precise, |counter, amount| {
                if recording {
                    self.lbr.log(counter, amount);
                }
            });
        }
        if recording {
            self.lbr.observe(op);
        }
        self.bts.observe(op, self.debug_control);
        self.pt.observe(op);
        if overflow.recorded != 0 {
            let (branches, counts) = (self.lbr.words(), self.counters.count);
            self.captures.push(Capture::new(
                (&self.part, &self.core),
                op,
                overflow.recorded,
                branches,
                counts,
            ));
        }
        self.status |= overflow.counters & !self.precise & !overflow.self_reloaded;
        if overflow.interrupting != 0 {
            self.raise_pmi();
        }
    }

    fn store_records(&mut self, machine: &mut dyn Machine) {
        if self
            .bts
            .store(self.debug_control, self.pebs.debug_store, machine)
        {
            self.raise_pmi();
        }
        if self.pt.store(machine) {
            self.status |= TRACE_OUTPUT;
            self.raise_pmi();
        }
        for capture in std::mem::take(&mut self.captures) {
            let (stored, reason) = if self.part.has_architectural_pebs() {
                let configs = &self.counters.config;
                (
                    self.pebs.store_architectural(&capture, configs, machine),
                    PEBS_THRESHOLD,
                )
            } else {
                let adaptive = self.counters.adaptive();
                (
                    self.pebs
                        .store_adaptive(&self.part, &capture, adaptive, machine),
                    DEBUG_STORE_THRESHOLD,
                )
            };
            for (counter, value) in stored.reloads {
                self.counters.reload(counter, value);
            }
            if stored.interrupt {
                self.status |= reason;
                self.raise_pmi();
            }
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

    fn debug_exception(&mut self) {
        self.lbr.disable();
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
        let part = crate::parts::SIERRA_FOREST;
        let mut intel = Intel::new(part, part.cores[0]);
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
    fn a_debug_exception_switches_the_lbr_off() {
        let mut intel = programmed(&[(0x14ce, 0x7f_0005)]);
        intel.debug_exception();
        assert_eq!(intel.read(0x14ce), Ok(0x7f_0004));
    }

    #[test]
    fn a_record_skids_unless_its_counter_has_precise_distribution() {
        for (counter, period, skid) in [(0, 200, 0), (0, 100, 2), (5, 200, 2)] {
            let start = bit(48) - u64::from(period);
            let mut intel = programmed(&[
                (0x3f1, bit(counter)),
                (0x4c1 + counter, start),
                (0x186 + counter, USER_INSTRUCTIONS),
            ]);
            run(&mut intel, period + skid - 1, 0x10);
            assert!(intel.captures.is_empty());
            run(&mut intel, 4, 0x10);
            assert_eq!(intel.captures.len(), 1);
            intel.counters.reload(counter as usize, start);
            assert_eq!(intel.read(0x4c1 + counter), Ok(start + 3));
        }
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
            (0x1900, 0),
            (0x3f4, 0),
            (0x3f2, bit(4)),
        ];
        for (msr, value) in illegal {
            assert_eq!(intel.write(msr, value), Err(Fault), "{msr:#x}");
        }
    }
}
