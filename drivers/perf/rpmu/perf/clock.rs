// SPDX-License-Identifier: GPL-2.0

//! Dates what the hardware stamped with the time stamp counter.

use crate::{bindings, IrqsOff};
use core::{arch::x86_64::_rdtsc, num::NonZeroU64};

/// One moment on this CPU, by both its counter and perf's clock.
pub struct Clock {
    tsc: u64,
    nanoseconds: u64,
    kilohertz: Option<NonZeroU64>,
}

impl Clock {
    /// Safe in an NMI.
    #[inline]
    pub fn now(_: IrqsOff<'_>) -> Self {
        // SAFETY: Every x86-64 processor has the counter, and the clock works in any context.
        unsafe {
            Self {
                nanoseconds: bindings::local_clock(),
                tsc: _rdtsc(),
                kilohertz: NonZeroU64::new(bindings::tsc_khz.into()),
            }
        }
    }

    /// perf's clock, in nanoseconds.
    #[inline]
    pub fn nanoseconds(&self) -> u64 {
        self.nanoseconds
    }

    /// perf's clock when the counter read `tsc`, which is in the past.
    #[inline]
    pub fn at(&self, tsc: u64) -> u64 {
        const MILLISECOND: u64 = 1_000_000;

        let cycles = self.tsc.saturating_sub(tsc);
        let age = self.kilohertz.map_or(0, |rate| {
            let fraction = (cycles % rate).wrapping_mul(MILLISECOND) / rate;
            (cycles / rate)
                .saturating_mul(MILLISECOND)
                .saturating_add(fraction)
        });
        self.nanoseconds.saturating_sub(age)
    }
}
