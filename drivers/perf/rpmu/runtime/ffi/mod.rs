// SPDX-License-Identifier: GPL-2.0

//! C's types as the kernel has them: `char` is unsigned, and `long` is as wide as a pointer.

#![allow(non_camel_case_types)]

pub use core::ffi::{
    c_int, c_longlong, c_schar, c_short, c_uchar, c_uint, c_ulonglong, c_ushort, c_void,
};

/// `char`
pub type c_char = u8;
/// `long`
pub type c_long = isize;
/// `unsigned long`
pub type c_ulong = usize;

/// The declarations in `bindings.h`, as bindgen renders them.
#[allow(
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    improper_ctypes,
    missing_docs,
    non_snake_case,
    non_upper_case_globals,
    unknown_lints,
    unnecessary_transmutes,
    unsafe_op_in_unsafe_fn
)]
pub mod bindings {
    include!(env!("RPMU_BINDINGS"));
}
