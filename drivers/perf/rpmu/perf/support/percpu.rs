// SPDX-License-Identifier: GPL-2.0

//! One value for each CPU.
//!
//! C header: `include/linux/percpu.h`

use super::irq::IrqsOff;
use crate::arch;
use crate::ffi::bindings;
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{cpu::nr_cpu_ids, prelude::*};

/// This CPU's copy of the per-CPU variable at `base`.
#[inline(always)]
pub(crate) fn here<T>(_: IrqsOff<'_>, base: *mut T) -> *mut T {
    arch::this_cpu_ptr(base)
}

/// # Invariants
///
/// `base` is a per-CPU allocation that holds a `T` for every possible CPU.
pub(crate) struct PerCpu<T> {
    base: NonNull<c_void>,
    values: PhantomData<T>,
}

// SAFETY: Owning this owns the values.
unsafe impl<T: Send> Send for PerCpu<T> {}
// SAFETY: Sharing this shares the values. An NMI counts as another thread, hence `Sync`.
unsafe impl<T: Sync> Sync for PerCpu<T> {}

impl<T> PerCpu<T> {
    pub(crate) fn new(mut value: impl FnMut(u32) -> T) -> Result<Self> {
        // SAFETY: The size is not zero.
        let base = unsafe { bindings::rpmu_alloc_percpu(size_of::<T>().max(1), align_of::<T>()) };
        let this = Self {
            base: NonNull::new(base).ok_or(ENOMEM)?,
            values: PhantomData,
        };
        for (cpu, place) in this.places() {
            // SAFETY: The place is allocated, aligned and not yet shared.
            // INVARIANT: Nothing fails before every place is written.
            unsafe { place.write(value(cpu)) };
        }
        Ok(this)
    }

    /// For [`here`].
    pub(crate) fn as_ptr(&self) -> *mut T {
        self.base.as_ptr().cast()
    }

    fn places(&self) -> impl Iterator<Item = (u32, *mut T)> + '_ {
        // SAFETY: The number is below `nr_cpu_ids`.
        let possible = (0..nr_cpu_ids()).filter(|&cpu| unsafe { bindings::rpmu_cpu_possible(cpu) });
        // SAFETY: `base` is a per-CPU allocation, and `cpu` is possible.
        possible.map(|cpu| unsafe {
            (
                cpu,
                bindings::rpmu_per_cpu_ptr(self.base.as_ptr(), cpu).cast(),
            )
        })
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &T>
    where
        T: Sync,
    {
        // SAFETY: By the type's invariant there is a value, which any CPU may share.
        self.places().map(|(_, place)| unsafe { &*place })
    }

    #[inline]
    pub(crate) fn this_cpu<'a>(&'a self, irqs: IrqsOff<'a>) -> &'a T {
        // SAFETY: By the type's invariant there is a value, and we cannot migrate.
        unsafe { &*here(irqs, self.as_ptr()) }
    }
}

impl<T> Drop for PerCpu<T> {
    fn drop(&mut self) {
        for (_, place) in self.places() {
            // SAFETY: By the type's invariant there is a value, and nothing borrows it.
            unsafe { place.drop_in_place() };
        }
        // SAFETY: The allocation is ours.
        unsafe { bindings::rpmu_free_percpu(self.base.as_ptr()) };
    }
}
