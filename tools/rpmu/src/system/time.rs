// SPDX-License-Identifier: GPL-2.0

//! The CPU time that we use.

use rustix::time::{clock_gettime, ClockId};
use std::time::Duration;

/// Runs `work`, and also returns the CPU time that it took, with the kernel's.
pub fn timed<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let before = now();
    (work(), now().saturating_sub(before))
}
