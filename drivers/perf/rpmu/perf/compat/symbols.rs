// SPDX-License-Identifier: GPL-2.0

//! Finds the kernel's own functions and variables, for what rpmu can do without if one is missing.
//!
//! A variable can be found only with `CONFIG_KALLSYMS_ALL`, which distributions have.
//!
//! C header: `include/linux/kallsyms.h`

use super::unexported;
use crate::ffi::bindings;
use core::{
    ptr::NonNull,
    sync::atomic::{AtomicBool, Ordering},
};
use kernel::prelude::*;

/// Points our call of that name in `optional_calls.c` at `address`.
///
/// # Safety
///
/// `address` is the kernel's function called `name`.
unsafe fn link_to(name: &CStr, address: *mut c_void) -> Option<()> {
    // SAFETY: The result is null, or points into a constant table. `address` is the function of
    // that name, and linking it twice is harmless.
    unsafe { bindings::rpmu_optional(name.as_char_ptr()).as_ref()?.link?(address) };
    Some(())
}

/// The one symbol of that name in the kernel's image. A static one may have namesakes, and then
/// there is no telling which is meant.
pub(crate) fn find<T>(name: &CStr) -> Option<NonNull<T>> {
    const SEARCH: &CStr = c"kallsyms_on_each_match_symbol";
    static CAN_SEARCH: AtomicBool = AtomicBool::new(false);

    /// Stops the search at a second match.
    ///
    /// # Safety
    ///
    /// `first` points to a `c_ulong` that nothing else uses.
    unsafe extern "C" fn note(first: *mut c_void, address: c_ulong) -> c_int {
        // SAFETY: By this function's contract, `first` is valid and ours alone.
        (unsafe { first.cast::<c_ulong>().replace(address) } != 0).into()
    }

    if !CAN_SEARCH.load(Ordering::Acquire) {
        // SAFETY: A kprobe has found the function by that name.
        unsafe { link_to(SEARCH, unexported::find(SEARCH).ok()?) }?;
        CAN_SEARCH.store(true, Ordering::Release);
    }
    let mut address: c_ulong = 0;
    // SAFETY: The call is linked, and `note` gets `address`, which outlives it.
    let has_namesake = unsafe {
        let first = (&raw mut address).cast();
        bindings::rpmu_kallsyms_on_each_match_symbol(Some(note), name.as_char_ptr(), first)
    };
    NonNull::new(address as *mut T).filter(|_| has_namesake == 0)
}

/// Makes these calls of `optional_calls.c` work. Returns whether the kernel has them all.
pub(crate) fn link(names: &[&CStr]) -> bool {
    // SAFETY: The address is that of the kernel's only symbol of that name.
    let link = |name| unsafe { link_to(name, find(name)?.as_ptr()) };
    names.iter().all(|&name| link(name).is_some())
}
