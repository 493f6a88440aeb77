// SPDX-License-Identifier: GPL-2.0

//! Registers a PMU whose counters raise NMIs.

use super::{
    nmi::{Attachment, Events, Source},
    nmi_source::NmiSource,
};
use crate::ffi::bindings;
use crate::pmu::{
    context::Local,
    driver::Polled,
    instance::Instance,
    poll,
    registration::{Description, InterruptGuard, Registration},
    schedule::CpuState,
};
use crate::support::{irq::IrqsOff, percpu::PerCpu};
use core::cell::UnsafeCell;
use kernel::{prelude::*, sync::Arc};

struct Scratch<T>(UnsafeCell<T>);

// SAFETY: Only its CPU's NMI handler reaches it, and NMIs do not nest.
unsafe impl<T: Send> Sync for Scratch<T> {}

struct Interrupts<P: NmiSource> {
    instance: Arc<Instance<P>>,
    scratch: PerCpu<Scratch<P::Scratch>>,
}

impl<P: NmiSource> Source for Interrupts<P> {
    unsafe fn interrupt(&self, irqs: IrqsOff<'_>, regs: *mut bindings::pt_regs) -> u32 {
        // SAFETY: The caller is this CPU's NMI handler, with valid `regs`. NMIs do not nest, so
        // nothing else is using this CPU's scratch space.
        unsafe {
            Local::new(&self.instance, irqs).serve_nmi(regs, self.scratch.this_cpu(irqs).0.get())
        }
    }

    fn claim_owed_nmi(&self, irqs: IrqsOff<'_>) -> bool {
        Local::new(&self.instance, irqs).claim_owed_nmi()
    }

    fn claim_late_nmi(&self, irqs: IrqsOff<'_>) -> bool {
        Local::new(&self.instance, irqs).claim_late_nmi()
    }
}

fn attach<P: NmiSource>(instance: &Arc<Instance<P>>) -> Result<InterruptGuard> {
    let interrupts = Interrupts {
        instance: instance.clone(),
        scratch: PerCpu::new(|_| Scratch(UnsafeCell::default()))?,
    };
    let interrupts = Arc::new(interrupts, GFP_KERNEL)?;
    let occupied = CpuState::occupied_in(instance.cpus.as_ptr());
    // SAFETY: `occupied` points into the PMU's per-CPU state, which `interrupts` keeps alive.
    let attachment = unsafe { Attachment::new(interrupts, Events::OnEachCpu(occupied)) }?;
    Ok(Arc::new(attachment, GFP_KERNEL)?)
}

impl<P: NmiSource> Registration<P> {
    /// Registers a PMU whose counters raise NMIs.
    pub fn with_nmi(description: Description, driver: P) -> Result<Self> {
        Self::new(description, driver, None, |instance| {
            attach(instance).map(Some)
        })
    }
}

impl<P: NmiSource + Polled> Registration<P> {
    /// Registers a PMU whose counters raise NMIs, and that is also polled.
    pub fn with_nmi_and_timer(description: Description, driver: P) -> Result<Self> {
        Self::new(
            description,
            driver,
            Some(poll::timers::<P>()?),
            |instance| attach(instance).map(Some),
        )
    }
}
