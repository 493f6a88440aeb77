// SPDX-License-Identifier: GPL-2.0

//! Waiting for something that nothing announces.
//!
//! C header: `include/linux/delay.h`

use crate::ffi::bindings;

/// Sleeps for a millisecond or a few.
pub(crate) fn nap() {
    // SAFETY: As for a mutex, it is up to the caller to be in a task that may sleep.
    unsafe { bindings::msleep(1) };
}
