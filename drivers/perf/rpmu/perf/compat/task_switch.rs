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
pub(crate) type Hook = unsafe fn(*mut bindings::pmu, Task, bool);

type Context = *mut bindings::perf_event_pmu_context;

/// What the core says about the task. Either may be null, but not the one that has its data.
#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub(crate) context: Context,
    pub(crate) task: *mut bindings::task_struct,
}

struct Entry {
    /// Null while the entry is free.
    hook: AtomicPtr<()>,
    pmu: AtomicPtr<bindings::pmu>,
}

const PMUS: usize = 32;

/// The types that `sched_task` has in one kernel or another. The compiler picks this kernel's.
trait Callback: Sized {
    /// One for each entry.
    const ALL: [Self; PMUS];
}

macro_rules! callbacks {
    ($function:ident: $type:ty) => {
        callbacks!($function: $type,
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31);
    };
    ($function:ident: $type:ty, $($index:literal)+) => {
        impl Callback for $type {
            const ALL: [Self; PMUS] = [$($function::<$index>),+];
        }
    };
}

callbacks!(sched_task: unsafe extern "C" fn(Context, *mut bindings::task_struct, bool));
callbacks!(sched_unnamed_task: unsafe extern "C" fn(Context, bool));

static ENTRIES: [Entry; PMUS] = [const {
    Entry {
        hook: AtomicPtr::new(ptr::null_mut()),
        pmu: AtomicPtr::new(ptr::null_mut()),
    }
}; PMUS];

/// # Safety
///
/// The core calls this as `sched_task` of the PMU whose [`Route`] has entry number `INDEX`.
unsafe extern "C" fn sched_task<const INDEX: usize>(
    context: Context,
    task: *mut bindings::task_struct,
    sched_in: bool,
) {
    if let Some(entry) = ENTRIES.get(INDEX) {
        // SAFETY: The route lives while its PMU is registered, and stored a `Hook` for that PMU.
        unsafe {
            let hook = core::mem::transmute::<*mut (), Hook>(entry.hook.load(Acquire));
            hook(entry.pmu.load(Acquire), Task { context, task }, sched_in);
        }
    }
}

/// # Safety
///
/// As for [`sched_task`], on a kernel that keeps a task's data in the context.
unsafe extern "C" fn sched_unnamed_task<const INDEX: usize>(context: Context, sched_in: bool) {
    // SAFETY: This is the core's call for the PMU that has the entry.
    unsafe { sched_task::<INDEX>(context, ptr::null_mut(), sched_in) };
}

fn callback<F: Callback>(index: usize) -> Option<F> {
    F::ALL.into_iter().nth(index)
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
        let take = |(_, entry): &(usize, &Entry)| {
            let taken =
                entry
                    .hook
                    .compare_exchange(ptr::null_mut(), hook as *mut (), SeqCst, SeqCst);
            taken.is_ok()
        };
        let (index, entry) = ENTRIES.iter().enumerate().find(take).ok_or(ENOSPC)?;
        entry.pmu.store(pmu, Release);
        // SAFETY: Nothing else uses a PMU that is not registered.
        unsafe { (*pmu).sched_task = callback(index) };
        Ok(Self(entry))
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.0.hook.store(ptr::null_mut(), Release);
    }
}
