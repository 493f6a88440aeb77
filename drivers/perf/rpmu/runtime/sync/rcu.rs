// SPDX-License-Identifier: GPL-2.0

//! Read-copy-update.
//!
//! C header: `include/linux/rcupdate.h`

use crate::bindings;
use core::marker::PhantomData;

/// This task is in a read-side critical section until it drops this.
pub struct Guard(PhantomData<*mut ()>);

/// Enters a read-side critical section.
pub fn read_lock() -> Guard {
    // SAFETY: Any context may enter one, and the guard leaves it in the same task.
    unsafe { bindings::rpmu_runtime_rcu_read_lock() };
    Guard(PhantomData)
}

impl Drop for Guard {
    fn drop(&mut self) {
        // SAFETY: The guard is not `Send`, so this is the task that entered the section.
        unsafe { bindings::rpmu_runtime_rcu_read_unlock() };
    }
}
