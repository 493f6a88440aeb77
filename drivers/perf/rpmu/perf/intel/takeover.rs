// SPDX-License-Identifier: GPL-2.0

//! Takes the core PMU from Intel's built-in driver, and leaves the rest of that driver working.
//!
//! Processor trace and the branch trace store (BTS) are PMUs of their own, but count on the core
//! PMU's driver for their interrupt, for the debug store, and to keep the LBR and BTS apart.
//!
//! C header: `arch/x86/events/perf_event.h`

use super::trace;
use crate::allocator::claim::Claim;
use crate::compat::symbols;
use crate::ffi::bindings;
use crate::pmu::{registration::TypeNumber, sysfs::Files, user_access::UserAccess};
use crate::support::{irq::IrqsOff, log::may_log};
use crate::takeover::{Builtin, Takeover};
use crate::x86::nmi::Attachment;
use core::ops::Deref;
use hw::intel::{counters::CoreMsrs, lbr::Lbr};
use kernel::{error::to_result, prelude::*, sync::Arc};

const CORE_PMUS: [&CStr; 4] = [c"cpu", c"cpu_core", c"cpu_atom", c"cpu_lowpower"];
const ALL_PMUS: [&CStr; 6] = {
    let [cpu, core, atom, lowpower] = CORE_PMUS;
    [cpu, core, atom, lowpower, trace::PT, trace::BTS]
};

/// The files beside a core PMU's directories. They change the whole machine, whichever PMU shows
/// them, and the kernel acts on them with no help from the driver.
const RDPMC: &CStr = c"rdpmc";
const SETTINGS: [&CStr; 2] = [RDPMC, c"freeze_on_smi"];

/// The kernel's `x86_lbr_exclusive_lbr`.
const LBR_USERS: c_uint = 0;

/// Intel's core PMUs, which are out of service until this is dropped.
pub struct CoreTakeover {
    // The built-in driver's NMI handler must be back before ours goes.
    takeover: Takeover,
    _trace: Option<Attachment>,
    /// Whether there is a built-in driver, and its calls are linked.
    cooperates: bool,
}

impl CoreTakeover {
    /// As [`Takeover::new`]. The NMI watchdog counts as a user unless it has been paused.
    pub fn new(if_busy: &'static CStr) -> Result<Arc<Self>> {
        let is_linked = symbols::link(&[
            c"x86_reserve_hardware",
            c"x86_release_hardware",
            c"x86_add_exclusive",
            c"x86_del_exclusive",
            c"perf_clear_dirty_counters",
        ]);
        let trace = if is_linked { trace::serve()? } else { None };
        let takeover = Takeover::new(&Builtin {
            // The traces cannot work unless we serve their interrupts.
            pmus: if trace.is_some() {
                &CORE_PMUS
            } else {
                &ALL_PMUS
            },
            nmi_handler: c"PMI",
            if_busy,
        })?;
        if takeover.has_taken(trace::PT) || takeover.has_taken(trace::BTS) {
            pr_warn!("intel_pt and intel_bts are gone until rpmu is unloaded: this kernel does not let us serve their interrupts\n");
        }
        let this = Self {
            cooperates: is_linked && takeover.core_pmu().is_some(),
            takeover,
            _trace: trace,
        };
        Ok(Arc::new(this, GFP_KERNEL)?)
    }

    /// The number under which to register a replacement for the PMU called `name`.
    pub fn type_number(&self, name: &CStr) -> TypeNumber {
        self.takeover.type_number(name)
    }

    /// Adds the built-in driver's `rdpmc` and `freeze_on_smi` files to `files`.
    pub fn add_settings(&self, files: &mut Files) -> Result {
        let mut settings = SETTINGS
            .iter()
            .filter_map(|name| self.takeover.core_setting(name));
        // SAFETY: Both files are static, and ignore their device.
        settings.try_for_each(|setting| unsafe { files.borrow(setting) })
    }

    /// The built-in driver's means of allowing `rdpmc` in user space.
    ///
    /// The driver must call [`CoreTakeover::clear_old_counts`] on each CPU.
    pub fn user_access(&self) -> Option<UserAccess> {
        let pmu = self.takeover.core_pmu().filter(|_| self.cooperates)?;
        // SAFETY: The PMU is permanent. Its hooks only count an address space's mappings of events
        // that have the flag. The file is static, ignores its device, and reads zero for "never".
        unsafe { UserAccess::of(pmu.as_ptr(), self.takeover.core_setting(RDPMC)?) }
    }

    /// Zeroes the counters in which the built-in driver has left a count. It would otherwise do so
    /// when a process that may use `rdpmc` next runs, whoever has those counters by then.
    pub fn clear_old_counts(&self, _: IrqsOff<'_>) {
        if self.cooperates {
            // SAFETY: The call is linked, and uses only this CPU's state.
            unsafe { bindings::rpmu_perf_clear_dirty_counters() };
        }
    }

    /// Claims the counters, in a way that leaves room for BTS.
    pub fn claim_counters(this: &Arc<Self>, owner: &CStr) -> Result<SharedClaim<CoreMsrs>> {
        if !this.cooperates {
            return Claim::new(owner).map(SharedClaim::alone);
        }
        Ok(SharedClaim {
            claim: Claim::without_legacy_reservations(owner)?,
            _hardware: Hardware::reserve(this).transpose()?,
            _lbr_user: None,
        })
    }

    /// Claims the LBR. As under the built-in driver, it and BTS give each other `EBUSY`.
    pub fn claim_lbr(&self, owner: &CStr) -> Result<SharedClaim<Lbr>> {
        let mut claim = SharedClaim::alone(Claim::new(owner)?);
        if self.cooperates {
            // SAFETY: The call is linked, and this is a task that may sleep.
            to_result(unsafe { bindings::rpmu_x86_add_exclusive(LBR_USERS) })?;
            claim._lbr_user = Some(LbrUser(()));
        }
        Ok(claim)
    }
}

/// A share in `x86_reserve_hardware()`, which BTS events also take. While there is one, the kernel
/// keeps each CPU's debug store set up, and reserves the general counters against other modules.
///
/// It keeps the built-in core PMUs away, which would otherwise use the same debug store.
pub(super) struct Hardware {
    _takeover: Arc<CoreTakeover>,
}

impl Hardware {
    /// Returns `None` if there is no built-in driver to ask.
    pub(super) fn reserve(takeover: &Arc<CoreTakeover>) -> Option<Result<Self>> {
        takeover.cooperates.then(|| {
            // SAFETY: The call is linked, and this is a task that may sleep.
            to_result(unsafe { bindings::rpmu_x86_reserve_hardware() }).inspect_err(|_| {
                if may_log() {
                    pr_warn!("another module has reserved a general counter with reserve_perfctr_nmi(): remove it first\n");
                }
            })?;
            Ok(Self {
                _takeover: takeover.clone(),
            })
        })
    }
}

impl Drop for Hardware {
    fn drop(&mut self) {
        // SAFETY: It balances the call in `reserve`.
        unsafe { bindings::rpmu_x86_release_hardware() };
    }
}

/// # Invariants
///
/// It stands for one call of `x86_add_exclusive()` for the LBR.
struct LbrUser(());

impl Drop for LbrUser {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant it balances a call, so it is linked.
        unsafe { bindings::rpmu_x86_del_exclusive(LBR_USERS) };
    }
}

/// A [`Claim`] that the rest of the built-in driver knows about.
pub struct SharedClaim<S> {
    claim: Claim<S>,
    _hardware: Option<Hardware>,
    _lbr_user: Option<LbrUser>,
}

impl<S> SharedClaim<S> {
    fn alone(claim: Claim<S>) -> Self {
        Self {
            claim,
            _hardware: None,
            _lbr_user: None,
        }
    }
}

impl<S> Deref for SharedClaim<S> {
    type Target = Claim<S>;

    #[inline]
    fn deref(&self) -> &Claim<S> {
        &self.claim
    }
}
