// SPDX-License-Identifier: GPL-2.0

//! Shares one CPU's PEBS buffer among its precise events.
//!
//! The buffer is drained when it interrupts, and whenever the core pauses the PMU. So it is empty
//! by the time that an event or the task changes. It is also drained before a counter of which it
//! has snapshots is read or loaded.

use super::{
    lbr,
    precise_sample::Extras,
    snapshots,
    state::{precise_events, CorePmu, Sampling},
};
use core::sync::atomic::Ordering::Relaxed;
use hw::intel::{
    pebs::{
        self,
        record::{self, Survey, Words},
        BufferConfig, Format, SavedConfig,
    },
    Intel,
};
use perf::{
    abi::branch::Stack, pebs::Buffer, Active, Clock, Due, Fault, Local, Sampler, Slots, SLOTS,
};

type Event<'a> = Active<'a, CorePmu>;

impl Sampling {
    #[inline(always)]
    fn buffer<'a>(&'a self, cx: Local<'a, CorePmu>, event: Event<'a>) -> Buffer<'a> {
        self.buffers
            .on(event.event().data().counters.on(cx.irqs_off()))
    }

    /// The counter has just been given `hw_period`.
    #[inline]
    pub(super) fn loaded(&self, hw_period: u64) {
        self.offset.set(hw_period);
    }

    /// Readies the halted counter.
    pub(super) fn prepare(&self, cx: Local<'_, CorePmu>, intel: &Intel, event: Event<'_>) {
        let reload = self.config.reload(event.period());
        self.reload.store(reload, Relaxed);
        match pebs::stored_reload(intel, event.slot(), reload) {
            Some((place, value)) => self.buffer(cx, event).set_reload(place, value),
            None => pebs::configure(
                &event.counters.on(cx.irqs_off()),
                event.slot(),
                &self.config,
                reload,
            ),
        }
    }

    /// The counter, except that one which reloads itself is taken to stop just short of zero.
    ///
    /// It runs past zero until its record is stored, and the reload then overwrites those events.
    /// Its period ends only with that record.
    #[inline]
    fn count_before_overflow(
        &self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        event: Event<'_>,
    ) -> u64 {
        let count = event.count(cx, intel, event.slot(), 0);
        match intel.forward_distance(count) {
            Some(_) if self.reload.load(Relaxed) != 0 => u64::MAX,
            _ => count,
        }
    }

    /// The events that are not yet accounted for, unless the counter will not hold still.
    pub(super) fn elapsed(
        &self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        event: Event<'_>,
    ) -> Option<u64> {
        const TRIES: usize = 4;

        let (buffer, reload) = (self.buffer(cx, event), self.reload.load(Relaxed));
        let state = || match self.offset.get() {
            (offset, false) if reload != 0 => (offset, buffer.pending()),
            (offset, _) => (offset, &[][..]),
        };
        let (count, offset, words) = (0..TRIES).find_map(|_| {
            let (offset, words) = state();
            // A halted counter gets no reload, so what it has counted past zero stands.
            let count = if event.is_running() {
                self.count_before_overflow(cx, intel, event)
            } else {
                event.count(cx, intel, event.slot(), 0)
            };
            let after = state();
            (after.0 == offset && after.1.len() == words.len()).then_some((count, offset, words))
        })?;
        let reloaded = self.count_records(words, event).wrapping_mul(reload);
        intel.forward_distance(count.wrapping_add(offset).wrapping_add(reloaded))
    }

    // Not in line, to keep the frame of the draining small.
    #[inline(never)]
    fn records_in(&self, words: &Words, event: Event<'_>) -> u64 {
        self.count_records(words, event)
    }

    #[inline(always)]
    fn count_records(&self, words: &Words, event: Event<'_>) -> u64 {
        record::records(self.format, words)
            .filter(|record| record.counters.contains(event.slot()))
            .fold(0, |all: u64, _| all.wrapping_add(1))
    }

    #[inline(always)]
    fn emit_all(
        &self,
        mut due: Due<'_, CorePmu>,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        event: Event<'_>,
        (words, mut count): (&Words, u64),
        stack: &mut Stack,
    ) {
        let clock = Clock::now(cx.irqs_off());
        let mut records = record::records(self.format, words);
        while let Some(record) = records.next_of(event.slot()) {
            count = count.wrapping_sub(1);
            let extras = Extras {
                branches: lbr::fill(cx, event, record.branches(), stack),
                has_counts: false,
            };
            match self.emit(due, intel, (&record, &clock), extras, count == 0) {
                Some(next) => due = next,
                None => return,
            }
        }
        due.discard();
    }

    /// Emits the event's `count` records.
    #[inline(always)]
    fn handle_records(
        &self,
        cx: &Sampler<'_, CorePmu>,
        pmu: &CorePmu,
        event: Event<'_>,
        (words, count): (&Words, u64),
        stack: &mut Stack,
    ) {
        let (local, intel) = (cx.local, &pmu.intel);
        let counter = self.count_before_overflow(local, intel, event);
        // It goes backwards if a malformed record has hidden a reload.
        let elapsed = intel.forward_distance(counter.wrapping_add(self.offset.get().0));
        let elapsed = elapsed.unwrap_or(0);
        let mut overflow = cx.overflow(event, elapsed);
        self.offset.account_for(elapsed);

        if let Some(due) = overflow.due() {
            self.emit_all(due, local, intel, event, (words, count), stack);
        }
        if let Some(hw_period) = overflow.finish().filter(|_| self.reload.load(Relaxed) == 0) {
            pmu.reload(local, event, hw_period);
        }
    }
}

/// The events that count no more until we reload them, which a lost record must not prevent.
#[cold]
#[inline(never)]
fn waiting_for_reload(cx: Local<'_, CorePmu>) -> Slots {
    precise_events(cx, cx.shared().precise())
        .filter(|(_, sampling)| sampling.reload.load(Relaxed) == 0)
        .map(|(event, _)| event.slot())
        .collect()
}

/// Whether this CPU's buffer holds any record.
#[inline(never)]
pub(super) fn has_records(cx: Local<'_, CorePmu>) -> bool {
    let any = precise_events(cx, cx.shared().precise()).next();
    any.is_some_and(|(event, any)| !any.buffer(cx, event).pending().is_empty())
}

// Not in line, for what it needs of the stack is then free again.
#[inline(never)]
fn survey(cx: Local<'_, CorePmu>, format: Format, words: &Words) -> Survey {
    record::records(format, words).survey(cx.shared().precise())
}

/// Emits the records that are not replayed, an event at a time. Returns the counters that it has
/// credited.
#[inline(never)]
fn emit_by_event(
    cx: &Sampler<'_, CorePmu>,
    pmu: &CorePmu,
    format: Format,
    words: &Words,
    stack: &mut Stack,
) -> Slots {
    let local = cx.local;
    let survey = survey(local, format, words);
    let mut recorded = Slots(survey.counters.0 & !local.shared().snapshots.slots().0);
    if !survey.is_sound {
        local.report(Fault::MalformedRecord);
        recorded.0 |= waiting_for_reload(local).0 & !survey.counters.0;
    }
    for (event, sampling) in precise_events(local, recorded) {
        let count = if survey.counters == Slots::only(event.slot()) {
            survey.records
        } else {
            sampling.records_in(words, event)
        };
        // An event that is being stopped gives no sample, but is yet to be counted.
        let reload = sampling.reload.load(Relaxed);
        sampling.offset.credit(count.wrapping_mul(reload));
        if event.is_running() {
            sampling.handle_records(cx, pmu, event, (words, count), stack);
        }
    }
    recorded
}

/// Emits every record in this CPU's buffer, and returns whether there was any. The counters must
/// be paused.
pub(super) fn drain(cx: &Sampler<'_, CorePmu>, pmu: &CorePmu) -> bool {
    let (local, precise) = (cx.local, cx.local.shared().precise());
    let Some((event, any)) = precise_events(local, precise).next() else {
        return false;
    };
    let mut credited = Slots(precise.0 & local.shared().snapshots.slots().0);
    let had_records = any.buffer(local, event).drain(|words, stack| {
        if credited.0 == 0 || !snapshots::replay(cx, pmu, any.format, words, stack) {
            credited.0 |= emit_by_event(cx, pmu, any.format, words, stack).0;
        }
    });
    if had_records {
        precise_events(local, credited).for_each(|(_, sampling)| sampling.offset.buffer_emptied());
        local.shared().snapshots.set_outdated(false);
    }
    had_records
}

/// Keeps the buffer installed while the CPU has precise events.
#[derive(Default)]
pub(super) struct PebsState {
    installed: Option<BufferConfig>,
    /// For each counter whose event [`needs_config`].
    saved: [SavedConfig; SLOTS],
    /// The counters that we have configured only to be shown in records.
    shown: Slots,
}

fn needs_config(intel: &Intel, event: Event<'_>) -> bool {
    intel.has_architectural_pebs() || event.config.is_reloaded()
}

impl PebsState {
    pub(super) fn added(&mut self, cx: Local<'_, CorePmu>, intel: &Intel, event: Event<'_>) {
        if let Some(saved) = self
            .saved
            .get_mut(event.slot().index())
            .filter(|_| needs_config(intel, event))
        {
            *saved = SavedConfig::take(&event.counters.on(cx.irqs_off()), event.slot());
        }
        if event.sampling.is_some() {
            cx.shared().set_precise(event.slot(), true);
        }
    }

    pub(super) fn removed(&mut self, cx: Local<'_, CorePmu>, intel: &Intel, event: Event<'_>) {
        if let Some(saved) = self
            .saved
            .get(event.slot().index())
            .filter(|_| needs_config(intel, event))
        {
            let was_shown = self.shown.contains(event.slot());
            saved.restore(
                &event.counters.on(cx.irqs_off()),
                event.slot(),
                was_shown || event.sampling.is_some() || event.config.is_reloaded(),
            );
            if was_shown {
                self.shown.0 &= !Slots::only(event.slot()).0;
                // The counter's next event may need the same again.
                self.installed = None;
            }
        }
        if let Some(sampling) = &event.sampling {
            cx.shared().set_precise(event.slot(), false);
            // At once: the counter's next event must not find it armed, and this may be the last
            // lease on the buffer.
            self.uninstall(sampling.buffer(cx, event));
        }
    }

    fn uninstall(&mut self, buffer: Buffer<'_>) {
        self.installed = None;
        buffer.uninstall();
    }

    pub(super) fn resume(&mut self, cx: Local<'_, CorePmu>, intel: &Intel) {
        let (mut config, mut any, mut shown) = (BufferConfig::default(), None, Slots(0));
        for (event, sampling) in precise_events(cx, cx.shared().precise()) {
            config.add(intel, event.slot(), &sampling.config, event.period());
            config.urgent |= !sampling.buffers.can_batch();
            if sampling.config.takes_snapshots() {
                let (slots, has_all) = snapshots::of_group(event);
                config.add_snapshots(slots);
                config.urgent |= !has_all;
                sampling.records_all_counts.store(has_all, Relaxed);
                shown.0 |= slots.0;
            }
            any = Some((event, sampling));
        }
        cx.shared().snapshots.set_slots(shown);
        if let Some((event, sampling)) = any.filter(|_| self.installed != Some(config)) {
            sampling.buffer(cx, event).install(&config);
            self.installed = Some(config);
            if intel.has_architectural_pebs() {
                self.show(cx, shown);
            }
        }
    }

    /// Any other event writes its counter's configuration as it starts.
    fn show(&mut self, cx: Local<'_, CorePmu>, slots: Slots) {
        let events = slots.filter_map(|slot| cx.event(slot));
        for event in events.filter(|event| event.sampling.is_none() && !event.config.is_reloaded())
        {
            pebs::allow_in_records(&event.counters.on(cx.irqs_off()), event.slot());
            self.shown.0 |= Slots::only(event.slot()).0;
        }
    }

    pub(super) fn suspend(&mut self, cx: Local<'_, CorePmu>) {
        if let Some((event, sampling)) = precise_events(cx, cx.shared().precise()).next() {
            self.uninstall(sampling.buffer(cx, event));
        }
    }
}
