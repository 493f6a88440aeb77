// SPDX-License-Identifier: GPL-2.0

//! `core`, with atomics that let an NMI land before and after each update.

pub use ::core::*;
use std::cell::Cell;

thread_local! {
    /// What happens between two steps.
    pub static BETWEEN_STEPS: Cell<fn()> = const { Cell::new(|| {}) };
}

/// Does `action` as one step.
pub fn step<R>(action: impl FnOnce() -> R) -> R {
    BETWEEN_STEPS.get()();
    let result = action();
    BETWEEN_STEPS.get()();
    result
}

pub mod sync {
    pub mod atomic {
        use std::sync::atomic as real;
        pub use std::sync::atomic::{compiler_fence, Ordering};

        macro_rules! atomic {
            ($name:ident$(<$generic:ident>)?, $value:ty, $($update:ident),*) => {
                #[repr(transparent)]
                pub struct $name$(<$generic>)?(real::$name$(<$generic>)?);

                impl$(<$generic>)? Default for $name$(<$generic>)? {
                    fn default() -> Self {
                        Self(Default::default())
                    }
                }

                impl$(<$generic>)? $name$(<$generic>)? {
                    pub const fn new(value: $value) -> Self {
                        Self(real::$name::new(value))
                    }

                    /// # Safety
                    ///
                    /// As for the real one.
                    pub unsafe fn from_ptr<'a>(pointer: *mut $value) -> &'a Self {
                        // SAFETY: The caller's promise.
                        unsafe { &*pointer.cast() }
                    }

                    pub fn load(&self, order: Ordering) -> $value {
                        self.0.load(order)
                    }

                    pub fn store(&self, value: $value, order: Ordering) {
                        crate::step(|| self.0.store(value, order))
                    }

                    pub fn compare_exchange(
                        &self,
                        old: $value,
                        new: $value,
                        success: Ordering,
                        failure: Ordering,
                    ) -> Result<$value, $value> {
                        crate::step(|| self.0.compare_exchange(old, new, success, failure))
                    }

                    $(pub fn $update(&self, value: $value, order: Ordering) -> $value {
                        crate::step(|| self.0.$update(value, order))
                    })*
                }
            };
        }

        atomic!(AtomicBool, bool, swap);
        atomic!(AtomicU8, u8, swap, fetch_or);
        atomic!(AtomicU32, u32, fetch_and, fetch_or);
        atomic!(AtomicU64, u64, swap, fetch_add, fetch_sub, fetch_and, fetch_or);
        atomic!(AtomicUsize, usize,);
        atomic!(AtomicPtr<T>, *mut T,);
    }
}
