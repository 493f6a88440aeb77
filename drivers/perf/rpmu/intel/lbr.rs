// SPDX-License-Identifier: GPL-2.0

//! Shares one CPU's LBR among its events.

use super::state::{BranchBuffers, CorePmu};
use hw::intel::lbr::{self, Entries, Filter, Lbr, Recording};
use perf::{abi::branch::Stack, msr::Registers, Active, Local, Sample};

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

/// Events that share a CPU have the same hardware filter, so any one of them will do.
fn any_usage(cx: Local<'_, CorePmu>) -> Option<(&Filter, Registers<'_, Lbr>)> {
    cx.events().find_map(|event| usage(cx, event))
}

fn tell_snapshots(pmu: &CorePmu, registers: &Registers<'_, Lbr>, filter: Option<Filter>) {
    if let Some(snapshots) = &pmu.resources.snapshots {
        snapshots.follow(registers, filter);
    }
}

/// Keeps the LBR on while an event uses it, and wipes it when its entries would mislead.
///
/// A wipe waits until the PMU resumes, so that a whole group or task switch costs only one.
#[derive(Default)]
pub(super) struct LbrState {
    recording: Option<Recording>,
    stale: bool,
    /// Whether it holds the call stack of the task that is about to run.
    restored: bool,
}

impl LbrState {
    /// Stops the LBR if it keeps a call stack, which `memory` has room for.
    fn stop_call_stack<'a>(
        &mut self,
        cx: Local<'a, CorePmu>,
        pmu: &CorePmu,
        memory: &[u64],
    ) -> Option<Registers<'a, Lbr>> {
        let (_, registers) =
            any_usage(cx).filter(|(filter, _)| filter.is_call_stack() && !memory.is_empty())?;
        self.suspend(cx, pmu);
        Some(registers)
    }

    pub(super) fn task_leaving(
        &mut self,
        cx: Local<'_, CorePmu>,
        pmu: &CorePmu,
        memory: &mut [u64],
    ) {
        if let Some((registers, caps)) = self
            .stop_call_stack(cx, pmu, memory)
            .zip(pmu.intel.lbr.as_ref())
        {
            lbr::save(&registers, caps, memory);
        }
    }

    /// The entries so far are another task's.
    pub(super) fn task_entering(
        &mut self,
        cx: Local<'_, CorePmu>,
        pmu: &CorePmu,
        memory: &mut [u64],
    ) {
        self.stale = true;
        if let Some((registers, caps)) = self
            .stop_call_stack(cx, pmu, memory)
            .zip(pmu.intel.lbr.as_ref())
        {
            lbr::restore(&registers, caps, memory);
            self.restored = true;
        }
    }

    pub(super) fn removed(
        &mut self,
        cx: Local<'_, CorePmu>,
        pmu: &CorePmu,
        event: Active<'_, CorePmu>,
    ) {
        self.stale |= event.config.is_logged();
        let Some((_, registers)) = usage(cx, event).filter(|_| any_usage(cx).is_none()) else {
            return;
        };
        if let Some(recording) = self.recording.take() {
            tell_snapshots(pmu, &registers, None);
            recording.stop(&registers);
            // There will be no user, and so no claim, by the time that the PMU resumes.
            let logs = event
                .event()
                .group()
                .any(|member| member.config.is_logged());
            if let Some(caps) = pmu.intel.lbr.as_ref().filter(|_| logs) {
                lbr::wipe(&registers, caps);
            }
        }
    }

    pub(super) fn resume(&mut self, cx: Local<'_, CorePmu>, pmu: &CorePmu) {
        let restored = core::mem::take(&mut self.restored);
        let Some(((filter, registers), caps)) = any_usage(cx).zip(pmu.intel.lbr.as_ref()) else {
            return;
        };
        if (core::mem::take(&mut self.stale) || self.recording.is_none()) && !restored {
            lbr::wipe(&registers, caps);
        }
        match &self.recording {
            Some(recording) => recording.renew(&registers, filter),
            None => self.recording = Some(Recording::start(&registers, filter)),
        }
        tell_snapshots(pmu, &registers, Some(*filter));
    }

    pub(super) fn suspend(&mut self, cx: Local<'_, CorePmu>, pmu: &CorePmu) {
        if let Some(((_, registers), recording)) = any_usage(cx).zip(self.recording.take()) {
            tell_snapshots(pmu, &registers, None);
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

/// Puts `entries` into `stack` as `event` wants them, and returns whether that is with counts.
#[inline(always)]
fn report(
    cx: Local<'_, CorePmu>,
    event: Active<'_, CorePmu>,
    filter: Option<&Filter>,
    entries: impl Entries,
    stack: &mut Stack,
) -> bool {
    let logged = event
        .event()
        .group()
        .filter(|member| member.config.is_logged());
    let with_counts = event.order.follow(logged.map(|member| member.slot()));
    match filter {
        Some(filter) => lbr::report(
            entries,
            filter,
            &event.order,
            |address| cx.irqs_off().read_code(address),
            stack,
        ),
        None => stack.len = 0,
    }
    with_counts
}

/// Makes `stack` of the `entries` that a record has kept, if `event` asks for one. Also returns
/// whether that is with counts.
#[inline(always)]
pub(super) fn fill<'a>(
    cx: Local<'_, CorePmu>,
    event: Active<'_, CorePmu>,
    entries: impl Entries,
    stack: &'a mut Stack,
) -> Option<(&'a mut Stack, bool)> {
    if !event.config.reports_branches {
        return None;
    }
    stack.hardware_index = u64::MAX;
    let filter = view(cx, event).map(|(filter, _)| filter);
    let with_counts = report(cx, event, filter, entries, stack);
    Some((stack, with_counts))
}

/// How the events that overflow in one interrupt get at the LBR, which is read only once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LbrSnapshot {
    /// There is only one.
    Direct,
    NotYetCopied,
    Copied,
}

impl BranchBuffers {
    /// A sample of the interrupted instruction, with what the LBR holds now.
    #[inline(always)]
    pub(super) fn sample(
        &mut self,
        cx: Local<'_, CorePmu>,
        pmu: &CorePmu,
        event: Active<'_, CorePmu>,
        snapshot: &mut LbrSnapshot,
    ) -> Sample<'_> {
        let with_counts = self.read(cx, pmu, event, snapshot);
        Sample::new().branches(&mut self.stack, with_counts)
    }

    #[inline(never)]
    fn read(
        &mut self,
        cx: Local<'_, CorePmu>,
        pmu: &CorePmu,
        event: Active<'_, CorePmu>,
        snapshot: &mut LbrSnapshot,
    ) -> bool {
        let view = view(cx, event).zip(pmu.intel.lbr.as_ref());
        if let Some(((filter, registers), caps)) = &view {
            if *snapshot == LbrSnapshot::Direct && pmu.xsave.is_none() {
                return report(
                    cx,
                    event,
                    Some(filter),
                    lbr::entries(registers, caps),
                    &mut self.stack,
                );
            }
            if core::mem::replace(snapshot, LbrSnapshot::Copied) != LbrSnapshot::Copied {
                match pmu.xsave {
                    Some(xsave) => xsave.save(registers, &mut self.snapshot),
                    None => lbr::save(registers, caps, &mut self.snapshot.entries),
                }
            }
        }
        let filter = view.map(|((filter, _), _)| filter);
        report(
            cx,
            event,
            filter,
            lbr::saved(&self.snapshot.entries),
            &mut self.stack,
        )
    }
}
