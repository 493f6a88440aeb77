// SPDX-License-Identifier: GPL-2.0

//! Shares one CPU's LBR among its events.

use super::pmu::CorePmu;
use hw::{
    abi::branch::Stack,
    intel::{
        lbr::{self, Filter, Lbr, Order, RawEntry, Recording},
        Intel,
    },
};
use perf::{msr::Registers, Active, Local, Sample};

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
    /// Whether it holds the call stack of the task that is about to run.
    restored: bool,
}

impl Recorder {
    /// Stops the LBR if it keeps a call stack, which `memory` has room for.
    fn stop_call_stack<'a>(
        &mut self,
        cx: Local<'a, CorePmu>,
        memory: &[u64],
    ) -> Option<Registers<'a, Lbr>> {
        let (_, registers) =
            any_usage(cx).filter(|(filter, _)| filter.is_call_stack() && !memory.is_empty())?;
        self.suspend(cx);
        Some(registers)
    }

    pub(super) fn task_leaving(
        &mut self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        memory: &mut [u64],
    ) {
        if let Some((registers, caps)) = self.stop_call_stack(cx, memory).zip(intel.lbr.as_ref()) {
            lbr::save(&registers, caps, memory);
        }
    }

    /// The entries so far are another task's.
    pub(super) fn task_entering(
        &mut self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        memory: &mut [u64],
    ) {
        self.stale = true;
        if let Some((registers, caps)) = self.stop_call_stack(cx, memory).zip(intel.lbr.as_ref()) {
            lbr::restore(&registers, caps, memory);
            self.restored = true;
        }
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
        let restored = core::mem::take(&mut self.restored);
        if self.recording.is_some() && !self.stale {
            return;
        }
        if let Some(((filter, registers), caps)) = any_usage(cx).zip(intel.lbr.as_ref()) {
            if !restored {
                lbr::wipe(&registers, caps);
            }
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

/// What `event` sees of the LBR. A member that is only logged sees what its leader has recorded.
#[inline]
fn view<'a>(
    cx: Local<'a, CorePmu>,
    event: Active<'a, CorePmu>,
) -> Option<(&'a Filter, Registers<'a, Lbr>)> {
    let leader = || cx.event(event.event().group().next()?.slot()?);
    usage(cx, event).or_else(|| usage(cx, leader()?))
}

/// Adds `entries` to `sample` as `event`'s branch stack, if it asks for one.
#[inline]
pub(super) fn add_to<'a>(
    sample: Sample<'a>,
    cx: Local<'_, CorePmu>,
    event: Active<'_, CorePmu>,
    entries: impl Iterator<Item = RawEntry>,
    stack: &'a mut Stack,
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
    stack.len = 0;
    if let Some((filter, _)) = view(cx, event) {
        lbr::report(
            entries,
            filter,
            &order,
            |address| cx.irqs_off().read_code(address),
            stack,
        );
    }
    sample.branches(stack, !order.is_empty())
}

/// Where an NMI builds branch stacks.
pub(super) struct Buffers {
    /// A copy of the LBR, which serves every event that overflows in one interrupt.
    snapshot: [u64; lbr::SAVED_WORDS],
    is_current: bool,
    stack: Stack,
}

impl Default for Buffers {
    fn default() -> Self {
        Self {
            snapshot: [0; lbr::SAVED_WORDS],
            is_current: false,
            stack: Stack::default(),
        }
    }
}

impl Buffers {
    /// Starts an interrupt. The LBR is read once, and only if a sample needs it.
    #[inline]
    pub(super) fn begin(&mut self) {
        self.is_current = false;
    }

    /// A sample of the interrupted instruction, with what the LBR holds now.
    #[inline]
    pub(super) fn sample(
        &mut self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        event: Active<'_, CorePmu>,
    ) -> Sample<'_> {
        if event.config.reports_branches && !self.is_current {
            if let Some(((_, registers), caps)) = view(cx, event).zip(intel.lbr.as_ref()) {
                lbr::save(&registers, caps, &mut self.snapshot);
                self.is_current = true;
            }
        }
        add_to(
            Sample::new(),
            cx,
            event,
            lbr::saved(&self.snapshot),
            &mut self.stack,
        )
    }
}
