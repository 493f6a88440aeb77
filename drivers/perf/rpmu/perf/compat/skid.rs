// SPDX-License-Identifier: GPL-2.0

//! Hides the kernel from an event that excludes it, where the perf core does not.

use crate::arch;
use crate::ffi::bindings;
use perf_base::abi::sample;

/// From 7.3 the core hides the kernel's address and registers from an event that excludes the
/// kernel, when its interrupt skids into it.
const CORE_HIDES_SKID: bool = bindings::LINUX_VERSION_CODE >= 0x07_03_00;

/// Leaves out what describes the kernel, if that was interrupted and the event excludes it.
///
/// # Safety
///
/// `data` has been through `perf_sample_data_init`, `event` is valid, and `interrupted` is null or
/// valid.
#[inline(always)]
pub(crate) unsafe fn hide_skid(
    data: *mut bindings::perf_sample_data,
    event: *mut bindings::perf_event,
    interrupted: *mut bindings::pt_regs,
    has_own_ip: bool,
) {
    if CORE_HIDES_SKID {
        return;
    }
    // SAFETY: `data` is initialised, `event` is valid, and `interrupted` is null or valid. Each
    // field of `data` is written together with the flag that tells the core to use it.
    unsafe {
        let is_in_kernel =
            |regs: &bindings::pt_regs| arch::is_kernel_address(arch::instruction_pointer(regs));
        if (*event).attr.exclude_kernel() == 0 || !interrupted.as_ref().is_some_and(is_in_kernel) {
            return;
        }
        if !has_own_ip {
            (*data).ip = 0;
            (*data).sample_flags |= sample::IP;
        }
        if (*event).attr.sample_type & sample::REGS_INTR != 0 {
            // No registers, which takes one word to say.
            (&raw mut (*data).regs_intr).write_bytes(0, 1);
            (*data).dyn_size = (*data).dyn_size.wrapping_add(8);
            (*data).sample_flags |= sample::REGS_INTR;
        }
    }
}
