// SPDX-License-Identifier: GPL-2.0

//! The state of one registered PMU, which every callback reaches through its `struct pmu`.
//!
//! C header: `include/linux/perf_event.h`

use super::{
    context::Local,
    driver::Pmu,
    event_count::EventCount,
    fault::FaultLog,
    schedule::{CpuState, Scheduler},
    stats::Totals,
    sysfs::Groups,
    task_memory::TaskMemory,
    user_access::UserAccess,
};
use crate::ffi::bindings;
use crate::support::{
    cpumask::SupportedCpus,
    hotplug::Hooks,
    irq::{with_irqs_off, IrqsOff},
    percpu::PerCpu,
    timer::Timers,
};
use kernel::{container_of, prelude::*, sync::Arc, types::Opaque};

/// A PMU, from just before it is registered until nothing can reach it.
pub(crate) struct Instance<P: Pmu> {
    pub(crate) pmu: Opaque<bindings::pmu>,
    pub(crate) driver: P,
    pub(crate) cpus: PerCpu<CpuState<P>>,
    pub(crate) supported_cpus: SupportedCpus,
    pub(crate) events: EventCount,
    pub(crate) faults: FaultLog,
    pub(crate) timers: Option<Timers>,
    pub(crate) task_memory: Option<Arc<TaskMemory>>,
    pub(crate) user_access: Option<UserAccess>,
    pub(crate) _groups: Groups,
}

// SAFETY: The core does not mind which task unregisters and frees `pmu`. The other fields are
// `Send`, or only hold pointers to memory that they own.
unsafe impl<P: Pmu> Send for Instance<P> {}
// SAFETY: The core synchronises its own use of `pmu`. `supported_cpus` and `faults` change only
// atomically, and the other fields are `Sync`.
unsafe impl<P: Pmu> Sync for Instance<P> {}

impl<P: Pmu> Instance<P> {
    /// Whether `cpu` has the PMU.
    pub(crate) fn is_on(&self, cpu: c_int) -> bool {
        // A CPU that is coming up for the first time opens its watchdog's event itself.
        if !self.supported_cpus.has_pmu(cpu) {
            with_irqs_off(|irqs| self.join(irqs));
        }
        self.supported_cpus.has_pmu(cpu)
    }

    /// Makes this CPU a member if it has the PMU, and returns whether it does.
    fn join(&self, irqs: IrqsOff<'_>) -> bool {
        let has_pmu = self.driver.is_on_this_cpu(irqs);
        if has_pmu {
            self.supported_cpus.add(irqs);
        }
        has_pmu
    }

    /// # Safety
    ///
    /// `pmu` is part of a `Instance<P>` that outlives `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(pmu: *mut bindings::pmu) -> &'a Self {
        // SAFETY: By this function's contract, `pmu` is that field of an `Instance<P>` that
        // outlives `'a`.
        unsafe { &*container_of!(Opaque::cast_from(pmu), Self, pmu) }
    }
}

impl<P: Pmu> Hooks for Instance<P> {
    unsafe fn online(&self, irqs: IrqsOff<'_>) -> Result {
        if !self.join(irqs) {
            return Ok(());
        }
        self.supported_cpus.set_online(irqs, true);
        // SAFETY: Hotplug hooks run outside any NMI and any perf callback, so this CPU has no other
        // scheduler.
        unsafe { Scheduler::new(Local::new(self, irqs)) }.online()
    }

    unsafe fn offline(&self, irqs: IrqsOff<'_>) {
        if self.supported_cpus.set_online(irqs, false) {
            // SAFETY: Hotplug hooks run outside any NMI and any perf callback, so this CPU has no
            // other scheduler.
            unsafe { Scheduler::new(Local::new(self, irqs)) }.offline();
        }
    }

    unsafe fn shut_down(&self, irqs: IrqsOff<'_>) {
        if self.supported_cpus.set_online(irqs, false) {
            // SAFETY: Hotplug hooks run outside any NMI and any perf callback, so this CPU has no
            // other scheduler.
            let mut scheduler = unsafe { Scheduler::new(Local::new(self, irqs)) };
            scheduler.shut_down();
            scheduler.offline();
        }
    }
}

impl<P: Pmu> Totals for Instance<P> {
    fn totals(&self) -> [u64; 4] {
        let mut totals = [0; 4];
        self.cpus
            .all()
            .for_each(|cpu| cpu.stats.add_to(&mut totals));
        totals
    }
}
