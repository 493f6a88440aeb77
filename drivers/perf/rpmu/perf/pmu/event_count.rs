// SPDX-License-Identifier: GPL-2.0

//! Keeps a PMU of ours from going while it has events, where the core cannot revoke them.
//!
//! C header: `include/linux/perf_event.h`

use crate::compat::versions::HAS_SAFE_UNREGISTER;
use crate::ffi::bindings;
use crate::support::sleep::nap;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use kernel::prelude::*;

/// No increment is possible from here.
const CLOSED: usize = usize::MAX;

/// The number of a PMU's events. Where the core can revoke them, it stays zero.
pub(crate) struct EventCount {
    count: AtomicUsize,
    is_needed: bool,
    has_had_the_watchdogs: AtomicBool,
}

impl EventCount {
    /// The core never revokes the events of a PMU that has a hook for unmapping them.
    pub(crate) fn new(has_mapping_hooks: bool) -> Self {
        Self {
            count: AtomicUsize::new(0),
            is_needed: has_mapping_hooks || !HAS_SAFE_UNREGISTER,
            has_had_the_watchdogs: AtomicBool::new(false),
        }
    }

    /// Counts a new event, or gives `ENOENT` if the PMU is not to have any.
    ///
    /// The watchdog never closes its events by itself, and `rmmod` would fail before any code of
    /// ours could make it. So those give back the core's reference to the module.
    ///
    /// # Safety
    ///
    /// `module` is the PMU's, and the core has taken a reference to it for the event.
    pub(crate) unsafe fn add(&self, module: *mut bindings::module, is_watchdogs: bool) -> Result {
        if self.is_needed {
            // A load may yet fail, and should not then have to wait for somebody's recording.
            // SAFETY: `module` is valid.
            let state = unsafe { bindings::rpmu_module_state(module) };
            if state != bindings::MODULE_STATE_LIVE && !is_watchdogs {
                return Err(ENOENT);
            }
            let counted = self
                .count
                .fetch_update(SeqCst, SeqCst, |count| count.checked_add(1));
            counted.map_err(|_| ENOENT)?;
        }
        if is_watchdogs {
            self.has_had_the_watchdogs.store(true, SeqCst);
            // SAFETY: `remove` takes the reference again. Before the module can go, dropping the
            // registration pauses the watchdog, which waits for whatever opens or closes its events.
            unsafe { bindings::rpmu_module_put(module) };
        }
        Ok(())
    }

    /// Undoes [`EventCount::add`].
    ///
    /// # Safety
    ///
    /// The arguments are those that `add` got for the event.
    pub(crate) unsafe fn remove(&self, module: *mut bindings::module, is_watchdogs: bool) {
        if is_watchdogs {
            // SAFETY: The module is the PMU's, and is still there. The core is about to put this.
            unsafe { bindings::rpmu_module_get(module) };
        }
        if self.is_needed {
            self.count.fetch_sub(1, SeqCst);
        }
    }

    pub(crate) fn has_had_the_watchdogs(&self) -> bool {
        self.has_had_the_watchdogs.load(SeqCst)
    }

    /// Waits until the core has finished with the last event, and allows no more.
    ///
    /// # Safety
    ///
    /// `pmu` is registered, and is the one whose events these are. The watchdog has none open.
    pub(crate) unsafe fn close(&self, pmu: *mut bindings::pmu) {
        // SAFETY: A registered PMU has a name, and its module is the one that runs this.
        let (name, state) = unsafe {
            (
                CStr::from_char_ptr((*pmu).name),
                bindings::rpmu_module_state((*pmu).module),
            )
        };
        // A module that is being unloaded has no others, for each would hold a reference to it.
        if !self.is_needed || state == bindings::MODULE_STATE_GOING {
            return;
        }
        let try_to_close = || {
            self.count
                .compare_exchange(0, CLOSED, SeqCst, SeqCst)
                .is_ok()
        };
        if !try_to_close() {
            pr_warn!(
                "{name} cannot go until its events are closed: the kernel cannot revoke them\n"
            );
            while !try_to_close() {
                nap();
            }
        }
        // The core uses the PMU for a moment after `destroy`, but does not sleep in between.
        // SAFETY: This is a task that may sleep.
        unsafe { bindings::rpmu_synchronize_rcu_tasks() };
    }
}
