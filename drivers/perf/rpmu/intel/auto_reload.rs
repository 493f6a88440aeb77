// SPDX-License-Identifier: GPL-2.0

//! The events whose counters the hardware sends back to the start of their period.
//!
//! What such a counter had counted is then gone. So its count has only the periods that ended in a
//! sample, and its progress is kept here and not by the wrapper.

use super::state::CorePmu;
use core::sync::atomic::Ordering::Relaxed;
use hw::intel::{AutoReload, Intel};
use perf::{Active, Local, Slots};

type Event<'a> = Active<'a, CorePmu>;

/// Has the counter, which has just been loaded, go on from where it halted.
pub(super) fn go_on(cx: Local<'_, CorePmu>, intel: &Intel, event: Event<'_>) {
    if let left @ 1.. = event.left_at_halt.swap(0, Relaxed) {
        let (registers, left) = (
            event.counters.on(cx.irqs_off()),
            left.max(event.config.limits.min),
        );
        cx.shared().load(&registers, intel, event.slot(), left);
    }
}

/// Notes where the counter has halted. Returns `hw_period` if it has overflowed, or else zero.
pub(super) fn halted(
    cx: Local<'_, CorePmu>,
    intel: &Intel,
    event: Event<'_>,
    hw_period: u64,
) -> u64 {
    let count = event.count(cx, intel, event.slot(), 0);
    let left = intel.forward_distance(count.wrapping_neg()).unwrap_or(0);
    event.left_at_halt.store(left, Relaxed);
    if left == 0 {
        hw_period
    } else {
        0
    }
}

/// Tells each counter in `reloaded` where the members that its event names are now.
pub(super) fn link(cx: Local<'_, CorePmu>, links: &mut AutoReload, reloaded: Slots) {
    for event in reloaded.filter_map(|slot| cx.event(slot)) {
        let members = event.event().group();
        let causes = members.filter(|member| event.config.is_reloaded_by(&member.config));
        links.link(
            &event.counters.on(cx.irqs_off()),
            event.slot(),
            causes.filter_map(|member| member.slot()).collect(),
        );
    }
}
