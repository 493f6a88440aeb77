// SPDX-License-Identifier: GPL-2.0

//! The general and fixed counters, as a PMU.

use super::branches::{Buffers, Recorder};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use hw::intel::{
    counters::{Core, Counters},
    lbr::Lbr,
    Choice, Config, Intel,
};
use hw::placement::Slots;
use kernel::prelude::*;
use perf::{
    apic,
    msr::{Lease, Registers, SharedClaim},
    Accepted, Active, Leader, Local, Nmi, NmiSource, Pmu, Request, Sample, Sched,
};

pub(super) struct CorePmu {
    intel: Intel,
    counters: SharedClaim<Core>,
    lbr: SharedClaim<Lbr>,
}

pub(super) struct Event {
    pub(super) config: Config,
    /// Its [`Choice`], made each time that it is added.
    on_spare_register: AtomicBool,
    counters: Lease<Core>,
    /// Held by the events that have a filter.
    pub(super) lbr: Option<Lease<Lbr>>,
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
}

#[derive(Default)]
pub(super) struct Plan {
    /// Whether the global controls are ours, as they are while an online CPU has events.
    in_charge: bool,
    recorder: Recorder,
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
    pub(super) fn new(intel: Intel) -> Result<Self> {
        Ok(Self {
            intel,
            counters: SharedClaim::new(crate::NAME)?,
            lbr: SharedClaim::new(crate::NAME)?,
        })
    }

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

    #[inline]
    fn elapsed(&self, cx: Local<'_, Self>, event: Active<'_, Self>, piece: u64) -> u64 {
        cx.shared().elapsed(
            &event.counters.on(cx.irqs_off()),
            &self.intel,
            event.slot(),
            piece,
        )
    }
}

#[vtable]
impl Pmu for CorePmu {
    type Event = Event;
    type Shared = Counters;
    type Plan = Plan;

    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<Event>> {
        let config = Config::new(&self.intel, &request.attr).map_err(perf::errno)?;
        let leader = match request.leader {
            Leader::Itself => Some(&config),
            Leader::Ours(leader) => Some(&leader.data().config),
            Leader::Foreign => None,
        };
        config.check_leader(leader).map_err(perf::errno)?;
        Ok(Accepted {
            data: Event {
                config,
                on_spare_register: AtomicBool::new(false),
                counters: self.counters.lease()?,
                lbr: config.filter.map(|_| self.lbr.lease()).transpose()?,
            },
            slots: config.slots,
            limits: self.intel.limits(),
            period: config.first_period,
            sees_task_switches: config.filter.is_some(),
        })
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
        cx.shared().load(
            &event.counters.on(cx.irqs_off()),
            &self.intel,
            event.slot(),
            piece,
        );
    }

    fn enable(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _: u64) {
        cx.shared().select(
            &event.counters.on(cx.irqs_off()),
            event.slot(),
            Some(event.setup()),
        );
    }

    fn halt(&self, cx: Local<'_, Self>, event: Active<'_, Self>, piece: u64) -> u64 {
        cx.shared()
            .select(&event.counters.on(cx.irqs_off()), event.slot(), None);
        self.elapsed(cx, event, piece)
    }

    fn peek(&self, cx: Local<'_, Self>, event: Active<'_, Self>, piece: u64) -> Option<u64> {
        Some(self.elapsed(cx, event, piece))
    }

    fn added(&self, mut cx: Sched<'_, Self>, event: Active<'_, Self>) {
        let others = cx.local.events().map(|other| other.event().data().setup());
        event
            .on_spare_register
            .store(event.config.choose(others).spare, Relaxed);
        let registers = event.counters.on(cx.local.irqs_off());
        self.take_charge(&mut cx, &registers);
    }

    fn removed(&self, mut cx: Sched<'_, Self>, event: Active<'_, Self>) {
        cx.plan.recorder.removed(cx.local, &self.intel, event);
        if cx.local.occupied().0 == 0 {
            let registers = event.counters.on(cx.local.irqs_off());
            self.give_up_charge(&mut cx, &registers);
        }
    }

    fn pause(&self, cx: Sched<'_, Self>) {
        self.enable_only(&cx, Slots(0));
    }

    fn resume(&self, cx: Sched<'_, Self>) {
        cx.plan.recorder.resume(cx.local, &self.intel);
        self.enable_only(&cx, cx.local.occupied());
    }

    fn task_switched(&self, cx: Sched<'_, Self>) {
        cx.plan.recorder.forget();
    }

    fn cpu_online(&self, mut cx: Sched<'_, Self>) -> Result {
        if let Some(registers) = any_registers(cx.local) {
            self.take_charge(&mut cx, &registers);
        }
        Ok(())
    }

    fn cpu_offline(&self, mut cx: Sched<'_, Self>) {
        cx.plan.recorder.suspend(cx.local);
        if let Some(registers) = any_registers(cx.local) {
            self.give_up_charge(&mut cx, &registers);
        }
    }
}

impl NmiSource for CorePmu {
    type Scratch = Buffers;

    fn interrupt(&self, cx: Nmi<'_, Self>, buffers: &mut Buffers) -> u32 {
        let (local, counters) = (cx.local, cx.local.shared());
        let Some(registers) = any_registers(local) else {
            return 0;
        };
        // With the counters paused nothing else can overflow, so one pass is enough.
        let status = counters.pause(&registers);
        buffers.begin();
        let mut served = 0u32;
        for slot in status.overflowed() {
            served = served.wrapping_add(1);
            let Some(event) = local.event(slot) else {
                continue;
            };
            let mut overflow = cx.overflow(event, self.elapsed(local, event, event.piece()));
            if let Some(due) = overflow.due() {
                due.emit(buffers.add_to(Sample::new(), &cx, &self.intel, event));
            }
            if let Some(piece) = overflow.finish() {
                self.load(local, event, piece);
            }
        }
        // Last, so that the LBR stays frozen and records nothing of this handler.
        counters.acknowledge(&registers, status);
        if self.intel.unmasks_late() {
            counters.resume(&registers);
            apic::unmask_counter_nmi(local.irqs_off());
        } else {
            apic::unmask_counter_nmi(local.irqs_off());
            counters.resume(&registers);
        }
        served
    }
}
