// SPDX-License-Identifier: GPL-2.0

//! Takes a built-in driver's NMI handler off its chain, and puts it back.
//!
//! C header: `arch/x86/include/asm/nmi.h`

use crate::arch::is_in_kernel_image;
use crate::ffi::bindings;
use crate::x86::nmi::Handler;
use core::ptr::NonNull;
use kernel::{container_of, prelude::*, sync::rcu};

/// Finds a local handler that is built in.
fn find_builtin(name: &CStr) -> Result<Option<NonNull<bindings::nmiaction>>> {
    extern "C" fn ignore(_: c_uint, _: *mut bindings::pt_regs) -> c_int {
        0
    }

    // The chain is not exported, so join it at both ends for a moment.
    let last = Handler::new(bindings::NMI_LOCAL, c"rpmu_last", Some(ignore), 0)?;
    let first = Handler::first(bindings::NMI_LOCAL, c"rpmu_first", Some(ignore))?;
    let _rcu = rcu::read_lock();
    // SAFETY: The chain is an RCU list. Handlers join it only next to its head, so whatever lies
    // between our two is an action, and never the head.
    unsafe {
        let end = &raw mut (*last.action.get()).list;
        let mut link = (&raw const (*first.action.get()).list.next).read_volatile();
        while link != end {
            let action = container_of!(link, bindings::nmiaction, list);
            if is_in_kernel_image(action as usize) && CStr::from_char_ptr((*action).name) == name {
                return Ok(NonNull::new(action));
            }
            link = (&raw const (*link).next).read_volatile();
        }
    }
    Ok(None)
}

/// # Invariants
///
/// The action is part of the kernel's image, and we have taken it off the local chain.
pub(super) struct SetAsideHandler(NonNull<bindings::nmiaction>);

impl SetAsideHandler {
    /// Returns `None` if there is no such handler. The PMUs that it serves must be gone already.
    pub(super) fn new(name: &CStr) -> Result<Option<Self>> {
        Ok(find_builtin(name)?.map(|action| {
            // SAFETY: `name` is a C string. The call waits for any run of the handler to finish.
            unsafe { bindings::unregister_nmi_handler(bindings::NMI_LOCAL, name.as_char_ptr()) };
            Self(action)
        }))
    }
}

impl Drop for SetAsideHandler {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant, the action is never freed and is on no chain.
        unsafe { bindings::__register_nmi_handler(bindings::NMI_LOCAL, self.0.as_ptr()) };
    }
}
