// SPDX-License-Identifier: GPL-2.0

//! A sampling PMU that counts nanoseconds, and so needs no special hardware.
//!
//! Try `perf record -e rpmu_clock/nanoseconds/ -- COMMAND`.

#![forbid(unsafe_code)]

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::prelude::*;
use perf::{
    abi::Exclude, sysfs::Files, Accepted, Active, Clock, Description, Limits, Local, Pmu, Polled,
    Registration, Request, Sample, Sampler, Slots,
};

module! {
    type: RpmuClock,
    name: "rpmu_clock",
    description: "A sample PMU on rpmu's perf wrapper",
    license: "GPL",
    imports_ns: ["RPMU_RUST"],
}

/// Four counters on each CPU. With more events than that, the core makes them take turns.
const COUNTERS: Slots = Slots(0b1111);

const LIMITS: Limits = Limits {
    min: ClockPmu::INTERVAL,
    max: 1 << 40,
    step: 1,
    repeats: false,
};

struct ClockPmu;

struct Event {
    exclude: Exclude,
    /// When its counter was last loaded. An NMI can read the event, hence the atomic.
    loaded_at: AtomicU64,
}

fn now(cx: Local<'_, ClockPmu>) -> u64 {
    Clock::now(cx.irqs_off()).nanoseconds()
}

impl Event {
    fn elapsed(&self, cx: Local<'_, ClockPmu>) -> u64 {
        now(cx).saturating_sub(self.loaded_at.load(Relaxed))
    }

    fn excludes(&self, user: bool) -> bool {
        if user {
            self.exclude.user
        } else {
            self.exclude.kernel
        }
    }
}

#[vtable]
impl Pmu for ClockPmu {
    type Event = Event;
    type Shared = ();
    type Plan = ();

    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<Event>> {
        let (attr, exclude) = (&request.attr, request.attr.exclude);
        if attr.config != 0 || exclude.idle || exclude.host {
            return Err(EINVAL);
        }
        if attr.precise_ip != 0 || attr.branch_sample_type != 0 {
            return Err(perf::errno(perf::abi::Refusal::Unsupported));
        }
        let loaded_at = AtomicU64::new(0);
        Ok(Accepted::new(
            Event { exclude, loaded_at },
            COUNTERS,
            LIMITS,
        ))
    }

    fn load(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _hw_period: u64) {
        event.loaded_at.store(now(cx), Relaxed);
    }

    /// Time runs anyway.
    fn enable(&self, _: Local<'_, Self>, _: Active<'_, Self>, _hw_period: u64) {}

    fn halt(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _hw_period: u64) -> u64 {
        event.elapsed(cx)
    }

    fn peek(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _hw_period: u64) -> Option<u64> {
        Some(event.elapsed(cx))
    }
}

impl Polled for ClockPmu {
    const INTERVAL: u64 = 1_000_000;

    fn poll(&self, cx: Sampler<'_, Self>) {
        for event in cx.local.events() {
            let elapsed = event.elapsed(cx.local);
            if !event.is_running() || elapsed < event.hw_period() {
                continue;
            }
            let mut overflow = cx.overflow(event, elapsed);
            event.loaded_at.fetch_add(elapsed, Relaxed);
            match overflow.due() {
                Some(due) if event.excludes(cx.interrupted_user()) => due.discard(),
                Some(due) => due.emit(Sample::new()),
                None => {}
            }
            // Hardware would now be given this hardware period. Our counter has already begun it.
            let _hw_period = overflow.finish();
        }
    }
}

struct RpmuClock {
    _pmu: Registration<ClockPmu>,
}

impl kernel::Module for RpmuClock {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let mut files = Files::default();
        files.format(c"event", fmt!("config:0-63"))?;
        files.event(c"nanoseconds", fmt!("event=0"))?;
        let description = Description::new(c"rpmu_clock", module, files);
        Ok(Self {
            _pmu: Registration::with_timer(description, ClockPmu)?,
        })
    }
}
