// SPDX-License-Identifier: GPL-2.0

//! Shares the slots of fixed counter 3 out among the events of a topdown group.
//!
//! These events have no period. Each reading of the two registers is credited to the whole group at
//! once, so that the metrics add up to the slots.

use super::state::CorePmu;
use core::sync::atomic::Ordering::{Acquire, Release};
use hw::intel::{
    topdown::{Reading, METRICS, SLOTS_COUNTER},
    Intel,
};
use perf::{Active, Local};

/// Why the registers are read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// An event starts or stops.
    Change,
    /// Someone wants a count. The registers then start again from zero, for eight bits say less
    /// about the latest slots the more there have been.
    Read,
    /// As for `Read`, and the counter has passed its top.
    Overflow,
}

/// The event that is counting the slots for a group on this CPU.
pub(super) fn running_leader(cx: Local<'_, CorePmu>) -> Option<Active<'_, CorePmu>> {
    cx.event(SLOTS_COUNTER)
        .filter(|event| event.config.topdown.is_some() && event.is_running())
}

/// Has the halted counter go on from the leader's last reading.
pub(super) fn load(cx: Local<'_, CorePmu>, intel: &Intel, leader: Active<'_, CorePmu>) {
    let registers = leader.counters.on(cx.irqs_off());
    leader.account.credited().restore(&registers, intel);
}

/// Brings the counts of this CPU's topdown group up to date. One whose leader has stopped is.
pub(super) fn update(cx: Local<'_, CorePmu>, intel: &Intel, occasion: Occasion) {
    if let Some(leader) = running_leader(cx) {
        credit(cx, intel, leader, occasion);
    }
}

/// Credits `leader` and its metrics with the slots since the last reading.
#[inline(never)]
pub(super) fn credit(
    cx: Local<'_, CorePmu>,
    intel: &Intel,
    leader: Active<'_, CorePmu>,
    occasion: Occasion,
) {
    let (account, registers) = (&leader.account, leader.counters.on(cx.irqs_off()));
    // No slot passes meanwhile, so an NMI that finds an update under way has nothing to add.
    cx.shared().hold(
        &registers,
        #[inline(always)]
        || {
            if account.is_being_updated.swap(true, Acquire) {
                return;
            }
            let (earlier, now) = (account.credited(), Reading::take(&registers));
            if occasion == Occasion::Change {
                account.set_credited(now);
            } else {
                account.set_credited(Reading::default());
                Reading::default().restore(&registers, intel);
            }
            let now = match occasion {
                Occasion::Overflow => now.after_overflow(intel),
                _ => now,
            };
            for event in METRICS.filter_map(|slot| cx.event(slot)).chain([leader]) {
                event.add_to_count(now.since(earlier, event.slot()));
            }
            account.is_being_updated.store(false, Release);
        },
    );
}
