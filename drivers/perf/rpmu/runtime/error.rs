// SPDX-License-Identifier: GPL-2.0

//! The kernel's error numbers.
//!
//! C header: `include/linux/err.h`

use crate::{alloc::AllocError, bindings, ffi::c_int, str::CStrExt};
use core::{
    convert::Infallible,
    ffi::CStr,
    fmt,
    num::{NonZero, TryFromIntError},
    str::Utf8Error,
};

/// A negative error number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Error(NonZero<c_int>);

/// What a function returns that can fail with an error number.
pub type Result<T = (), E = Error> = core::result::Result<T, E>;

/// The errors that have a name here. [`Error::from_errno`] makes any other.
pub mod code {
    macro_rules! errors {
        ($($name:ident)+) => {$(
            #[doc = concat!("`-", stringify!($name), "`")]
            pub const $name: super::Error =
                super::Error(super::NonZero::new(-(crate::bindings::$name as i32)).unwrap());
        )+};
    }

    errors!(
        EACCES EAGAIN EBUSY EEXIST EFAULT EINVAL EIO ENODEV ENOENT ENOMEM ENOSPC ENXIO EOVERFLOW
        EPERM ERANGE
    );
}

impl Error {
    /// A number that is no error gives `EINVAL`.
    #[inline]
    pub fn from_errno(errno: c_int) -> Self {
        NonZero::new(errno)
            .filter(|_| is_errno(errno as isize))
            .map_or(code::EINVAL, Self)
    }

    /// The number, for C.
    #[inline]
    pub fn to_errno(self) -> c_int {
        self.0.get()
    }
}

#[inline]
fn is_errno(value: isize) -> bool {
    (-(bindings::MAX_ERRNO as isize)..0).contains(&value)
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: It takes any number.
        let name = unsafe { bindings::rpmu_runtime_errname(self.to_errno()) };
        if name.is_null() {
            return write!(f, "Error({})", self.0);
        }
        // SAFETY: The names are string literals.
        let name = unsafe { CStr::from_char_ptr(name) };
        write!(f, "{}", name.to_bytes().escape_ascii())
    }
}

macro_rules! conversions {
    ($($cause:ty => $error:ident,)+) => {$(
        impl From<$cause> for Error {
            #[inline]
            fn from(_: $cause) -> Self {
                code::$error
            }
        }
    )+};
}

conversions! {
    AllocError => ENOMEM,
    Infallible => EINVAL,
    TryFromIntError => EINVAL,
    Utf8Error => EINVAL,
    fmt::Error => EINVAL,
}

/// For a C function that returns a negative number on failure.
#[inline]
pub fn to_result(status: c_int) -> Result {
    if status < 0 {
        return Err(Error::from_errno(status));
    }
    Ok(())
}

/// For a C function that returns an `ERR_PTR()` on failure.
pub fn from_err_ptr<T>(pointer: *mut T) -> Result<*mut T> {
    if is_errno(pointer as isize) {
        return Err(Error::from_errno(pointer as c_int));
    }
    Ok(pointer)
}

/// For a function that C calls, and that returns a negative number on failure.
pub fn from_result<T: From<i16>>(work: impl FnOnce() -> Result<T>) -> T {
    work().unwrap_or_else(|error| T::from(error.to_errno() as i16))
}
