// SPDX-License-Identifier: GPL-2.0

//! Keeps KVM guests apart from events that would write into them or must not count them.
//!
//! Normally KVM switches the counters for us; see `guest_switch.rs`. Where we cannot arrange that,
//! nothing tells us that a guest is about to run, so such events and `kvm_intel` exclude each other.
//!
//! C header: `include/linux/module.h`

use super::guest_switch::{self, GuestSwitch};
use crate::allocator::claim::Registers;
use crate::ffi::bindings;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use hw::intel::counters::{control_bits, CoreMsrs};
use kernel::{container_of, error::to_result, prelude::*, sync::Arc, types::Opaque};
use perf_base::placement::Slots;

const KVM: &CStr = c"kvm_intel";
const LOADED: usize = usize::MAX;

/// What a driver must arrange with KVM.
pub struct Guests {
    notifier: Opaque<bindings::notifier_block>,
    /// The number of [`NoGuests`], or [`LOADED`].
    state: AtomicUsize,
    switch: Option<GuestSwitch>,
}

// SAFETY: The kernel's chain has its own lock, and may be left from any task.
unsafe impl Send for Guests {}
// SAFETY: `state` is atomic, and only the kernel touches the notifier, under its own lock.
unsafe impl Sync for Guests {}

impl Guests {
    /// `module` leads to the list of modules in sysfs, which includes those that are built in.
    pub fn new(module: &ThisModule) -> Result<Arc<Self>> {
        let notifier = Opaque::new(bindings::notifier_block {
            notifier_call: Some(notify),
            ..Default::default()
        });
        let this = Arc::new(
            Self {
                notifier,
                state: AtomicUsize::new(0),
                switch: GuestSwitch::new(),
            },
            GFP_KERNEL,
        )?;
        // SAFETY: The notifier is on the heap, and is unregistered before it is freed. The module
        // is in sysfs before it is initialised.
        unsafe {
            to_result(bindings::register_module_notifier(this.notifier.get()))?;
            let found = bindings::rpmu_find_module_kobject(module.as_ptr(), KVM.as_char_ptr());
            if !found.is_null() {
                this.state.store(LOADED, SeqCst);
                bindings::kobject_put(found);
            }
        }
        Ok(this)
    }

    /// Whether KVM obeys [`Guests::separate`], and stops precise events within guests. If not, an
    /// event that needs either must have a [`NoGuests`].
    #[inline]
    pub fn are_switched(&self) -> bool {
        self.switch.is_some()
    }

    /// Has KVM stop this CPU's `host_only` counters within a guest, and run its `guest_only` ones
    /// there. The driver must itself keep the latter off in the host.
    pub fn separate(&self, claimed: &Registers<'_, CoreMsrs>, host_only: Slots, guest_only: Slots) {
        let sides = guest_switch::sides(claimed.irqs_off());
        // SAFETY: The variable is this CPU's, and interrupts are off.
        unsafe {
            (&raw mut (*sides).host_only).write_volatile(control_bits(host_only));
            (&raw mut (*sides).guest_only).write_volatile(control_bits(guest_only));
        }
    }

    /// Whether KVM is loaded.
    #[inline]
    pub fn may_run(&self) -> bool {
        self.state.load(SeqCst) == LOADED
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        // SAFETY: This waits for the notifier, and does nothing if it was not registered.
        unsafe { bindings::unregister_module_notifier(self.notifier.get()) };
    }
}

/// # Safety
///
/// The kernel calls this for a [`Guests`]' notifier, with a module that is changing state.
unsafe extern "C" fn notify(
    notifier: *mut bindings::notifier_block,
    action: c_ulong,
    module: *mut c_void,
) -> c_int {
    // SAFETY: `notifier` is part of a `Guests`, whose `drop` waits for this function. The kernel
    // keeps the module, and so its name, during the notification.
    let (this, name) = unsafe {
        (
            &*container_of!(Opaque::cast_from(notifier), Guests, notifier),
            CStr::from_char_ptr(bindings::rpmu_module_name(module.cast())),
        )
    };
    let change = |from, to| this.state.compare_exchange(from, to, SeqCst, SeqCst);
    match action as u32 {
        _ if name != KVM => {}
        bindings::MODULE_STATE_COMING if change(0, LOADED).is_err_and(|state| state != LOADED) => {
            pr_err!(
                "{KVM} cannot load while precise events, or ones with exclude_guest or exclude_host, are open: stop perf, then load it again\n"
            );
            // SAFETY: The helper only converts a number.
            return unsafe { bindings::rpmu_notifier_from_errno(EBUSY.to_errno()) };
        }
        bindings::MODULE_STATE_GOING => _ = change(LOADED, 0),
        _ => {}
    }
    bindings::NOTIFY_DONE as c_int
}

/// No guest can run while this lives: KVM cannot load.
pub struct NoGuests(Arc<Guests>);

impl NoGuests {
    /// Returns `None` if KVM is loaded.
    pub fn new(guests: &Arc<Guests>) -> Option<Self> {
        let counted = guests
            .state
            .fetch_update(SeqCst, SeqCst, |count| count.checked_add(1));
        counted.ok().map(|_| Self(guests.clone()))
    }
}

impl Drop for NoGuests {
    fn drop(&mut self) {
        self.0.state.fetch_sub(1, SeqCst);
    }
}
