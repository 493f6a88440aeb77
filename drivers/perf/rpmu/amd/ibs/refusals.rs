// SPDX-License-Identifier: GPL-2.0

//! Says in the kernel's log why an event's terms were refused, for an errno cannot.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use hw::amd::ibs::Objection;
use kernel::prelude::*;
use perf::abi::Attr;

/// Remembers the last terms that were logged, since perf tries an event many times over.
#[derive(Default)]
pub(super) struct RefusalLog(AtomicU64);

impl RefusalLog {
    /// Returns the error for the caller.
    pub(super) fn report(&self, pmu: &CStr, attr: &Attr, objection: Objection) -> Error {
        if let Some(reason) = objection.reason {
            let digest = attr.config
                ^ attr.config1.rotate_left(21)
                ^ attr.config3.rotate_left(42)
                ^ reason.as_ptr() as u64;
            if self.0.load(Relaxed) != digest && perf::may_log() {
                self.0.store(digest, Relaxed);
                pr_info!("refused an {pmu} event: {reason}\n");
            }
        }
        perf::errno(objection.refusal)
    }
}
