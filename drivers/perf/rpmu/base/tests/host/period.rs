// SPDX-License-Identifier: GPL-2.0

use crate::seeded::check;
use perf_base::period::{Limits, Period};
use proptest::prelude::*;

const IBS: Limits = Limits {
    min: 0x90,
    max: 0xf_fff0,
    step: 0x10,
    repeats: false,
};

fn fresh(length: u64) -> Period {
    Period {
        length,
        current: length,
        left: length as i64,
        tuned: false,
    }
}

/// The hardware periods of one whole period.
fn hw_periods(period: &mut Period) -> Vec<u64> {
    let mut hw_periods = Vec::new();
    while hw_periods.is_empty() || period.roll_over(&IBS).is_none() {
        hw_periods.push(period.hw_period(&IBS));
        period.advance(period.hw_period(&IBS));
    }
    hw_periods
}

#[test]
fn the_short_hw_period_goes_second_to_last() {
    assert_eq!(
        hw_periods(&mut fresh(2 * IBS.max + 0x1000)),
        [IBS.max, 0x1000, IBS.max]
    );
    assert_eq!(
        hw_periods(&mut fresh(IBS.max + 0x10)),
        [IBS.min, IBS.max - 0x80]
    );
}

#[test]
fn hw_periods_add_up_to_the_period() {
    check(2000, 9u64..0x8_0000, |steps| {
        let hw_periods = hw_periods(&mut fresh(steps * 0x10));
        assert_eq!(hw_periods.iter().sum::<u64>(), steps * 0x10);
    });
}

#[test]
fn an_overshoot_shortens_the_next_period() {
    let mut period = fresh(0x1000);
    period.advance(0x1100);
    assert_eq!(period.roll_over(&IBS), Some(0x1000));
    assert_eq!(period.left, 0xf00);
    period.advance(0x5000);
    assert_eq!(period.roll_over(&IBS), Some(0x1000));
    assert_eq!(period.left, 0xf00);
}

#[test]
fn whatever_the_core_stores_the_hw_period_is_legal() {
    let left = prop_oneof![any::<i64>(), -0x200i64..0x200];
    let length = prop_oneof![any::<u64>(), 0u64..0x200];
    check(
        5000,
        (length, left, any::<bool>()),
        |(length, left, tuned)| {
            let mut period = Period {
                length,
                current: length,
                left,
                tuned,
            };
            for _ in 0..2 {
                let hw_period = period.hw_period(&IBS);
                assert!(
                    IBS.admits(hw_period) && hw_period <= IBS.max,
                    "{hw_period:#x}"
                );
                period.roll_over(&IBS);
            }
            assert!(!tuned || period.length >= IBS.min);
        },
    );
}
