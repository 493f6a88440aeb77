// SPDX-License-Identifier: GPL-2.0

//! Small types for working with C.

use core::{cell::UnsafeCell, marker::PhantomPinned, mem::MaybeUninit};

/// A C value. It may be uninitialised, and C may point to it and change it at any time.
#[repr(transparent)]
pub struct Opaque<T>(UnsafeCell<MaybeUninit<T>>, PhantomPinned);

impl<T> Opaque<T> {
    /// Starts as `value`.
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(MaybeUninit::new(value)), PhantomPinned)
    }

    /// Starts as zeros.
    pub const fn zeroed() -> Self {
        Self(UnsafeCell::new(MaybeUninit::zeroed()), PhantomPinned)
    }

    /// The pointer to give to C.
    pub const fn get(&self) -> *mut T {
        self.0.get().cast()
    }

    /// The reverse of [`Opaque::get`].
    pub const fn cast_from(value: *const T) -> *const Self {
        value.cast()
    }
}

/// Calls a function as it goes out of scope.
pub struct ScopeGuard<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> ScopeGuard<F> {
    /// `clean_up` is that function.
    pub fn new(clean_up: F) -> Self {
        Self(Some(clean_up))
    }
}

impl<F: FnOnce()> Drop for ScopeGuard<F> {
    fn drop(&mut self) {
        if let Some(clean_up) = self.0.take() {
            clean_up();
        }
    }
}
