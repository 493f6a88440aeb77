// SPDX-License-Identifier: GPL-2.0

//! Notices that the workload has changed, from a fall in the fast nodes' share of the misses.

/// A share of fewer samples says too little.
const LEAST_SAMPLES: f64 = 100.0;
/// A change of phase lowers the share by this much, and by so many standard errors.
const LEAST_FALL: f64 = 0.1;
const STANDARD_ERRORS: f64 = 4.0;

#[derive(Clone, Copy, Default)]
struct Tally {
    fast: f64,
    all: f64,
}

#[derive(Default)]
pub struct Phase {
    /// The best stretch of this phase, with all since that was much the same.
    usual: Tally,
    recent: Tally,
}

impl Phase {
    pub fn record(&mut self, is_fast: bool) {
        self.recent.fast += f64::from(u8::from(is_fast));
        self.recent.all += 1.0;
    }

    /// Judges the samples since it last did, if there are enough.
    pub fn has_changed(&mut self) -> bool {
        if self.recent.all < LEAST_SAMPLES {
            return false;
        }
        let (usual, recent) = (self.usual, std::mem::take(&mut self.recent));
        let both = Tally {
            fast: usual.fast + recent.fast,
            all: usual.all + recent.all,
        };
        let share = both.fast / both.all;
        let noise =
            STANDARD_ERRORS * (share * (1.0 - share) * (1.0 / usual.all + 1.0 / recent.all)).sqrt();
        // With nothing usual yet this is not a number, and neither comparison holds.
        let fall = usual.fast / usual.all - recent.fast / recent.all;
        let has_changed = fall > LEAST_FALL && fall > noise;
        self.usual = if has_changed || -fall > noise {
            recent
        } else {
            both
        };
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rounds in which a change is noticed, with 300 samples in each.
    fn changes(share: impl Fn(usize) -> f64) -> Vec<usize> {
        let (mut phase, mut random) = (Phase::default(), fastrand::Rng::with_seed(1));
        let has_changed = |round: &usize| {
            (0..300).for_each(|_| phase.record(random.f64() < share(*round)));
            phase.has_changed()
        };
        (0..1000).filter(has_changed).collect()
    }

    #[test]
    fn a_fall_is_a_change_but_noise_and_our_own_gains_are_not() {
        assert_eq!(changes(|round| (round as f64 / 20.0).min(0.7)), [0; 0]);
        assert_eq!(changes(|round| if round < 500 { 0.8 } else { 0.4 }), [500]);
        assert!(!changes(|round| 0.9 - round as f64 / 2000.0).is_empty());
    }
}
