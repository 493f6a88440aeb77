// SPDX-License-Identifier: GPL-2.0

//! A counter's overflow, and the sample that is due if it ends the event's period.
//!
//! C header: `include/linux/perf_event.h`

use super::{
    context::Sampler, driver::Pmu, event::Active, sample::Sample, schedule::Counter, stats::Outcome,
};
use crate::ffi::bindings;
use core::sync::atomic::{compiler_fence, Ordering::SeqCst};

/// A counter that has interrupted, and waits to be programmed again.
#[must_use = "the event counts no more until the overflow is finished"]
pub struct Overflow<'a, P: Pmu> {
    cx: &'a Sampler<'a, P>,
    event: Active<'a, P>,
    ended: Option<u64>,
}

impl<'a, P: Pmu> Overflow<'a, P> {
    #[inline(always)]
    pub(crate) fn new(cx: &'a Sampler<'a, P>, event: Active<'a, P>, events: u64) -> Self {
        let counter = cx.local.counter(event);
        let ended = counter.state().overflow(&counter, events);
        let ended = ended.filter(|_| event.event().private().sampling);
        Self { cx, event, ended }
    }

    #[inline(always)]
    fn counter(&self) -> Counter<'a, P> {
        self.cx.local.counter(self.event)
    }

    /// The sample that is due. It is `None` if the sampling period has not ended yet, and on a
    /// second call.
    #[inline(always)]
    pub fn due(&mut self) -> Option<Due<'_, P>> {
        let period = self.ended.take()?;
        Some(Due {
            overflow: self,
            period,
        })
    }

    /// Returns the hardware period that the driver must now program, leaving the counter running.
    /// With `None` the core has stopped or restarted the event, and the counter must be left alone.
    #[inline(always)]
    #[must_use]
    pub fn finish(self) -> Option<u64> {
        let counter = self.counter();
        let hw_period = counter.state().finish(&counter);
        if self.event.event().private().is_user_readable {
            self.event.event().update_user_page();
        }
        hw_period
    }
}

/// The end of a sampling period.
#[must_use = "emit or discard it, or the core cannot throttle the event"]
pub struct Due<'a, P: Pmu> {
    overflow: &'a Overflow<'a, P>,
    period: u64,
}

impl<P: Pmu> Due<'_, P> {
    /// The core stops a throttled event itself, but may then restart it to tune its period.
    #[inline(always)]
    fn conclude(&self, outcome: Outcome, must_stop: i32) {
        self.overflow.cx.local.state.stats.count(outcome);
        if must_stop != 0 {
            self.overflow.counter().stop();
        }
    }

    /// Drops the sample. It still counts towards throttling and the tuning of the frequency.
    #[inline(always)]
    pub fn discard(self) {
        self.account(Outcome::Filtered);
    }

    /// Says that the driver has kept the sample, to hand it over with others through
    /// [`Sampler::emit_batch`]. It counts towards throttling and the tuning of the frequency now.
    #[inline(always)]
    pub fn keep(self) {
        self.account(Outcome::Delivered);
    }

    #[inline(always)]
    fn account(&self, outcome: Outcome) {
        let event = self.overflow.event.event().as_raw();
        // SAFETY: The event is active on this CPU, whose interrupts are off.
        let must_stop = unsafe { bindings::rpmu_perf_event_account_interrupt(event) };
        self.conclude(outcome, must_stop);
    }

    /// Hands the sample to the core, which may call the driver's [`Local`](crate::Local) hooks.
    #[inline(always)]
    pub fn emit(self, sample: Sample<'_>) {
        self.emit_one(sample, true);
    }

    /// Emits one of several samples that the hardware has kept for one interrupt. Only the last
    /// counts towards throttling. Returns `self` while another is wanted.
    #[inline(always)]
    pub fn emit_one(self, sample: Sample<'_>, is_last: bool) -> Option<Self> {
        let Overflow { cx, event, .. } = self.overflow;
        let must_stop = deliver(cx, *event, sample, self.period, is_last)?;
        self.conclude(Outcome::Delivered, must_stop);
        (!is_last && !self.overflow.counter().state().is_stopped()).then_some(self)
    }
}

/// Hands `sample` to the core, and returns whether the event must stop. With `is_interrupt` it
/// counts towards throttling. Returns `None` if it would overwrite a sample that is being built.
#[inline(always)]
pub(super) fn deliver<P: Pmu>(
    cx: &Sampler<'_, P>,
    event: Active<'_, P>,
    sample: Sample<'_>,
    period: u64,
    is_interrupt: bool,
) -> Option<i32> {
    let (event, frame) = (event.event().as_raw(), cx.frame());
    // SAFETY: The frame is this CPU's. An NMI that comes between the read and the write leaves
    // the flag as it found it.
    if unsafe { (&raw const (*frame).is_taken).read_volatile() } {
        return None;
    }
    // SAFETY: The event is active on this CPU, whose interrupts are off. The registers are the
    // sampler's, and the flag makes the frame ours. `sample` lives until the core has finished
    // with it.
    unsafe {
        (&raw mut (*frame).is_taken).write_volatile(true);
        compiler_fence(SeqCst);
        let (data, regs) = sample.build(frame, event, period, cx.regs);
        // Only `perf_event_overflow()` runs a BPF program and counts down a refresh, so an
        // event that has either cannot go straight to its handler.
        let is_plain = || {
            (&raw const (*event).event_limit.counter).read_volatile() == 0
                && (&raw const (*event).prog).read_volatile().is_null()
        };
        let must_stop = match (*event).overflow_handler {
            Some(handler) if !is_interrupt && is_plain() => {
                handler(event, data, regs);
                0
            }
            _ => bindings::rpmu_perf_event_overflow(event, data, regs),
        };
        (&raw mut (*frame).is_taken).write_volatile(false);
        Some(must_stop)
    }
}
