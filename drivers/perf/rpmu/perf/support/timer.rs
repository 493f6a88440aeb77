// SPDX-License-Identifier: GPL-2.0

//! A periodic timer on each CPU, whose callback runs in a hard interrupt.
//!
//! C header: `include/linux/hrtimer.h`

use super::{irq::IrqsOff, percpu::PerCpu};
use crate::ffi::bindings;
use core::ptr;
use kernel::{container_of, prelude::*, types::Opaque};

/// In nanoseconds. Anything shorter could keep a CPU in its timer interrupt.
const SHORTEST_INTERVAL: u64 = 10_000;

/// Gets the data that was passed to [`Timers::start`], and returns whether to go on ticking.
pub(crate) type Callback = unsafe fn(*mut c_void, IrqsOff<'_>) -> bool;

struct Timer {
    timer: Opaque<bindings::hrtimer>,
    /// The arguments of the [`Timers::start`] that made it active.
    started_by: Opaque<(*const Timers, *mut c_void)>,
}

// SAFETY: An hrtimer may be cancelled from any CPU, and has its own lock.
unsafe impl Send for Timer {}
// SAFETY: The hrtimer has its own lock. `started_by` is written only while the timer is inactive,
// and read only while it is active.
unsafe impl Sync for Timer {}

/// One timer for each CPU.
pub(crate) struct Timers {
    cpus: PerCpu<Timer>,
    interval: u64,
    callback: Callback,
}

impl Timers {
    /// Sets the timers up to tick every `interval` nanoseconds, and starts none.
    pub(crate) fn new(interval: u64, callback: Callback) -> Result<Self> {
        let cpus = PerCpu::new(|_| Timer {
            timer: Opaque::zeroed(),
            started_by: Opaque::zeroed(),
        })?;
        for cpu in cpus.all() {
            // SAFETY: The timer is in per-CPU memory, which does not move, and is not in use yet.
            unsafe { bindings::rpmu_hrtimer_setup(cpu.timer.get(), Some(expire)) };
        }
        Ok(Self {
            cpus,
            interval: interval.max(SHORTEST_INTERVAL),
            callback,
        })
    }

    /// Starts this CPU's timer, unless it is ticking.
    ///
    /// # Safety
    ///
    /// This is not an NMI. Until [`Timers::cancel`] has returned, `self` is neither moved nor
    /// dropped, and the callback may be called with `data`.
    pub(crate) unsafe fn start(&self, irqs: IrqsOff<'_>, data: *mut c_void) {
        let this = self.cpus.this_cpu(irqs);
        // SAFETY: `new` has set the timer up.
        if unsafe { bindings::hrtimer_active(this.timer.get()) } {
            return;
        }
        // SAFETY: Nothing reads `started_by` while the timer is inactive, and only this CPU, whose
        // interrupts are off, can start the timer.
        unsafe { this.started_by.get().write((self, data)) };
        // SAFETY: `new` has set the timer up. Outside an NMI, its lock may be taken.
        unsafe { bindings::rpmu_hrtimer_start(this.timer.get(), self.interval) };
    }

    /// Stops every timer, and waits for any that is running.
    pub(crate) fn cancel(&self) {
        for cpu in self.cpus.all() {
            // SAFETY: `new` has set the timer up.
            unsafe { bindings::hrtimer_cancel(cpu.timer.get()) };
        }
    }
}

/// # Safety
///
/// The kernel calls this in a hard interrupt, for a timer that [`Timers::start`] started.
unsafe extern "C" fn expire(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
    // SAFETY: `Timers::new` sets this function up only for the hrtimer within a `Timer`.
    let this = unsafe { &*container_of!(Opaque::cast_from(timer), Timer, timer) };
    // SAFETY: `start` wrote this before it started the timer.
    let (timers, data) = unsafe { this.started_by.get().read() };
    // SAFETY: The `Timers` stay in place until `cancel` returns, and that waits for this function.
    let timers = unsafe { &*timers };
    // SAFETY: A hard interrupt runs with interrupts off.
    let irqs = unsafe { IrqsOff::new() };
    // Hotplug moves the timer of a CPU that goes offline to one that stays.
    let is_on_its_own_cpu = ptr::eq(timers.cpus.this_cpu(irqs), this);
    // SAFETY: The caller of `start` allowed calls with `data` until `cancel` returns.
    if !is_on_its_own_cpu || !unsafe { (timers.callback)(data, irqs) } {
        return bindings::HRTIMER_NORESTART;
    }
    // SAFETY: A timer's own callback may move its expiry.
    unsafe { bindings::rpmu_hrtimer_forward_now(timer, timers.interval) };
    bindings::HRTIMER_RESTART
}
