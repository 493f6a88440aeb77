// SPDX-License-Identifier: GPL-2.0

//! Overflows, and the samples that they are due.

use crate::{bindings, schedule::Counter, Pmu, Sample};

/// A counter that has interrupted, and waits to be programmed again.
///
/// # Invariants
///
/// `regs` are null or the interrupted registers, and valid for `'a`.
#[must_use = "the event counts no more until the overflow is finished"]
pub struct Overflow<'a, P: Pmu> {
    counter: Counter<'a, P>,
    regs: *mut bindings::pt_regs,
    ended: Option<u64>,
}

impl<'a, P: Pmu> Overflow<'a, P> {
    /// # Safety
    ///
    /// The caller upholds the type's invariant.
    #[inline]
    pub(crate) unsafe fn new(
        counter: Counter<'a, P>,
        regs: *mut bindings::pt_regs,
        events: u64,
    ) -> Self {
        let ended = counter.run().overflow(&counter, events);
        let ended = ended.filter(|_| counter.active.event().private().sampling);
        Self {
            counter,
            regs,
            ended,
        }
    }

    /// The sample that is due, once, unless this was only a piece of the period.
    #[inline]
    pub fn due(&mut self) -> Option<Due<'_, P>> {
        let period = self.ended.take()?;
        Some(Due {
            overflow: self,
            period,
        })
    }

    /// Returns the piece that the driver must now program, leaving the counter running. With
    /// `None` the core has stopped or restarted the event, and the counter must be left alone.
    #[inline]
    #[must_use]
    pub fn finish(self) -> Option<u64> {
        self.counter.active.event().update_user_page();
        self.counter.run().finish(&self.counter)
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
    #[inline]
    fn obey(&self, must_stop: i32) {
        if must_stop != 0 {
            self.overflow.counter.stop();
        }
    }

    /// Drops the sample. It still counts towards throttling and the tuning of the frequency.
    #[inline]
    pub fn discard(self) {
        let event = self.overflow.counter.active.event().as_raw();
        // SAFETY: The event is active on this CPU, whose interrupts are off.
        self.obey(unsafe { bindings::rpmu_perf_event_account_interrupt(event) });
    }

    /// Hands the sample to the core, which may call the driver's [`Local`](crate::Local) hooks.
    #[inline]
    pub fn emit(self, sample: Sample<'_>) {
        self.deliver(sample, true);
    }

    /// Emits the sample of an earlier period, which the hardware has kept until now. It cost no
    /// interrupt, and so does not count towards throttling.
    #[inline]
    pub fn emit_earlier(&self, sample: Sample<'_>) {
        if !self.overflow.counter.run().is_stopped() {
            self.deliver(sample, false);
        }
    }

    #[inline]
    fn deliver(&self, sample: Sample<'_>, interrupted: bool) {
        let event = self.overflow.counter.active.event().as_raw();
        // SAFETY: The event is active on this CPU, whose interrupts are off; see also the invariant
        // of `Overflow`. A sampling event has a handler.
        self.obey(unsafe {
            sample.with_data(event, self.period, self.overflow.regs, |data, regs| {
                // Only the whole path runs a BPF program, and counts down a refresh.
                let has_limit = (&raw const (*event).event_limit.counter).read_volatile() != 0;
                let is_plain =
                    || !has_limit && (&raw const (*event).prog).read_volatile().is_null();
                match (*event).overflow_handler {
                    Some(handler) if !interrupted && is_plain() => {
                        handler(event, data, regs);
                        0
                    }
                    _ => bindings::rpmu_perf_event_overflow(event, data, regs),
                }
            })
        });
    }
}
