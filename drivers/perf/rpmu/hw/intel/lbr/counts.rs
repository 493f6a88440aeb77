// SPDX-License-Identifier: GPL-2.0

//! Moves logged counts from the order of the counters to that of a group's logged members.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use perf_base::placement::Slot;

/// The bits in each logged count.
pub const COUNT_WIDTH: u32 = 2;

/// A table of all four counts at once, which is worked out again only when a member has moved.
///
/// It belongs to one event, and is used only while that event's overflow is being served.
pub struct CountOrder {
    /// A byte for each member: its counter, plus one. A member that is on none has [`ABSENT`].
    members: AtomicU32,
    /// Bytes would cost an instruction more for each branch.
    table: [AtomicU32; 256],
}

const ABSENT: u8 = 0x80;

impl Default for CountOrder {
    fn default() -> Self {
        Self {
            members: AtomicU32::new(0),
            table: [const { AtomicU32::new(0) }; 256],
        }
    }
}

impl CountOrder {
    /// Takes the counters of the logged members. One that is on none logs zero.
    ///
    /// Returns whether there is any member.
    #[inline(always)]
    pub fn follow(&self, members: impl Iterator<Item = Option<Slot>>) -> bool {
        let code = |slot: Option<Slot>| {
            slot.map_or(ABSENT, |slot| (slot.index() as u8 & 3).wrapping_add(1))
        };
        let members = members.fold(0, |all: u32, slot| (all << 8) | u32::from(code(slot)));
        if self.members.load(Relaxed) != members {
            self.rebuild(members);
        }
        members != 0
    }

    #[cold]
    #[inline(never)]
    fn rebuild(&self, members: u32) {
        self.members.store(members, Relaxed);
        for (counts, word) in (0..=u8::MAX).zip(&self.table) {
            let count = |code: u8| match code {
                1..=4 => counts.wrapping_shr(u32::from(code.wrapping_sub(1)) << 1) & 0b11,
                _ => 0,
            };
            // The last member is in the lowest byte.
            let last_first = members.to_le_bytes().into_iter().filter(|&code| code != 0);
            word.store(
                last_first.fold(0, |all, code| (all << 2) | u32::from(count(code))),
                Relaxed,
            );
        }
    }

    #[inline(always)]
    pub(super) fn apply(&self, counts: u8) -> u64 {
        self.table
            .get(usize::from(counts))
            .map_or(0, |word| word.load(Relaxed).into())
    }
}
