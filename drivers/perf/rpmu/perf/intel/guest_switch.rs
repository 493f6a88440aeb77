// SPDX-License-Identifier: GPL-2.0

//! Has KVM switch our counters as it enters and leaves a guest.
//!
//! Before each entry, KVM asks `perf_guest_get_msrs()` for the registers whose values differ
//! between host and guest, and has the processor switch those. That is a static call to the
//! built-in driver, which we divert. We pass its answer on with our own values for the global
//! control, since KVM ends a switch only when it is shown that register with equal values.
//!
//! C header: `arch/x86/include/asm/perf_event.h`

use crate::compat::symbols;
use crate::ffi::bindings;
use crate::support::{irq::IrqsOff, percpu};
use crate::x86::msr::rdmsr;
use core::{
    ptr::NonNull,
    slice,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};
use hw::intel::regs::IA32_PERF_GLOBAL_CTRL;
use kernel::prelude::*;

/// Whether there is a [`GuestSwitch`]. It is not under the module's mutex, because updating a static
/// call takes the CPU hotplug lock, which comes before that.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// This CPU's counters that do not simply run on both sides. No NMI uses them.
pub(super) fn sides(irqs: IrqsOff<'_>) -> *mut bindings::rpmu_guest_sides {
    percpu::here(irqs, &raw mut bindings::rpmu_guest_sides)
}

/// # Safety
///
/// Only KVM calls this, as `perf_guest_get_msrs()` and with interrupts off.
unsafe extern "C" fn get_msrs(
    count: *mut c_int,
    guest_pmu: *mut c_void,
) -> *mut bindings::perf_guest_switch_msr {
    // SAFETY: These are KVM's arguments. The built-in driver returns an array of this CPU's, and
    // sets `count` to its length. Interrupts are off, so nothing else uses that or the sides.
    let (list, sides) = unsafe {
        let first = bindings::rpmu_builtin_guest_get_msrs(count, guest_pmu);
        (
            slice::from_raw_parts_mut(first, *count as usize),
            sides(IrqsOff::new()).read(),
        )
    };
    let control = IA32_PERF_GLOBAL_CTRL.address();
    let entry = list.iter_mut().find(|entry| entry.msr == control);
    if let Some(entry) = entry.filter(|_| sides.host_only | sides.guest_only | sides.precise != 0) {
        // From the register, for a value that the processor refuses on exit would stop the host.
        entry.host = rdmsr(control);
        // A record would be stored at an address that then belongs to the guest.
        entry.guest = (entry.host & !sides.host_only | sides.guest_only) & !sides.precise;
    }
    list.as_mut_ptr()
}

/// KVM obeys [`sides`] for as long as this lives.
///
/// # Invariants
///
/// The pointers are the static call's key and trampoline, which is diverted, and this has set
/// [`IS_TAKEN`].
pub(super) struct GuestSwitch {
    key: NonNull<c_void>,
    trampoline: NonNull<c_void>,
}

// SAFETY: Any task may update a static call.
unsafe impl Send for GuestSwitch {}
// SAFETY: It has no methods.
unsafe impl Sync for GuestSwitch {}

impl GuestSwitch {
    /// Returns `None` if we cannot find the call, or it does not go to Intel's built-in driver, as
    /// when there is a switch already.
    pub(super) fn new() -> Option<Self> {
        let key = symbols::find(c"__SCK__x86_pmu_guest_get_msrs")?;
        let trampoline = symbols::find(c"__SCT__x86_pmu_guest_get_msrs")?;
        let builtin = symbols::find(c"intel_guest_get_msrs")?;
        if IS_TAKEN.swap(true, SeqCst) {
            return None;
        }
        // SAFETY: Those are the call's key, trampoline and usual target. `get_msrs` has that one's
        // signature, and `drop` restores the call and waits for its callers.
        let is_diverted = unsafe {
            let (key, trampoline) = (key.as_ptr(), trampoline.as_ptr());
            bindings::rpmu_divert_guest_get_msrs(key, trampoline, builtin.as_ptr(), Some(get_msrs))
        };
        IS_TAKEN.store(is_diverted, SeqCst);
        is_diverted.then(|| Self { key, trampoline })
    }
}

impl Drop for GuestSwitch {
    fn drop(&mut self) {
        let (key, trampoline) = (self.key.as_ptr(), self.trampoline.as_ptr());
        // SAFETY: By the type's invariant these are the key and trampoline of the call, which is
        // diverted.
        unsafe { bindings::rpmu_restore_guest_get_msrs(key, trampoline) };
        IS_TAKEN.store(false, SeqCst);
    }
}
