// SPDX-License-Identifier: GPL-2.0

//! Memory for the tasks that a CPU-wide event sees, on a kernel whose core gives them none.
//!
//! A task switch can neither allocate nor wait. So there is a table with room for twice the tasks
//! that there were as the first such event was opened, and a task takes a slot as it first runs.
//! If all the slots that it may use are taken, another task loses its words.
//!
//! C header: `include/linux/vmalloc.h`

use crate::ffi::bindings;
use crate::support::{
    irq::IrqsOff,
    lease::{Lease, OnDemand},
};
use core::{
    num::NonZeroUsize,
    ptr::{self, NonNull},
    slice,
    sync::atomic::{
        AtomicPtr, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use kernel::{prelude::*, sync::Arc};

/// A task may use any of this many neighbouring slots, which are called a set.
const WAYS: usize = 8;
const LEAST_TASKS: usize = 1024;

/// A slot's first word is one of these, or the key of the task that owns it, which is odd.
const FREE: u64 = 0;
const IN_USE: u64 = 2;

/// # Invariants
///
/// `slots` is from `vzalloc()`, and has `sets * WAYS` slots, each of an owner and then `words` words.
/// Only whoever has changed the owner to [`IN_USE`] touches those.
struct Table {
    slots: NonNull<u64>,
    sets: NonZeroUsize,
    words: u16,
}

// SAFETY: Any task may free the memory.
unsafe impl Send for Table {}
// SAFETY: Owners are atomic, and each guards its slot's words.
unsafe impl Sync for Table {}

impl Table {
    fn new(words: u16) -> Result<Self> {
        // SAFETY: It takes no arguments, and has its own locking.
        let tasks = LEAST_TASKS.max(unsafe { bindings::rpmu_count_tasks() });
        let sets = NonZeroUsize::new(tasks / (WAYS / 2)).ok_or(EINVAL)?;
        let bytes = [WAYS, Self::stride(words), size_of::<u64>()]
            .into_iter()
            .try_fold(sets.get(), usize::checked_mul)
            .ok_or(ENOMEM)?;
        // SAFETY: This is a task that may sleep.
        let slots = NonNull::new(unsafe { bindings::rpmu_vzalloc(bytes) }.cast()).ok_or(ENOMEM)?;
        Ok(Self { slots, sets, words })
    }

    fn stride(words: u16) -> usize {
        usize::from(words).saturating_add(1)
    }

    /// Takes the slot that `key` owns, or else a free one, or else another task's.
    #[allow(clippy::mut_from_ref)]
    fn take(&self, key: u64) -> Option<(&mut [u64], &AtomicU64)> {
        let first = ((key >> 32) as usize % self.sets).wrapping_mul(WAYS);
        let take_if = |way: usize, wanted: fn(u64, u64) -> bool| {
            let index = first.wrapping_add(way % WAYS);
            // SAFETY: By the type's invariant the slot exists, and starts with its owner.
            let (start, owner) = unsafe {
                let start = self.slots.add(index.wrapping_mul(Self::stride(self.words)));
                (start, AtomicU64::from_ptr(start.as_ptr()))
            };
            let was = Some(owner.load(Relaxed)).filter(|&was| was != IN_USE && wanted(was, key))?;
            owner.compare_exchange(was, IN_USE, Acquire, Relaxed).ok()?;
            // SAFETY: The words follow the owner, which we have changed to `IN_USE`.
            let words =
                unsafe { slice::from_raw_parts_mut(start.add(1).as_ptr(), self.words.into()) };
            if was != key {
                words.fill(0);
            }
            Some((words, owner))
        };
        let search = |wanted| (0..WAYS).find_map(|way| take_if(way, wanted));
        search(|owner, key| owner == key)
            .or_else(|| search(|owner, _| owner == FREE))
            .or_else(|| take_if((key >> 1) as usize, |_, _| true))
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant it is from `vzalloc()`, and nothing borrows it now.
        unsafe { bindings::vfree(self.slots.as_ptr().cast()) };
    }
}

/// A table that task switches can find.
pub(crate) struct Published {
    place: Arc<AtomicPtr<Table>>,
    _table: KBox<Table>,
}

impl Drop for Published {
    fn drop(&mut self) {
        self.place.store(ptr::null_mut(), Release);
        // SAFETY: The last lease is dropped in a task that may sleep.
        unsafe { bindings::synchronize_rcu() };
    }
}

/// Gives a slot back as it is dropped.
pub(crate) struct Loan<'a> {
    owner: &'a AtomicU64,
    next_owner: u64,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.owner.store(self.next_owner, Release);
    }
}

/// A table that exists while an event has a lease on it.
///
/// # Invariants
///
/// `place` is null, or points to a table that outlasts the readers of RCU who can see it.
pub(crate) struct SpareMemory {
    place: Arc<AtomicPtr<Table>>,
    table: OnDemand<Published>,
}

impl SpareMemory {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            place: Arc::new(AtomicPtr::default(), GFP_KERNEL)?,
            table: OnDemand::new()?,
        })
    }

    /// The first lease makes the table, with `words` for each task.
    pub(crate) fn lease(&self, words: u16) -> Result<Lease<Published>> {
        self.table.lease(|| {
            let table = KBox::new(Table::new(words)?, GFP_KERNEL)?;
            self.place.store(ptr::from_ref(&*table).cast_mut(), Release);
            Ok(Published {
                place: self.place.clone(),
                _table: table,
            })
        })
    }

    /// The words of the current task.
    ///
    /// # Safety
    ///
    /// The words are not used once the loan is dropped.
    pub(crate) unsafe fn borrow<'a>(&self, _: IrqsOff<'a>) -> Option<(&'a mut [u64], Loan<'a>)> {
        // SAFETY: While interrupts are off this is a reader of RCU, so by the type's invariant the
        // table stays. The helpers only read the current task.
        let (table, key, is_exiting) = unsafe {
            (
                self.place.load(Acquire).as_ref()?,
                bindings::rpmu_current_key() | 1,
                bindings::rpmu_current_is_exiting(),
            )
        };
        let (words, owner) = table.take(key)?;
        let next_owner = if is_exiting { FREE } else { key };
        Some((words, Loan { owner, next_owner }))
    }
}
