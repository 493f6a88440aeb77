// SPDX-License-Identifier: GPL-2.0

//! The `gather` term: compact records of loads and stores, many to one raw sample.
//!
//! `Documentation/filters.rst` has the format.

use super::{
    caps::Ibs,
    config::Config,
    data_source::{self, Data3},
    filter::{self, Seen},
    objection::{object, Objection},
    regs::{Op, IBS_DC_LIN_AD, IBS_OP_DATA, IBS_OP_DATA2, IBS_OP_DATA3, IBS_OP_RIP},
};
use crate::{cpuid::is_kernel_address, msr::Access};
use perf_base::{
    abi::{sample, Attr},
    bits::bit,
};

/// The term, in `config3`.
pub(super) const GATHER: u64 = bit(8);

const RECORD_WORDS: usize = 4;
/// The first word of a payload, which is the size of its records. It also aligns them.
const HEADER: u32 = 4 * RECORD_WORDS as u32;
const BATCH_RECORDS: usize = 64;
/// Beside the number of the source, in its byte.
const STORE: u8 = 1 << 7;

/// Returns whether the event gathers. Its samples can then describe nothing but their batch.
pub(super) fn is_wanted(attr: &Attr) -> Result<bool, Objection> {
    const OF_A_BATCH: u64 = sample::RAW | sample::ORIGIN;

    let gathers = attr.config3 & GATHER != 0;
    object(
        gathers && attr.sample_type & sample::RAW == 0,
        "gather delivers its records as raw data: add --raw-samples",
    )?;
    object(
        gathers && attr.sample_type & !OF_A_BATCH != 0,
        "a gathered sample has no address, call chain or registers of its own: ask only for raw data",
    )?;
    Ok(gathers)
}

/// One load or store.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Record {
    /// The virtual address of its data.
    pub address: u64,
    /// The process, or zero for one that the event's owner cannot see.
    pub pid: u32,
    /// The cycles that a load waited after it missed L1. Zero for anything else.
    pub latency: u16,
    /// The number of its source's bit in the `data_src` term.
    pub source: u8,
    /// Whether it is a store and no load.
    pub is_store: bool,
    /// The logarithm of the page's size, or zero if the TLB did not say.
    pub page_shift: u8,
}

impl Record {
    /// Reads a pending op sample, but for the process. Returns `None` if it is filtered out.
    #[inline(always)]
    pub(super) fn read(
        registers: &impl Access<Op>,
        ibs: &Ibs,
        config: &Config,
        interrupted_user: bool,
    ) -> Option<Self> {
        let seen = match &config.filter {
            Some(filter) => filter.admit(registers, ibs)?,
            None => Seen::default(),
        };
        let data3 = Data3(seen.data3.unwrap_or_else(|| registers.read(&IBS_OP_DATA3)));
        (data3.is_access() && data3.has_linear()).then_some(())?;
        if config.filters_privilege() {
            let data = seen.data.unwrap_or_else(|| registers.read(&IBS_OP_DATA));
            let ip = data_source::has_rip(data, ibs.caps).then(|| registers.read(&IBS_OP_RIP));
            (!config.excludes(ip, interrupted_user)).then_some(())?;
        }
        let address = registers.read(&IBS_DC_LIN_AD);
        (!config.exclude_kernel || !is_kernel_address(address)).then_some(())?;

        let data2 = match seen.data2 {
            None if data3.needs_data2(ibs) => registers.read(&IBS_OP_DATA2),
            seen => seen.unwrap_or(0),
        };
        let (level, _) = data_source::origin(ibs, data2, data3);
        Some(Self {
            address,
            pid: 0,
            latency: data3.miss_latency().unwrap_or(0),
            source: filter::sources_of(level).trailing_zeros() as u8,
            is_store: !data3.is_load(),
            page_shift: data3.page_shift(ibs.caps),
        })
    }

    #[inline(always)]
    fn words(&self) -> [u32; RECORD_WORDS] {
        let [low, high] = self.latency.to_le_bytes();
        let source = self.source | if self.is_store { STORE } else { 0 };
        [
            self.address as u32,
            (self.address >> 32) as u32,
            self.pid,
            u32::from_le_bytes([low, high, source, self.page_shift]),
        ]
    }

    /// A payload with this record alone.
    pub fn alone(&self) -> [u32; 1 + RECORD_WORDS] {
        let [a, b, c, d] = self.words();
        [HEADER, a, b, c, d]
    }

    /// The records of a raw sample's `payload`.
    pub fn all_in(payload: &[u8]) -> impl Iterator<Item = Self> + '_ {
        let records = payload.strip_prefix(&HEADER.to_le_bytes());
        let records = records.unwrap_or_default().chunks_exact(HEADER as usize);
        records.filter_map(|bytes| {
            let (address, rest) = bytes.split_first_chunk()?;
            let (pid, rest) = rest.split_first_chunk()?;
            let &[low, high, source, page_shift] = rest.first_chunk()?;
            Some(Self {
                address: u64::from_le_bytes(*address),
                pid: u32::from_le_bytes(*pid),
                latency: u16::from_le_bytes([low, high]),
                source: source & !STORE,
                is_store: source & STORE != 0,
                page_shift,
            })
        })
    }
}

/// The records that one CPU has kept.
pub struct Batch {
    words: [u32; 1 + BATCH_RECORDS * RECORD_WORDS],
    /// The words in use, with the header.
    len: usize,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            words: [HEADER; 1 + BATCH_RECORDS * RECORD_WORDS],
            len: 1,
        }
    }
}

impl Batch {
    /// Adds `record`, and returns whether the batch is now full and must be taken.
    #[inline(always)]
    pub fn push(&mut self, record: &Record) -> bool {
        if let Some(room) = self
            .words
            .get_mut(self.len..)
            .and_then(<[_]>::first_chunk_mut)
        {
            *room = record.words();
            self.len = self.len.wrapping_add(RECORD_WORDS);
        }
        self.len == self.words.len()
    }

    /// Empties it, and returns the payload if it had any records.
    #[inline]
    pub fn take(&mut self) -> Option<&[u32]> {
        let len = core::mem::replace(&mut self.len, 1);
        self.words.get(..len).filter(|_| len > 1)
    }
}
