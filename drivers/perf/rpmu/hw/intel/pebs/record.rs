// SPDX-License-Identifier: GPL-2.0

//! Reads the records in a PEBS buffer, trusting nothing in them.
//!
//! The layouts agree with `struct pebs_basic`, `struct arch_pebs_header` and the groups that follow
//! them, in Linux's `asm/perf_event.h`.

use crate::intel::{
    caps::Format,
    lbr::{Entries, Stored},
    regs::{cfg_c, pebs_data_cfg, slots_of},
};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use perf_base::{
    abi::{Registers, Vectors},
    bits::{bit, when, Field},
    placement::{Slot, Slots},
};

/// The processor writes to the buffer while we have it.
pub type Words = [AtomicU64];

/// One record. A group that it lacks is empty.
#[derive(Clone, Copy, Default)]
pub struct Record<'a> {
    /// The counters that it is a sample of.
    pub counters: Slots,
    /// The time stamp counter.
    pub tsc: u64,
    pub(super) ip: u64,
    pub(super) retire_latency: u16,
    memory: &'a Words,
    registers: Option<&'a Registers>,
    vectors: Option<&'a Vectors>,
    branches: &'a Words,
    /// The last group: two words that say which counters follow, and then those.
    snapshots: &'a Words,
}

#[inline(always)]
fn load<const N: usize>(words: &Words) -> Option<[u64; N]> {
    Some(
        words
            .first_chunk::<N>()?
            .each_ref()
            .map(|word| word.load(Relaxed)),
    )
}

/// Moves past `count` words, and returns them.
#[inline(always)]
fn take<'a>(words: &mut &'a Words, count: u64) -> Option<&'a Words> {
    let (taken, rest) = words.split_at_checked(count as usize)?;
    *words = rest;
    Some(taken)
}

impl<'a> Record<'a> {
    /// The registers, after the instruction.
    #[inline(always)]
    pub(super) fn registers(&self) -> Option<&'a Registers> {
        self.registers
    }

    /// The XMM registers, after the instruction.
    #[inline(always)]
    pub fn vectors(&self) -> Option<&'a Vectors> {
        self.vectors
    }

    /// The address, source and latencies of its memory access, and its word on transactions.
    #[inline(always)]
    pub(super) fn memory(&self) -> Option<[u64; 4]> {
        match self.memory {
            [address, source, latencies, tsx] | [address, _, _, _, _, source, latencies, tsx] => {
                Some([address, source, latencies, tsx].map(|word| word.load(Relaxed)))
            }
            _ => None,
        }
    }

    /// The LBR's entries.
    #[inline(always)]
    pub fn branches(&self) -> impl Entries + 'a {
        Stored(self.branches, |word: &AtomicU64| word.load(Relaxed))
    }

    /// What some counters held as it was stored.
    #[inline(always)]
    pub fn snapshots(&self) -> impl Iterator<Item = (Slot, u64)> + 'a {
        let (slots, values) = match self.snapshots {
            [counters, _metrics, values @ ..] => (slots_of(counters.load(Relaxed)), values),
            _ => (Slots(0), &[][..]),
        };
        slots.zip(values.iter().map(|value| value.load(Relaxed)))
    }

    #[inline(always)]
    fn adaptive(buffer: &mut &'a Words, has_retire_latency: bool) -> Option<Self> {
        let [header, ip, counters, tsc] = load(buffer)?;
        let mut rest = take(buffer, header >> 48 >> 3)?;
        take(&mut rest, 4)?;
        let mut group = |flag, words| take(&mut rest, when(header & flag != 0, words));
        let memory = group(pebs_data_cfg::MEMINFO, 4)?;
        let registers = group(pebs_data_cfg::GPRS, 18)?.first_chunk();
        let vectors = group(pebs_data_cfg::XMMS, 32)?.first_chunk();
        let entries = pebs_data_cfg::LBR_ENTRIES.get(header).wrapping_add(1);
        let branches = group(pebs_data_cfg::LBRS, entries.wrapping_mul(3))?;
        let has_snapshots = header & pebs_data_cfg::COUNTERS != 0;
        Some(Self {
            counters: slots_of(counters),
            tsc,
            ip,
            retire_latency: when(has_retire_latency, header >> 32) as u16,
            memory,
            registers,
            vectors,
            branches,
            snapshots: if has_snapshots { rest } else { &[] },
        })
    }

    /// Adds the groups of one fragment, and returns whether another follows.
    #[inline(always)]
    fn add_fragment(&mut self, buffer: &mut &'a Words) -> Option<bool> {
        let [header] = load(buffer)?;
        let mut rest = take(buffer, (header & 0xffff) >> 3)?;
        take(&mut rest, 2)?;
        let mut group = |flag, words| take(&mut rest, when(header & flag != 0, words));
        if let Some([ip, counters, tsc, retire]) = load(group(bit(63), 6)?) {
            (self.ip, self.counters, self.tsc) = (ip, slots_of(counters), tsc);
            self.retire_latency = when(retire & bit(16) != 0, retire) as u16;
        }
        if let memory @ [_, ..] = group(bit(62), 8)? {
            self.memory = memory;
        }
        self.registers = group(bit(61), 20)?.first_chunk().or(self.registers);
        // These come after a header.
        self.vectors = group(bit(49), 34)?.last_chunk().or(self.vectors);
        const BRANCHES: Field = Field::new(41, 40);
        if let Some([_, _, depth]) = load(group(BRANCHES.mask, 6)?) {
            let entries = match BRANCHES.get(header) {
                3 => depth,
                eights => eights << 3,
            };
            self.branches = group(u64::MAX, entries.checked_mul(3)?)?;
        }
        if header & cfg_c::COUNTERS != 0 {
            self.snapshots = rest;
        }
        // A fragment with nothing but a size pads the way to the next.
        Some(header & bit(31) != 0 || header >> 16 == 0)
    }

    #[inline(always)]
    fn architectural(buffer: &mut &'a Words) -> Option<Self> {
        let mut record = Self::default();
        while record.add_fragment(buffer)? {}
        Some(record)
    }
}

/// The records in a buffer, up to the first that makes no sense.
pub struct Records<'a> {
    format: Format,
    rest: &'a Words,
}

/// The records in `buffer`.
#[inline(always)]
pub fn records(format: Format, buffer: &Words) -> Records<'_> {
    Records {
        format,
        rest: buffer,
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    // In line, so that the fields which a caller does not use are not read.
    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        match self.format {
            _ if self.rest.is_empty() => None,
            Format::Adaptive {
                has_retire_latency, ..
            } => Record::adaptive(&mut self.rest, has_retire_latency),
            Format::Architectural => Record::architectural(&mut self.rest),
        }
    }
}

/// What a buffer holds for some counters.
#[derive(Debug, PartialEq)]
pub struct Survey {
    /// Those that have a record.
    pub counters: Slots,
    /// The records that they have.
    pub records: u64,
    /// Whether those records are all that there is.
    pub is_sound: bool,
}

impl<'a> Records<'a> {
    /// Counts the records of the counters in `slots`.
    #[inline(always)]
    pub fn survey(mut self, slots: Slots) -> Survey {
        let mut survey = Survey {
            counters: Slots(0),
            records: 0,
            is_sound: true,
        };
        while !self.rest.is_empty() {
            let Some(record) = self.next() else {
                survey.is_sound = false;
                break;
            };
            let counters = record.counters.0 & slots.0;
            survey.counters.0 |= counters;
            survey.records = survey.records.wrapping_add((counters != 0).into());
            survey.is_sound &= counters != 0;
        }
        survey
    }

    /// Whether no record is left.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    /// The next record of the counter in `slot`.
    #[inline(always)]
    pub fn next_of(&mut self, slot: Slot) -> Option<Record<'a>> {
        loop {
            let record = self.next()?;
            if record.counters.contains(slot) {
                return Some(record);
            }
        }
    }
}
