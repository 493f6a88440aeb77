// SPDX-License-Identifier: GPL-2.0

//! What a sample costs on this machine. The kernel does not account for the time in NMIs, so we
//! sample a loop of our own and see how much longer it takes.
//!
//! An event of a hybrid counts only on its own kind of core, and the loop may run on any. So each
//! measurement adds up all the sources.

use super::event::MissEvent;
use crate::system::time::timed;
use perf_event::Counter;
use std::{hint::black_box, time::Duration};

const PERIOD: u64 = 4096;
const LAPS: u64 = 100_000;
const TRIALS: usize = 5;

pub struct Costs {
    /// What one overflow takes from the program that it interrupts.
    pub overflow: Duration,
    pub cycles_per_second: f64,
}

impl Costs {
    /// For what cannot be measured, as when other events have the hardware.
    const USUAL: Self = Self {
        overflow: Duration::from_micros(2),
        cycles_per_second: 3e9,
    };

    pub fn measure(event: &MissEvent) -> Self {
        let open = |source| event.cycles(source).enabled(true).build().ok();
        let mut cycles: Vec<_> = event.sources.iter().filter_map(open).collect();
        let mut count = || -> u64 { cycles.iter_mut().flat_map(Counter::read).sum() };
        let (mut plain, mut rates) = (Vec::new(), Vec::new());
        for _ in 0..TRIALS {
            let before = count();
            let took = spin();
            plain.push(took.as_secs_f64());
            rates.push((count() - before) as f64 / took.as_secs_f64());
        }
        let plain = median(plain).unwrap_or(0.0);
        let costs = (0..TRIALS).map(|_| {
            let (took, overflows) = sampled_spin(event);
            (took.as_secs_f64() - plain) / overflows
        });
        Self {
            overflow: median(costs.collect()).map_or(Self::USUAL.overflow, Duration::from_secs_f64),
            cycles_per_second: median(rates).unwrap_or(Self::USUAL.cycles_per_second),
        }
    }
}

fn spin() -> Duration {
    timed(|| (0..LAPS).fold(0, |sum, lap| black_box(sum) ^ black_box(lap))).1
}

/// Also returns how many overflows there were.
fn sampled_spin(event: &MissEvent) -> (Duration, f64) {
    let open = |source| {
        let mut builder = event.stand_in(source);
        let counter = builder.sample_period(PERIOD).enabled(true).build();
        counter.ok()?.sampled(64 << 10).ok()
    };
    let mut samplers: Vec<_> = event.sources.iter().filter_map(open).collect();
    let took = spin();
    let events: u64 = samplers.iter_mut().flat_map(|sampler| sampler.read()).sum();
    (took, events as f64 / PERIOD as f64)
}

/// Of those that make sense.
fn median(mut values: Vec<f64>) -> Option<f64> {
    values.retain(|value| value.is_finite() && *value > 0.0);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
