// SPDX-License-Identifier: GPL-2.0

//! Statics that tasks share.

use crate::ffi::bindings;
use core::cell::UnsafeCell;
use kernel::sync::Mutex;

/// A value under the module's one static mutex, so uses must not nest.
pub(crate) struct Global<T>(UnsafeCell<T>);

// SAFETY: It is reached only under the lock.
unsafe impl<T: Send> Sync for Global<T> {}

impl<T> Global<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    pub(crate) fn with<R>(&self, operation: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: The mutex is static, and initialised at compile time.
        let _guard = unsafe { Mutex::<()>::from_raw(&raw mut bindings::rpmu_global_lock) }.lock();
        // SAFETY: The value is reached only under `rpmu_global_lock`, which `_guard` holds.
        operation(unsafe { &mut *self.0.get() })
    }
}
