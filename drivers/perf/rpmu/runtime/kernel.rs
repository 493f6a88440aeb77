// SPDX-License-Identifier: GPL-2.0

//! Stands in for Linux's `kernel` crate, where the kernel has none that we can compile against.
//!
//! It has only the items that rpmu uses, under the names and with the meaning that they have there.
//! Every module gets its own copy of this crate and of `core`, so nothing here may keep state.

#![feature(coerce_unsized, unsize)]

pub mod alloc;
pub mod cpumask;
pub mod debugfs;
pub mod error;
pub mod ffi;
pub mod fmt;
pub mod init;
#[doc(hidden)]
pub mod module;
#[doc(hidden)]
pub mod print;
pub mod str;
pub mod sync;
pub mod task;
pub mod types;

pub use ffi::bindings;
#[doc(hidden)]
pub use macros;
pub use module::{Module, ThisModule};

/// Processors.
pub mod cpu {
    /// One more than the highest number that a CPU can have.
    #[inline]
    pub fn nr_cpu_ids() -> u32 {
        // SAFETY: It only reads a number that is fixed as the kernel boots.
        unsafe { crate::bindings::rpmu_runtime_nr_cpu_ids() }
    }
}

/// Pages of memory.
pub mod page {
    /// In bytes.
    pub const PAGE_SIZE: usize = crate::bindings::RPMU_RUNTIME_PAGE_SIZE;
}

/// What nearly every file needs.
pub mod prelude {
    pub use crate::{
        alloc::{KBox, KVVec, KVec, GFP_KERNEL},
        current,
        error::{code::*, Error, Result},
        ffi::{
            c_char, c_int, c_long, c_longlong, c_schar, c_short, c_uchar, c_uint, c_ulong,
            c_ulonglong, c_ushort, c_void,
        },
        fmt,
        fmt::Unchanged as _,
        module, pr_err, pr_info, pr_warn, static_assert,
        str::CStrExt as _,
        ThisModule,
    };
    pub use core::{ffi::CStr, pin::Pin};
    pub use macros::vtable;
}

/// Fails the build unless the condition holds.
#[macro_export]
macro_rules! static_assert {
    ($($assertion:tt)+) => {
        const _: () = ::core::assert!($($assertion)+);
    };
}

/// Turns a pointer to a field into one to the `$type` that has it. It needs an `unsafe` block,
/// for the pointer must really be to that field.
#[macro_export]
macro_rules! container_of {
    ($pointer:expr, $type:ty, $($field:tt)+) => {
        $pointer
            .byte_sub(::core::mem::offset_of!($type, $($field)+))
            .cast::<$type>()
    };
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    print::log(print::EMERGENCY, b"rpmu\0", format_args!("{info}\n"));
    // SAFETY: The handler must not return, and this instruction raises an exception that kills
    // the task. It is here and not behind a call, so that objtool sees the end of the path.
    unsafe { core::arch::asm!("ud2", options(noreturn, nomem, nostack)) }
}
