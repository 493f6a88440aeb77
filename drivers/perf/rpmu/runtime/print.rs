// SPDX-License-Identifier: GPL-2.0

//! The kernel's log.
//!
//! C header: `include/linux/printk.h`

use crate::{bindings, ffi::c_int, str::CStrExt};
use core::{ffi::CStr, fmt};

pub const EMERGENCY: c_int = 0;
pub const ERROR: c_int = 3;
pub const WARNING: c_int = 4;
pub const INFO: c_int = 6;

/// Logs an error. The line starts with the crate's `__LOG_PREFIX`.
#[macro_export]
macro_rules! pr_err {
    ($($text:tt)+) => { $crate::__log!(ERROR, $($text)+) };
}

/// Logs a warning, like [`pr_err!`].
#[macro_export]
macro_rules! pr_warn {
    ($($text:tt)+) => { $crate::__log!(WARNING, $($text)+) };
}

/// Logs a notice, like [`pr_err!`].
#[macro_export]
macro_rules! pr_info {
    ($($text:tt)+) => { $crate::__log!(INFO, $($text)+) };
}

#[doc(hidden)]
#[macro_export]
#[allow(clippy::crate_in_macro_def)]
macro_rules! __log {
    ($level:ident, $($text:tt)+) => {
        $crate::print::log($crate::print::$level, crate::__LOG_PREFIX, $crate::fmt!($($text)+))
    };
}

/// A message on the stack, for a kernel without Rust cannot call back to format one. What does not
/// fit is left out.
struct Line {
    bytes: [u8; 384],
    len: usize,
}

impl fmt::Write for Line {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        for (place, byte) in self.bytes.iter_mut().skip(self.len).zip(piece.bytes()) {
            *place = byte;
            self.len += 1;
        }
        Ok(())
    }
}

pub fn log(level: c_int, prefix: &[u8], text: fmt::Arguments<'_>) {
    let prefix = CStr::from_bytes_until_nul(prefix).unwrap_or_default();
    let mut line = Line {
        bytes: [0; 384],
        len: 0,
    };
    // If an argument cannot be formatted, what came before it is still worth logging.
    let _ = fmt::write(&mut line, text);
    let (bytes, len) = (line.bytes.as_ptr(), line.len as c_int);
    // SAFETY: The prefix is a C string, and the line has `len` bytes.
    unsafe { bindings::rpmu_runtime_printk(level, prefix.as_char_ptr(), bytes, len) };
}
