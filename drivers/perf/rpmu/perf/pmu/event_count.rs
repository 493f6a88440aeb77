// SPDX-License-Identifier: GPL-2.0

//! Keeps a PMU of ours from going while it has events, where the core cannot revoke them.
//!
//! C header: `include/linux/perf_event.h`

use crate::compat::versions::HAS_SAFE_UNREGISTER;
use crate::ffi::bindings;
use crate::support::sleep::nap;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use kernel::prelude::*;

/// No increment is possible from here.
const CLOSED: usize = usize::MAX;

/// The number of a PMU's events. On a kernel that does not need it, it stays zero.
#[derive(Default)]
pub(crate) struct EventCount(AtomicUsize);

impl EventCount {
    /// Counts a new event, or gives `ENOENT` if the PMU is not to have any.
    ///
    /// # Safety
    ///
    /// `module` is valid.
    pub(crate) unsafe fn add(&self, module: *mut bindings::module) -> Result {
        if HAS_SAFE_UNREGISTER {
            return Ok(());
        }
        // A load may yet fail, and should not then have to wait for somebody's recording.
        // SAFETY: `module` is valid.
        if unsafe { bindings::rpmu_module_state(module) } != bindings::MODULE_STATE_LIVE {
            return Err(ENOENT);
        }
        let mut count = self.0.load(SeqCst);
        loop {
            let next = count.checked_add(1).ok_or(ENOENT)?;
            match self.0.compare_exchange(count, next, SeqCst, SeqCst) {
                Ok(_) => return Ok(()),
                Err(changed) => count = changed,
            }
        }
    }

    /// Undoes [`EventCount::add`].
    pub(crate) fn remove(&self) {
        if !HAS_SAFE_UNREGISTER {
            self.0.fetch_sub(1, SeqCst);
        }
    }

    /// Waits until the core has finished with the last event, and allows no more.
    ///
    /// # Safety
    ///
    /// `pmu` is registered, and is the one whose events these are.
    pub(crate) unsafe fn close(&self, pmu: *mut bindings::pmu) {
        // SAFETY: A registered PMU has a name, and its module is the one that runs this.
        let (name, state) = unsafe {
            (
                CStr::from_char_ptr((*pmu).name),
                bindings::rpmu_module_state((*pmu).module),
            )
        };
        // A module that is being unloaded has no events, for each would hold a reference to it.
        if HAS_SAFE_UNREGISTER || state == bindings::MODULE_STATE_GOING {
            return;
        }
        let try_to_close = || self.0.compare_exchange(0, CLOSED, SeqCst, SeqCst).is_ok();
        if !try_to_close() {
            pr_warn!(
                "{name} cannot go until its events are closed: this kernel cannot revoke them\n"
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
