// SPDX-License-Identifier: GPL-2.0

//! Small differences between the kernels that we support.

use crate::ffi::bindings;
use core::borrow::Borrow;
use kernel::prelude::*;

/// Whether `perf_pmu_unregister()` deals with a PMU's events, and can refuse.
pub(crate) const HAS_SAFE_UNREGISTER: bool = bindings::RPMU_HAS_SAFE_UNREGISTER != 0;

/// Whether a CPU-wide event can have memory for each task that it sees.
pub(crate) const HAS_DATA_FOR_EVERY_TASK: bool = bindings::RPMU_HAS_PERF_CTX_DATA != 0;

/// Whether the module was built for one of the releases of Linux that rpmu is tested on.
pub const IS_TESTED_KERNEL: bool = bindings::RPMU_IS_TESTED != 0;

/// The `kernel` crate of 7.2 has names for only some errors.
pub(crate) fn error(number: u32) -> Error {
    Error::from_errno((number as c_int).wrapping_neg())
}

/// Reads a module parameter as a switch. 7.2 has no boolean ones, and gives a reference.
pub fn is_on(parameter: impl Borrow<u8>) -> bool {
    *parameter.borrow() != 0
}

/// `smp_call_function_single()`, waiting for the function. Linux 7.2 takes an integer to say so.
///
/// # Safety
///
/// `function` may be called with `data` in an interrupt on `cpu`. Interrupts are on.
#[allow(clippy::useless_conversion)]
pub(crate) unsafe fn call_on_cpu(cpu: u32, function: bindings::smp_call_func_t, data: *mut c_void) {
    // SAFETY: The caller allows the call on `cpu`, and may wait for it with interrupts on.
    unsafe { bindings::smp_call_function_single(cpu as c_int, function, data, true.into()) };
}
