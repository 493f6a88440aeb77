// SPDX-License-Identifier: GPL-2.0

//! Values that C points to, and that must therefore be built in the place where they stay.

/// Builds a `T` in place, for `KBox::pin_init` or `Arc::pin_init`.
///
/// # Safety
///
/// [`PinInit::init_at`] leaves a valid `T` there.
pub unsafe trait PinInit<T> {
    /// Builds it.
    ///
    /// # Safety
    ///
    /// `place` has room for a `T`. The value is not moved, and is dropped before `place` is freed.
    unsafe fn init_at(self, place: *mut T);
}

/// A value, and what to do once it is in its place.
pub(crate) struct Then<T, F>(pub(crate) T, pub(crate) F);

// SAFETY: `init_at` writes a valid `T`.
unsafe impl<T, F: FnOnce(&mut T)> PinInit<T> for Then<T, F> {
    unsafe fn init_at(self, place: *mut T) {
        // SAFETY: `place` has room for a `T`, and nothing else knows it yet.
        unsafe {
            place.write(self.0);
            self.1(&mut *place);
        }
    }
}
