// SPDX-License-Identifier: GPL-2.0

//! The general and fixed counters, as a PMU.

use super::{
    branches::{Buffers, Reading, Recorder},
    precise::{self, Installer, Sampling},
};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use hw::intel::{
    counters::{Core, Counters, Status},
    lbr::{Lbr, Order},
    AutoReload, Choice, Config, Intel,
};
use hw::placement::{Slot, Slots};
use kernel::{prelude::*, sync::Arc};
use perf::{
    abi::Exclude,
    apic,
    cpu::ThisCpu,
    guests::{Guests, NoGuests},
    msr::{Claim, Registers},
    pebs,
    xsave::LbrXsave,
    Accepted, Active, Fault, IrqsOff, Leader, Lease, Local, NmiSource, OnDemand, Pmu, Request,
    Sample, Sampler, Sched, Workspace,
};

/// What the PMUs of a hybrid processor share.
#[derive(Clone)]
pub(super) struct Resources {
    counters: OnDemand<Claim<Core>>,
    lbr: OnDemand<Claim<Lbr>>,
    buffers: OnDemand<pebs::Buffers>,
    stacks: OnDemand<Workspace<Buffers>>,
    guests: Arc<Guests>,
}

impl Resources {
    pub(super) fn new(module: &ThisModule) -> Result<Self> {
        Ok(Self {
            counters: OnDemand::new()?,
            lbr: OnDemand::new()?,
            buffers: OnDemand::new()?,
            stacks: OnDemand::new()?,
            guests: Guests::new(module)?,
        })
    }

    /// KVM switches only the built-in driver's counters as it enters a guest. So we can tell the
    /// host's events from a guest's only by having no guests.
    fn keep_guests_away(&self) -> Result<NoGuests> {
        NoGuests::new(&self.guests).ok_or_else(|| {
            if perf::may_log() {
                pr_warn!("no exclude_guest or exclude_host while a KVM guest could run: stop any guests and 'rmmod kvm_intel', or use the kernel's own driver\n");
            }
            // Tools know this error, and try again without the attribute.
            EINVAL
        })
    }

    fn lease(&self, intel: &Intel, config: Config, exclude: Exclude) -> Result<Event> {
        let counters = self.counters.lease(|| Claim::new(crate::NAME))?;
        let lbr = |_| self.lbr.lease(|| Claim::new(crate::NAME));
        let sampling = |(precise, caps): (_, hw::intel::pebs::Caps)| -> Result<_> {
            let buffers = self
                .buffers
                .lease(|| pebs::Buffers::new(caps.format, &self.guests))?;
            Ok(Sampling::new(precise, caps.format, buffers))
        };
        Ok(Event {
            config,
            on_spare_register: AtomicBool::new(false),
            order: Order::default(),
            stacks: (config.reports_branches && config.precise.is_none())
                .then(|| self.stacks.lease(Workspace::new))
                .transpose()?,
            counters,
            lbr: config.filter.map(lbr).transpose()?,
            sampling: config.precise.zip(intel.pebs).map(sampling).transpose()?,
            _no_guests: (exclude.guest || exclude.host)
                .then(|| self.keep_guests_away())
                .transpose()?,
        })
    }
}

pub(super) struct CorePmu {
    pub(super) intel: Intel,
    pub(super) xsave: Option<LbrXsave>,
    pub(super) resources: Resources,
}

pub(super) struct Event {
    pub(super) config: Config,
    /// Its [`Choice`], made each time that it is added.
    on_spare_register: AtomicBool,
    pub(super) counters: Lease<Claim<Core>>,
    /// Held by the events that have a filter.
    pub(super) lbr: Option<Lease<Claim<Lbr>>>,
    pub(super) order: Order,
    /// Held by the events whose samples take branches from the LBR's registers.
    stacks: Option<Lease<Workspace<Buffers>>>,
    pub(super) sampling: Option<Sampling>,
    /// Held by the events that exclude guests or the host.
    _no_guests: Option<NoGuests>,
}

impl Event {
    fn setup(&self) -> (&Config, Choice) {
        (
            &self.config,
            Choice {
                spare: self.on_spare_register.load(Relaxed),
            },
        )
    }

    /// Its counter, plus `offset`.
    #[inline]
    pub(super) fn count(
        &self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        slot: Slot,
        offset: u64,
    ) -> u64 {
        cx.shared()
            .elapsed(&self.counters.on(cx.irqs_off()), intel, slot, offset)
    }
}

#[derive(Default)]
pub(super) struct Plan {
    /// Whether the global controls are ours, as they are while an online CPU has events.
    in_charge: bool,
    recorder: Recorder,
    installer: Installer,
    auto_reload: AutoReload,
}

/// The registers, through any event's lease. With no event, we may not touch them.
#[inline]
fn any_registers(cx: Local<'_, CorePmu>) -> Option<Registers<'_, Core>> {
    Some(
        cx.events()
            .next()?
            .event()
            .data()
            .counters
            .on(cx.irqs_off()),
    )
}

impl CorePmu {
    fn take_charge(&self, cx: &mut Sched<'_, Self>, registers: &Registers<'_, Core>) {
        if !core::mem::replace(&mut cx.plan.in_charge, true) {
            cx.local.shared().acquire(registers, &self.intel);
            apic::unmask_counter_nmi(cx.local.irqs_off());
        }
    }

    fn give_up_charge(&self, cx: &mut Sched<'_, Self>, registers: &Registers<'_, Core>) {
        if core::mem::take(&mut cx.plan.in_charge) {
            cx.local.shared().release(registers);
        }
    }

    fn enable_only(&self, cx: &Sched<'_, Self>, slots: Slots) {
        if let Some(registers) = any_registers(cx.local).filter(|_| cx.plan.in_charge) {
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

    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<Event>> {
        let config = Config::new(&self.intel, &request.attr).map_err(perf::errno)?;
        let exclude = request.attr.exclude;
        // The idle task runs only in the kernel, and no task's event follows it.
        if exclude.idle && !exclude.kernel && !request.is_for_a_task() {
            if perf::may_log() {
                pr_warn!("no exclude_idle for a whole CPU, whose counters would count the idle task: leave it out, or exclude the kernel\n");
            }
            return Err(EINVAL);
        }
        let leader = match request.leader {
            Leader::Itself => Some(&config),
            Leader::Ours(leader) => Some(&leader.data().config),
            Leader::Foreign => None,
        };
        let members = || request.members().map(|member| &member.data().config);
        config.check_group(leader, members).map_err(perf::errno)?;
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

    #[inline]
    fn load(&self, cx: Local<'_, Self>, event: Active<'_, Self>, piece: u64) {
        let registers = event.counters.on(cx.irqs_off());
        cx.shared()
            .load(&registers, &self.intel, event.slot(), piece);
        if let Some(sampling) = &event.sampling {
            sampling.loaded(piece);
        }
    }

    fn enable(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _: u64) {
        if let Some(sampling) = &event.sampling {
            sampling.prepare(cx, &self.intel, event);
        }
        let registers = event.counters.on(cx.irqs_off());
        cx.shared()
            .select(&registers, &self.intel, event.slot(), Some(event.setup()));
    }

    fn halt(&self, cx: Local<'_, Self>, event: Active<'_, Self>, piece: u64) -> u64 {
        let registers = event.counters.on(cx.irqs_off());
        cx.shared()
            .select(&registers, &self.intel, event.slot(), None);
        self.peek(cx, event, piece).unwrap_or(0)
    }

    fn peek(&self, cx: Local<'_, Self>, event: Active<'_, Self>, piece: u64) -> Option<u64> {
        match &event.sampling {
            Some(sampling) => sampling.elapsed(cx, &self.intel, event),
            None => Some(event.count(cx, &self.intel, event.slot(), piece)),
        }
    }

    fn added(&self, mut cx: Sched<'_, Self>, event: Active<'_, Self>) {
        let others = cx.local.events().map(|other| other.event().data().setup());
        event
            .on_spare_register
            .store(event.config.choose(others).spare, Relaxed);
        let registers = event.counters.on(cx.local.irqs_off());
        self.take_charge(&mut cx, &registers);
        cx.plan.auto_reload.suspend(&registers, event.slot());
        cx.plan.installer.added(cx.local, &self.intel, event);
    }

    fn removed(&self, mut cx: Sched<'_, Self>, event: Active<'_, Self>) {
        cx.plan.recorder.removed(cx.local, &self.intel, event);
        cx.plan.installer.removed(cx.local, &self.intel, event);
        let registers = event.counters.on(cx.local.irqs_off());
        cx.plan.auto_reload.restore(&registers, event.slot());
        if cx.local.occupied().0 == 0 {
            self.give_up_charge(&mut cx, &registers);
        }
    }

    fn pause(&self, cx: Sched<'_, Self>) {
        self.enable_only(&cx, Slots(0));
        if cx.local.shared().precise().0 != 0 && precise::drain(&cx.sampler(), self) {
            // If those records raised an NMI, it may come after the CPU's last event has gone.
            let status = any_registers(cx.local).map(|all| cx.local.shared().status(&all));
            if status.is_some_and(Status::has_records) {
                cx.local.expect_nmi();
            }
        }
    }

    fn resume(&self, cx: Sched<'_, Self>) {
        if cx.plan.in_charge {
            cx.plan.recorder.resume(cx.local, &self.intel);
            cx.plan.installer.resume(cx.local, &self.intel);
            self.enable_only(&cx, cx.local.occupied());
        }
    }

    fn task_leaving(&self, cx: Sched<'_, Self>, memory: &mut [u64]) {
        cx.plan.recorder.task_leaving(cx.local, &self.intel, memory);
    }

    fn task_entering(&self, cx: Sched<'_, Self>, memory: &mut [u64]) {
        cx.plan
            .recorder
            .task_entering(cx.local, &self.intel, memory);
    }

    fn cpu_online(&self, mut cx: Sched<'_, Self>) -> Result {
        cx.plan.auto_reload.detect(&ThisCpu);
        if let Some(registers) = any_registers(cx.local) {
            self.take_charge(&mut cx, &registers);
        }
        Ok(())
    }

    fn cpu_offline(&self, mut cx: Sched<'_, Self>) {
        cx.plan.recorder.suspend(cx.local);
        cx.plan.installer.suspend(cx.local);
        if let Some(registers) = any_registers(cx.local) {
            self.give_up_charge(&mut cx, &registers);
        }
    }
}

impl CorePmu {
    /// Returns those of `overflowed` that were the end of a running event's piece.
    // Not in line, so that draining does not have this frame beneath it.
    #[inline(never)]
    fn serve(&self, cx: &Sampler<'_, Self>, overflowed: Slots) -> Slots {
        let mut served = Slots(0);
        let local = cx.local;
        let is_single = overflowed.0.is_power_of_two();
        let mut reading = if is_single {
            Reading::Direct
        } else {
            Reading::NotYetCopied
        };
        for slot in overflowed {
            let Some(event) = local.event(slot).filter(|event| event.is_running()) else {
                continue;
            };
            // A precise event is served by its record, which may be yet to come.
            if event.sampling.is_some() {
                served.0 |= Slots::only(slot).0;
                continue;
            }
            let events = event.count(local, &self.intel, slot, event.piece());
            if events < event.piece() {
                continue;
            }
            served.0 |= Slots::only(slot).0;
            let mut overflow = cx.overflow(event, events);
            match (overflow.due(), &event.stacks) {
                (Some(due), Some(stacks)) => stacks.with(local.irqs_off(), |buffers| {
                    let sample =
                        buffers.map(|buffers| buffers.sample(local, self, event, &mut reading));
                    due.emit(sample.unwrap_or_default());
                }),
                (Some(due), None) => due.emit(Sample::new()),
                (None, _) => {}
            }
            if let Some(piece) = overflow.finish() {
                self.load(local, event, piece);
            }
        }
        served
    }

    /// A status bit with nothing to serve is normally left from before an event was stopped, and
    /// has now gone. Returns how many causes of an NMI there were, not counting any that stay.
    #[cold]
    #[inline(never)]
    fn explain(cx: &Sampler<'_, Self>, registers: &Registers<'_, Core>, status: Status) -> u32 {
        let stuck = cx.local.shared().status(registers);
        if stuck.causes() == 0 {
            cx.late();
        } else {
            cx.local.report(Fault::StuckStatus);
        }
        status.without(stuck).causes()
    }
}

impl NmiSource for CorePmu {
    type Scratch = ();

    #[inline(always)]
    fn interrupt(&self, cx: Sampler<'_, Self>, (): &mut ()) -> u32 {
        let (local, counters) = (cx.local, cx.local.shared());
        let Some(registers) = any_registers(local) else {
            return 0;
        };
        // With the counters paused nothing else can overflow, so one pass is enough.
        let status = counters.pause(&registers);
        let drained = status.has_records() && precise::drain(&cx, self);
        let served = match status.overflowed() {
            Slots(0) => Slots(0),
            overflowed => self.serve(&cx, overflowed),
        };
        // Last, so that the LBR stays frozen and records nothing of this handler.
        counters.acknowledge(&registers, status);
        let causes = if (drained, served) == (status.has_records(), status.overflowed()) {
            status.causes()
        } else {
            Self::explain(&cx, &registers, status).max((drained || served.0 != 0).into())
        };
        if self.intel.unmasks_late() {
            counters.resume(&registers);
            apic::unmask_counter_nmi(local.irqs_off());
        } else {
            apic::unmask_counter_nmi(local.irqs_off());
            counters.resume(&registers);
        }
        causes
    }
}
