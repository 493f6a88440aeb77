// SPDX-License-Identifier: GPL-2.0

//! PMUs whose counters cannot interrupt, and so are polled from a timer.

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
        let timers = Timers::new(P::INTERVAL, tick::<P>)?;
        Self::new(description, driver, Some(timers), |_| Ok(None))
    }
}

/// Polls this CPU's counters, and returns whether it still has any events.
///
/// # Safety
///
/// `pmu` is the `struct pmu` of a live `Instance<P>`, and the caller is a timer's hard interrupt.
unsafe fn tick<P: Polled>(pmu: *mut c_void, irqs: IrqsOff<'_>) -> bool {
    // SAFETY: By this function's contract, `pmu` is part of a live `Instance<P>`.
    let local = Local::new(unsafe { Instance::<P>::from_raw(pmu.cast()) }, irqs);
    let has_events = local.occupied().0 != 0;
    if has_events {
        // SAFETY: The helper only reads a per-CPU variable, and interrupts are off.
        let regs = unsafe { bindings::rpmu_get_irq_regs() };
        // SAFETY: In a hard interrupt, `regs` are the interrupted registers until it returns.
        let sampler = unsafe { Sampler::new(local, regs, false) };
        local.instance.driver.poll(sampler);
    }
    has_events
}
