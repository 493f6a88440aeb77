// SPDX-License-Identifier: GPL-2.0

//! The general and fixed counters, as a PMU.

use super::{
    auto_reload,
    lbr::LbrState,
    pebs::{self, PebsState},
    state::{any_registers, CorePmu, Event},
    topdown::{self, Occasion},
};
use core::sync::atomic::Ordering::Relaxed;
use hw::intel::{
    counters::{rdpmc_index, CoreMsrs, Counters, Status},
    topdown::{Reading, Role},
    AutoReload,
};
use kernel::prelude::*;
use perf::{
    apic, cpu::ThisCpu, msr::Registers, Accepted, Active, IrqsOff, Local, Pmu, Request, Sampler,
    Sched, Slot, Slots, UserAccess, UserCounter,
};

#[derive(Default)]
pub(super) struct Plan {
    /// Whether we control `IA32_PERF_GLOBAL_CTRL`, as we do while an online CPU has events.
    owns_global_ctrl: bool,
    /// The counters whose events exclude guests, and those whose events exclude the host.
    not_in_guests: Slots,
    not_in_host: Slots,
    lbr: LbrState,
    pebs: PebsState,
    auto_reload: AutoReload,
    /// The counters whose events use that.
    reloaded: Slots,
}

impl CorePmu {
    /// What the counter says, for an event that has a period.
    #[inline(never)]
    fn elapsed(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) -> Option<u64> {
        match &event.sampling {
            Some(sampling) => sampling.elapsed(cx, &self.intel, event),
            None => Some(event.count(cx, &self.intel, event.slot(), hw_period)),
        }
    }

    #[inline(always)]
    fn drain_while_counting(&self, cx: &Sampler<'_, Self>, event: Active<'_, Self>) {
        if pebs::has_records(cx.local) {
            let registers = event.counters.on(cx.local.irqs_off());
            cx.local.shared().hold(&registers, || pebs::drain(cx, self));
        }
    }

    fn acquire_global_ctrl(&self, cx: &mut Sched<'_, Self>, registers: &Registers<'_, CoreMsrs>) {
        if !core::mem::replace(&mut cx.plan.owns_global_ctrl, true) {
            cx.local.shared().acquire(registers, &self.intel);
            apic::unmask_counter_nmi(cx.local.irqs_off());
        }
    }

    fn release_global_ctrl(&self, cx: &mut Sched<'_, Self>, registers: &Registers<'_, CoreMsrs>) {
        if core::mem::take(&mut cx.plan.owns_global_ctrl) {
            cx.local.shared().release(registers);
        }
    }

    /// Tells KVM on which sides the event's counter runs, now that it has one or no longer does.
    fn update_sides(&self, cx: &mut Sched<'_, Self>, event: Active<'_, Self>, has_counter: bool) {
        if !event.exclude.guest && !event.exclude.host {
            return;
        }
        let (plan, own) = (&mut *cx.plan, Slots::only(event.slot()).0);
        let mark = |slots: Slots, is_in| Slots(slots.0 & !own | if is_in { own } else { 0 });
        plan.not_in_guests = mark(plan.not_in_guests, has_counter && event.exclude.guest);
        plan.not_in_host = mark(plan.not_in_host, has_counter && event.exclude.host);
        self.resources.guests.separate(
            &event.counters.on(cx.local.irqs_off()),
            plan.not_in_guests,
            Slots(plan.not_in_host.0 & !plan.not_in_guests.0),
        );
    }

    fn enable_only(&self, cx: &Sched<'_, Self>, slots: Slots) {
        if let Some(registers) = any_registers(cx.local).filter(|_| cx.plan.owns_global_ctrl) {
            cx.local.shared().enable(&registers, &self.intel, slots);
        }
    }
}

#[vtable]
impl Pmu for CorePmu {
    type Event = Event;
    type Shared = Counters;
    type Plan = Plan;

    /// A counter keeps what it has counted, so halting shows whether it has overflowed.
    const HALTING_LOSES_OVERFLOWS: bool = false;
    const SAMPLES_VECTOR_REGISTERS: bool = true;

    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<Event>> {
        let config = self.configure(request)?;
        let exclude = request.attr.exclude;
        // The idle task runs only in the kernel, and no task's event follows it.
        if exclude.idle && !exclude.kernel && !request.is_for_a_task() && perf::may_log() {
            pr_info!("exclude_idle does nothing for a whole CPU, as under the built-in driver\n");
        }
        let batches = config.precise.is_some_and(|precise| precise.batches);
        Ok(Accepted {
            period: config.first_period,
            sees_task_switches: config.filter.is_some() || batches,
            needs_task_memory: config.filter.is_some_and(|filter| filter.is_call_stack()),
            ..Accepted::new(
                self.resources.lease(&self.intel, config, exclude)?,
                config.slots,
                config.limits,
            )
        })
    }

    fn check_period(&self, event: &Event, period: u64) -> Result {
        event.config.check_period(period).map_err(perf::errno)
    }

    fn needs_its_leader(&self, event: &Event) -> bool {
        event.is_metric()
    }

    fn user_access(&self) -> Option<UserAccess> {
        self.resources.takeover.user_access()
    }

    fn user_counter(&self, event: &Event, slot: Slot) -> Option<UserCounter> {
        (!event.config.is_hidden()).then(|| UserCounter {
            index: rdpmc_index(slot),
            counted_value: event.config.topdown.map(|_| event.account.credited().slots),
        })
    }

    fn is_on_this_cpu(&self, _: IrqsOff<'_>) -> bool {
        // The description may have been presumed while this kind of core was offline.
        self.intel.describes(&ThisCpu) && (!self.intel.is_hybrid() || self.intel.fits(&ThisCpu))
    }

    fn fits_beside<'a, I>(&self, new: &Event, others: impl Fn() -> I) -> bool
    where
        I: Iterator<Item = &'a Event>,
    {
        new.config
            .fits_beside(|| others().map(|other| &other.config))
    }

    fn slots_in_group(&self, event: &Event, members: &mut dyn Iterator<Item = &Event>) -> Slots {
        let members = members.map(|member| &member.config);
        event.config.slots_among(&self.intel, members)
    }

    fn load(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) {
        match event.config.topdown {
            None if event.config.is_reloaded() => {
                self.reload(cx, event, hw_period);
                auto_reload::go_on(cx, &self.intel, event);
            }
            None => self.reload(cx, event, hw_period),
            Some(Role::Leader { .. }) => topdown::load(cx, &self.intel, event),
            Some(Role::Metric(_)) => {}
        }
    }

    fn enable(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _: u64) {
        if event.is_metric() {
            return;
        }
        if let Some(sampling) = &event.sampling {
            sampling.prepare(cx, &self.intel, event);
        }
        let registers = event.counters.on(cx.irqs_off());
        if event.config.is_reloaded() {
            let is_precise = event.sampling.is_some();
            self.intel
                .set_auto_reload_period(&registers, event.slot(), event.period(), is_precise);
        }
        cx.shared()
            .program(&registers, &self.intel, event.slot(), Some(event.setup()));
    }

    fn halt(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) -> u64 {
        if event.is_metric() {
            topdown::update(cx, &self.intel, Occasion::Change);
            return 0;
        }
        let registers = event.counters.on(cx.irqs_off());
        cx.shared()
            .program(&registers, &self.intel, event.slot(), None);
        if event.config.topdown.is_some() {
            // A start that an NMI has overtaken halts the counter once more.
            if !event.is_stopped() {
                topdown::credit(cx, &self.intel, event, Occasion::Change);
            }
            return 0;
        }
        if event.config.is_reloaded() {
            return auto_reload::halted(cx, &self.intel, event, hw_period);
        }
        self.elapsed(cx, event, hw_period).unwrap_or(0)
    }

    #[inline]
    fn before_read(&self, cx: Sampler<'_, Self>, event: Active<'_, Self>) {
        let snapshots = &cx.local.shared().snapshots;
        if snapshots.slots().contains(event.slot()) && !snapshots.stand_for_counters() {
            self.drain_while_counting(&cx, event);
        }
    }

    #[inline]
    fn peek(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) -> Option<u64> {
        if event.config.topdown.is_some() {
            topdown::update(cx, &self.intel, Occasion::Read);
            return None;
        }
        let snapshots = &cx.shared().snapshots;
        let has_snapshots = snapshots.slots().contains(event.slot());
        if event.config.is_reloaded() || has_snapshots && snapshots.stand_for_counters() {
            return None;
        }
        let elapsed = self.elapsed(cx, event, hw_period)?;
        // What lies beyond its next record is counted as that is replayed.
        Some(match &event.sampling {
            Some(sampling) if has_snapshots => elapsed.min(sampling.offset.get().0),
            _ => elapsed,
        })
    }

    fn added(&self, mut cx: Sched<'_, Self>, event: Active<'_, Self>) {
        if event.is_metric() {
            // It has no share in the slots so far.
            return topdown::update(cx.local, &self.intel, Occasion::Change);
        }
        let others = cx.local.events().map(|other| other.event().data().setup());
        event.detour.store(event.config.detour(others).0, Relaxed);
        let registers = event.counters.on(cx.local.irqs_off());
        self.acquire_global_ctrl(&mut cx, &registers);
        self.update_sides(&mut cx, event, true);
        cx.plan.auto_reload.suspend(&registers, event.slot());
        if event.config.is_reloaded() {
            cx.plan.reloaded.0 |= Slots::only(event.slot()).0;
        }
        cx.plan.pebs.added(cx.local, &self.intel, event);
    }

    fn removed(&self, mut cx: Sched<'_, Self>, event: Active<'_, Self>) {
        cx.plan.lbr.removed(cx.local, self, event);
        let (registers, slot) = (event.counters.on(cx.local.irqs_off()), event.slot());
        if !event.is_metric() {
            cx.plan.pebs.removed(cx.local, &self.intel, event);
            cx.plan.auto_reload.restore(&registers, slot);
            cx.plan.reloaded.0 &= !Slots::only(slot).0;
            self.update_sides(&mut cx, event, false);
        }
        // A process that may use `rdpmc` can read any counter, and must not find this event's count.
        match event.config.topdown {
            None => cx.local.shared().load(&registers, &self.intel, slot, 0),
            Some(Role::Leader { .. }) => Reading::default().restore(&registers, &self.intel),
            Some(Role::Metric(_)) => {}
        }
        if cx.local.occupied().0 == 0 {
            self.release_global_ctrl(&mut cx, &registers);
        }
    }

    fn pause(&self, cx: Sched<'_, Self>) {
        self.enable_only(&cx, Slots(0));
        if cx.local.shared().precise().0 != 0 && pebs::drain(&cx.sampler(), self) {
            // If those records raised an NMI, it may come after the CPU's last event has gone.
            let status = any_registers(cx.local).map(|all| cx.local.shared().status(&all));
            if status.is_some_and(Status::has_records) {
                cx.local.expect_nmi();
            }
        }
    }

    fn resume(&self, cx: Sched<'_, Self>) {
        if cx.plan.owns_global_ctrl {
            cx.plan.lbr.resume(cx.local, self);
            cx.plan.pebs.resume(cx.local, &self.intel);
            auto_reload::link(cx.local, &mut cx.plan.auto_reload, cx.plan.reloaded);
            self.enable_only(&cx, Slots(cx.local.occupied().0 & !cx.plan.not_in_host.0));
        }
    }

    fn task_leaving(&self, cx: Sched<'_, Self>, memory: &mut [u64]) {
        cx.plan.lbr.task_leaving(cx.local, self, memory);
    }

    fn task_entering(&self, cx: Sched<'_, Self>, memory: &mut [u64]) {
        cx.plan.lbr.task_entering(cx.local, self, memory);
    }

    fn cpu_online(&self, mut cx: Sched<'_, Self>) -> Result {
        self.resources
            .takeover
            .clear_old_counts(cx.local.irqs_off());
        cx.plan.auto_reload.detect(&ThisCpu);
        if let Some(registers) = any_registers(cx.local) {
            self.acquire_global_ctrl(&mut cx, &registers);
        }
        Ok(())
    }

    fn cpu_offline(&self, mut cx: Sched<'_, Self>) {
        cx.plan.lbr.suspend(cx.local, self);
        cx.plan.pebs.suspend(cx.local);
        if let Some(registers) = any_registers(cx.local) {
            self.release_global_ctrl(&mut cx, &registers);
        }
    }
}
