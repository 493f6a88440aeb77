// SPDX-License-Identifier: GPL-2.0

//! Keeps the work within a share of one core: two thirds of it for samples, and one for plans.

use std::{ops::RangeInclusive, time::Duration};

const FOR_SAMPLES: f64 = 2.0 / 3.0;
/// The part of that which is used once the placement has settled.
const WHEN_SETTLED: f64 = 0.25;
/// The most that one step shortens the period by. It is lengthened as far as need be.
const LARGEST_STEP: f64 = 16.0;
/// Each change of period interrupts every CPU, so one smaller than this is left out.
const SMALLEST_STEP: f64 = 1.1;
/// IBS takes only multiples of this.
const PERIOD_UNIT: u64 = 16;

/// What the samples of some stretch of time have cost.
#[derive(Clone, Copy, Default)]
pub struct Spending {
    pub time: Duration,
    /// In the NMIs, which fall on the targets.
    pub overflows: Duration,
    /// In reading the rings.
    pub reading: Duration,
    pub was_throttled: bool,
}

pub struct Pace {
    /// A share of one core.
    pub budget: f64,
    pub periods: RangeInclusive<u64>,
}

impl Pace {
    /// The CPU time that samples may take in `time`.
    pub fn allowance(&self, time: Duration, is_settled: bool) -> Duration {
        time.mul_f64(self.budget * FOR_SAMPLES * if is_settled { WHEN_SETTLED } else { 1.0 })
    }

    pub fn next_period(&self, period: u64, spending: Spending, is_settled: bool) -> u64 {
        let allowed = self.allowance(spending.time, is_settled);
        let share = |time: Duration| time.div_duration_f64(allowed);
        // Reading has a fixed cost too, which no period lowers. So the NMIs keep a quarter.
        let factor =
            share(spending.overflows + spending.reading).min(4.0 * share(spending.overflows));
        // A lull may be only the pause of a move, so the period shortens by half of the way.
        let factor = factor.max(factor.sqrt());
        let factor = factor.max(if spending.was_throttled {
            2.0
        } else {
            1.0 / LARGEST_STEP
        });
        if (1.0 / SMALLEST_STEP..=1.0).contains(&factor) {
            return period;
        }
        let next = (period as f64 * factor)
            .clamp(*self.periods.start() as f64, *self.periods.end() as f64);
        (next as u64).next_multiple_of(PERIOD_UNIT)
    }

    /// How long to wait before the next plan, after one that `took` this much CPU time.
    pub fn rest_after(&self, took: Duration) -> Duration {
        took.div_f64(self.budget * (1.0 - FOR_SAMPLES))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of a core that samples come to take, with `misses` a second that cost 2 us each.
    fn share_spent(misses: f64, is_settled: bool) -> f64 {
        let pace = Pace {
            budget: 0.03,
            periods: 256..=1 << 26,
        };
        let spent = |period| 2e-6 * misses / period as f64;
        spent((0..10).fold(65536, |period, _| {
            let overflows = Duration::from_secs_f64(spent(period));
            let spending = Spending {
                time: Duration::from_secs(1),
                overflows,
                ..Spending::default()
            };
            pace.next_period(period, spending, is_settled)
        }))
    }

    #[test]
    fn the_period_finds_the_budget_from_either_side() {
        for misses in [1e7, 1e9, 1e11] {
            assert!(
                (0.016..=0.0201).contains(&share_spent(misses, false)),
                "{misses}"
            );
            assert!(
                (0.004..=0.00501).contains(&share_spent(misses, true)),
                "{misses}"
            );
        }
    }

    #[test]
    fn a_throttled_event_backs_off_whatever_the_budget() {
        let pace = Pace {
            budget: 1.0,
            periods: 256..=1 << 26,
        };
        let spending = Spending {
            time: Duration::from_secs(1),
            was_throttled: true,
            ..Spending::default()
        };
        assert_eq!(pace.next_period(1024, spending, false), 2048);
    }
}
