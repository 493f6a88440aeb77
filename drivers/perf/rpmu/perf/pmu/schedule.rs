// SPDX-License-Identifier: GPL-2.0

//! Which event is on which counter of a CPU, and starting and stopping them there.
//!
//! C header: `include/linux/perf_event.h`

use super::{
    context::{Local, Sampler, Sched},
    driver::Pmu,
    event::{Active, Event},
    late::LateNmis,
    stats::Stats,
};
use crate::ffi::bindings;
use core::{
    cell::UnsafeCell,
    ptr,
    sync::atomic::{
        AtomicPtr, AtomicU32,
        Ordering::{Acquire, Relaxed, SeqCst},
    },
};
use kernel::prelude::*;
use perf_base::{
    period::{Limits, Period},
    placement::{Placement, Slot, Slots, SLOTS},
    state,
};

/// What only the scheduling hooks touch.
struct Scheduling<P: Pmu> {
    placement: Placement,
    /// The events that were running when the CPU went offline.
    suspended: Slots,
    /// The machine is about to restart or to run another kernel.
    is_shut_down: bool,
    plan: P::Plan,
}

/// One CPU's part of a PMU.
pub(crate) struct CpuState<P: Pmu> {
    occupied: AtomicU32,
    events: [AtomicPtr<bindings::perf_event>; SLOTS],
    pub(crate) late_nmis: LateNmis,
    pub(crate) stats: Stats,
    pub(crate) shared: P::Shared,
    scheduling: UnsafeCell<Scheduling<P>>,
}

// SAFETY: `scheduling` is reached only through a `Scheduler`, which is exclusive.
unsafe impl<P: Pmu> Sync for CpuState<P> {}

// `Slot::index` is always in range.
#[allow(clippy::indexing_slicing)]
impl<P: Pmu> CpuState<P> {
    pub(crate) fn new() -> Self {
        Self {
            occupied: AtomicU32::new(0),
            events: Default::default(),
            late_nmis: LateNmis::default(),
            stats: Stats::default(),
            shared: Default::default(),
            scheduling: UnsafeCell::new(Scheduling {
                placement: Placement::default(),
                suspended: Slots(0),
                is_shut_down: false,
                plan: Default::default(),
            }),
        }
    }

    #[inline]
    pub(crate) fn occupied(&self) -> Slots {
        Slots(self.occupied.load(Acquire))
    }

    /// The place of [`CpuState::occupied`], under a per-CPU pointer.
    pub(crate) fn occupied_in(this: *mut Self) -> *mut AtomicU32 {
        this.wrapping_byte_add(core::mem::offset_of!(Self, occupied))
            .cast()
    }

    #[inline]
    pub(crate) fn published(&self, slot: Slot) -> Option<*mut bindings::perf_event> {
        Some(self.events[slot.index()].load(Acquire)).filter(|event| !event.is_null())
    }

    fn publish(&self, event: Active<'_, P>) {
        let slot = Slots::only(event.slot());
        event.event().private().placed.store(slot.0, Relaxed);
        self.events[event.slot().index()].store(event.event().as_raw(), SeqCst);
        self.occupied.fetch_or(slot.0, SeqCst);
    }

    fn unpublish(&self, event: Active<'_, P>) {
        self.occupied
            .fetch_and(!Slots::only(event.slot()).0, SeqCst);
        self.events[event.slot().index()].store(ptr::null_mut(), SeqCst);
        event.event().private().placed.store(0, Relaxed);
    }
}

/// An event on its counter, as the state machine drives it.
pub(crate) struct Counter<'a, P: Pmu> {
    local: Local<'a, P>,
    active: Active<'a, P>,
}

impl<'a, P: Pmu> Local<'a, P> {
    #[inline]
    pub(crate) fn counter(self, active: Active<'a, P>) -> Counter<'a, P> {
        Counter {
            local: self,
            active,
        }
    }

    /// Returns `None` between the core marking an event active and adding it, or the reverse.
    #[inline]
    pub(crate) fn counter_of(self, event: Event<'a, P>) -> Option<Counter<'a, P>> {
        let active = self.event(event.slot()?)?;
        (active.event().as_raw() == event.as_raw()).then(|| self.counter(active))
    }
}

impl<P: Pmu> Counter<'_, P> {
    #[inline]
    pub(crate) fn state(&self) -> &state::CounterState {
        &self.active.event().private().state
    }

    pub(crate) fn start(&self) {
        self.state().start(self);
        self.active.event().update_user_page();
    }

    pub(crate) fn read(&self) {
        // SAFETY: There are no registers, and `in_nmi` is false.
        let sampler = unsafe { Sampler::new(self.local, ptr::null_mut(), false) };
        self.local.instance.driver.before_read(sampler, self.active);
        self.state().read(self);
    }

    #[inline(never)]
    pub(crate) fn stop(&self) {
        self.state().stop(self);
    }
}

impl<P: Pmu> state::Counter for Counter<'_, P> {
    #[inline]
    fn limits(&self) -> &Limits {
        &self.active.event().private().limits
    }

    #[inline]
    fn period(&self) -> Period {
        self.active.event().period()
    }

    #[inline]
    fn set_period(&self, period: Period) {
        self.active.event().set_period(period);
    }

    #[inline]
    fn add(&self, events: u64) {
        self.active.event().add_to_count(events);
    }

    fn expect_late_nmi(&self) {
        if P::HALTING_LOSES_OVERFLOWS {
            self.local.expect_nmi();
        } else {
            self.local.state.late_nmis.allow();
        }
    }

    fn overflow_is_unserved(&self) {
        self.local.expect_nmi();
    }

    fn load(&self, hw_period: u64) {
        self.local
            .instance
            .driver
            .load(self.local, self.active, hw_period);
    }

    fn enable(&self, hw_period: u64) {
        self.local
            .instance
            .driver
            .enable(self.local, self.active, hw_period);
    }

    fn halt(&self, hw_period: u64) -> u64 {
        self.local
            .instance
            .driver
            .halt(self.local, self.active, hw_period)
    }

    fn peek(&self, hw_period: u64) -> Option<u64> {
        self.local
            .instance
            .driver
            .peek(self.local, self.active, hw_period)
    }
}

/// Exclusive access to a CPU's scheduling state.
pub(crate) struct Scheduler<'a, P: Pmu> {
    local: Local<'a, P>,
    state: &'a mut Scheduling<P>,
}

/// Gives the event its slot. It is published before it can run, so that its NMI finds it.
fn attach<P: Pmu>(local: Local<'_, P>, plan: &mut P::Plan, event: Active<'_, P>, start: bool) {
    local.instance.driver.added(Sched { local, plan }, event);
    local.state.publish(event);
    if start {
        local.counter(event).start();
    }
}

fn detach<P: Pmu>(local: Local<'_, P>, plan: &mut P::Plan, event: Active<'_, P>) {
    local.counter(event).stop();
    local.state.unpublish(event);
    local.instance.driver.removed(Sched { local, plan }, event);
    event.event().update_user_page();
}

impl<'a, P: Pmu> Scheduler<'a, P> {
    /// # Safety
    ///
    /// For `'a`, this is not an NMI and there is no other scheduler for the PMU on this CPU.
    pub(crate) unsafe fn new(local: Local<'a, P>) -> Self {
        Self {
            local,
            // SAFETY: This is no NMI and there is no other scheduler on this CPU, so this is the
            // only reference.
            state: unsafe { &mut *local.state.scheduling.get() },
        }
    }

    pub(crate) fn call<R>(&mut self, hook: impl FnOnce(&P, Sched<'_, P>) -> R) -> R {
        hook(
            &self.local.instance.driver,
            Sched {
                local: self.local,
                plan: &mut self.state.plan,
            },
        )
    }

    /// # Safety
    ///
    /// The core is scheduling `event` on this CPU, and will call [`Scheduler::del`] before it
    /// frees the event.
    pub(crate) unsafe fn add(&mut self, event: Event<'a, P>, start: bool) -> Result {
        if self.state.is_shut_down {
            return Err(ENOSPC);
        }
        let local = self.local;
        let Scheduling {
            placement, plan, ..
        } = &mut *self.state;
        let others = || local.events().map(|other| other.event().data());
        if !local.instance.driver.fits_beside(&event, others) {
            return Err(ENOSPC);
        }
        let relocate = |from, to| {
            if let Some(moving) = local.event(from) {
                let was_running = moving.is_running();
                detach(local, plan, moving);
                attach(
                    local,
                    plan,
                    // SAFETY: The event is still scheduled here.
                    unsafe { Active::new(moving.event().as_raw(), to) },
                    was_running,
                );
            }
        };
        let members = &mut event.group().map(Event::data);
        let in_group = local.instance.driver.slots_in_group(&event, members);
        let slot = placement
            .add(Slots(event.private().allowed.0 & in_group.0), relocate)
            .ok_or(ENOSPC)?;
        // SAFETY: The core keeps the event alive until `del`. The PMU is registered, so
        // `perf_sched_cb_inc` is linked, and `Registration::drop` cancels the timers before the
        // instance is freed.
        unsafe {
            attach(local, plan, Active::new(event.as_raw(), slot), start);
            if event.private().sees_task_switches {
                bindings::rpmu_perf_sched_cb_inc(local.instance.pmu.get());
            }
            let needs_polling = |_: &_| local.instance.driver.needs_polling(&event);
            if let Some(timers) = local.instance.timers.as_ref().filter(needs_polling) {
                timers.start(local.irqs_off(), local.instance.pmu.get().cast());
            }
        }
        Ok(())
    }

    pub(crate) fn del(&mut self, event: Event<'a, P>) {
        let Some(Counter { active, .. }) = self.local.counter_of(event) else {
            return;
        };
        detach(self.local, &mut self.state.plan, active);
        self.state.placement.remove(active.slot());
        self.state.suspended.0 &= !Slots::only(active.slot()).0;
        if event.private().sees_task_switches {
            // SAFETY: It balances the call in `add`.
            unsafe { bindings::rpmu_perf_sched_cb_dec(self.local.instance.pmu.get()) };
        }
    }

    fn suspend_events(&mut self) {
        for event in self.local.events().filter(|event| event.is_running()) {
            self.state.suspended.0 |= Slots::only(event.slot()).0;
            self.local.counter(event).stop();
        }
    }

    /// Events stay scheduled through system sleep, and until late in hotplug.
    pub(crate) fn offline(&mut self) {
        self.suspend_events();
        self.call(P::cpu_offline);
    }

    /// Takes every event off its counter for good. The core goes on scheduling until the very end,
    /// and would start again an event that was only stopped.
    pub(crate) fn shut_down(&mut self) {
        self.state.is_shut_down = true;
        self.call(P::pause);
        for event in self.local.events() {
            self.del(event.event());
        }
        self.call(P::resume);
    }

    pub(crate) fn online(&mut self) -> Result {
        self.suspend_events();
        let result = self.call(P::cpu_online);
        for event in
            core::mem::take(&mut self.state.suspended).filter_map(|slot| self.local.event(slot))
        {
            self.local.counter(event).start();
        }
        self.call(P::resume);
        result
    }
}
