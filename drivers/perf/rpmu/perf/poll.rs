// SPDX-License-Identifier: GPL-2.0

//! Timers for PMUs whose counters cannot interrupt.

use crate::{bindings, percpu::PerCpu, registration::Core, IrqsOff, Local, Polled, Sampler};
use core::ptr;
use kernel::{container_of, prelude::*, types::Opaque};

/// Anything shorter could keep a CPU in its timer interrupt.
const SHORTEST_INTERVAL: u64 = 10_000;

struct Timer {
    timer: Opaque<bindings::hrtimer>,
    pmu: Opaque<*mut bindings::pmu>,
}

// SAFETY: The kernel locks the timer, and `pmu` is written before anything can read it.
unsafe impl Send for Timer {}
// SAFETY: As above.
unsafe impl Sync for Timer {}

/// One timer for each CPU. It ticks while the CPU has events.
pub(crate) struct Timers {
    cpus: PerCpu<Timer>,
    interval: u64,
}

impl Timers {
    pub(crate) fn new<P: Polled>() -> Result<Self> {
        let cpus = PerCpu::new(|_| Timer {
            timer: Opaque::zeroed(),
            pmu: Opaque::zeroed(),
        })?;
        for cpu in cpus.all() {
            let (clock, mode) = (
                bindings::CLOCK_MONOTONIC as c_int,
                bindings::HRTIMER_MODE_REL_PINNED_HARD,
            );
            // SAFETY: The timer is in its final place.
            unsafe { bindings::hrtimer_setup(cpu.timer.get(), Some(tick::<P>), clock, mode) };
        }
        Ok(Self {
            cpus,
            interval: P::INTERVAL.max(SHORTEST_INTERVAL),
        })
    }

    /// Starts this CPU's timer, unless it is ticking.
    ///
    /// # Safety
    ///
    /// This is not an NMI. `pmu` is that of the `Core<P>` which has these timers, and
    /// [`Timers::cancel`] is called before that is dropped.
    pub(crate) unsafe fn start(&self, irqs: IrqsOff<'_>, pmu: *mut bindings::pmu) {
        let this = self.cpus.this_cpu(irqs);
        // SAFETY: The caller's promise. Nothing reads `pmu` while the timer is inactive.
        unsafe {
            if !bindings::hrtimer_active(this.timer.get()) {
                this.pmu.get().write(pmu);
                bindings::rpmu_hrtimer_start(this.timer.get(), self.interval);
            }
        }
    }

    /// Stops every timer, and waits for any that is running.
    pub(crate) fn cancel(&self) {
        for cpu in self.cpus.all() {
            // SAFETY: The timer was set up.
            unsafe { bindings::hrtimer_cancel(cpu.timer.get()) };
        }
    }
}

/// # Safety
///
/// The kernel calls this in a hard interrupt, for a timer that [`Timers::start`] started.
unsafe extern "C" fn tick<P: Polled>(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
    // SAFETY: The caller's promise.
    unsafe {
        let this = &*container_of!(Opaque::cast_from(timer), Timer, timer);
        let (core, irqs) = (Core::<P>::from_raw(this.pmu.get().read()), IrqsOff::new());
        let local = Local::new(core, irqs);
        // Hotplug moves the timer of a CPU that goes to one that stays.
        let is_ours = |timers: &&Timers| ptr::eq(timers.cpus.this_cpu(irqs), this);
        match core.timers.as_ref().filter(is_ours) {
            Some(timers) if local.occupied().0 != 0 => {
                core.driver
                    .poll(Sampler::new(local, bindings::rpmu_get_irq_regs(), false));
                bindings::rpmu_hrtimer_forward_now(timer, timers.interval);
                bindings::HRTIMER_RESTART
            }
            _ => bindings::HRTIMER_NORESTART,
        }
    }
}
