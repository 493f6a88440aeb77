// SPDX-License-Identifier: GPL-2.0

//! One IBS unit, as a PMU with a single counter.

use super::{
    gather::{self, Batches},
    refusals::RefusalLog,
};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use hw::amd::ibs::{self, Config, Ibs, Raw, Record, Unit};
use kernel::prelude::*;
use perf::{
    abi::sample, apic::ExtendedNmi, msr::Claim, Accepted, Active, Fault, Lease, Local, NmiSource,
    OnDemand, Pmu, Polled, Request, Sample, Sampler, Sched, Slot, Slots,
};

const ONLY_SLOT: Slot = Slot::new(0);

pub(super) struct UnitPmu<U> {
    ibs: Ibs,
    lvt_offset: u8,
    registers: OnDemand<Claim<U>>,
    batches: OnDemand<Batches>,
    refusals: RefusalLog,
}

pub(super) struct Event<U: Unit> {
    config: Config,
    registers: Lease<Claim<U>>,
    /// Only an event that gathers has these.
    batches: Option<Lease<Batches>>,
}

#[derive(Default)]
pub(super) struct Health {
    /// The unit would report one sample for ever, so it stays off until its CPU is reset.
    is_stuck: AtomicBool,
}

impl<U: Unit> UnitPmu<U> {
    pub(super) fn new(ibs: Ibs, lvt_offset: u8) -> Result<Self> {
        Ok(Self {
            ibs,
            lvt_offset,
            registers: OnDemand::new()?,
            batches: OnDemand::new()?,
            refusals: RefusalLog::default(),
        })
    }
}

#[vtable]
impl<U: Unit> Pmu for UnitPmu<U> {
    type Event = Event<U>;
    type Shared = Health;
    type Plan = Option<ExtendedNmi>;

    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<Event<U>>> {
        let privileged = request.attr.sample_type & sample::RAW != 0 && request.may_see_kernel();
        let (config, period) = Config::explained::<U>(&self.ibs, &request.attr, privileged)
            .map_err(|objection| self.refusals.report(U::NAME, &request.attr, objection))?;
        let registers = self.registers.lease(|| Claim::new(crate::NAME))?;
        let batches = config
            .gathers()
            .then(|| self.batches.lease(Batches::new))
            .transpose()?;
        Ok(Accepted {
            period: Some(period),
            ..Accepted::new(
                Event {
                    config,
                    registers,
                    batches,
                },
                Slots::only(ONLY_SLOT),
                U::limits(self.ibs.caps),
            )
        })
    }

    fn check_period(&self, _: &Event<U>, period: u64) -> Result {
        U::limits(self.ibs.caps)
            .admits(period)
            .then_some(())
            .ok_or(EINVAL)
    }

    fn needs_polling(&self, event: &Event<U>) -> bool {
        event.batches.is_some()
    }

    fn removed(&self, cx: Sched<'_, Self>, event: Active<'_, Self>) {
        if let Some(batches) = &event.batches {
            gather::flush(batches, &cx.sampler(), event);
        }
    }

    fn load(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) {
        event
            .config
            .load(&event.registers.on(cx.irqs_off()), &self.ibs, hw_period);
    }

    fn enable(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) {
        if !cx.shared().is_stuck.load(Relaxed) {
            let registers = event.registers.on(cx.irqs_off());
            event.config.enable(&registers, &self.ibs, hw_period);
        }
    }

    fn halt(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) -> u64 {
        let registers = event.registers.on(cx.irqs_off());
        let events = event.config.halt(&registers, &self.ibs, hw_period);
        // A run of NMIs gets the event throttled, and so ends here.
        if events == hw_period && ibs::is_stuck(&registers) {
            cx.shared().is_stuck.store(true, Relaxed);
            cx.report(Fault::StuckStatus);
            return 0;
        }
        events
    }

    fn cpu_online(&self, cx: Sched<'_, Self>) -> Result {
        let entry = ExtendedNmi::unmask(cx.local.irqs_off(), self.lvt_offset).inspect_err(|_| {
            pr_err!("the firmware has given IBS APIC entry {}, which is missing or taken: update the firmware\n", self.lvt_offset);
        })?;
        *cx.plan = Some(entry);
        cx.local.shared().is_stuck.store(false, Relaxed);
        Ok(())
    }

    fn cpu_offline(&self, cx: Sched<'_, Self>) {
        if let Some(entry) = cx.plan.take() {
            entry.restore(cx.local.irqs_off());
        }
    }
}

impl<U: Unit> Polled for UnitPmu<U> {
    const INTERVAL: u64 = gather::LONGEST_WAIT;

    fn poll(&self, cx: Sampler<'_, Self>) {
        for event in cx.local.events() {
            if let Some(batches) = &event.batches {
                gather::flush(batches, &cx, event);
            }
        }
    }
}

impl<U: Unit> NmiSource for UnitPmu<U> {
    type Scratch = Raw;

    #[inline(always)]
    fn interrupt(&self, cx: Sampler<'_, Self>, raw: &mut Raw) -> u32 {
        // The valid bit of a unit that is not running is stale, whoever raised this NMI.
        let Some(event) = cx.local.event(ONLY_SLOT).filter(|event| event.is_running()) else {
            return 0;
        };
        let (config, registers) = (&event.config, event.registers.on(cx.local.irqs_off()));
        let is_stuck = || cx.local.shared().is_stuck.load(Relaxed);
        let Some(pending) = config.poll(&registers).filter(|_| !is_stuck()) else {
            return 0;
        };

        let mut overflow = cx.overflow(event, event.hw_period());
        let user = || cx.interrupted_user();
        match (overflow.due(), &event.batches) {
            (None, _) => {}
            (Some(due), None) => {
                match U::read_sample(&registers, &self.ibs, config, &pending, user(), raw) {
                    Some(report) => due.emit(
                        Sample::new()
                            .exact_ip(report.ip)
                            .memory(report.memory)
                            .raw(raw.words()),
                    ),
                    None => due.discard(),
                }
            }
            // A guest's address would mean something else in the process that runs it.
            (Some(due), Some(batches)) => {
                match U::read_record(&registers, &self.ibs, config, user()) {
                    Some(record) if user() || !cx.interrupted_guest() => {
                        due.keep();
                        let pid = cx.process(event);
                        gather::keep(batches, &cx, event, &Record { pid, ..record });
                    }
                    _ => due.discard(),
                }
            }
        }
        if let Some(hw_period) = overflow.finish() {
            config.rearm(&registers, &self.ibs, pending, hw_period);
        }
        1
    }
}
