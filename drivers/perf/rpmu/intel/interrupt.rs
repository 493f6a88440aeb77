// SPDX-License-Identifier: GPL-2.0

//! The handler of the performance monitoring interrupt, which is an NMI.

use super::{
    lbr::LbrSnapshot,
    pebs,
    state::{any_registers, CorePmu},
    topdown::{self, Occasion},
};
use hw::intel::{
    counters::{CoreMsrs, Status},
    topdown::SLOTS_COUNTER,
};
use perf::{apic, msr::Registers, Fault, NmiSource, Sample, Sampler, Slots};

impl CorePmu {
    /// Returns those of `overflowed` that were the end of a running event's hardware period.
    // Not in line, so that draining does not have this frame beneath it.
    #[inline(never)]
    fn handle_overflows(&self, cx: &Sampler<'_, Self>, overflowed: Slots) -> Slots {
        let mut served = Slots(0);
        let local = cx.local;
        let is_single = overflowed.0.is_power_of_two();
        let mut snapshot = if is_single {
            LbrSnapshot::Direct
        } else {
            LbrSnapshot::NotYetCopied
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
            let events = event.count(local, &self.intel, slot, event.hw_period());
            if events < event.hw_period() {
                continue;
            }
            served.0 |= Slots::only(slot).0;
            let mut overflow = cx.overflow(event, events);
            match (overflow.due(), &event.stacks) {
                (Some(due), Some(stacks)) => stacks.with(local.irqs_off(), |buffers| {
                    let sample =
                        buffers.map(|buffers| buffers.sample(local, self, event, &mut snapshot));
                    due.emit(sample.unwrap_or_default());
                }),
                (Some(due), None) => due.emit(Sample::new()),
                (None, _) => {}
            }
            if let Some(hw_period) = overflow.finish() {
                self.reload(local, event, hw_period);
            }
        }
        served
    }

    /// Serves and acknowledges `overflows` if they are a topdown group's, which has no period.
    /// Returns what is left of `status`, and how many causes of an NMI that has taken away.
    #[cold]
    #[inline(never)]
    fn handle_topdown(
        &self,
        cx: &Sampler<'_, Self>,
        status: Status,
        overflows: Status,
    ) -> (Status, u32) {
        let Some(leader) = topdown::running_leader(cx.local) else {
            return (status, 0);
        };
        let occasion = if overflows.overflowed().contains(SLOTS_COUNTER) {
            Occasion::Overflow
        } else {
            Occasion::Read
        };
        topdown::credit(cx.local, &self.intel, leader, occasion);
        let registers = leader.counters.on(cx.local.irqs_off());
        cx.local.shared().acknowledge(&registers, overflows);
        (status.without(overflows), 1)
    }

    /// An NMI aborts the transaction that it interrupts, which can erase the overflow that raised it.
    #[cold]
    #[inline(never)]
    fn may_have_lost_an_overflow(cx: &Sampler<'_, Self>) -> bool {
        let mut events = cx.local.events();
        events.any(|event| event.config.is_checkpointed() && event.is_running())
    }

    /// A status bit with nothing to serve is normally left from before an event was stopped, and
    /// has now gone. Returns how many causes of an NMI there were, not counting any that stay.
    #[cold]
    #[inline(never)]
    fn handle_stale_status(
        cx: &Sampler<'_, Self>,
        registers: &Registers<'_, CoreMsrs>,
        status: Status,
    ) -> u32 {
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
        let (status, topdown_causes) = match status.topdown() {
            Some(overflows) => self.handle_topdown(&cx, status, overflows),
            None => (status, 0),
        };
        let drained = status.has_records() && pebs::drain(&cx, self);
        let served = match status.overflowed() {
            Slots(0) => Slots(0),
            overflowed => self.handle_overflows(&cx, overflowed),
        };
        // Last, so that the LBR stays frozen and records nothing of this handler.
        counters.acknowledge(&registers, status);
        let causes = if (drained, served) == (status.has_records(), status.overflowed()) {
            status.causes()
        } else {
            Self::handle_stale_status(&cx, &registers, status)
                .max((drained || served.0 != 0).into())
        };
        if self.intel.unmasks_late() {
            counters.resume(&registers);
            apic::unmask_counter_nmi(local.irqs_off());
        } else {
            apic::unmask_counter_nmi(local.irqs_off());
            counters.resume(&registers);
        }
        match causes.wrapping_add(topdown_causes) {
            0 => Self::may_have_lost_an_overflow(&cx).into(),
            causes => causes,
        }
    }
}
