// SPDX-License-Identifier: GPL-2.0

//! What a sample costs on this machine. The kernel does not account for the time in NMIs, so we
//! sample a loop of our own and see how much longer it takes.

use super::event::{MissEvent, Source};
use crate::system::time::timed;
use perf_event::{events::Hardware, Builder};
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
        let mut cycles = Builder::new(Hardware::CPU_CYCLES)
            .enabled(true)
            .build()
            .ok();
        let mut count = || {
            cycles
                .as_mut()
                .and_then(|cycles| cycles.read().ok())
                .unwrap_or(0)
        };
        let (mut plain, mut rates) = (Vec::new(), Vec::new());
        for _ in 0..TRIALS {
            let before = count();
            let took = spin();
            plain.push(took.as_secs_f64());
            rates.push((count() - before) as f64 / took.as_secs_f64());
        }
        let plain = median(plain).unwrap_or(0.0);
        let trials = event.sources.iter().flat_map(|source| [source; TRIALS]);
        let costs = trials.filter_map(|source| {
            let (took, overflows) = sampled_spin(event, source)?;
            Some((took.as_secs_f64() - plain) / overflows)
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
fn sampled_spin(event: &MissEvent, source: &Source) -> Option<(Duration, f64)> {
    let counter = event
        .stand_in(source)
        .sample_period(PERIOD)
        .enabled(true)
        .build();
    let mut sampler = counter.ok()?.sampled(64 << 10).ok()?;
    let took = spin();
    Some((took, sampler.read().ok()? as f64 / PERIOD as f64))
}

/// Of those that make sense.
fn median(mut values: Vec<f64>) -> Option<f64> {
    values.retain(|value| value.is_finite() && *value > 0.0);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
