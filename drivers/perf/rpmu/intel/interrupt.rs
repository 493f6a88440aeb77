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
use perf::{apic, msr::Registers, Fault, NmiSource, Sample, Sampler, Slot, Slots};

impl CorePmu {
    /// Returns whether the overflow in `slot` was the end of a running event's hardware period.
    // Not in line, so that draining does not have this frame beneath it.
    #[inline(never)]
    fn handle_overflow(
        &self,
        cx: &Sampler<'_, Self>,
        slot: Slot,
        snapshot: &mut LbrSnapshot,
    ) -> bool {
        let local = cx.local;
        let Some(event) = local.event(slot).filter(|event| event.is_running()) else {
            return false;
        };
        // Looked up once, for the compiler cannot tell that it stays the same.
        let data = event.event().data();
        // A precise event is served by its record, which may be yet to come.
        if data.sampling.is_some() {
            return true;
        }
        // Another counter may since have reloaded it, so there only the status tells.
        let hw_period = event.hw_period();
        let events = if data.config.is_reloaded() {
            hw_period
        } else {
            data.count(local, &self.intel, slot, hw_period)
        };
        if events < hw_period {
            return false;
        }
        let mut overflow = cx.overflow(event, events);
        match (overflow.due(), &data.stacks) {
            (Some(due), Some(stacks)) => stacks.with(local.irqs_off(), |buffers| {
                let sample = buffers.map(|buffers| buffers.sample(local, self, event, snapshot));
                due.emit(sample.unwrap_or_default());
            }),
            (Some(due), None) => due.emit(Sample::new()),
            (None, _) => {}
        }
        if let Some(hw_period) = overflow.finish() {
            let registers = data.counters.on(local.irqs_off());
            local
                .shared()
                .load(&registers, &self.intel, slot, hw_period);
        }
        true
    }

    /// Returns those of `overflowed` that it has served.
    #[inline(never)]
    fn handle_overflows(&self, cx: &Sampler<'_, Self>, overflowed: Slots) -> Slots {
        let mut snapshot = if overflowed.0.is_power_of_two() {
            LbrSnapshot::Direct
        } else {
            LbrSnapshot::NotYetCopied
        };
        overflowed
            .filter(|&slot| self.handle_overflow(cx, slot, &mut snapshot))
            .collect()
    }

    /// Serves and acknowledges any `status`. Returns how many causes of an NMI it had.
    #[inline(always)]
    fn handle_status(
        &self,
        cx: &Sampler<'_, Self>,
        registers: &Registers<'_, CoreMsrs>,
        status: Status,
    ) -> u32 {
        let (status, topdown_causes) = match status.topdown() {
            Some(overflows) => self.handle_topdown(cx, status, overflows),
            None => (status, 0),
        };
        let drained = status.has_records() && pebs::drain(cx, self);
        if status.overflowed().0 & cx.local.shared().snapshots.slots().0 != 0 {
            self.use_snapshots_up(cx);
        }
        let served = match status.overflowed() {
            Slots(0) => Slots(0),
            overflowed => self.handle_overflows(cx, overflowed),
        };
        cx.local.shared().acknowledge(registers, status);
        let causes = if (drained, served) == (status.has_records(), status.overflowed()) {
            status.causes()
        } else {
            Self::handle_stale_status(cx, registers, status).max((drained || served.0 != 0).into())
        };
        causes.wrapping_add(topdown_causes)
    }

    /// Serving an overflow loads a counter, which takes the meaning from its snapshots.
    #[inline(always)]
    fn use_snapshots_up(&self, cx: &Sampler<'_, Self>) {
        if !pebs::drain(cx, self) && pebs::has_records(cx.local) {
            // This NMI has interrupted the draining.
            cx.local.shared().snapshots.set_outdated(true);
        }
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
        let is_served = |slot| {
            !counters.snapshots.slots().contains(slot)
                && self.handle_overflow(&cx, slot, &mut LbrSnapshot::Direct)
        };
        // The status is acknowledged last, so that the LBR stays frozen and records nothing of this.
        let causes = if status.lone_overflow().is_some_and(is_served) {
            counters.acknowledge(&registers, status);
            1
        } else {
            self.handle_status(&cx, &registers, status)
        };
        if self.intel.unmasks_late() {
            counters.resume(&registers);
            apic::unmask_counter_nmi(local.irqs_off());
        } else {
            apic::unmask_counter_nmi(local.irqs_off());
            counters.resume(&registers);
        }
        match causes {
            0 => Self::may_have_lost_an_overflow(&cx).into(),
            causes => causes,
        }
    }
}
