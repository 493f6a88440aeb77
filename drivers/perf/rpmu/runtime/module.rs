// SPDX-License-Identifier: GPL-2.0

//! A module's entry points, description and parameters.
//!
//! C headers: `include/linux/module.h` and `include/linux/moduleparam.h`

use crate::{bindings, error::Result, ffi::c_int, types::Opaque};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// What a module is while it is loaded. Unloading drops it.
pub trait Module: Sized + Send + Sync {
    /// Runs as the module loads.
    fn init(module: &'static ThisModule) -> Result<Self>;
}

/// The kernel's `struct module` for the module that this code is in.
pub struct ThisModule(*mut bindings::module);

// SAFETY: It only gives out the pointer.
unsafe impl Sync for ThisModule {}

impl ThisModule {
    /// The pointer to give to C.
    pub const fn as_ptr(&self) -> *mut bindings::module {
        self.0
    }
}

extern "C" {
    static __this_module: Opaque<bindings::module>;
}

// SAFETY: modpost defines the symbol in every module, and this takes only its address.
static THIS_MODULE: ThisModule = ThisModule(unsafe { __this_module.get() });

/// Where a module's value lives.
pub struct Instance<M>(Opaque<M>);

// SAFETY: The kernel loads and unloads a module once each, in that order, and a `Module` is `Send`.
unsafe impl<M: Module> Sync for Instance<M> {}

impl<M: Module> Instance<M> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(Opaque::zeroed())
    }

    /// # Safety
    ///
    /// The caller is the module's `init_module`.
    pub unsafe fn load(&self) -> c_int {
        match M::init(&THIS_MODULE) {
            Ok(module) => {
                // SAFETY: `init_module` runs once, before anything else uses the place.
                unsafe { self.0.get().write(module) };
                0
            }
            Err(error) => error.to_errno(),
        }
    }

    /// # Safety
    ///
    /// The caller is the module's `cleanup_module`.
    pub unsafe fn unload(&self) {
        // SAFETY: `cleanup_module` runs once, and only if `init_module` has stored the value.
        unsafe { self.0.get().drop_in_place() };
    }
}

/// The value of a parameter. The kernel writes it before the module starts.
#[repr(transparent)]
pub struct Parameter(pub AtomicU8);

impl Parameter {
    pub fn value(&self) -> u8 {
        self.0.load(Relaxed)
    }
}

/// A row of the `__param` section.
#[repr(transparent)]
pub struct ParameterRow(bindings::kernel_param);

// SAFETY: Nothing writes to a row.
unsafe impl Sync for ParameterRow {}

impl ParameterRow {
    /// `name` ends with a zero byte. The parameter has no file in sysfs.
    pub const fn new(name: &'static str, parameter: &'static Parameter) -> Self {
        Self(bindings::kernel_param {
            name: name.as_ptr(),
            // SAFETY: modpost defines the symbol in every module, and this takes only its address.
            mod_: unsafe { __this_module.get() },
            ops: &raw const bindings::param_ops_byte,
            perm: 0,
            level: -1,
            flags: 0,
            __bindgen_anon_1: bindings::kernel_param__bindgen_ty_1 {
                arg: parameter.0.as_ptr().cast(),
            },
        })
    }
}

/// Declares the module. Parameters must be of type `u8`.
#[macro_export]
macro_rules! module {
    (
        type: $type:ty,
        name: $name:literal,
        $(authors: [$($author:literal),* $(,)?],)?
        $(description: $description:literal,)?
        license: $license:literal,
        $(imports_ns: [$($namespace:literal),* $(,)?],)?
        $(params: {
            $($parameter:ident: u8 { default: $default:literal, description: $help:literal, },)*
        },)?
    ) => {
        const __LOG_PREFIX: &[u8] = concat!($name, "\0").as_bytes();

        $(
            #[allow(non_upper_case_globals)]
            mod module_parameters {$(
                pub(crate) static $parameter: $crate::module::Parameter =
                    $crate::module::Parameter(::core::sync::atomic::AtomicU8::new($default));
            )*}
        )?

        const _: () = {
            const INFO: &str = concat!(
                $($("author=", $author, "\0",)*)?
                $("description=", $description, "\0",)?
                "license=", $license, "\0",
                $($("import_ns=", $namespace, "\0",)*)?
                $($(
                    "parmtype=", stringify!($parameter), ":u8\0",
                    "parm=", stringify!($parameter), ":", $help, "\0",
                )*)?
            );
            $crate::__in_section!(".modinfo", [u8; INFO.len()], *INFO.as_bytes().first_chunk().unwrap());
            $($($crate::__in_section!(
                "__param",
                $crate::module::ParameterRow,
                $crate::module::ParameterRow::new(
                    concat!(stringify!($parameter), "\0"),
                    &module_parameters::$parameter,
                )
            );)*)?

            static INSTANCE: $crate::module::Instance<$type> = $crate::module::Instance::new();

            #[no_mangle]
            #[link_section = ".init.text"]
            extern "C" fn init_module() -> $crate::ffi::c_int {
                // SAFETY: This is `init_module`, and nothing but the kernel can name it.
                unsafe { INSTANCE.load() }
            }

            #[no_mangle]
            #[link_section = ".exit.text"]
            extern "C" fn cleanup_module() {
                // SAFETY: This is `cleanup_module`, and nothing but the kernel can name it.
                unsafe { INSTANCE.unload() }
            }

            // Under IBT, objtool takes the ENDBR from a function whose address nothing holds.
            $crate::__in_section!(".init.data", extern "C" fn() -> $crate::ffi::c_int, init_module);
            $crate::__in_section!(".exit.data", extern "C" fn(), cleanup_module);
        };
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __in_section {
    ($section:literal, $type:ty, $value:expr) => {
        const _: () = {
            #[link_section = $section]
            #[used(compiler)]
            static VALUE: $type = $value;
        };
    };
}
