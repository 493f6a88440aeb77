// SPDX-License-Identifier: GPL-2.0

//! Lets the NMI watchdog move from one driver of the core PMU to another.
//!
//! The watchdog keeps an event open on every CPU, and an event can neither change its PMU nor stay
//! while that goes. So it is switched off for the change, by the variable behind
//! `kernel.nmi_watchdog`. Writing to `/proc` instead would fail for a loader in a container.
//!
//! C header: `include/linux/nmi.h`

use crate::compat::symbols;
use crate::ffi::bindings;
use core::{
    ptr::{self, NonNull},
    sync::atomic::{AtomicI32, AtomicPtr, Ordering::SeqCst},
};
use kernel::{prelude::*, sync::Mutex};

/// The overflow handler of the watchdog's events, once we know that we can close those.
static HANDLER: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Whether `event` is the watchdog's, and a [`WatchdogPause`] would close it.
///
/// # Safety
///
/// `event` is valid.
pub(crate) unsafe fn owns(event: *mut bindings::perf_event) -> bool {
    // SAFETY: `event` is valid, and its handler is set before a PMU sees it.
    let handler = unsafe { (*event).overflow_handler };
    handler.is_some_and(|handler| handler as *mut c_void == HANDLER.load(SeqCst))
}

/// # Invariants
///
/// The pointers are the kernel's variables, and `lockup_detector_reconfigure()` is linked.
struct Controls {
    is_enabled: NonNull<c_int>,
    lock: NonNull<kernel::bindings::mutex>,
    watched_cpus: NonNull<c_int>,
}

impl Controls {
    fn find() -> Option<Self> {
        let handler = symbols::find(c"watchdog_overflow_callback")?;
        let this = Self {
            is_enabled: symbols::find(c"watchdog_hardlockup_user_enabled")?,
            lock: symbols::find(c"watchdog_mutex")?,
            watched_cpus: symbols::find(c"watchdog_cpus")?,
        };
        symbols::link(&[c"lockup_detector_reconfigure"]).then(|| {
            HANDLER.store(handler.as_ptr(), SeqCst);
            this
        })
    }

    /// Returns whether it was on. If so, or if it is now, its events have been closed or opened.
    fn switch(&self, on: bool) -> bool {
        // SAFETY: By the type's invariant these are the watchdog's mutex and a variable that it
        // guards, and the call is linked. This is a task that may sleep.
        unsafe {
            let guard = Mutex::<()>::from_raw(self.lock.as_ptr()).lock();
            let was_on = self.is_enabled.replace(on.into()) != 0;
            drop(guard);
            if was_on || on {
                bindings::rpmu_lockup_detector_reconfigure();
            }
            was_on
        }
    }

    fn watched_cpus(&self) -> i32 {
        // SAFETY: By the type's invariant it is a static `atomic_t`.
        unsafe { AtomicI32::from_ptr(self.watched_cpus.as_ptr()) }.load(SeqCst)
    }
}

/// The NMI watchdog has no events until this is dropped, and so misses any hard lockup.
///
/// A driver makes one around a takeover of the core PMU, and another around the hand-back. Once it
/// has, the watchdog's events no longer keep a module loaded.
pub struct WatchdogPause {
    /// What it takes to switch the watchdog on again, and how many CPUs it was watching.
    resume: Option<(Controls, i32)>,
}

impl WatchdogPause {
    /// Returns `None` if the kernel has no such watchdog, or does not let us find it. May sleep.
    pub fn new() -> Option<Self> {
        let controls = Controls::find()?;
        let watched = controls.watched_cpus();
        Some(Self {
            resume: controls.switch(false).then_some((controls, watched)),
        })
    }
}

impl Drop for WatchdogPause {
    fn drop(&mut self) {
        if let Some((controls, watched)) = &self.resume {
            controls.switch(true);
            // The watchdog itself says so only at the debug level.
            if controls.watched_cpus() < *watched {
                pr_warn!("the NMI watchdog is not back on every CPU: set kernel.nmi_watchdog to 0 and then to 1\n");
            }
        }
    }
}
