// SPDX-License-Identifier: GPL-2.0

//! Shares one CPU's LBR among its events.

use super::pmu::CorePmu;
use hw::{
    abi::branch::Stack,
    intel::{
        lbr::{self, Filter, Lbr, Order, Recording, Snapshot},
        Intel,
    },
};
use perf::{msr::Registers, Active, Local, Nmi, Sample};

/// What `event` has the LBR record, if anything, and its access to the registers.
#[inline]
fn usage<'a>(
    cx: Local<'a, CorePmu>,
    event: Active<'a, CorePmu>,
) -> Option<(&'a Filter, Registers<'a, Lbr>)> {
    let event = event.event().data();
    Some((
        event.config.filter.as_ref()?,
        event.lbr.as_ref()?.on(cx.irqs_off()),
    ))
}

/// Events that share a CPU have the same hardware filter, so any user speaks for all.
fn any_usage(cx: Local<'_, CorePmu>) -> Option<(&Filter, Registers<'_, Lbr>)> {
    cx.events().find_map(|event| usage(cx, event))
}

/// Keeps the LBR on while an event uses it, and wipes it when its entries would mislead.
///
/// A wipe waits until the PMU resumes, so that a whole group or task switch costs only one.
#[derive(Default)]
pub(super) struct Recorder {
    recording: Option<Recording>,
    stale: bool,
}

impl Recorder {
    /// The entries so far belong to another task, or hold the counts of an event that has left.
    pub(super) fn forget(&mut self) {
        self.stale = true;
    }

    pub(super) fn removed(
        &mut self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        event: Active<'_, CorePmu>,
    ) {
        self.stale |= event.config.is_logged();
        let Some((_, registers)) = usage(cx, event).filter(|_| any_usage(cx).is_none()) else {
            return;
        };
        if let Some(recording) = self.recording.take() {
            recording.stop(&registers);
            // There will be no user, and so no claim, by the time that the PMU resumes.
            let logs = event
                .event()
                .group()
                .any(|member| member.config.is_logged());
            if let Some(caps) = intel.lbr.as_ref().filter(|_| logs) {
                lbr::wipe(&registers, caps);
            }
        }
    }

    pub(super) fn resume(&mut self, cx: Local<'_, CorePmu>, intel: &Intel) {
        if self.recording.is_some() && !self.stale {
            return;
        }
        if let Some(((filter, registers), caps)) = any_usage(cx).zip(intel.lbr.as_ref()) {
            lbr::wipe(&registers, caps);
            self.stale = false;
            self.recording
                .get_or_insert_with(|| Recording::start(&registers, filter));
        }
    }

    pub(super) fn suspend(&mut self, cx: Local<'_, CorePmu>) {
        if let Some(((_, registers), recording)) = any_usage(cx).zip(self.recording.take()) {
            recording.stop(&registers);
        }
    }
}

/// Where an NMI builds branch stacks.
#[derive(Default)]
pub(super) struct Buffers {
    snapshot: Snapshot,
    is_current: bool,
    stack: Stack,
}

impl Buffers {
    /// Starts an interrupt. The LBR is read once, and only if a sample needs it.
    #[inline]
    pub(super) fn begin(&mut self) {
        self.is_current = false;
    }

    /// Adds `event`'s branch stack to `sample`, if it asks for one.
    #[inline]
    pub(super) fn add_to<'a>(
        &'a mut self,
        sample: Sample<'a>,
        cx: &Nmi<'_, CorePmu>,
        intel: &Intel,
        event: Active<'_, CorePmu>,
    ) -> Sample<'a> {
        if !event.config.reports_branches {
            return sample;
        }
        let mut order = Order::default();
        for member in event
            .event()
            .group()
            .filter(|member| member.config.is_logged())
        {
            order.push(member.slot());
        }
        // A member that is only logged sees what its leader has the LBR record.
        let leader = || cx.local.event(event.event().group().next()?.slot()?);
        let usage = usage(cx.local, event).or_else(|| usage(cx.local, leader()?));

        self.stack.len = 0;
        if let Some(((filter, registers), caps)) = usage.zip(intel.lbr.as_ref()) {
            if !core::mem::replace(&mut self.is_current, true) {
                self.snapshot.read(&registers, caps);
            }
            self.snapshot.report(
                filter,
                &order,
                |address| cx.read_code(address),
                &mut self.stack,
            );
        }
        sample.branches(&mut self.stack, !order.is_empty())
    }
}
