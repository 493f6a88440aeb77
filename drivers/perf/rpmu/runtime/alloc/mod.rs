// SPDX-License-Identifier: GPL-2.0

//! Memory from the kernel's heap. Every allocation can fail.
//!
//! C header: `include/linux/slab.h`

mod boxed;
mod vec;

pub use boxed::KBox;
pub use vec::{IntoIter, Vec};

use crate::{bindings, page::PAGE_SIZE};
use core::{alloc::Layout, ptr::NonNull};

/// A vector in physically contiguous memory.
pub type KVec<T> = Vec<T, false>;
/// A vector that may be too large for that.
pub type KVVec<T> = Vec<T, true>;

/// How hard to try for memory.
#[derive(Clone, Copy)]
pub struct Flags(bindings::gfp_t);

/// For a task that may sleep.
pub const GFP_KERNEL: Flags = Flags(bindings::RPMU_RUNTIME_GFP_KERNEL);

/// There is not enough memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocError;

/// Returns uninitialised room for `count` values, which [`free`] gives back.
fn allocate<T>(count: usize, may_vmalloc: bool, flags: Flags) -> Result<NonNull<T>, AllocError> {
    // Linux aligns an allocation to the highest power of two that divides its size, up to a page.
    const { assert!(align_of::<T>() <= PAGE_SIZE) };

    let size = Layout::array::<T>(count).or(Err(AllocError))?.size();
    let allocator = if may_vmalloc {
        bindings::rpmu_runtime_kvmalloc
    } else {
        bindings::rpmu_runtime_kmalloc
    };
    // SAFETY: Both allocators take any size. With one of zero the result would not be aligned.
    NonNull::new(unsafe { allocator(size.max(align_of::<T>()), flags.0) }.cast()).ok_or(AllocError)
}

/// # Safety
///
/// `memory` came from [`allocate`], and is not used again.
unsafe fn free<T: ?Sized>(memory: NonNull<T>) {
    // SAFETY: `kvfree()` takes the memory of either allocator, and nothing uses it any more.
    unsafe { bindings::kvfree(memory.as_ptr().cast()) };
}
