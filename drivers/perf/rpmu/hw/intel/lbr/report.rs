// SPDX-License-Identifier: GPL-2.0

//! Turns the LBR's entries into a branch stack, wherever they are read from.

use super::{
    classify::classify,
    counts::CountOrder,
    filter::{kind, Filter, ABORTS, INSIDE, KINDS, NEEDS_OPCODE, OUTSIDE},
};
use crate::{
    cpuid::is_kernel_address,
    intel::regs::{lbr_ctl::USR, lbr_info::*},
};
use perf_base::{
    abi::branch::{Entry, Flags, Stack, Type, DEPTH},
    bits::{when, Field},
};

/// The words that [`save`](super::save) needs. Zeros are an empty LBR.
pub const SAVED_WORDS: usize = 3 * DEPTH;

/// Entries by number, newest first: `FROM`, `TO` and `INFO`. A `FROM` of zero ends them.
pub trait Entries {
    /// One of them.
    fn entry(&self, index: usize) -> [u64; 3];

    /// Encodes those at the start that are of user code and have nothing in `rejected`, as most
    /// are. Unless that fills `stack`, returns the number of the next, and that entry.
    #[inline(always)]
    fn encode_plain(
        &self,
        rejected: u64,
        order: &CountOrder,
        stack: &mut Stack,
    ) -> Option<(usize, [u64; 3])> {
        // Iterators would double the instructions here, and the index is in range.
        #[allow(clippy::indexing_slicing)]
        for index in 0..DEPTH {
            let entry @ [from, to, info] = self.entry(index);
            // One test covers both addresses and a `FROM` of zero.
            if is_kernel_address(from.wrapping_sub(1) | to) || look_up(info) & rejected != 0 {
                return Some((index, entry));
            }
            (stack.entries[index], stack.counts[index]) = encode(entry, look_up(info), order);
        }
        None
    }
}

impl<F: Fn(usize) -> [u64; 3]> Entries for F {
    #[inline(always)]
    fn entry(&self, index: usize) -> [u64; 3] {
        self(index)
    }
}

/// Entries in memory, three words each, with the function that loads a word.
pub(crate) struct Stored<'a, W, F>(pub(crate) &'a [W], pub(crate) F);

impl<W, F: Fn(&W) -> u64> Entries for Stored<'_, W, F> {
    #[inline(always)]
    fn entry(&self, index: usize) -> [u64; 3] {
        let words = self.0.get(index.wrapping_mul(3)..);
        match words {
            Some([from, to, info, ..]) => [self.1(from), self.1(to), self.1(info)],
            _ => [0; 3],
        }
    }

    /// These can be read again, so several are encoded first and then tested at once.
    #[inline(always)]
    // The indices are in range.
    #[allow(clippy::indexing_slicing, clippy::arithmetic_side_effects)]
    fn encode_plain(
        &self,
        rejected: u64,
        order: &CountOrder,
        stack: &mut Stack,
    ) -> Option<(usize, [u64; 3])> {
        const BATCH: usize = 4;

        // Only a full LBR, for then no `FROM` is zero.
        let words = self.0.first_chunk::<SAVED_WORDS>();
        let Some(words) = words.filter(|words| self.1(&words[SAVED_WORDS - 3]) != 0) else {
            return Some((0, self.entry(0)));
        };
        for batch in 0..DEPTH / BATCH {
            let (mut addresses, mut kinds) = (0, 0);
            for index in (0..BATCH).map(|place| batch * BATCH + place) {
                let word = |field: usize| self.1(&words[3 * index + field]);
                let entry @ [from, to, info] = [word(0), word(1), word(2)];
                (stack.entries[index], stack.counts[index]) = encode(entry, look_up(info), order);
                addresses |= from | to;
                kinds |= look_up(info);
            }
            if is_kernel_address(addresses) || kinds & rejected != 0 {
                return Some((batch * BATCH, self.entry(batch * BATCH)));
            }
        }
        None
    }
}

/// What the top byte of `INFO` says: in the low half the flags, with the cycles all ones if they
/// are valid; in the high half, the bits by which a [`Filter`] may reject the entry.
static DECODED: [u64; 256] = {
    let (mut table, mut byte) = ([0; 256], 0);
    // A panic here would fail the build.
    #[allow(clippy::indexing_slicing, clippy::arithmetic_side_effects)]
    while byte < table.len() {
        let info = (byte as u64) << 56;
        table[byte] = match BR_TYPE.get(info) {
            0 => decode(Type::Conditional, info),
            1 => decode(Type::IndirectJump, info),
            2 => decode(Type::Jump, info),
            3 => decode(Type::IndirectCall, info),
            4 => decode(Type::Call, info),
            5 => decode(Type::Return, info),
            _ if info & TSX_ABORT != 0 => decode(Type::Unknown, info),
            _ => NEEDS_OPCODE,
        };
        byte += 1;
    }
    table
};

#[inline]
const fn decode(branch: Type, info: u64) -> u64 {
    let flags = Flags {
        kind: branch,
        mispredicted: info & MISPRED != 0,
        in_transaction: info & IN_TSX != 0,
        abort: info & TSX_ABORT != 0,
        cycles: when(info & CYC_CNT_VALID != 0, CYC_CNT.mask) as u16,
    };
    flags.encode()
        | if flags.abort { ABORTS } else { kind(branch) }
        | if flags.in_transaction {
            INSIDE
        } else {
            OUTSIDE
        }
}

#[inline(always)]
fn look_up(info: u64) -> u64 {
    DECODED
        .get((info >> 56) as usize)
        .copied()
        .unwrap_or(NEEDS_OPCODE)
}

/// An entry as perf wants it, and its word of counts.
#[inline(always)]
fn encode([from, to, info]: [u64; 3], decoded: u64, order: &CountOrder) -> (Entry, u64) {
    // Small enough to be an operand.
    const OTHER_FLAGS: u64 = Field::new(23, 0).mask & !Flags::CYCLES.mask;

    // What lies above the cycles meets either these ones, or the zeros of `decoded`.
    let cycles = info.wrapping_shl(Flags::CYCLES.mask.trailing_zeros());
    let flags = decoded as u32 & (cycles | OTHER_FLAGS) as u32;
    (
        Entry {
            from,
            to,
            flags: flags.into(),
        },
        order.apply(PMC_CNT.get(info) as u8),
    )
}

/// Filters, decodes and reorders `entries` into `stack`, in one pass. `code` reads a byte of a
/// program.
#[inline(always)]
pub fn report(
    entries: impl Entries,
    filter: &Filter,
    order: &CountOrder,
    code: impl Fn(u64) -> Option<u8>,
    stack: &mut Stack,
) {
    if !report_plain(&entries, filter, order, stack) {
        report_rest(entries, filter, order, code, stack);
    }
}

/// Returns whether every entry was plain. If not, it leaves the first other one as it has read it,
/// just beyond the end of `stack`.
#[inline(never)]
fn report_plain(
    entries: &impl Entries,
    filter: &Filter,
    order: &CountOrder,
    stack: &mut Stack,
) -> bool {
    let rejected = filter.rejected | when(filter.control & USR == 0, KINDS);
    stack.len = DEPTH as u64;
    let Some((index, [from, to, flags])) = entries.encode_plain(rejected, order, stack) else {
        return true;
    };
    stack.len = index as u64;
    if let Some(place) = stack.entries.get_mut(index) {
        *place = Entry { from, to, flags };
    }
    false
}

/// Goes on from there, with any kind of entry.
#[inline(never)]
fn report_rest(
    entries: impl Entries,
    filter: &Filter,
    order: &CountOrder,
    code: impl Fn(u64) -> Option<u8>,
    stack: &mut Stack,
) {
    let start = stack.len as usize;
    let mut len = start;
    for index in start..DEPTH {
        let entry @ [from, to, info] = match stack.entries.get(index) {
            Some(first) if index == start => [first.from, first.to, first.flags],
            _ => entries.entry(index),
        };
        if from == 0 {
            break;
        }
        if !filter.allows_addresses(from, to) {
            continue;
        }
        let decoded = match look_up(info) {
            NEEDS_OPCODE => {
                classify(from, to, &code).map_or(NEEDS_OPCODE, |kind| decode(kind, info))
            }
            decoded => decoded,
        };
        let places = stack.entries.get_mut(len).zip(stack.counts.get_mut(len));
        if let Some((place, word)) = places.filter(|_| decoded & filter.rejected == 0) {
            (*place, *word) = encode(entry, decoded, order);
            len = len.wrapping_add(1);
        }
    }
    stack.len = len as u64;
}
