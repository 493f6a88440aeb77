// SPDX-License-Identifier: GPL-2.0

//! Gives a precise sample its group's counts as they were at its own instruction.
//!
//! Each record holds the group's counters. The records are replayed in their order, and each brings
//! the counts up to its own moment before it becomes a sample. So they can wait in the buffer.

use super::{
    lbr,
    precise_sample::Extras,
    state::{precise_events, CorePmu, Sampling},
};
use core::sync::atomic::Ordering::Relaxed;
use hw::intel::{
    pebs::{
        record::{self, Record, Words},
        Format,
    },
    Intel,
};
use perf::{abi::branch::Stack, Active, Clock, Local, Sampler, Slot, Slots};

type Event<'a> = Active<'a, CorePmu>;

/// The counters of `event`'s group that a record can show, and whether it has no other count.
pub(super) fn of_group(event: Event<'_>) -> (Slots, bool) {
    let members = event.event().group();
    let has_topdown = members
        .clone()
        .any(|member| member.config.topdown.is_some());
    let ordinary = members.filter(|member| member.config.topdown.is_none());
    (
        ordinary.filter_map(|member| member.slot()).collect(),
        !has_topdown && !event.event().has_foreign_members(),
    )
}

/// Brings each count up to the moment at which the counters had `values`, and those in `recorded`
/// stored a record.
#[inline(never)]
fn catch_up(
    cx: Local<'_, CorePmu>,
    intel: &Intel,
    values: impl Iterator<Item = (Slot, u64)>,
    recorded: Slots,
) {
    let snapshots = &cx.shared().snapshots;
    for (slot, value) in values {
        let member = cx.event(slot).filter(|_| snapshots.slots().contains(slot));
        let Some(member) = member.filter(|member| !member.config.is_reloaded()) else {
            continue;
        };
        let sampling = member.event().data().sampling.as_ref();
        // The end of its period is about to count the one event that the record is of.
        if recorded != Slots::only(slot) {
            cx.count_up_to(member, |hw_period| {
                let offset = sampling.map_or(hw_period, |sampling| sampling.offset.get().0);
                // An NMI may have loaded the counter since.
                snapshots
                    .stand_for_counters()
                    .then(|| intel.forward_distance(value.wrapping_add(offset)))?
            });
        }
        if let Some(sampling) = sampling.filter(|_| recorded.contains(slot)) {
            // The counter ran past zero until the record was stored, and then lost those events.
            sampling
                .offset
                .add(intel.forward_distance(value).unwrap_or(0));
        }
    }
}

/// Makes the counters in `slots`, which have gone on from zero, overflow at the end of their hardware
/// periods.
#[inline(never)]
fn load_the_rest(cx: Local<'_, CorePmu>, intel: &Intel, slots: Slots) {
    for (event, sampling) in precise_events(cx, slots).filter(|(event, _)| event.is_running()) {
        let since = intel.forward_distance(event.count(cx, intel, event.slot(), 0));
        let since = since.unwrap_or(0);
        let rest = event.hw_period().saturating_sub(since);
        let rest = rest.max(event.config.limits.min);
        let registers = event.counters.on(cx.irqs_off());
        cx.shared().load(&registers, intel, event.slot(), rest);
        sampling.offset.set(since.wrapping_add(rest));
    }
}

impl Sampling {
    /// Ends a period of `event` with its record. Returns whether its counter has been left alone.
    #[inline(always)]
    fn end_period(
        &self,
        cx: &Sampler<'_, CorePmu>,
        intel: &Intel,
        event: Event<'_>,
        moment: (&Record<'_>, &Clock),
        is_last: bool,
        stack: &mut Stack,
    ) -> bool {
        let reload = self.reload.load(Relaxed);
        if event.is_stopped() {
            // If it was stopped after an earlier record, its count has left this one out.
            if self.offset.get().1 {
                event.add_to_count(reload);
            }
            return true;
        }
        if !event.is_running() {
            // It is being stopped, and gives no sample, but is yet to be counted.
            self.offset.credit(reload);
            return true;
        }
        let elapsed = intel.forward_distance(self.offset.get().0).unwrap_or(0);
        let mut overflow = cx.overflow(event, elapsed);
        self.offset.credit(0);
        self.offset.set(reload);
        if let Some(due) = overflow.due() {
            let extras = Extras {
                branches: lbr::fill(cx.local, event, moment.0.branches(), stack),
                has_counts: self.records_all_counts.load(Relaxed)
                    && cx.local.shared().snapshots.stand_for_counters(),
            };
            let left = self.emit(due, intel, moment, extras, is_last);
            if let Some(due) = left.filter(|_| is_last) {
                due.discard();
            }
        }
        overflow.finish().is_some()
    }
}

/// Emits the records of the groups that have snapshots, and returns whether that was all that the
/// buffer held. The counters must be paused.
#[inline(never)]
pub(super) fn replay(
    cx: &Sampler<'_, CorePmu>,
    pmu: &CorePmu,
    format: Format,
    words: &Words,
    stack: &mut Stack,
) -> bool {
    let (local, intel, snapshots) = (cx.local, &pmu.intel, &cx.local.shared().snapshots);
    let slots = snapshots.slots();
    let (mut records, mut to_load) = (record::records(format, words), Slots(0));
    let (clock, mut is_all) = (Clock::now(local.irqs_off()), true);
    snapshots.set_replaying(true);
    while !records.is_empty() {
        let Some(record) = records.next() else {
            is_all = false;
            break;
        };
        let own = Slots(record.counters.0 & slots.0);
        is_all &= own.0 != 0 && own == record.counters;
        if own.0 != 0 {
            catch_up(local, intel, record.snapshots(), own);
        }
        for (event, sampling) in precise_events(local, own) {
            let reloads = sampling.reload.load(Relaxed) != 0;
            // Frequency mode must hear of each sample.
            let is_last = records.is_empty() || !reloads;
            if !sampling.end_period(cx, intel, event, (&record, &clock), is_last, stack) {
                snapshots.set_outdated(true);
            } else if !reloads {
                to_load.0 |= Slots::only(event.slot()).0;
            }
        }
    }
    snapshots.set_replaying(false);
    // Only now, or the later records' snapshots of these counters would be of no use.
    if to_load.0 != 0 {
        load_the_rest(local, intel, to_load);
    }
    is_all
}
