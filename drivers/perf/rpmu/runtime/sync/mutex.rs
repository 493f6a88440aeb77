// SPDX-License-Identifier: GPL-2.0

//! A lock that sleeps.
//!
//! C header: `include/linux/mutex.h`

use crate::{
    bindings,
    init::{PinInit, Then},
    types::Opaque,
};
use core::{
    cell::UnsafeCell,
    marker::PhantomData,
    ops::{Deref, DerefMut},
};

/// Builds a [`Mutex`] around a value.
#[macro_export]
macro_rules! new_mutex {
    ($value:expr) => {
        $crate::sync::Mutex::new($value)
    };
}

/// A value that one task at a time can reach.
///
/// # Invariants
///
/// `raw` is initialised, and `value` is reached only while it is held.
#[repr(C)]
pub struct Mutex<T> {
    raw: Opaque<bindings::mutex>,
    value: UnsafeCell<T>,
}

// SAFETY: A mutex that nobody holds belongs to no task.
unsafe impl<T: Send> Send for Mutex<T> {}
// SAFETY: It gives its value to one task at a time.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    #[doc(hidden)]
    pub fn new(value: T) -> impl PinInit<Self> {
        let mutex = Self {
            raw: Opaque::zeroed(),
            value: UnsafeCell::new(value),
        };
        // SAFETY: The mutex is in its final place, and nothing uses it yet.
        Then(mutex, |mutex: &mut Self| unsafe {
            bindings::rpmu_runtime_mutex_init(mutex.raw.get())
        })
    }

    /// Waits for the value.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: By the type's invariant the mutex is initialised.
        unsafe { bindings::rpmu_runtime_mutex_lock(self.raw.get()) };
        MutexGuard(self, PhantomData)
    }
}

impl Mutex<()> {
    /// A mutex that C has made.
    ///
    /// # Safety
    ///
    /// `raw` is initialised, and lives for `'a`.
    pub unsafe fn from_raw<'a>(raw: *mut bindings::mutex) -> &'a Self {
        // SAFETY: With a value of no size, the type has the layout of its first field.
        unsafe { &*raw.cast() }
    }
}

/// Holds a [`Mutex`]. Only the task that took it can release it.
pub struct MutexGuard<'a, T>(&'a Mutex<T>, PhantomData<*mut ()>);

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The guard holds the mutex.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The guard holds the mutex.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: The guard is not `Send`, so this is the task that holds the mutex.
        unsafe { bindings::rpmu_runtime_mutex_unlock(self.0.raw.get()) };
    }
}
