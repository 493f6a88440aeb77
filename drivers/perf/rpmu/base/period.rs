// SPDX-License-Identifier: GPL-2.0

//! Sampling periods, and how a counter counts them.
//!
//! A *hardware period* is what a counter is loaded with. A sampling period that is too long for the
//! counter takes several.

/// The hardware periods that a counter can be programmed with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The shortest; a multiple of `step`.
    pub min: u64,
    /// The longest; a multiple of `step`, at least `min`, and below 2^47.
    pub max: u64,
    /// A power of two that divides every hardware period.
    pub step: u64,
    /// Whether the counter goes on to repeat the period by itself. It then cannot make up for a
    /// hardware period that was longer than what was left.
    pub repeats: bool,
}

impl Limits {
    /// Whether `period` can be counted exactly, in one hardware period or several.
    pub fn admits(&self, period: u64) -> bool {
        period >= self.min && period & self.step.wrapping_neg() == period
    }
}

/// Progress towards the next sample. The perf core shares and changes these fields.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Period {
    /// The events from one sample to the next.
    pub length: u64,
    /// The length that the current period began with.
    pub current: u64,
    /// The events still to come. Negative once the counter has run past the end.
    pub left: i64,
    /// Whether the core tunes `length` to reach a frequency.
    pub tuned: bool,
}

impl Period {
    /// Takes `events` off what is left.
    #[inline]
    pub fn advance(&mut self, events: u64) {
        self.left = self.left.wrapping_sub_unsigned(events);
    }

    /// Begins the next period if this one is over, and then returns this one's length.
    #[inline]
    pub fn roll_over(&mut self, limits: &Limits) -> Option<u64> {
        // The core knows no minimum, and would go on tuning a length that we cannot program.
        if self.tuned {
            self.length = self.length.max(limits.min);
        }
        if self.left >= limits.step as i64 {
            return None;
        }
        // The overshoot comes off the next period. A counter that reloads itself passes many.
        let length = self.length.min(i64::MAX as u64) as i64;
        let carried = self.left.saturating_add(length);
        self.left = if carried > 0 {
            carried
        } else {
            length.wrapping_add(carried.checked_rem(length).unwrap_or(0))
        };
        Some(core::mem::replace(&mut self.current, self.length))
    }

    /// The hardware period to load next.
    ///
    /// Of several, a full one goes last. A short last one would end inside the
    /// interrupt handler of the one before, and bias the samples towards it.
    #[inline]
    pub fn hw_period(&self, limits: &Limits) -> u64 {
        // Nearly always, and a negative number is beyond the limit.
        if (self.left as u64).wrapping_sub(limits.min) <= limits.max.wrapping_sub(limits.min) {
            return self.left as u64 & limits.step.wrapping_neg();
        }
        let left = self.left.max(0) as u64;
        let hw_period = if left > limits.max {
            left.wrapping_sub(limits.max)
        } else {
            left
        };
        hw_period.min(limits.max).max(limits.min) & limits.step.wrapping_neg()
    }

    #[doc(hidden)]
    #[inline]
    pub fn piece(&self, limits: &Limits) -> u64 {
        self.hw_period(limits)
    }
}
