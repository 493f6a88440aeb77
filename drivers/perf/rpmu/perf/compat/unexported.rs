// SPDX-License-Identifier: GPL-2.0

//! Finds the functions that we need and the kernel does not export.
//!
//! Calling an event's overflow handler instead would lose throttling, frequency mode, BPF
//! programs, `sigtrap` and refresh limits. `unexported_calls.c` has the list.
//!
//! C header: `include/linux/kprobes.h`

use crate::ffi::bindings;
use core::sync::atomic::{AtomicBool, Ordering};
use kernel::{error::to_result, prelude::*};

/// A kprobe is the one way for a module to look a name up.
pub(super) fn find(name: &CStr) -> Result<*mut c_void> {
    let mut probe = bindings::kprobe {
        symbol_name: name.as_char_ptr(),
        flags: bindings::KPROBE_FLAG_DISABLED,
        ..Default::default()
    };
    // SAFETY: `probe` stays in place until it is unregistered, and is never armed.
    let probed = unsafe {
        to_result(bindings::register_kprobe(&mut probe))?;
        let address = probe.addr;
        bindings::unregister_kprobe(&mut probe);
        address
    };

    // The probe lies past the function's ENDBR, if it has one. "name+0x4/0x60" says how far.
    let mut text = KVec::from_elem(0u8, bindings::RPMU_KSYM_SYMBOL_LEN as usize, GFP_KERNEL)?;
    // SAFETY: `text` has the size that `sprint_symbol` requires.
    unsafe { bindings::sprint_symbol(text.as_mut_ptr(), probed as c_ulong) };
    let offset = text
        .strip_prefix(name.to_bytes())
        .and_then(|rest| {
            rest.strip_prefix(b"+0x")?
                .split(|&byte| byte == b'/')
                .next()
        })
        .and_then(|digits| usize::from_str_radix(core::str::from_utf8(digits).ok()?, 16).ok())
        .ok_or(ENOENT)?;
    Ok(probed.wrapping_sub(offset).cast())
}

/// Makes the `rpmu_perf_*` calls work.
pub(crate) fn link() -> Result {
    static LINKED: AtomicBool = AtomicBool::new(false);

    if LINKED.load(Ordering::Acquire) {
        return Ok(());
    }
    // SAFETY: The result is null, or points into a constant table.
    for function in (0..).map_while(|index| unsafe { bindings::rpmu_unexported(index).as_ref() }) {
        // SAFETY: Names in the table are string literals.
        let name = unsafe { CStr::from_char_ptr(function.name) };
        let address = find(name).inspect_err(|error| {
            pr_err!(
                "cannot find {name}() through a kprobe ({error:?}): rpmu needs CONFIG_KPROBES\n"
            );
        })?;
        // SAFETY: `address` is the function of that name. Linking it twice is harmless.
        unsafe { function.link.ok_or(EINVAL)?(address) };
    }
    LINKED.store(true, Ordering::Release);
    Ok(())
}
