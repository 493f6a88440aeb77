// SPDX-License-Identifier: GPL-2.0

//! Which event sits on which counter.
//!
//! Validation and scheduling both use [`Placement::add`], so they cannot disagree.

/// The number of slots that a PMU can have.
pub const SLOTS: usize = 32;

/// One of a PMU's counters. The driver chooses the numbering.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Slot(u8);

impl Slot {
    /// The slot with this number, modulo [`SLOTS`].
    #[inline]
    pub const fn new(number: u32) -> Self {
        Self(number as u8)
    }

    /// Its number, which is below [`SLOTS`].
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize % SLOTS
    }
}

/// A set of slots, as a bitmap. Iterates from the lowest.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Slots(pub u32);

impl Slots {
    /// The set of `slot` alone.
    #[inline]
    pub const fn only(slot: Slot) -> Self {
        Self(1u32.wrapping_shl(slot.index() as u32))
    }

    /// Whether `slot` is in the set.
    #[inline]
    pub const fn contains(self, slot: Slot) -> bool {
        self.0 & Self::only(slot).0 != 0
    }
}

impl Iterator for Slots {
    type Item = Slot;

    #[inline]
    fn next(&mut self) -> Option<Slot> {
        let lowest = (self.0 != 0).then(|| Slot::new(self.0.trailing_zeros()));
        self.0 &= self.0.wrapping_sub(1);
        lowest
    }
}

impl FromIterator<Slot> for Slots {
    #[inline]
    fn from_iter<I: IntoIterator<Item = Slot>>(slots: I) -> Self {
        Self(
            slots
                .into_iter()
                .fold(0, |all, slot| all | Self::only(slot).0),
        )
    }
}

/// For each occupied slot, where else its event could go.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    occupied: Slots,
    allowed: [Slots; SLOTS],
}

// `Slot::index` is always in range.
#[allow(clippy::indexing_slicing)]
impl Placement {
    /// Finds a slot among `allowed`, whenever some rearrangement makes room.
    ///
    /// Calls `relocate(from, to)` for each of the fewest possible moves, `to` being free at the
    /// time. High slots are used first, for on many PMUs the low counters can count more kinds of
    /// event.
    pub fn add(&mut self, allowed: Slots, mut relocate: impl FnMut(Slot, Slot)) -> Option<Slot> {
        // Breadth first: `wanted_by` gives the slot whose event would move into each slot reached.
        let mut wanted_by = [None; SLOTS];
        let (mut reached, mut frontier) = (allowed, allowed);
        while frontier.0 & !self.occupied.0 == 0 {
            let before = reached;
            for slot in frontier {
                for next in Slots(self.allowed[slot.index()].0 & !reached.0) {
                    wanted_by[next.index()] = Some(slot);
                }
                reached.0 |= self.allowed[slot.index()].0;
            }
            frontier = Slots(reached.0 & !before.0);
            if frontier.0 == 0 {
                return None;
            }
        }

        let mut free = Slot::new((frontier.0 & !self.occupied.0).checked_ilog2()?);
        self.occupied.0 |= Slots::only(free).0;
        while let Some(from) = wanted_by[free.index()] {
            relocate(from, free);
            self.allowed[free.index()] = self.allowed[from.index()];
            free = from;
        }
        self.allowed[free.index()] = allowed;
        Some(free)
    }

    /// Frees `slot`.
    pub fn remove(&mut self, slot: Slot) {
        self.occupied.0 &= !Slots::only(slot).0;
    }
}
