// SPDX-License-Identifier: GPL-2.0

//! The first argument of each hook, whose type proves what context the hook is running in.

use super::{
    driver::Pmu,
    event::Active,
    fault::Fault,
    instance::Instance,
    overflow::{self, Overflow},
    sample::{self, Sample},
    schedule::CpuState,
    stats::Outcome,
};
use crate::arch;
use crate::ffi::bindings;
use crate::support::{irq::IrqsOff, percpu};
use perf_base::placement::{Slot, Slots};

/// This CPU's part of the PMU, from any context.
///
/// # Invariants
///
/// `state` is this CPU's. An event that is published there stays alive for `'a`.
///
/// The core frees an event only after `Scheduler::del` has removed it. That runs on this CPU with
/// interrupts off and never in an NMI, so it cannot interrupt a holder of this token. It may make a
/// token itself, but returns to the core only after the hooks that got that token have returned.
pub struct Local<'a, P: Pmu> {
    pub(crate) instance: &'a Instance<P>,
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
    #[inline]
    pub(crate) fn new(instance: &'a Instance<P>, irqs: IrqsOff<'a>) -> Self {
        Self {
            instance,
            state: instance.cpus.this_cpu(irqs),
            irqs,
        }
    }

    /// The proof that interrupts are off, which access to a register requires.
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
            // SAFETY: `Scheduler::del` unpublishes an event before the core can free it, and by the
            // type's invariant that does not happen while the result is in use.
            .map(|event| unsafe { Active::new(event, slot) })
    }

    /// The events that have a counter, running or not.
    #[inline]
    pub fn events(self) -> impl Iterator<Item = Active<'a, P>> {
        self.occupied().filter_map(move |slot| self.event(slot))
    }

    /// Brings `event`'s count up to a moment at which the hardware kept its counter. `peek` stands
    /// for [`Pmu::peek`], and gets the hardware period. A count never goes back.
    #[inline(always)]
    pub fn count_up_to(self, event: Active<'a, P>, peek: impl Fn(u64) -> Option<u64>) {
        let counter = self.counter(event);
        counter.state().read_with(&counter, peek);
    }

    /// Says that an NMI is on its way which the driver may no longer be able to recognise.
    ///
    /// The wrapper then claims one NMI before the kernel takes it for unknown. It does so by itself
    /// for an overflow that [`Pmu::halt`] reports.
    #[inline]
    pub fn expect_nmi(self) {
        self.state.late_nmis.owe_one();
    }

    /// Adds one to the `spurious` statistic, and has `fault` logged at a limited rate.
    #[cold]
    pub fn report(self, fault: Fault) {
        self.state.stats.count(Outcome::Spurious);
        // SAFETY: An `Instance` is in an `Arc`, so its log does not move.
        unsafe { self.instance.faults.report(fault) };
    }
}

/// This CPU's part of the PMU, from the scheduling hooks. Those never nest or run in an NMI.
pub struct Sched<'a, P: Pmu> {
    /// This CPU's events, and the driver's shared state.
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
    /// This CPU's events, and the driver's shared state.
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

    /// Where to build a sample, unless its `is_taken` is set. That happens only in a hook that
    /// emitting calls or an NMI runs: [`Pmu::before_read`], or one that has made a [`Sched`].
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
        // SAFETY: By the type's invariant, `regs` is null or valid.
        unsafe { self.regs.as_ref() }.is_some_and(arch::user_mode)
    }

    /// Whether the interrupted task is running a virtual CPU, so that what the hardware has sampled
    /// may be a guest's.
    #[inline]
    pub fn interrupted_guest(&self) -> bool {
        // SAFETY: The helper only reads the current task's flags.
        unsafe { bindings::rpmu_current_is_vcpu() }
    }

    /// The current process, by its number for whoever opened `event`. It is zero for a process
    /// outside their PID namespace.
    #[inline]
    pub fn process(&self, event: Active<'_, P>) -> u32 {
        // SAFETY: The event is alive.
        let namespace = unsafe { sample::namespace_of(event.event().as_raw()) };
        // The task itself holds its number in the first namespace, which saves a lookup.
        let number = if namespace == &raw mut bindings::init_pid_ns {
            // SAFETY: The helper only reads a field of the current task.
            unsafe { bindings::rpmu_current_tgid() }
        } else {
            // SAFETY: The event keeps its namespace alive. The lookup takes no lock, and the core
            // does the same in an NMI.
            unsafe { bindings::rpmu_current_tgid_in(namespace) }
        };
        number as u32
    }

    /// Hands the core one raw sample, with no address, in place of those that the driver has
    /// [kept](crate::Due::keep). An event that is stopped, or being removed, can still have one.
    #[inline(never)]
    pub fn emit_batch(&self, event: Active<'_, P>, words: &[u32]) {
        if !event.event().private().sampling {
            return;
        }
        let sample = Sample::new().at(0, false, None).raw(words);
        let must_stop = overflow::deliver(self, event, sample, event.period(), false);
        let counter = self.local.counter_of(event.event());
        if let Some(counter) = counter.filter(|_| must_stop.unwrap_or(0) != 0) {
            counter.stop();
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
