// SPDX-License-Identifier: GPL-2.0

//! Rate-limited logging.
//!
//! C header: `include/linux/ratelimit.h`

use crate::ffi::bindings;

/// Whether a message may be logged now. Anyone who can open an event can have it refused, so the
/// log is rationed.
pub fn may_log() -> bool {
    // SAFETY: The helper takes no arguments, and its state has its own lock.
    unsafe { bindings::rpmu_printk_ratelimit() }
}
