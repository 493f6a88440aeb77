// SPDX-License-Identifier: GPL-2.0

//! Property tests that are the same in every run. The tests of `hw` use this too.

use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngAlgorithm, TestRng, TestRunner},
};

/// Checks a property on the same `cases` inputs each time.
pub fn check<S: Strategy>(cases: u32, inputs: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases,
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
        .run(&inputs, |input| {
            property(input);
            Ok(())
        });
    result.unwrap_or_else(|failure| panic!("{failure}"));
}
