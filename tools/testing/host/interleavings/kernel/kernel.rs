// SPDX-License-Identifier: GPL-2.0

//! As much of the `kernel` crate as the wrapper's per-CPU half needs, in user space.

#![allow(non_camel_case_types)]

extern crate macros;

pub trait ModuleMetadata {}
pub struct ThisModule;

#[macro_export]
macro_rules! container_of {
    ($field:expr, $type:ty, $name:ident) => {
        $field
            .byte_sub(::std::mem::offset_of!($type, $name))
            .cast::<$type>()
    };
}

#[macro_export]
macro_rules! static_assert {
    ($condition:expr) => {
        const _: () = assert!($condition);
    };
}

#[macro_export]
macro_rules! pr_warn {
    ($($arguments:tt)*) => {
        panic!("the driver has complained")
    };
}

pub mod ffi {
    pub use std::ffi::{
        c_int, c_longlong, c_schar, c_short, c_uchar, c_uint, c_ulonglong, c_ushort, c_void,
    };
    pub type c_char = u8;
    pub type c_long = isize;
    pub type c_ulong = usize;
}

pub mod bindings {
    macro_rules! opaque {
        ($($name:ident),*) => {$(
            #[derive(Clone, Copy, Default)]
            #[repr(C)]
            pub struct $name(usize);
        )*};
    }
    opaque!(
        attribute,
        attribute_group,
        cpumask,
        device_attribute,
        kobject,
        module,
        mutex
    );

    #[derive(Clone, Copy)]
    #[repr(C)]
    pub struct device {
        pub driver_data: *mut u8,
    }

    /// Only what `TaskMemory` keeps for it.
    #[derive(Clone, Copy)]
    #[repr(C)]
    pub struct task_struct(pub [u64; 96]);

    unsafe extern "C" {
        #[link_name = "free"]
        pub fn kfree(pointer: *mut std::ffi::c_void);
    }
}

pub mod error {
    #[derive(Clone, Copy, Debug)]
    pub struct Error(pub i32);

    impl From<std::convert::Infallible> for Error {
        fn from(never: std::convert::Infallible) -> Self {
            match never {}
        }
    }

    impl Error {
        pub fn from_errno(errno: i32) -> Self {
            Self(-errno)
        }

        pub fn to_errno(self) -> i32 {
            -self.0
        }
    }

    pub fn to_result(status: i32) -> Result<(), Error> {
        (status >= 0).then_some(()).ok_or(Error(-status))
    }
}

pub mod sync {
    pub struct Arc<T>(std::sync::Arc<T>);

    impl<T> Arc<T> {
        pub fn new(value: T, (): ()) -> Result<Self, std::convert::Infallible> {
            Ok(value.into())
        }
    }

    impl<T> From<T> for Arc<T> {
        fn from(value: T) -> Self {
            Self(value.into())
        }
    }

    impl<T> Clone for Arc<T> {
        fn clone(&self) -> Self {
            Self(self.0.clone())
        }
    }

    impl<T> std::ops::Deref for Arc<T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.0
        }
    }
}

pub mod types {
    use std::cell::UnsafeCell;

    #[repr(transparent)]
    pub struct Opaque<T>(UnsafeCell<T>);

    impl<T> Opaque<T> {
        pub fn new(value: T) -> Self {
            Self(value.into())
        }

        pub fn get(&self) -> *mut T {
            self.0.get()
        }

        pub fn cast_from(pointer: *const T) -> *const Self {
            pointer.cast()
        }
    }
}

pub mod prelude {
    pub use crate::{
        error::Error, ffi::*, pr_warn, pr_warn as pr_err, pr_warn as pr_info, static_assert,
        ThisModule,
    };
    pub use macros::vtable;
    pub use std::ffi::CStr;

    pub type Result<T = ()> = std::result::Result<T, Error>;

    pub const ENOENT: Error = Error(2);
    pub const ENXIO: Error = Error(6);
    pub const ENOMEM: Error = Error(12);
    pub const EINVAL: Error = Error(22);
    pub const EBUSY: Error = Error(16);
    pub const ENOSPC: Error = Error(28);
    pub const GFP_KERNEL: () = ();

    pub struct KBox<T>(Box<T>);

    impl<T> std::ops::Deref for KBox<T> {
        type Target = T;

        fn deref(&self) -> &T {
            &self.0
        }
    }

    impl<T> KBox<T> {
        pub fn new(value: T, (): ()) -> Result<Self> {
            Ok(Self(Box::new(value)))
        }

        pub fn into_raw(this: Self) -> *mut T {
            Box::into_raw(this.0)
        }

        /// # Safety
        ///
        /// As for `Box::from_raw`.
        pub unsafe fn from_raw(pointer: *mut T) -> Self {
            // SAFETY: As for `Box`.
            Self(unsafe { Box::from_raw(pointer) })
        }
    }
}
