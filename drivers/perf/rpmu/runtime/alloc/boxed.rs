// SPDX-License-Identifier: GPL-2.0

//! One value on the heap.

use super::{allocate, free, AllocError, Flags};
use crate::init::PinInit;
use core::{
    marker::{PhantomData, Unsize},
    mem::ManuallyDrop,
    ops::{CoerceUnsized, Deref, DerefMut},
    pin::Pin,
    ptr::NonNull,
};

/// Owns a value on the heap.
///
/// # Invariants
///
/// The pointer came from `allocate`, points to a valid value, and is the only way to it.
pub struct KBox<T: ?Sized>(NonNull<T>, PhantomData<T>);

// SAFETY: The box owns its value, and memory may be freed by any task.
unsafe impl<T: ?Sized + Send> Send for KBox<T> {}
// SAFETY: A shared box gives only shared access to its value.
unsafe impl<T: ?Sized + Sync> Sync for KBox<T> {}

impl<T: ?Sized + Unsize<U>, U: ?Sized> CoerceUnsized<KBox<U>> for KBox<T> {}

impl<T> KBox<T> {
    /// Moves `value` to the heap.
    pub fn new(value: T, flags: Flags) -> Result<Self, AllocError> {
        let memory = allocate::<T>(1, false, flags)?;
        // SAFETY: The memory is new, and has room for a `T`.
        unsafe { memory.write(value) };
        Ok(Self(memory, PhantomData))
    }

    /// Builds a value on the heap, where it stays.
    pub fn pin_init(init: impl PinInit<T>, flags: Flags) -> Result<Pin<Self>, AllocError> {
        let memory = allocate::<T>(1, false, flags)?;
        // SAFETY: The memory is new and has room for a `T`. The pinned box drops the value in place.
        unsafe {
            init.init_at(memory.as_ptr());
            Ok(Pin::new_unchecked(Self(memory, PhantomData)))
        }
    }
}

impl<T: ?Sized> KBox<T> {
    /// Gives up the value, until [`KBox::from_raw`] takes it back.
    pub fn into_raw(this: Self) -> *mut T {
        ManuallyDrop::new(this).0.as_ptr()
    }

    /// Takes back what [`KBox::into_raw`] gave up.
    ///
    /// # Safety
    ///
    /// `value` came from there, and is taken back only once.
    pub unsafe fn from_raw(value: *mut T) -> Self {
        // SAFETY: It was a box's pointer, so it is not null.
        Self(unsafe { NonNull::new_unchecked(value) }, PhantomData)
    }
}

impl<T: ?Sized> Deref for KBox<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: By the type's invariant the value is valid, and is reached only through the box.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for KBox<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: By the type's invariant the value is valid, and is reached only through the box.
        unsafe { self.0.as_mut() }
    }
}

impl<T: ?Sized> Drop for KBox<T> {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant the value is valid and ours, and came from `allocate`.
        unsafe {
            self.0.drop_in_place();
            free(self.0);
        }
    }
}
