// SPDX-License-Identifier: GPL-2.0

//! Logs misbehaving hardware. An NMI may not take the log's locks, so it leaves that to an
//! interrupt.
//!
//! C header: `include/linux/irq_work.h`

use crate::ffi::bindings;
use crate::support::log::may_log;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};
use kernel::{container_of, prelude::*, types::Opaque};

/// Something that no working PMU does.
#[derive(Clone, Copy)]
pub enum Fault {
    /// An overflow cannot be acknowledged.
    StuckStatus,
    /// The hardware stored a record that makes no sense.
    MalformedRecord,
}

pub(crate) struct FaultLog {
    work: Opaque<bindings::irq_work>,
    pmu: &'static CStr,
    /// A bit for each [`Fault`] that has yet to be logged.
    pending: AtomicU8,
}

impl FaultLog {
    pub(crate) fn new(pmu: &'static CStr) -> Self {
        Self {
            work: Opaque::new(bindings::irq_work {
                func: Some(log),
                ..Default::default()
            }),
            pmu,
            pending: AtomicU8::new(0),
        }
    }

    /// # Safety
    ///
    /// `self` does not move until it is dropped.
    pub(crate) unsafe fn report(&self, fault: Fault) {
        self.pending.fetch_or(mask(fault), Relaxed);
        // SAFETY: It is safe in an NMI. The work stays in place, and dropping waits for it.
        unsafe { bindings::irq_work_queue(self.work.get()) };
    }
}

impl Drop for FaultLog {
    fn drop(&mut self) {
        // SAFETY: The work is initialised, and we may sleep.
        unsafe { bindings::irq_work_sync(self.work.get()) };
    }
}

fn mask(fault: Fault) -> u8 {
    1u8.wrapping_shl(fault as u32)
}

/// # Safety
///
/// The kernel calls this for a [`FaultLog`]'s work.
unsafe extern "C" fn log(work: *mut bindings::irq_work) {
    // SAFETY: Only `FaultLog::new` uses this function, for its own `work`, and `drop` waits for it.
    let this = unsafe { &*container_of!(Opaque::cast_from(work), FaultLog, work) };
    let pending = this.pending.swap(0, Relaxed);
    for (fault, text) in [
        (Fault::StuckStatus, "a status bit will not clear"),
        (Fault::MalformedRecord, "a record is malformed"),
    ] {
        if pending & mask(fault) != 0 && may_log() {
            pr_warn!(
                "{}: {text}, so samples are lost: suspect the hardware or hypervisor\n",
                this.pmu
            );
        }
    }
}
