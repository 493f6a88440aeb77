// SPDX-License-Identifier: GPL-2.0

//! Tokens, which prove where a hook is running.

use crate::{
    bindings, percpu, registration::Core, schedule::CpuState, stats::Outcome, Active, Fault,
    Overflow, Pmu,
};
use core::marker::PhantomData;
use hw::{
    cpu::is_kernel_address,
    placement::{Slot, Slots},
};
use kernel::prelude::*;

/// Interrupts are off, so the code stays on this CPU. NMIs can still come.
#[derive(Clone, Copy)]
pub struct IrqsOff<'a>(PhantomData<(&'a (), *mut ())>);

impl IrqsOff<'_> {
    /// # Safety
    ///
    /// Interrupts stay off for the token's lifetime.
    #[inline]
    pub(crate) unsafe fn new() -> Self {
        Self(PhantomData)
    }

    /// Reads a byte of the current task's or the kernel's code, if it is mapped.
    pub fn read_code(self, address: u64) -> Option<u8> {
        let mut byte = 0u8;
        let (to, from) = ((&raw mut byte).cast(), address as *const c_void);
        // SAFETY: Both copies survive a fault and check the address space. Kernel addresses are
        // confined to where code lives, so that we cannot touch a device.
        let copied = unsafe {
            if is_kernel_address(address) {
                let code = bindings::rpmu_start_kernel_map()..bindings::rpmu_modules_end();
                code.contains(&(address as c_ulong))
                    && bindings::copy_from_kernel_nofault(to, from, 1) == 0
            } else {
                bindings::copy_from_user_nmi(to, from, 1) == 0
            }
        };
        copied.then_some(byte)
    }
}

/// Runs `work` on whichever CPU this is, with interrupts off.
pub fn with_irqs_off<R>(work: impl FnOnce(IrqsOff<'_>) -> R) -> R {
    // SAFETY: The calls are balanced, and the token cannot escape `work`. They nest with the guards
    // of `kernel::interrupt`, so dropping one of those within `work` leaves interrupts off.
    unsafe {
        let flags = bindings::rpmu_local_interrupt_disable();
        let result = work(IrqsOff::new());
        bindings::rpmu_local_interrupt_enable(flags);
        result
    }
}

/// This CPU's part of the PMU, from any context.
///
/// # Invariants
///
/// `state` is this CPU's. No event leaves it during `'a`, except by the hand of the token's maker.
pub struct Local<'a, P: Pmu> {
    pub(crate) core: &'a Core<P>,
    pub(crate) state: &'a CpuState<P>,
    irqs: IrqsOff<'a>,
}

impl<P: Pmu> Clone for Local<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Pmu> Copy for Local<'_, P> {}

impl<'a, P: Pmu> Local<'a, P> {
    /// Events are removed only by their own CPU and never from an NMI, hence the invariant.
    #[inline]
    pub(crate) fn new(core: &'a Core<P>, irqs: IrqsOff<'a>) -> Self {
        Self {
            core,
            state: core.cpus.this_cpu(irqs),
            irqs,
        }
    }

    /// What register access takes.
    #[inline]
    pub fn irqs_off(self) -> IrqsOff<'a> {
        self.irqs
    }

    /// The driver's state for this CPU.
    #[inline]
    pub fn shared(self) -> &'a P::Shared {
        &self.state.shared
    }

    /// The counters that have an event.
    #[inline]
    pub fn occupied(self) -> Slots {
        self.state.occupied()
    }

    /// The event on a counter.
    #[inline]
    pub fn event(self, slot: Slot) -> Option<Active<'a, P>> {
        self.state
            .published(slot)
            // SAFETY: An event is unpublished before it is freed; see the type's invariant.
            .map(|event| unsafe { Active::new(event, slot) })
    }

    /// The events that have a counter, running or not.
    #[inline]
    pub fn events(self) -> impl Iterator<Item = Active<'a, P>> {
        self.occupied().filter_map(move |slot| self.event(slot))
    }

    /// Says that an NMI is on its way which the driver may no longer be able to recognise.
    ///
    /// The wrapper then claims one NMI before the kernel takes it for unknown. It does so by itself
    /// for an overflow that [`Pmu::halt`] reports.
    #[inline]
    pub fn expect_nmi(self) {
        self.state.late_nmis.owe_one();
    }

    /// Counts `fault` as spurious, and has it logged at a limited rate.
    #[cold]
    pub fn report(self, fault: Fault) {
        self.state.stats.count(Outcome::Spurious);
        // SAFETY: A core stays on the heap.
        unsafe { self.core.faults.report(fault) };
    }
}

/// This CPU's part of the PMU, from the scheduling hooks. Those never nest or run in an NMI.
pub struct Sched<'a, P: Pmu> {
    /// What every context has.
    pub local: Local<'a, P>,
    /// The driver's scheduling state for this CPU.
    pub plan: &'a mut P::Plan,
}

impl<'a, P: Pmu> Sched<'a, P> {
    /// For samples that the hardware took earlier and has kept. Nothing was interrupted, so each
    /// must bring its own address.
    #[inline]
    pub fn sampler(&self) -> Sampler<'a, P> {
        // SAFETY: There are no registers, and `in_nmi` is false.
        unsafe { Sampler::new(self.local, core::ptr::null_mut(), false) }
    }
}

/// This CPU's part of the PMU, where samples can be taken: above all, in its interrupt handler.
///
/// # Invariants
///
/// `regs` are null or the interrupted registers, and valid for `'a`. `in_nmi` is true only in an
/// NMI.
pub struct Sampler<'a, P: Pmu> {
    /// What every context has.
    pub local: Local<'a, P>,
    pub(crate) regs: *mut bindings::pt_regs,
    in_nmi: bool,
}

impl<'a, P: Pmu> Sampler<'a, P> {
    /// # Safety
    ///
    /// The caller upholds the type's invariant.
    #[inline]
    pub(crate) unsafe fn new(
        local: Local<'a, P>,
        regs: *mut bindings::pt_regs,
        in_nmi: bool,
    ) -> Self {
        Self {
            local,
            regs,
            in_nmi,
        }
    }

    /// Where to build a sample, unless its `is_taken` is set. That happens only if a driver has made
    /// a [`Sched`] of its own, in a hook that emitting calls or an NMI runs.
    #[inline]
    pub(crate) fn frame(&self) -> *mut bindings::rpmu_frame {
        let frames = percpu::here(self.local.irqs, &raw mut bindings::rpmu_frames);
        // SAFETY: It is this CPU's copy of the variable.
        unsafe {
            if self.in_nmi {
                &raw mut (*frames).in_nmi
            } else {
                &raw mut (*frames).outside_nmi
            }
        }
    }

    /// Whether user code was interrupted.
    #[inline]
    pub fn interrupted_user(&self) -> bool {
        // SAFETY: The type's invariant. Every view of the union is plain bits.
        unsafe {
            self.regs
                .as_ref()
                .is_some_and(|regs| regs.__bindgen_anon_1.cs & 3 != 0)
        }
    }

    /// Reports an overflow whose event has been stopped or removed since.
    #[cold]
    pub fn late(&self) {
        self.local.state.stats.count(Outcome::Late);
    }

    /// Reports that `event`'s counter has interrupted, `events` after it was programmed.
    #[inline]
    pub fn overflow(&self, event: Active<'a, P>, events: u64) -> Overflow<'_, P> {
        Overflow::new(self, event, events)
    }
}
