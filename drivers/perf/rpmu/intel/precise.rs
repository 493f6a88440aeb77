// SPDX-License-Identifier: GPL-2.0

//! Shares one CPU's PEBS buffer among its precise events.
//!
//! The buffer is drained when it interrupts, and whenever the core pauses the PMU. So it is empty
//! by the time that an event or the task changes.

use super::{branches, pmu::CorePmu};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use hw::{
    abi::branch::Stack,
    intel::{
        pebs::{self, Demand, Format, Found, Precise},
        record::{self, Words},
        Intel,
    },
    placement::{Slots, SLOTS},
};
use perf::{
    pebs::{Buffer, Buffers},
    Active, Clock, Due, Lease, Local, Sample, Sampler,
};

type Event<'a> = Active<'a, CorePmu>;

/// What a precise event has, and others do not.
pub(super) struct Sampling {
    config: Precise,
    format: Format,
    buffers: Lease<Buffers>,
    /// What its counter takes off itself for each record.
    reload: AtomicU64,
    /// Added to the counter, this gives the events that are not yet accounted for, less those of
    /// the records that are pending.
    offset: AtomicU64,
}

impl Sampling {
    pub(super) fn new(config: Precise, format: Format, buffers: Lease<Buffers>) -> Self {
        Self {
            config,
            format,
            buffers,
            reload: AtomicU64::new(0),
            offset: AtomicU64::new(0),
        }
    }

    #[inline(always)]
    fn buffer<'a>(&'a self, cx: Local<'a, CorePmu>, event: Event<'a>) -> Buffer<'a> {
        self.buffers
            .on(event.event().data().counters.on(cx.irqs_off()))
    }

    /// The counter has just been given `piece`.
    #[inline]
    pub(super) fn loaded(&self, piece: u64) {
        self.offset.store(piece, Relaxed);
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

    /// The events that are not yet accounted for, unless the counter will not hold still.
    pub(super) fn elapsed(
        &self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        event: Event<'_>,
    ) -> Option<u64> {
        const TRIES: usize = 4;

        let (buffer, reload) = (self.buffer(cx, event), self.reload.load(Relaxed));
        let pending = || if reload == 0 { &[] } else { buffer.pending() };
        let (count, offset, words) = (0..TRIES).find_map(|_| {
            let (offset, words) = (self.offset.load(Relaxed), pending());
            let count = event.count(cx, intel, event.slot(), 0);
            let held_still = pending().len() == words.len() && self.offset.load(Relaxed) == offset;
            held_still.then_some((count, offset, words))
        })?;
        let reloaded = record::records(self.format, words)
            .filter(|record| record.counters.contains(event.slot()))
            .fold(0, |all: u64, _| all.wrapping_add(reload));
        intel.forward_distance(count.wrapping_add(offset).wrapping_add(reloaded))
    }

    #[inline(always)]
    fn emit(
        &self,
        mut due: Due<'_, CorePmu>,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        event: Event<'_>,
        words: &Words,
        stack: &mut Stack,
    ) {
        let clock = Clock::now(cx.irqs_off());
        let mut records = record::records(self.format, words);
        while let Some(record) = records.next_of(event.slot()) {
            let Some(report) = self.config.report(intel, &record) else {
                continue;
            };
            stack.hardware_index = u64::MAX;
            let sample = Sample::new()
                .at(report.ip, report.exact, report.registers)
                .time(Some(clock.at(record.tsc)))
                .memory(report.memory);
            let sample = branches::add_to(sample, cx, event, record.branches(), stack);
            match due.emit_one(sample, records.clone().next_of(event.slot()).is_none()) {
                Some(next) => due = next,
                None => return,
            }
        }
        due.discard();
    }

    /// Emits the event's records, whose reloads are already in `offset`.
    #[inline(always)]
    fn serve(
        &self,
        cx: &Sampler<'_, CorePmu>,
        pmu: &CorePmu,
        event: Event<'_>,
        words: &Words,
        stack: &mut Stack,
    ) {
        let (local, intel) = (cx.local, &pmu.intel);
        let elapsed = event.count(local, intel, event.slot(), self.offset.load(Relaxed));
        let mut overflow = cx.overflow(event, elapsed);
        self.offset.fetch_sub(elapsed, Relaxed);

        if let Some(due) = overflow.due() {
            self.emit(due, local, intel, event, words, stack);
        }
        if let Some(piece) = overflow.finish().filter(|_| self.reload.load(Relaxed) == 0) {
            perf::Pmu::load(pmu, local, event, piece);
        }
    }
}

#[inline]
fn precise_events(
    cx: Local<'_, CorePmu>,
    slots: Slots,
) -> impl Iterator<Item = (Event<'_>, &Sampling)> {
    let events = slots.filter_map(move |slot| cx.event(slot));
    events.filter_map(|event| Some((event, event.event().data().sampling.as_ref()?)))
}

/// Emits every record in this CPU's buffer. The counters must be paused.
pub(super) fn drain(cx: &Sampler<'_, CorePmu>, pmu: &CorePmu) {
    let local = cx.local;
    let Some((event, any)) = precise_events(local, local.occupied()).next() else {
        return;
    };
    any.buffer(local, event).drain(|words, stack| {
        // First the counts, for one event's sample may show another's.
        let mut recorded = Slots(0);
        for record in record::records(any.format, words) {
            for (event, sampling) in precise_events(local, record.counters) {
                recorded.0 |= Slots::only(event.slot()).0;
                sampling
                    .offset
                    .fetch_add(sampling.reload.load(Relaxed), Relaxed);
            }
        }
        if recorded.0 == 0 {
            cx.spurious();
        }
        for (event, sampling) in precise_events(local, recorded) {
            if event.is_running() {
                sampling.serve(cx, pmu, event, words, stack);
            }
        }
    });
}

/// Keeps the buffer installed while the CPU has precise events.
#[derive(Default)]
pub(super) struct Installer {
    slots: Slots,
    installed: Option<Demand>,
    /// Under architectural PEBS, for each counter that has an event.
    found: [Found; SLOTS],
}

fn is_architectural(intel: &Intel) -> bool {
    intel
        .pebs
        .is_some_and(|pebs| pebs.format == Format::Architectural)
}

impl Installer {
    #[inline]
    pub(super) fn has_events(&self) -> bool {
        self.slots.0 != 0
    }

    pub(super) fn added(&mut self, cx: Local<'_, CorePmu>, intel: &Intel, event: Event<'_>) {
        if let Some(found) = self
            .found
            .get_mut(event.slot().index())
            .filter(|_| is_architectural(intel))
        {
            *found = Found::take(&event.counters.on(cx.irqs_off()), event.slot());
        }
        if event.sampling.is_some() {
            self.slots.0 |= Slots::only(event.slot()).0;
        }
    }

    pub(super) fn removed(&mut self, cx: Local<'_, CorePmu>, intel: &Intel, event: Event<'_>) {
        if let Some(found) = self
            .found
            .get(event.slot().index())
            .filter(|_| is_architectural(intel))
        {
            found.restore(
                &event.counters.on(cx.irqs_off()),
                event.slot(),
                event.sampling.is_some(),
            );
        }
        if let Some(sampling) = &event.sampling {
            self.slots.0 &= !Slots::only(event.slot()).0;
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
        let (mut demand, mut any) = (Demand::default(), None);
        for (event, sampling) in precise_events(cx, self.slots) {
            demand.add(intel, event.slot(), &sampling.config, event.period());
            any = Some((event, sampling));
        }
        if let Some((event, sampling)) = any.filter(|_| self.installed != Some(demand)) {
            sampling.buffer(cx, event).install(&demand);
            self.installed = Some(demand);
        }
    }

    pub(super) fn suspend(&mut self, cx: Local<'_, CorePmu>) {
        if let Some((event, sampling)) = precise_events(cx, self.slots).next() {
            self.uninstall(sampling.buffer(cx, event));
        }
    }
}
