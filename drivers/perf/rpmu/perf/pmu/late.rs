// SPDX-License-Identifier: GPL-2.0

//! Keeps track of NMIs that may still come after their counter was stopped.

use crate::ffi::bindings;
use core::sync::atomic::{
    AtomicBool, AtomicU64, AtomicU8, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};

/// How long after a counter halts its last NMI may still come, in nanoseconds. Hardware takes
/// microseconds; the rest is for a hypervisor that deschedules us.
const LATE_NMI_WINDOW: u64 = 1_000_000_000;

/// Reading the clock costs as much as a third of a handler, so a run of NMIs does so once in so many.
const REPEATS_A_LOOK: u8 = 32;

/// Unlike jiffies, this clock goes on during a run of NMIs.
#[inline]
fn now() -> u64 {
    // SAFETY: It is safe in any context.
    unsafe { bindings::sched_clock() }
}

/// Whether one CPU may still get an NMI from a counter that has been stopped.
#[derive(Default)]
pub(crate) struct LateNmis {
    deadline: AtomicU64,
    /// Whether one is likely enough that the next NMI with no other cause is taken for it.
    is_owed: AtomicBool,
    last_interrupted: AtomicUsize,
    /// Counts the NMIs that interrupted the same address as the one before.
    repeats: AtomicU8,
}

impl LateNmis {
    pub(crate) fn allow(&self) {
        self.deadline
            .store(now().wrapping_add(LATE_NMI_WINDOW), SeqCst);
    }

    pub(crate) fn owe_one(&self) {
        self.allow();
        self.is_owed.store(true, SeqCst);
    }

    /// Whether one was owed, which it no longer is.
    pub(crate) fn take_owed(&self) -> bool {
        self.is_owed.swap(false, SeqCst)
    }

    pub(crate) fn are_expected(&self) -> bool {
        now() < self.deadline.load(Relaxed)
    }

    /// Notes that an NMI which interrupted `address` served an overflow.
    ///
    /// A late NMI can find a new overflow and handle it. That overflow's own NMI then follows at
    /// once, at the same address, with nothing left to do. With a short period it finds the next
    /// overflow instead, and so on. So the deadline moves on for as long as such a run lasts.
    #[inline]
    pub(crate) fn served(&self, address: usize) {
        if self.last_interrupted.load(Relaxed) != address {
            return self.last_interrupted.store(address, Relaxed);
        }
        let repeats = self.repeats.load(Relaxed).wrapping_add(1);
        self.repeats.store(repeats, Relaxed);
        if repeats % REPEATS_A_LOOK == 0 && self.are_expected() {
            self.allow();
        }
    }
}
