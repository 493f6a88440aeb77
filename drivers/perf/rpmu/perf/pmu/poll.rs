// SPDX-License-Identifier: GPL-2.0

//! PMUs that are polled from a timer.

use super::{
    context::{Local, Sampler},
    driver::Polled,
    instance::Instance,
    registration::{Description, Registration},
};
use crate::ffi::bindings;
use crate::support::{irq::IrqsOff, timer::Timers};
use kernel::prelude::*;

impl<P: Polled> Registration<P> {
    /// Registers a PMU whose counters are polled.
    pub fn with_timer(description: Description, driver: P) -> Result<Self> {
        Self::new(description, driver, Some(timers::<P>()?), |_| Ok(None))
    }
}

pub(crate) fn timers<P: Polled>() -> Result<Timers> {
    Timers::new(P::INTERVAL, tick::<P>)
}

/// Polls this CPU's counters, and returns whether it still has an event that needs it.
///
/// # Safety
///
/// `pmu` is the `struct pmu` of a live `Instance<P>`, and the caller is a timer's hard interrupt.
unsafe fn tick<P: Polled>(pmu: *mut c_void, irqs: IrqsOff<'_>) -> bool {
    // SAFETY: By this function's contract, `pmu` is part of a live `Instance<P>`.
    let local = Local::new(unsafe { Instance::<P>::from_raw(pmu.cast()) }, irqs);
    let driver = &local.instance.driver;
    let has_events = local.events().any(|event| driver.needs_polling(&event));
    if has_events {
        // SAFETY: The helper only reads a per-CPU variable, and interrupts are off.
        let regs = unsafe { bindings::rpmu_get_irq_regs() };
        // SAFETY: In a hard interrupt, `regs` are the interrupted registers until it returns.
        let sampler = unsafe { Sampler::new(local, regs, false) };
        driver.poll(sampler);
    }
    has_events
}
