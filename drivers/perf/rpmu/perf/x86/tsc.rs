// SPDX-License-Identifier: GPL-2.0

//! Time, by the time stamp counter.
//!
//! C header: `arch/x86/include/asm/tsc.h`

use crate::ffi::bindings;
use crate::support::irq::IrqsOff;
use core::arch::x86_64::_rdtsc;

#[inline]
fn tsc() -> u64 {
    // SAFETY: Every x86-64 processor has the counter.
    unsafe { _rdtsc() }
}

/// In nanoseconds.
#[inline]
fn duration(cycles: u64) -> u64 {
    const MILLISECOND: u64 = 1_000_000;

    // SAFETY: The kernel sets it as it boots.
    let kilohertz = u64::from(unsafe { bindings::tsc_khz });
    match cycles.checked_mul(MILLISECOND) {
        Some(product) => product.checked_div(kilohertz),
        // That is over an hour, and a millisecond no longer matters.
        None => cycles
            .checked_div(kilohertz)
            .map(|milliseconds| milliseconds.saturating_mul(MILLISECOND)),
    }
    .unwrap_or(0)
}

/// One moment on this CPU, by both its counter and perf's clock.
pub struct Clock {
    tsc: u64,
    nanoseconds: u64,
}

impl Clock {
    /// Safe in an NMI.
    #[inline]
    pub fn now(_: IrqsOff<'_>) -> Self {
        Self {
            // SAFETY: It works in any context.
            nanoseconds: unsafe { bindings::local_clock() },
            tsc: tsc(),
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
        self.nanoseconds
            .saturating_sub(duration(self.tsc.saturating_sub(tsc)))
    }
}

/// Times an interrupt handler, in a tenth of the instructions that `sched_clock()` takes.
pub(crate) struct Stopwatch(u64);

impl Stopwatch {
    #[inline]
    pub(crate) fn start() -> Self {
        Self(tsc())
    }

    #[inline]
    pub(crate) fn nanoseconds(&self) -> u64 {
        // A handler takes far less than the second or so that fits.
        duration((tsc().wrapping_sub(self.0) as u32).into())
    }
}
