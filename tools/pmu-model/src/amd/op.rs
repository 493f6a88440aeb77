// SPDX-License-Identifier: GPL-2.0

//! IBS op: tags one instruction each period and reports what it did.

use super::{
    part::{Cap, Part},
    replay::Replay,
    tagging::{Tagger, COUNT_OPS, DISABLE, ENABLE, L3_MISS_ONLY, VALID},
};
use crate::{
    cpu::{
        block::BranchKind,
        memory::{Access, Level, Tlb},
    },
    measure::totals::Total,
    pmu::{bit, bits, only, when, Fault, Op},
};

const CURRENT_COUNT: u64 = bits(32, 58);

const EXCLUDE_LOW_HALF: u64 = bit(1);
const EXCLUDE_HIGH_HALF: u64 = bit(2);
const STREAMING_STORES_ONLY: u64 = bit(3);

const SHORTEST_PERIOD: u64 = 0x90;

/// The registers that describe a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Report {
    pub rip: u64,
    pub data: u64,
    pub data2: u64,
    pub data3: u64,
    pub linear: u64,
    pub physical: u64,
    pub branch_target: u64,
}

pub struct OpUnit {
    part: Part,
    tagger: Tagger,
    report: Report,
    replay: Option<&'static Replay>,
}

impl OpUnit {
    pub fn new(part: Part, seed: u64, replay: Option<&'static Replay>) -> Self {
        Self {
            part,
            tagger: Tagger::new(seed),
            report: Report::default(),
            replay,
        }
    }

    fn control_bits(&self) -> u64 {
        bits(0, 15)
            | ENABLE
            | VALID
            | bits(32, 51)
            | when(self.part.has(Cap::Zen4), L3_MISS_ONLY)
            | when(self.part.has(Cap::CountOps), COUNT_OPS)
            | when(
                self.part.has(Cap::WideOpCounter),
                bits(20, 26) | bits(52, 58),
            )
            | when(self.part.has(Cap::LoadLatency), bits(59, 63))
    }

    fn control2_bits(&self) -> u64 {
        when(self.part.has(Cap::Disable), DISABLE)
            | when(
                self.part.has(Cap::AddressFilter),
                EXCLUDE_LOW_HALF | EXCLUDE_HIGH_HALF,
            )
            | when(self.part.has(Cap::StreamingStore), STREAMING_STORES_ONLY)
    }

    pub fn is_counting(&self) -> bool {
        self.tagger.is_counting()
    }

    pub fn read(&self, msr: u32) -> Result<u64, Fault> {
        Ok(match msr {
            0xc001_1033 => self.tagger.control | (self.tagger.count << 32),
            0xc001_1034 => self.report.rip,
            0xc001_1035 => self.report.data,
            0xc001_1036 => self.report.data2,
            0xc001_1037 => self.report.data3,
            0xc001_1038 => self.report.linear,
            0xc001_1039 => self.report.physical,
            0xc001_103b if self.part.has(Cap::BranchTarget) => self.report.branch_target,
            0xc001_103d if self.part.has(Cap::OpData4) => 0,
            0xc001_103e if self.control2_bits() != 0 => self.tagger.control2,
            _ => return Err(Fault),
        })
    }

    pub fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        self.read(msr)?;
        if msr == 0xc001_103e {
            self.tagger.control2 = only(self.control2_bits(), value)?;
            return Ok(());
        }
        self.tagger.control = only(self.control_bits(), value)? & !CURRENT_COUNT;
        self.tagger.count = (value & CURRENT_COUNT) >> 32;
        if self.tagger.control & ENABLE != 0 && self.tagger.period() < SHORTEST_PERIOD {
            Total::ShortIbsPeriods.add(1);
        }
        Ok(())
    }

    pub fn is_valid(&self) -> bool {
        self.tagger.control & VALID != 0
    }

    pub fn set_valid(&mut self) {
        self.tagger.control |= VALID;
    }

    /// Returns whether `op` became a sample.
    pub fn observe(&mut self, op: &Op) -> bool {
        if !self.tagger.tags(op) {
            return false;
        }
        self.report = match self.replay {
            Some(replay) => replay.next(),
            None if self.passes_filters(op) => self.describe(op),
            None => return false,
        };
        self.set_valid();
        true
    }

    #[cold]
    fn passes_filters(&self, op: &Op) -> bool {
        let excluded_half = if op.address >> 63 == 0 {
            EXCLUDE_LOW_HALF
        } else {
            EXCLUDE_HIGH_HALF
        };
        // No store streams in this model.
        self.tagger.control2 & (excluded_half | STREAMING_STORES_ONLY) == 0
            && self.tagger.is_slow_enough(op)
    }

    /// Address registers that `op` does not fill keep their old contents, as on silicon.
    #[cold]
    fn describe(&self, op: &Op) -> Report {
        let tag_to_retire = (op.cycles + 10).min(0xffff);
        let mut report = Report {
            rip: op.address,
            data: (tag_to_retire << 16) | 2,
            data2: 0,
            data3: 0,
            ..self.report
        };
        if let Some(branch) = op.branch {
            report.data |= bit(37)
                | when(branch.mispredicted, bit(36))
                | when(branch.taken, bit(35))
                | when(branch.kind == BranchKind::Return, bit(34));
            report.branch_target = branch.to;
        }
        if let Some(access) = op.load.or(op.store) {
            report.data3 = when(op.load.is_some(), bit(0) | (access.miss_latency() << 32))
                | when(op.store.is_some(), bit(1))
                | when(op.locked, bit(15))
                | data3(access);
            report.data2 = when(op.load.is_some(), self.data_source(access.level));
            report.linear = access.request.address;
            report.physical = access.physical.unwrap_or(report.physical);
        }
        report
    }

    fn data_source(&self, level: Level) -> u64 {
        const OTHER_NODE: u64 = bit(4);
        const NOT_MODIFIED: u64 = bit(5);

        match level {
            Level::L1 | Level::L2 => 0,
            Level::L3 if self.part.has(Cap::Zen4) => 1 | NOT_MODIFIED,
            Level::L3 => 2 | NOT_MODIFIED,
            Level::Dram => 3,
            Level::FarDram => 3 | OTHER_NODE,
            Level::Io => 7,
        }
    }
}

fn data3(access: &Access) -> u64 {
    when(access.tlb > Tlb::L1, bit(2))
        | when(access.tlb > Tlb::L2, bit(3))
        | when(access.in_huge_page, bit(4))
        | when(access.level > Level::L1, bit(7))
        | when(access.request.crosses_lines(), bit(8))
        | when(access.level == Level::Io, bit(14))
        | bit(17)
        | when(access.physical.is_some(), bit(18))
        | when(access.level > Level::L2, bit(20))
        | (u64::from(access.request.size_shift + 1) << 22)
        | (access.tlb_latency() << 48)
}
