// SPDX-License-Identifier: GPL-2.0

//! The branch stack of a sample, with its counts. No crate reads those.

use super::event::Event;
use bytes::Buf;
use hw::abi::sample;

const WORD: usize = 8;
const ENTRY: usize = 3 * WORD;
/// `PERF_SAMPLE_BRANCH_HW_INDEX`.
const HW_INDEX: u64 = 1 << 17;
// Of `read_format`.
const TIMES: u64 = 0b11;
const ID_AND_LOST: u64 = 0b1_0100;
const GROUP: u64 = 0b1000;

const COUNT_BITS: usize = 2;
/// A count stops at this.
pub const SATURATED: u8 = (1 << COUNT_BITS) - 1;
/// So many counts fit in the hardware's entry.
pub const MOST_LOGGED: usize = 4;

pub struct Stack<'a> {
    pub pid: i32,
    pub period: u64,
    entries: &'a [u8],
    counts: &'a [u8],
}

/// A taken branch, and what happened since the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Entry {
    pub from: u64,
    pub to: u64,
    pub flags: u64,
    pub counts: u64,
}

impl Entry {
    pub fn is_mispredicted(&self) -> bool {
        self.flags & 1 != 0
    }

    /// Zero if the hardware does not say.
    pub fn cycles(&self) -> u16 {
        (self.flags >> 4) as u16
    }

    /// Of the logged event that has this place in its group.
    pub fn count(&self, place: usize) -> u8 {
        (self.counts >> (COUNT_BITS * place)) as u8 & SATURATED
    }
}

fn take<'a>(bytes: &mut &'a [u8], items: u64, size: usize) -> Option<&'a [u8]> {
    let (taken, rest) = bytes.split_at_checked(usize::try_from(items).ok()?.checked_mul(size)?)?;
    *bytes = rest;
    Some(taken)
}

fn word(bytes: &mut &[u8]) -> Option<u64> {
    bytes.try_get_u64_le().ok()
}

impl<'a> Stack<'a> {
    /// `has_counts` is whether any member of the event's group is logged.
    pub fn parse(mut sample: &'a [u8], event: &Event, has_counts: bool) -> Option<Self> {
        let bytes = &mut sample;
        let has = |field: u64| event.sample_type & field != 0;
        let words = |fields: u64| u64::from((event.sample_type & fields).count_ones());

        take(bytes, words(sample::IDENTIFIER | sample::IP), WORD)?;
        let pid = if has(sample::TID) {
            word(bytes)? as i32
        } else {
            -1
        };
        take(
            bytes,
            words(sample::TIME | sample::ADDR | sample::ID | sample::STREAM_ID | sample::CPU),
            WORD,
        )?;
        let period = if has(sample::PERIOD) {
            word(bytes)?
        } else {
            event.period
        };
        if has(sample::READ) {
            let values = if event.read_format & GROUP != 0 {
                word(bytes)?
            } else {
                1
            };
            take(bytes, (event.read_format & TIMES).count_ones().into(), WORD)?;
            take(
                bytes,
                values,
                WORD * (1 + (event.read_format & ID_AND_LOST).count_ones() as usize),
            )?;
        }
        if has(sample::CALLCHAIN) {
            word(bytes).and_then(|depth| take(bytes, depth, WORD))?;
        }
        if has(sample::RAW) {
            bytes
                .try_get_u32_le()
                .ok()
                .and_then(|size| take(bytes, size.into(), 1))?;
        }
        let depth = word(bytes)?;
        take(
            bytes,
            u64::from(depth > 0 && event.branch_sample_type & HW_INDEX != 0),
            WORD,
        )?;
        Some(Self {
            pid,
            period,
            entries: take(bytes, depth, ENTRY)?,
            counts: take(bytes, if has_counts { depth } else { 0 }, WORD)?,
        })
    }

    /// The oldest first.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry> + '_ {
        self.entries
            .chunks_exact(ENTRY)
            .enumerate()
            .rev()
            .map(|(index, mut entry)| Entry {
                from: entry.get_u64_le(),
                to: entry.get_u64_le(),
                flags: entry.get_u64_le(),
                counts: self
                    .counts
                    .get(WORD * index..)
                    .and_then(|mut counts| word(&mut counts))
                    .unwrap_or(0),
            })
    }
}
