// SPDX-License-Identifier: GPL-2.0

//! The module's two tables in debugfs.

use crate::format::text::printable;
use serde::Serialize;
use std::{collections::BTreeMap, fs};

#[derive(Debug, PartialEq, Serialize)]
pub struct Registers {
    pub first: String,
    pub last: String,
    pub group: String,
    pub owner: Option<String>,
}

/// For each PMU, the count of each outcome.
pub type Statistics = BTreeMap<String, BTreeMap<String, u64>>;

pub fn registers() -> Option<Vec<Registers>> {
    Some(parse_registers(
        &fs::read_to_string("/sys/kernel/debug/rpmu/msr_owners").ok()?,
    ))
}

pub fn statistics() -> Option<Statistics> {
    Some(parse_statistics(
        &fs::read_to_string("/sys/kernel/debug/rpmu/stats").ok()?,
    ))
}

fn parse_registers(text: &str) -> Vec<Registers> {
    let row = |line: &str| {
        let mut words = line
            .split_whitespace()
            .map(|word| printable(word.as_bytes()));
        Some(Registers {
            first: words.next()?,
            last: words.next()?,
            group: words.next()?,
            owner: words.next().filter(|owner| owner != "-"),
        })
    };
    text.lines().skip(1).filter_map(row).collect()
}

fn parse_statistics(text: &str) -> Statistics {
    let mut lines = text.lines().map(str::split_whitespace);
    let outcomes: Vec<_> = lines.next().into_iter().flatten().skip(1).collect();
    lines
        .filter_map(|mut words| {
            let pmu = words.next()?.into();
            let counts = (outcomes.iter().zip(words))
                .filter_map(|(&outcome, count)| Some((outcome.into(), count.parse().ok()?)));
            Some((pmu, counts.collect()))
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_take_their_names_from_the_header() {
        let statistics = parse_statistics("pmu  delivered  late\nibs_op  7  2\n");
        assert_eq!(
            statistics["ibs_op"],
            [("delivered".into(), 7), ("late".into(), 2)].into()
        );
    }

    #[test]
    fn a_dash_owns_nothing() {
        let rows = parse_registers("first last group owner\n0x1 0x2 lbr -\n0x3 0x3 lbr other\n");
        let owners: Vec<_> = rows.iter().map(|row| row.owner.as_deref()).collect();
        assert_eq!(owners, [None, Some("other")]);
    }
}
