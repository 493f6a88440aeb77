// SPDX-License-Identifier: GPL-2.0

//! An event of a recording. `linux-perf-data` drops the bit that says whether one is logged, so we
//! read its attributes ourselves.

use crate::sampling::names::{self, Name, HARDWARE, HW_CACHE, RAW};
use bytes::{Buf, BufMut};
use hw::abi::branch::select;

// Of the flags in `perf_event_attr`.
pub const DISABLED: u64 = 1 << 0;
pub const SAMPLE_ID_ALL: u64 = 1 << 18;
/// The size of `perf_event_attr` once it had `branch_sample_type`.
const ATTR_SIZE: u32 = 80;

/// What an event counts. Of those that sample, the earlier bias a branch stack the less.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Meaning {
    TakenBranches,
    Branches,
    Instructions,
    Cycles,
    Mispredictions,
    /// The flag of each entry, which is no event of the PMU's.
    TakenMispredictions,
    /// Something that a memory access or a branch does about once at most, such as a cache miss.
    OfInstructions,
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Event {
    /// As perf has it, if the recording says.
    pub name: Option<String>,
    pub ids: Vec<u64>,
    pub type_number: u32,
    pub config: u64,
    /// Or the frequency. Zero if it only counts.
    pub period: u64,
    pub sample_type: u64,
    pub read_format: u64,
    pub flags: u64,
    pub branch_sample_type: u64,
}

impl Event {
    /// Reads a `perf_event_attr`, and returns what follows it too.
    pub fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let size = bytes.get(4..)?.try_get_u32_le().ok()?;
        let (attr, rest) = bytes.split_at_checked(size as usize)?;
        let word = |number: usize| {
            attr.get(8 * number..)
                .and_then(|mut bytes| bytes.try_get_u64_le().ok())
        };
        let event = Self {
            type_number: word(0)? as u32,
            config: word(1)?,
            period: word(2)?,
            sample_type: word(3)?,
            read_format: word(4)?,
            flags: word(5)?,
            branch_sample_type: word(9).unwrap_or(0),
            ..Self::default()
        };
        Some((event, rest))
    }

    /// The reverse of [`Event::parse`].
    pub fn attr(&self) -> Vec<u8> {
        let mut attr = Vec::new();
        attr.put_u32_le(self.type_number);
        attr.put_u32_le(ATTR_SIZE);
        for word in [
            self.config,
            self.period,
            self.sample_type,
            self.read_format,
            self.flags,
            0,
            0,
            0,
            self.branch_sample_type,
        ] {
            attr.put_u64_le(word);
        }
        attr
    }

    /// perf opens each leader disabled, and no other member. Unlike its list of the groups, that
    /// survives in a truncated file.
    pub fn is_leader(&self) -> bool {
        self.flags & DISABLED != 0
    }

    pub fn is_logged(&self) -> bool {
        self.branch_sample_type & select::COUNTERS != 0
    }

    /// The type number of its PMU.
    pub fn pmu(&self) -> u32 {
        match (self.type_number, (self.config >> 32) as u32) {
            (HARDWARE | HW_CACHE, 0) => RAW,
            (HARDWARE | HW_CACHE, pmu) | (pmu, _) => pmu,
        }
    }

    pub fn parsed_name(&self) -> Name {
        // perf opens a generic event by Intel's code, where sysfs has one for it.
        const CODES: [u64; 6] = [0x3c, 0xc0, 0x4f2e, 0x412e, 0xc4, 0xc5];

        let wanted = match CODES.iter().position(|&code| code == self.config) {
            Some(number) if self.type_number >= RAW => (HARDWARE, number as u64),
            _ => (self.type_number, self.config & 0xffff_ffff),
        };
        let generic = || names::generic().find(|&(kind, number, _)| (kind, number) == wanted);
        let name = self.name.clone().or_else(|| Some(generic()?.2));
        Name::parse(&name.unwrap_or_else(|| format!("r{:x}", self.config)))
    }

    pub fn meaning(&self) -> Meaning {
        match (self.type_number, self.config as u32) {
            (HARDWARE, 0 | 9) => Meaning::Cycles,
            (HARDWARE, 1) => Meaning::Instructions,
            (HARDWARE, 4) | (HW_CACHE, 5) => Meaning::Branches,
            (HARDWARE, 5) | (HW_CACHE, 0x1_0005) => Meaning::Mispredictions,
            (HARDWARE, 2 | 3) | (HW_CACHE, _) => Meaning::OfInstructions,
            (HARDWARE, _) => Meaning::Unknown,
            // Its unit mask differs from core to core.
            _ if self
                .parsed_name()
                .event
                .eq_ignore_ascii_case("br_inst_retired.near_taken") =>
            {
                Meaning::TakenBranches
            }
            // The rest are Intel's codes.
            (_, 0x3c) => Meaning::Cycles,
            (_, 0xc0 | 0x100) => Meaning::Instructions,
            (_, 0xc4) => Meaning::Branches,
            (_, 0xc5) => Meaning::Mispredictions,
            (_, code) if matches!(code as u8, 0x2e | 0xc4 | 0xc5 | 0xd0..=0xd3) => {
                Meaning::OfInstructions
            }
            _ => Meaning::Unknown,
        }
    }
}
