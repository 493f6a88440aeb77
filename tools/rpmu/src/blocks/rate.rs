// SPDX-License-Identifier: GPL-2.0

//! How often an event happens in a run of a block, and how well that is known.
//!
//! The runs in one stack follow one another, and are not independent. So the unit of the statistics
//! is the sample, and each is weighted by its period.

use crate::recording::stack::SATURATED;
use std::ops::{Add, RangeInclusive, Sub};

/// The standard errors that hold 95%.
const Z: f64 = 1.96;
/// Counts are taken to scatter as Poisson's do, until more samples than this show otherwise.
const PRESUMED_SAMPLES: f64 = 4.0;
/// The chance that noise passes for a difference, anywhere in a report.
const FALSE_ALARMS: f64 = 0.05;

#[derive(Clone, Copy, Default)]
pub struct Rate {
    runs: f64,
    events: f64,
    saturated: f64,
    /// The sums of products, sample by sample.
    runs_by_runs: f64,
    runs_by_events: f64,
    events_by_events: f64,
    runs_by_weight: f64,
    /// The runs, the events and the saturated counts of the sample that is being read.
    open: [u16; 3],
}

impl Rate {
    pub fn observe(&mut self, count: u8) {
        let [runs, events, saturated] = self.open;
        self.open = [
            runs + 1,
            events + u16::from(count),
            saturated + u16::from(count == SATURATED),
        ];
    }

    pub fn end_sample(&mut self, weight: f64) {
        let [runs, events, saturated] =
            std::mem::take(&mut self.open).map(|sum| weight * f64::from(sum));
        self.runs += runs;
        self.events += events;
        self.saturated += saturated;
        self.runs_by_runs += runs * runs;
        self.runs_by_events += runs * events;
        self.events_by_events += events * events;
        self.runs_by_weight += runs * weight;
    }

    /// Whether any run was seen with the event logged.
    pub fn is_known(&self) -> bool {
        self.runs > 0.0
    }

    pub fn mean(&self) -> f64 {
        if self.is_known() {
            self.events / self.runs
        } else {
            0.0
        }
    }

    pub fn saturated(&self) -> f64 {
        self.saturated / self.runs
    }

    /// How many runs were seen, as if each had the same weight.
    pub fn runs_seen(&self) -> f64 {
        self.runs.powi(2) / self.runs_by_weight
    }

    /// In how many samples, as if each had as many of them.
    pub fn samples_seen(&self) -> f64 {
        self.runs.powi(2) / self.runs_by_runs
    }

    /// How many independent runs of a Poisson process would say as much.
    fn evidence(&self) -> f64 {
        let mean = self.mean();
        let scatter = self.events_by_events - 2.0 * mean * self.runs_by_events
            + mean * mean * self.runs_by_runs;
        let seen = if mean > 0.0 {
            scatter.max(0.0) / (mean * self.runs_by_weight)
        } else {
            1.0
        };
        let samples = self.samples_seen();
        self.runs_seen() * (samples - 1.0 + PRESUMED_SAMPLES) / (samples * seen + PRESUMED_SAMPLES)
    }

    /// The score interval, which holds for a rare event too. It is of the counts as they were logged.
    pub fn interval(&self) -> RangeInclusive<f64> {
        let shift = Z * Z / (2.0 * self.evidence());
        let half = (shift * (2.0 * self.mean() + shift)).sqrt();
        (self.mean() + shift - half).max(0.0)..=self.mean() + shift + half
    }

    fn variance(&self) -> f64 {
        (self.mean() + 1.0 / self.evidence()) / self.evidence()
    }

    /// Whether the two differ by more than noise would, in so many `comparisons`, and by more than
    /// the share `least` of the larger.
    pub fn differs_from(&self, other: &Self, comparisons: usize, least: f64) -> bool {
        let gap = (self.mean() - other.mean()).abs();
        // With no runs the variance is not a number, and nothing differs.
        gap > noise(self.variance() + other.variance(), comparisons)
            && gap > least * self.mean().max(other.mean())
    }

    fn combine(self, other: Self, sign: f64) -> Self {
        Self {
            runs: self.runs + sign * other.runs,
            events: self.events + sign * other.events,
            saturated: self.saturated + sign * other.saturated,
            runs_by_runs: self.runs_by_runs + sign * other.runs_by_runs,
            runs_by_events: self.runs_by_events + sign * other.runs_by_events,
            events_by_events: self.events_by_events + sign * other.events_by_events,
            runs_by_weight: self.runs_by_weight + sign * other.runs_by_weight,
            open: [0; 3],
        }
    }
}

/// What noise with this variance stays within, in so many `comparisons`.
pub fn noise(variance: f64, comparisons: usize) -> f64 {
    (variance * 2.0 * (comparisons.max(1) as f64 / FALSE_ALARMS).ln()).sqrt()
}

/// Over the runs of both.
impl Add for Rate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, 1.0)
    }
}

/// Over its runs, but for those of a part. The samples that have both widen the interval a little.
impl Sub for Rate {
    type Output = Self;

    fn sub(self, part: Self) -> Self {
        self.combine(part, -1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    /// The share of intervals that hold the truth. With `bursts`, a sample's runs all go one way.
    fn coverage(truth: f64, samples: usize, bursts: bool) -> f64 {
        const TRIALS: u64 = 400;

        let holds = |&seed: &u64| {
            let (mut rate, mut random) = (Rate::default(), Rng::with_seed(seed));
            for _ in 0..samples {
                let shared = random.f64();
                for _ in 0..random.usize(1..32) {
                    let chance = if bursts { shared } else { random.f64() };
                    rate.observe(truth as u8 + u8::from(chance < truth.fract()));
                }
                rate.end_sample(1000.0 + 1000.0 * random.f64());
            }
            rate.interval().contains(&truth)
        };
        (0..TRIALS).filter(holds).count() as f64 / TRIALS as f64
    }

    #[test]
    fn intervals_hold_the_truth_19_times_in_20() {
        for (truth, samples, bursts) in [
            (0.001, 300, false),
            (0.04, 300, false),
            (0.5, 300, false),
            (1.9, 1000, false),
            (0.3, 300, true),
        ] {
            let share = coverage(truth, samples, bursts);
            assert!((0.92..=0.98).contains(&share), "{truth}: {share}");
        }
    }

    #[test]
    fn few_samples_or_no_events_give_a_wide_interval() {
        for (truth, samples) in [(0.001, 3), (0.3, 1), (0.999, 10), (2.0, 100)] {
            assert!(coverage(truth, samples, false) >= 0.92, "{truth}");
        }
    }
}
