// SPDX-License-Identifier: GPL-2.0

//! The task that is running.
//!
//! C header: `include/linux/sched.h`

use crate::bindings;

/// The task that is running.
#[macro_export]
macro_rules! current {
    () => {
        $crate::task::CurrentTask
    };
}

/// Whichever task is running.
pub struct CurrentTask;

impl CurrentTask {
    /// The pointer to give to C.
    pub fn as_ptr(&self) -> *mut bindings::task_struct {
        // SAFETY: Every context has a current task.
        unsafe { bindings::rpmu_runtime_current() }
    }
}
