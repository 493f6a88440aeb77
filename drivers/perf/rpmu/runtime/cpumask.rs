// SPDX-License-Identifier: GPL-2.0

//! Sets of CPUs.
//!
//! C header: `include/linux/cpumask.h`

use crate::{
    alloc::{AllocError, Flags, KVec},
    bindings,
    ffi::c_ulong,
    types::Opaque,
};

/// A set of CPUs on the heap, with room for those that this machine can have.
pub struct CpumaskVar(KVec<Opaque<c_ulong>>);

impl CpumaskVar {
    /// An empty set.
    pub fn new_zero(flags: Flags) -> Result<Self, AllocError> {
        // SAFETY: It only reads a number that is fixed as the kernel boots.
        let count = unsafe { bindings::rpmu_runtime_cpumask_size() }.div_ceil(size_of::<c_ulong>());
        let mut words = KVec::with_capacity(count, flags)?;
        (0..count).try_for_each(|_| words.push(Opaque::zeroed(), flags))?;
        Ok(Self(words))
    }

    /// The pointer to give to C.
    #[inline]
    pub fn as_raw(&self) -> *mut bindings::cpumask {
        self.0.as_ptr().cast_mut().cast()
    }
}
