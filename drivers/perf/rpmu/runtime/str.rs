// SPDX-License-Identifier: GPL-2.0

//! Strings that end with a zero byte.

use crate::{
    alloc::{KVec, GFP_KERNEL},
    error::{code::*, Result},
    ffi::c_char,
};
use core::{ffi::CStr, fmt, ops::Deref};

/// Converts to and from the kernel's `char`, which is unsigned.
pub trait CStrExt {
    /// The pointer to give to C.
    fn as_char_ptr(&self) -> *const c_char;

    /// A string from C.
    ///
    /// # Safety
    ///
    /// `text` ends with a zero byte, and stays unchanged for `'a`.
    unsafe fn from_char_ptr<'a>(text: *const c_char) -> &'a Self;
}

// These are what Clippy asks everyone else to use.
#[allow(clippy::disallowed_methods)]
impl CStrExt for CStr {
    #[inline]
    fn as_char_ptr(&self) -> *const c_char {
        self.as_ptr().cast()
    }

    #[inline]
    unsafe fn from_char_ptr<'a>(text: *const c_char) -> &'a Self {
        // SAFETY: `text` ends with a zero byte, and stays unchanged for `'a`.
        unsafe { CStr::from_ptr(text.cast()) }
    }
}

/// A string on the heap.
///
/// # Invariants
///
/// Its last byte is zero, and no other is.
pub struct CString(KVec<u8>);

impl CString {
    /// Formats `text`. A zero byte in it gives `EINVAL`.
    pub fn try_from_fmt(text: fmt::Arguments<'_>) -> Result<Self> {
        struct Bytes(KVec<u8>);

        impl fmt::Write for Bytes {
            fn write_str(&mut self, piece: &str) -> fmt::Result {
                let push = |byte| self.0.push(byte, GFP_KERNEL);
                piece.bytes().try_for_each(push).or(Err(fmt::Error))
            }
        }

        let mut bytes = Bytes(KVec::new());
        fmt::write(&mut bytes, format_args!("{text}\0")).or(Err(ENOMEM))?;
        CStr::from_bytes_with_nul(&bytes.0).or(Err(EINVAL))?;
        Ok(Self(bytes.0))
    }
}

impl Deref for CString {
    type Target = CStr;

    fn deref(&self) -> &CStr {
        // SAFETY: By the type's invariant, only the last byte is zero.
        unsafe { CStr::from_bytes_with_nul_unchecked(&self.0) }
    }
}
