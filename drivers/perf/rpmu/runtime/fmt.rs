// SPDX-License-Identifier: GPL-2.0

//! Formatting, in which a C string can be displayed.

use core::ffi::CStr;
pub use core::fmt::{Arguments, Debug, Error, Formatter, Result, Write};

/// `format_args!`, in which `{}` also takes a `&CStr`.
#[macro_export]
macro_rules! fmt {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        $crate::macros::format_args_adapted!($format $(, $crate::fmt::Argument(&$argument).__adapt())*)
    };
}

#[doc(hidden)]
pub struct Argument<'a, T: ?Sized>(pub &'a T);

// An inherent method takes precedence over a trait's, so only a C string gets this one.
impl<'a> Argument<'_, &'a CStr> {
    #[doc(hidden)]
    pub fn __adapt(self) -> impl core::fmt::Display + 'a {
        self.0.to_bytes().escape_ascii()
    }
}

/// The prelude brings this into scope.
#[doc(hidden)]
pub trait Unchanged {
    type Value;

    fn __adapt(self) -> Self::Value;
}

impl<'a, T: ?Sized> Unchanged for Argument<'a, T> {
    type Value = &'a T;

    fn __adapt(self) -> &'a T {
        self.0
    }
}
