// SPDX-License-Identifier: GPL-2.0

//! Keeps the type numbers of PMUs that are set aside from going to other drivers.
//!
//! The core gives each new PMU the lowest free number, and has no way to reserve one. So while a
//! held number has no PMU of ours, a placeholder is registered under it. The number is then free
//! only within one call of the core's, and not for the grace periods that a takeover waits.
//!
//! C header: `include/linux/perf_event.h`

use crate::ffi::bindings;
use crate::support::global::Global;
use kernel::{error::to_result, prelude::*, types::Opaque};

/// A PMU that has no events and no directory.
///
/// # Invariants
///
/// It is registered.
struct Placeholder(KBox<Opaque<bindings::pmu>>);

// SAFETY: A PMU may be unregistered from any task.
unsafe impl Send for Placeholder {}

impl Placeholder {
    /// Without memory for it the number stays free, which matters only if another PMU comes.
    fn new(number: c_int) -> Option<Self> {
        extern "C" fn refuse(_: *mut bindings::perf_event) -> c_int {
            ENOENT.to_errno()
        }

        let pmu = bindings::pmu {
            event_init: Some(refuse),
            // SAFETY: It only returns a constant.
            dev: unsafe { bindings::rpmu_pmu_null_dev() },
            ..Default::default()
        };
        let pmu = KBox::new(Opaque::new(pmu), GFP_KERNEL).ok()?;
        // SAFETY: The PMU is on the heap, and is unregistered before it is freed.
        let status =
            unsafe { bindings::perf_pmu_register(pmu.get(), c"rpmu".as_char_ptr(), number) };
        (status == 0).then(|| Self(pmu))
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant it is registered. It has no event that could prevent
        // this.
        unsafe { bindings::rpmu_perf_pmu_unregister(self.0.get()) };
    }
}

/// Each held number, with its placeholder unless a PMU has the number.
static HELD: Global<KVec<(c_int, Option<Placeholder>)>> = Global::new(KVec::new());

/// Gives `number`, if it is held, the placeholder that `make` returns. Any other is dropped.
fn set_placeholder(number: c_int, make: impl FnOnce() -> Option<Placeholder>) {
    let old = HELD.with(|held| {
        let (_, placeholder) = held.iter_mut().find(|(held, _)| *held == number)?;
        core::mem::replace(placeholder, make())
    });
    // Outside the lock: this waits for events that are being opened, and those take the lock.
    drop(old);
}

/// A number that [`unregister`] leaves to a placeholder, until this is dropped.
pub(crate) struct Hold(c_int);

impl Hold {
    /// `number` is a registered PMU's. Gives `EBUSY` if it is held already.
    pub(crate) fn new(number: c_int) -> Result<Self> {
        HELD.with(|held| {
            if held.iter().any(|(held, _)| *held == number) {
                return Err(EBUSY);
            }
            held.push((number, None), GFP_KERNEL)?;
            Ok(Self(number))
        })
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        set_placeholder(self.0, || None);
        HELD.with(|held| {
            held.retain(|(held, _)| *held != self.0);
            if held.is_empty() {
                // A static is never dropped.
                *held = KVec::new();
            }
        });
    }
}

/// The core never gives away the numbers of the ABI, such as `PERF_TYPE_RAW`.
fn keep(number: c_int) {
    if number >= bindings::PERF_TYPE_MAX as c_int {
        set_placeholder(number, || Placeholder::new(number));
    }
}

/// `perf_pmu_register()`, in place of any placeholder that has `number`.
///
/// # Safety
///
/// `pmu` is complete and not registered, and stays valid until it is unregistered.
pub(crate) unsafe fn register(
    pmu: *mut bindings::pmu,
    name: &'static CStr,
    number: c_int,
) -> Result {
    set_placeholder(number, || None);
    // SAFETY: `pmu` is complete, is not registered, and stays valid until it is unregistered.
    // `name` is static.
    to_result(unsafe { bindings::perf_pmu_register(pmu, name.as_char_ptr(), number) })
        .inspect_err(|_| keep(number))
}

/// `perf_pmu_unregister()`, which leaves a placeholder if the PMU's number is held.
///
/// # Safety
///
/// `pmu` is registered. Unless the core can deal with its events, it has none and can get none.
pub(crate) unsafe fn unregister(pmu: *mut bindings::pmu) -> Result {
    // SAFETY: `pmu` is registered, and has no event that the core cannot deal with.
    to_result(unsafe { bindings::rpmu_perf_pmu_unregister(pmu) })?;
    // SAFETY: The PMU is valid, and the core no longer uses it.
    keep(unsafe { (*pmu).type_ });
    Ok(())
}
