// SPDX-License-Identifier: GPL-2.0

//! Tells the `sched_task` callback which PMU it is called for.
//!
//! Its arguments do not say: before Linux 7.2.9 the core passes a null context for a CPU-wide
//! event. So each PMU gets a function of its own, which finds the PMU in a table.
//!
//! C header: `include/linux/perf_event.h`

use crate::ffi::bindings;
use core::{
    ptr,
    sync::atomic::{
        AtomicPtr,
        Ordering::{Acquire, Release, SeqCst},
    },
};
use kernel::prelude::*;

/// Tells a PMU that a task is about to run, or with `false`, that it is about to leave the CPU.
pub(crate) type Hook = unsafe fn(*mut bindings::pmu, *mut bindings::task_struct, bool);

type Callback =
    unsafe extern "C" fn(*mut bindings::perf_event_pmu_context, *mut bindings::task_struct, bool);

struct Entry {
    /// Null while the entry is free.
    hook: AtomicPtr<()>,
    pmu: AtomicPtr<bindings::pmu>,
}

macro_rules! callbacks {
    ($($index:literal)+) => { [$(sched_task::<$index> as Callback),+] };
}

const CALLBACKS: [Callback; 32] = callbacks!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
);

static ENTRIES: [Entry; CALLBACKS.len()] = [const {
    Entry {
        hook: AtomicPtr::new(ptr::null_mut()),
        pmu: AtomicPtr::new(ptr::null_mut()),
    }
}; CALLBACKS.len()];

/// # Safety
///
/// The core calls this as `sched_task` of the PMU whose [`Route`] has entry number `INDEX`.
unsafe extern "C" fn sched_task<const INDEX: usize>(
    _: *mut bindings::perf_event_pmu_context,
    task: *mut bindings::task_struct,
    sched_in: bool,
) {
    if let Some(entry) = ENTRIES.get(INDEX) {
        // SAFETY: The route lives while its PMU is registered, and stored a `Hook` for that PMU.
        unsafe {
            let hook = core::mem::transmute::<*mut (), Hook>(entry.hook.load(Acquire));
            hook(entry.pmu.load(Acquire), task, sched_in);
        }
    }
}

/// A PMU's entry in the table, until this is dropped.
pub(crate) struct Route(&'static Entry);

impl Route {
    /// Sets `pmu.sched_task` to a function that calls `hook`. A full table gives `ENOSPC`.
    ///
    /// # Safety
    ///
    /// `pmu` is valid and not yet registered, and is unregistered before the route is dropped.
    /// `hook` may be called for it wherever the core calls `sched_task`.
    pub(crate) unsafe fn new(pmu: *mut bindings::pmu, hook: Hook) -> Result<Self> {
        let take = |(entry, _): &(&Entry, Callback)| {
            let taken =
                entry
                    .hook
                    .compare_exchange(ptr::null_mut(), hook as *mut (), SeqCst, SeqCst);
            taken.is_ok()
        };
        let (entry, callback) = ENTRIES.iter().zip(CALLBACKS).find(take).ok_or(ENOSPC)?;
        entry.pmu.store(pmu, Release);
        // SAFETY: Nothing else uses a PMU that is not registered.
        unsafe { (*pmu).sched_task = Some(callback) };
        Ok(Self(entry))
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.0.hook.store(ptr::null_mut(), Release);
    }
}
