// SPDX-License-Identifier: GPL-2.0

//! An AMD Zen CPU: the IBS units, the core counters and their APIC entries.

mod counters;
mod fetch;
mod memory_profiler;
mod op;
mod part;
mod replay;
mod tagging;

pub use part::Part;
pub use replay::Replay;

use crate::{
    cpu::memory::Access,
    hostility::Hostility,
    pmu::{bit, when, Fault, Lvt, Op, Pmu},
};
use {
    counters::Counters, fetch::FetchUnit, memory_profiler::MemoryProfiler, op::OpUnit, part::Cap,
};

/// The extended LVT entry that firmware gives to IBS.
const IBS_LVT: usize = 0;
/// The memory profiler's. AMD's driver needs a kernel that knows more than four entries.
const PROFILER_LVT: usize = 4;

pub struct Amd {
    part: Part,
    op: OpUnit,
    fetch: FetchUnit,
    profiler: Option<MemoryProfiler>,
    counters: Counters,
    extended_lvt: Vec<Lvt>,
    counter_lvt: Lvt,
    /// Stopping a unit completes one last sample, whose NMI follows the write.
    late_nmi: bool,
    nmi: bool,
}

impl Amd {
    pub fn new(part: Part, seed: u64, replay: Option<&'static Replay>, late_nmi: bool) -> Self {
        let has_profiler = part.ibs_flag && part.has(Cap::MemoryProfiler);
        let mut extended_lvt = vec![Lvt::MASKED; PROFILER_LVT + usize::from(has_profiler)];
        // Firmware has given the second to machine checks.
        extended_lvt[1] = Lvt(0xf9);
        Self {
            part,
            op: OpUnit::new(part, seed, replay),
            fetch: FetchUnit::new(part, seed),
            profiler: has_profiler.then(|| MemoryProfiler::new(seed)),
            counters: Counters::default(),
            extended_lvt,
            counter_lvt: Lvt::MASKED,
            late_nmi,
            nmi: false,
        }
    }

    fn extended_lvt(&mut self, msr: u32) -> Result<&mut Lvt, Fault> {
        self.extended_lvt.get_mut(msr as usize & 0xf).ok_or(Fault)
    }

    fn ibs_control(&self) -> u64 {
        let profiler = bit(24) | ((PROFILER_LVT as u64) << 16);
        bit(8) | IBS_LVT as u64 | when(self.profiler.is_some(), profiler)
    }

    fn raise_ibs(&mut self) {
        self.nmi |= self.extended_lvt[IBS_LVT].delivers_nmi();
    }
}

impl Pmu for Amd {
    fn cpuid(&self, leaf: u32, _subleaf: u32, values: &mut [u32; 4]) {
        const EXTENDED_APIC: u32 = 1 << 3;
        const CORE_COUNTERS: u32 = 1 << 23;

        match leaf {
            1 => values[0] = self.part.signature,
            0x8000_0001 => {
                values[0] = self.part.signature;
                values[2] |= EXTENDED_APIC | CORE_COUNTERS | (u32::from(self.part.ibs_flag) << 10);
            }
            0x8000_001b => *values = [self.part.ibs_caps, 0, 0, 0],
            // The core counters have no global control here.
            0x8000_0022 => *values = [0; 4],
            _ => {}
        }
    }

    fn read(&mut self, msr: u32) -> Result<u64, Fault> {
        match msr {
            0x834 => Ok(self.counter_lvt.0),
            // The extended APIC's features.
            0x840 => Ok((self.extended_lvt.len() as u64) << 16),
            0x850..=0x85f => Ok(self.extended_lvt(msr)?.0),
            0xc001_0380..=0xc001_0386 => self.profiler.as_ref().ok_or(Fault)?.read(msr),
            0xc001_1030..=0xc001_103f if !self.part.ibs_flag => Err(Fault),
            0xc001_103a => Ok(Hostility::IbsControl.value().unwrap_or(self.ibs_control())),
            0xc001_1030..=0xc001_1032 | 0xc001_103c | 0xc001_103f => self.fetch.read(msr),
            0xc001_1033..=0xc001_103e => self.op.read(msr),
            _ => self.counters.read(msr),
        }
    }

    fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        let were_counting = (self.op.is_counting(), self.fetch.is_counting());
        match msr {
            0x834 => self.counter_lvt = Lvt::new(value)?,
            0x850..=0x85f => *self.extended_lvt(msr)? = Lvt::new(value)?,
            0xc001_0380..=0xc001_0386 => self.profiler.as_mut().ok_or(Fault)?.write(msr, value)?,
            0xc001_1030..=0xc001_103f if !self.part.ibs_flag => return Err(Fault),
            0xc001_1030 | 0xc001_103f => self.fetch.write(msr, value)?,
            0xc001_1033 if self.op.is_valid() && Hostility::StuckStatus.value().is_some() => {
                self.op.write(msr, value)?;
                let interrupts = self.op.is_counting();
                self.op.set_valid();
                if interrupts {
                    self.raise_ibs();
                }
            }
            0xc001_1033 | 0xc001_103e => self.op.write(msr, value)?,
            _ => self.counters.write(msr, value)?,
        }
        if self.late_nmi && were_counting.0 && !self.op.is_counting() {
            self.op.set_valid();
            self.raise_ibs();
        }
        if self.late_nmi && were_counting.1 && !self.fetch.is_counting() {
            self.fetch.set_valid();
            self.raise_ibs();
        }
        Ok(())
    }

    fn rdpmc(&mut self, index: u32) -> Result<u64, Fault> {
        self.counters.rdpmc(index)
    }

    fn glitch(&mut self) {
        self.raise_ibs();
    }

    fn is_running(&self) -> bool {
        self.op.is_counting()
            || self.fetch.is_counting()
            || self.counters.is_counting()
            || self
                .profiler
                .as_ref()
                .is_some_and(MemoryProfiler::is_counting)
    }

    fn fetch(&mut self, fetch: &Access) {
        if self.fetch.observe(fetch) {
            self.raise_ibs();
        }
    }

    fn retire(&mut self, op: &Op) {
        if self.op.observe(op) {
            self.raise_ibs();
        }
        if self
            .profiler
            .as_mut()
            .is_some_and(|profiler| profiler.observe(op))
        {
            self.nmi |= self.extended_lvt[PROFILER_LVT].delivers_nmi();
        }
        if self.counters.observe(op) {
            self.nmi |= self.counter_lvt.delivers_nmi();
        }
    }

    fn take_nmi(&mut self) -> bool {
        std::mem::take(&mut self.nmi)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::memory::{Level, Request, Tlb};

    fn zen(ibs_caps: u32) -> Amd {
        let mut amd = Amd::new(
            Part {
                signature: 0,
                ibs_caps,
                ibs_flag: true,
            },
            1,
            None,
            false,
        );
        amd.write(0x850, 0x400).unwrap();
        amd
    }

    fn access(level: Level) -> Access {
        let request = Request {
            address: 0x5000,
            store: false,
            size_shift: 3,
        };
        Access {
            in_huge_page: false,
            request,
            physical: Some(0x9000),
            level,
            tlb: Tlb::L1,
        }
    }

    #[test]
    fn op_l3missonly_drops_hits_and_restarts_low() {
        let mut amd = zen(0xbff);
        amd.write(0xc001_1033, bit(16) | bit(17) | 0x100).unwrap();
        let (hit, miss) = (access(Level::L3), access(Level::Dram));
        let load = |access| Op {
            cycles: 0x1000,
            load: Some(access),
            ..Op::default()
        };
        for _ in 0..1000 {
            amd.retire(&load(&hit));
            assert!((1..=127).contains(&(amd.read(0xc001_1033).unwrap() >> 32)));
        }
        assert!(!amd.take_nmi());
        amd.retire(&load(&miss));
        assert!(amd.take_nmi());
        assert_eq!(amd.read(0xc001_1036), Ok(3));
        assert_eq!(amd.read(0xc001_1039), Ok(0x9000));
    }

    #[test]
    fn fetch_l3missonly_drops_hits() {
        let mut amd = zen(0xbff);
        amd.write(0xc001_1030, bit(59) | bit(48) | 1).unwrap();
        (0..1000).for_each(|_| amd.fetch(&access(Level::L3)));
        assert!(!amd.take_nmi());
        (0..15).for_each(|_| amd.fetch(&access(Level::Dram)));
        assert!(amd.take_nmi());
    }

    #[test]
    fn what_cpuid_does_not_offer_faults() {
        let mut zen3 = zen(0x3ff);
        assert_eq!(zen3.write(0xc001_1033, bit(16)), Err(Fault));
        assert_eq!(zen3.write(0xc001_1033, bit(27)), Err(Fault));
        assert_eq!(zen3.write(0xc001_1030, bit(59)), Err(Fault));
        assert_eq!(zen3.read(0xc001_103d), Err(Fault));
        assert_eq!(zen3.read(0xc001_103e), Err(Fault));
        assert_eq!(zen3.read(0x38f), Err(Fault));
        assert_eq!(zen(0x3fd).read(0xc001_1030), Err(Fault));
    }
}
