// SPDX-License-Identifier: GPL-2.0

//! Per-CPU buffers that a driver makes only while its events need them.

use crate::{percpu::PerCpu, IrqsOff};
use core::{
    cell::UnsafeCell,
    sync::atomic::{
        AtomicBool,
        Ordering::{Acquire, Release},
    },
};
use kernel::prelude::*;

#[derive(Default)]
struct Guarded<T> {
    is_taken: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: Only whoever has set `is_taken` reaches the value.
unsafe impl<T: Send> Sync for Guarded<T> {}

/// A `T` for each CPU.
pub struct Workspace<T>(PerCpu<Guarded<T>>);

impl<T: Default> Workspace<T> {
    /// May sleep.
    pub fn new() -> Result<Self> {
        PerCpu::new(|_| Guarded::default()).map(Self)
    }

    /// Passes `work` this CPU's value, or `None` if this has interrupted another use of it.
    #[inline(always)]
    pub fn with<R>(&self, irqs: IrqsOff<'_>, work: impl FnOnce(Option<&mut T>) -> R) -> R {
        let this = self.0.this_cpu(irqs);
        let is_ours = !this.is_taken.swap(true, Acquire);
        // SAFETY: We have set `is_taken`.
        let result = work(is_ours.then(|| unsafe { &mut *this.value.get() }));
        this.is_taken.store(!is_ours, Release);
        result
    }
}
