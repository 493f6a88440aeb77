// SPDX-License-Identifier: GPL-2.0

//! Whether one CPU's counts are to be taken from its PEBS records.
//!
//! A record's snapshot of a counter means something only until software loads that counter again.

use core::sync::atomic::{
    AtomicBool, AtomicU32,
    Ordering::{Acquire, Release},
};
use perf_base::placement::Slots;

/// One CPU's use of counter snapshots. NMIs use it too.
#[derive(Default)]
pub struct Snapshots {
    slots: AtomicU32,
    is_replaying: AtomicBool,
    are_outdated: AtomicBool,
}

impl Snapshots {
    /// The counters of the groups whose samples take their counts from records.
    #[inline]
    pub fn slots(&self) -> Slots {
        Slots(self.slots.load(Acquire))
    }

    /// Changes [`Snapshots::slots`], while the buffer is empty.
    #[inline]
    pub fn set_slots(&self, slots: Slots) {
        self.slots.store(slots.0, Release);
    }

    /// Says whether the buffer's records are being turned into samples.
    #[inline]
    pub fn set_replaying(&self, is_replaying: bool) {
        self.is_replaying.store(is_replaying, Release);
    }

    /// Whether a record is becoming a sample, and its snapshots stand for the counters.
    #[inline]
    pub fn stand_for_counters(&self) -> bool {
        self.is_replaying.load(Acquire) && !self.are_outdated.load(Acquire)
    }

    /// Says whether a counter has been loaded since the buffer's records were stored.
    #[inline]
    pub fn set_outdated(&self, are_outdated: bool) {
        self.are_outdated.store(are_outdated, Release);
    }
}
