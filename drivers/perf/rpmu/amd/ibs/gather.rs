// SPDX-License-Identifier: GPL-2.0

//! Keeps the records of an event that gathers, and hands them to the core a batch at a time.
//!
//! A unit serves one event at a time, and the batch is flushed as that event leaves. So all events
//! share one batch on each CPU.

use hw::amd::ibs::{Batch, Record};
use perf::{Active, Pmu, Sampler, Workspace};

/// The longest that a record is kept, in nanoseconds.
pub(super) const LONGEST_WAIT: u64 = 25_000_000;

pub(super) type Batches = Workspace<Batch>;

#[inline(always)]
pub(super) fn keep<P: Pmu>(
    batches: &Batches,
    cx: &Sampler<'_, P>,
    event: Active<'_, P>,
    record: &Record,
) {
    match batches.with(cx.local.irqs_off(), |batch| Some(batch?.push(record))) {
        Some(false) => {}
        Some(true) => flush(batches, cx, event),
        // This NMI has interrupted a flush.
        None => cx.emit_batch(event, &record.alone()),
    }
}

#[inline(never)]
pub(super) fn flush<P: Pmu>(batches: &Batches, cx: &Sampler<'_, P>, event: Active<'_, P>) {
    batches.with(cx.local.irqs_off(), |batch| {
        if let Some(words) = batch.and_then(Batch::take) {
            cx.emit_batch(event, words);
        }
    });
}
