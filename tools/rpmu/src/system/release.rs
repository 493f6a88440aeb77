// SPDX-License-Identifier: GPL-2.0

//! Which releases of Linux the module is for.

use serde::Serialize;

/// The list that the module's build goes by.
const RELEASES: &str = include_str!("../../../../drivers/perf/rpmu/perf/compat/releases");

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelSupport {
    #[default]
    Tested,
    /// The module builds for it if its probes and layout checks pass.
    Untested,
    TooOld,
}

/// The series that rpmu is tested on, such as "6.12", the oldest first.
pub fn tested() -> impl Iterator<Item = &'static str> {
    RELEASES.lines().filter(|line| !line.starts_with('#'))
}

fn series(release: &str) -> Vec<u32> {
    let numbers = release.split(|c: char| !c.is_ascii_digit());
    numbers.take(2).map_while(|n| n.parse().ok()).collect()
}

impl KernelSupport {
    pub fn of(release: &str) -> Self {
        let ours = series(release);
        if tested().any(|tested| series(tested) == ours) {
            Self::Tested
        } else if tested().any(|tested| series(tested) < ours) {
            Self::Untested
        } else {
            Self::TooOld
        }
    }
}

#[cfg(test)]
mod tests {
    use super::KernelSupport::{self, *};

    #[test]
    fn a_release_is_judged_by_its_series() {
        for (release, support) in [
            ("5.14.0-503.el9", TooOld),
            ("6.8.0-31-generic", TooOld),
            ("6.12.0-55.el10_0.x86_64", Tested),
            ("6.12+unreleased", Tested),
            ("6.18.3", Untested),
            ("7.0.0-14-generic", Untested),
            ("7.2.0-1", Tested),
            ("7.3-rc1", Tested),
            ("7.30.1", Untested),
        ] {
            assert_eq!(KernelSupport::of(release), support, "{release}");
        }
    }
}
