// SPDX-License-Identifier: GPL-2.0

//! Serves the interrupts of processor trace and of the branch trace store.
//!
//! Both raise the core PMU's NMI, whose built-in handler is set aside. This stands in for that part
//! of the handler, on every CPU and whether or not rpmu has an event there.
//!
//! C header: `arch/x86/events/perf_event.h`

use crate::compat::symbols;
use crate::ffi::bindings;
use crate::support::irq::IrqsOff;
use crate::takeover::find_permanent;
use crate::x86::{
    apic,
    msr::{rdmsr, wrmsr},
    nmi::{Attachment, Events, Source},
};
use core::sync::atomic::{AtomicI32, Ordering::Relaxed};
use hw::intel::regs::{
    global_status::TRACE_TOPA_PMI, IA32_PERF_GLOBAL_STATUS, IA32_PERF_GLOBAL_STATUS_RESET,
};
use kernel::{prelude::*, sync::Arc};

pub(super) const PT: &CStr = c"intel_pt";
pub(super) const BTS: &CStr = c"intel_bts";

/// # Invariants
///
/// The calls of both PMUs' interrupt handlers are linked.
struct Traces {
    /// It is nonzero while BTS has an event.
    bts_events: &'static AtomicI32,
}

/// The core counts the events of a PMU that can run only one at a time.
fn events_of(name: &CStr) -> Result<&'static AtomicI32> {
    static NONE: AtomicI32 = AtomicI32::new(0);

    // SAFETY: The PMU is never freed, and the field is an `atomic_t`.
    Ok(find_permanent(name)?.map_or(&NONE, |pmu| unsafe {
        AtomicI32::from_ptr(&raw mut (*pmu.as_ptr()).exclusive_cnt.counter)
    }))
}

/// Serves them until the result is dropped. It is `None` if the kernel does not let us.
///
/// Call this before any PMU is registered, so that it runs first in each NMI.
pub(super) fn serve() -> Result<Option<Attachment>> {
    if !symbols::link(&[
        c"intel_pt_interrupt",
        c"intel_bts_interrupt",
        c"intel_bts_disable_local",
        c"intel_bts_enable_local",
    ]) {
        return Ok(None);
    }
    let bts_events = events_of(BTS)?;
    let events = Events::Anywhere([events_of(PT)?, bts_events]);
    // SAFETY: `events` has no per-CPU pointer.
    unsafe { Attachment::new(Arc::new(Traces { bts_events }, GFP_KERNEL)?, events) }.map(Some)
}

impl Source for Traces {
    unsafe fn interrupt(&self, irqs: IrqsOff<'_>, _: *mut bindings::pt_regs) -> u32 {
        // This comes first, so that a trace that fills up from now on raises another NMI.
        if !apic::rearm_counter_nmi(irqs) {
            return 0;
        }
        let mut causes = 0;
        if self.bts_events.load(Relaxed) != 0 {
            // SAFETY: By the type's invariant the calls are linked. They are meant for the NMI,
            // and need the store to be stopped in between.
            unsafe {
                bindings::rpmu_intel_bts_disable_local();
                causes = u32::from(bindings::rpmu_intel_bts_interrupt() != 0);
                bindings::rpmu_intel_bts_enable_local();
            }
        }
        if rdmsr(IA32_PERF_GLOBAL_STATUS.address()) & TRACE_TOPA_PMI != 0 {
            // SAFETY: The write only clears that bit. By the type's invariant the call is linked,
            // and it is meant for the NMI.
            unsafe {
                wrmsr(IA32_PERF_GLOBAL_STATUS_RESET.address(), TRACE_TOPA_PMI);
                bindings::rpmu_intel_pt_interrupt();
            }
            causes = causes.wrapping_add(1);
        }
        if causes != 0 {
            // SAFETY: It only increments this CPU's counter.
            unsafe { bindings::rpmu_inc_perf_irq_stat() };
        }
        causes
    }

    /// The NMI of a counter whose event has gone leaves the APIC's entry masked, and a trace that
    /// starts later would get no interrupt.
    fn claim_owed_nmi(&self, irqs: IrqsOff<'_>) -> bool {
        apic::rearm_counter_nmi(irqs);
        false
    }

    fn claim_late_nmi(&self, _: IrqsOff<'_>) -> bool {
        false
    }
}
