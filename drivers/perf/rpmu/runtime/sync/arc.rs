// SPDX-License-Identifier: GPL-2.0

//! A value on the heap with several owners.
//!
//! C header: `include/linux/refcount.h`

use crate::{
    alloc::{AllocError, Flags, KBox},
    bindings,
    init::PinInit,
    types::Opaque,
};
use core::{
    marker::{PhantomData, Unsize},
    mem::MaybeUninit,
    ops::{CoerceUnsized, Deref},
    ptr::NonNull,
};

#[repr(C)]
struct Counted<T: ?Sized> {
    /// It saturates, so forgetting clones cannot make it wrap.
    owners: Opaque<bindings::refcount_t>,
    value: T,
}

/// A share in a value, which never moves and is dropped with the last share.
///
/// # Invariants
///
/// The pointer came from `KBox::into_raw`, and `owners` counts this share.
pub struct Arc<T: ?Sized>(NonNull<Counted<T>>, PhantomData<Counted<T>>);

// SAFETY: Another task can use the value through a share, and can be the one that drops it.
unsafe impl<T: ?Sized + Send + Sync> Send for Arc<T> {}
// SAFETY: A reference to a share can make another, which needs the same.
unsafe impl<T: ?Sized + Send + Sync> Sync for Arc<T> {}

impl<T: ?Sized + Unsize<U>, U: ?Sized> CoerceUnsized<Arc<U>> for Arc<T> {}

impl<T> Arc<T> {
    /// Moves `value` to the heap.
    pub fn new(value: T, flags: Flags) -> Result<Self, AllocError> {
        let owners = Opaque::new(bindings::refcount_t {
            refs: bindings::atomic_t { counter: 1 },
        });
        let counted = KBox::into_raw(KBox::new(Counted { owners, value }, flags)?);
        Ok(Self(NonNull::new(counted).ok_or(AllocError)?, PhantomData))
    }

    /// Builds a value on the heap.
    pub fn pin_init(init: impl PinInit<T>, flags: Flags) -> Result<Self, AllocError> {
        let empty = Arc::new(MaybeUninit::<T>::uninit(), flags)?;
        let counted = empty.0.cast::<Counted<T>>();
        core::mem::forget(empty);
        // SAFETY: `Counted` has C's layout, so it is the same with or without `MaybeUninit`. We
        // have the only share, and the last share drops the value in place.
        unsafe { init.init_at(&raw mut (*counted.as_ptr()).value) };
        Ok(Self(counted, PhantomData))
    }
}

impl<T: ?Sized> Arc<T> {
    /// Whether both are shares in one value.
    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        core::ptr::addr_eq(this.0.as_ptr(), other.0.as_ptr())
    }

    fn counted(&self) -> &Counted<T> {
        // SAFETY: By the type's invariant, this share keeps it alive.
        unsafe { self.0.as_ref() }
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.counted().value
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    fn clone(&self) -> Self {
        // SAFETY: The count is valid, and this share keeps it above zero.
        unsafe { bindings::rpmu_runtime_refcount_inc(self.counted().owners.get()) };
        Self(self.0, PhantomData)
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    fn drop(&mut self) {
        // SAFETY: The count is valid, and includes this share.
        if unsafe { bindings::rpmu_runtime_refcount_dec_and_test(self.counted().owners.get()) } {
            // SAFETY: The pointer came from `KBox::into_raw`, and this was the last share.
            drop(unsafe { KBox::from_raw(self.0.as_ptr()) });
        }
    }
}
