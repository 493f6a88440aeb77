// SPDX-License-Identifier: GPL-2.0

//! Per-CPU buffers that a driver makes only while its events need them.

use super::{irq::IrqsOff, percpu::PerCpu};
use core::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicBool,
        Ordering::{Acquire, Release},
    },
};
use kernel::prelude::*;

/// A value that an NMI may find in use. Zeros are a free one.
#[derive(Default)]
pub(crate) struct TryLock<T> {
    is_taken: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: Only whoever has set `is_taken` reaches the value.
unsafe impl<T: Send> Sync for TryLock<T> {}

impl<T> TryLock<T> {
    /// Passes `work` the value, or `None` if it is in use.
    #[inline(always)]
    pub(crate) fn with<R>(&self, work: impl FnOnce(Option<&mut T>) -> R) -> R {
        let is_ours = !self.is_taken.swap(true, Acquire);
        // SAFETY: We have set `is_taken`.
        let result = work(is_ours.then(|| unsafe { &mut *self.value.get() }));
        if is_ours {
            self.is_taken.store(false, Release);
        }
        result
    }
}

/// A `T` for each CPU.
pub struct Workspace<T>(PerCpu<TryLock<T>>);

impl<T: Default> Workspace<T> {
    /// May sleep.
    pub fn new() -> Result<Self> {
        PerCpu::new(|_| TryLock::default()).map(Self)
    }

    /// Passes `work` this CPU's value, or `None` if this has interrupted another use of it.
    #[inline(always)]
    pub fn with<R>(&self, irqs: IrqsOff<'_>, work: impl FnOnce(Option<&mut T>) -> R) -> R {
        self.0.this_cpu(irqs).with(work)
    }
}
