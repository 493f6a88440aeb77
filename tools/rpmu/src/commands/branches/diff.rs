// SPDX-License-Identifier: GPL-2.0

//! Compares two recordings by function and line. Addresses do not survive a change to the program.

use super::{report::Estimate, view::View};
use crate::{
    blocks::rate::{noise, Rate},
    format::units::count,
};
use anyhow::{ensure, Result};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

/// A smaller change of a rate is not marked, however sure it is.
const LEAST_CHANGE: f64 = 0.05;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Up,
    Down,
    New,
    Gone,
}

#[derive(Clone, Copy, Serialize)]
struct Side {
    runs: f64,
    total: f64,
    #[serde(flatten)]
    estimate: Estimate,
}

#[derive(Serialize)]
struct Row {
    dso: String,
    symbol: String,
    /// Missing for the whole function.
    source: Option<String>,
    event: String,
    before: Option<Side>,
    after: Option<Side>,
    /// Missing if it is within the noise.
    change: Option<Change>,
}

#[derive(Serialize)]
pub struct Comparison {
    samples: [u64; 2],
    changes: usize,
    warnings: Vec<String>,
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Default)]
struct Sum {
    runs: f64,
    total: f64,
    rate: Rate,
}

/// A binary's name, a function, a line and an event.
type Key = (String, String, Option<String>, String);

/// A block belongs to the line of its last instruction.
fn sums(view: &View<'_>, events: &[&str]) -> BTreeMap<Key, Sum> {
    let mut sums = BTreeMap::<Key, Sum>::new();
    for function in view.functions() {
        let (dso, title) = (function.binary.name(), function.symbol.title());
        for block in function
            .blocks
            .iter()
            .map(|&number| &view.profile.blocks[number])
        {
            for source in function
                .binary
                .source(block.end)
                .map(Some)
                .into_iter()
                .chain([None])
            {
                for (place, column) in view
                    .columns()
                    .filter(|(_, column)| events.contains(&&*column.name))
                {
                    let sum = sums
                        .entry((
                            dso.clone(),
                            title.clone(),
                            source.clone(),
                            column.name.clone(),
                        ))
                        .or_default();
                    *sum = Sum {
                        runs: sum.runs + block.runs,
                        total: sum.total + block.total(place),
                        rate: sum.rate + block.rates[place],
                    };
                }
            }
        }
    }
    sums
}

/// The name of each binary that only one of the recordings has.
fn unmatched(own: &BTreeMap<Key, Sum>, other: &BTreeMap<Key, Sum>) -> Vec<String> {
    let mut names: Vec<_> = own.keys().map(|key| &key.0).collect();
    names.dedup();
    names
        .into_iter()
        .filter(|name| other.keys().all(|key| key.0 != **name))
        .cloned()
        .collect()
}

pub fn compare(before: &View<'_>, after: &View<'_>, top: usize) -> Result<Comparison> {
    let is_in_both = |name: &&str| after.columns().any(|(_, column)| column.name == *name);
    let events: Vec<_> = before
        .columns()
        .map(|(_, column)| &*column.name)
        .filter(is_in_both)
        .collect();
    ensure!(
        !events.is_empty(),
        "the two recordings have no event in common"
    );
    let (mut old, new) = (sums(before, &events), sums(after, &events));
    // Two builds of a program are often kept under two names.
    if let ([was], [is]) = (&*unmatched(&old, &new), &*unmatched(&new, &old)) {
        let rename = |(mut key, sum): (Key, Sum)| {
            if key.0 == *was {
                key.0.clone_from(is);
            }
            (key, sum)
        };
        old = old.into_iter().map(rename).collect();
    }
    let mut pairs = BTreeMap::<Key, [Sum; 2]>::new();
    for (side, sums) in [old, new].into_iter().enumerate() {
        sums.into_iter()
            .for_each(|(key, sum)| pairs.entry(key).or_default()[side] = sum);
    }
    pairs.retain(|_, sums| sums.iter().any(|sum| sum.total > 0.0));

    let (samples, comparisons) = (
        [before, after].map(|view| view.profile.samples),
        pairs.len(),
    );
    let row = |((dso, symbol, source, event), sums): (Key, [Sum; 2])| {
        let [before, after] = sums.map(|sum| {
            Some(Side {
                runs: sum.runs.round(),
                total: sum.total.round(),
                estimate: Estimate::of(&sum.rate, None)?,
            })
        });
        Row {
            dso,
            symbol,
            source,
            event,
            before,
            after,
            change: judge(sums.map(|sum| sum.rate), samples, comparisons),
        }
    };
    let mut rows: Vec<_> = pairs.into_iter().map(row).collect();
    let rank = |row: &Row| {
        let [before, after] =
            [row.before, row.after].map(|side| side.map_or(0.0, |side| side.total));
        (
            row.change.is_none(),
            events.iter().position(|event| *event == row.event),
            Reverse(
                row.change
                    .map_or(after.max(before), |_| (after - before).abs()) as u64,
            ),
        )
    };
    rows.sort_by_key(rank);
    let changes = rows.iter().filter(|row| row.change.is_some()).count();
    rows.truncate(top);
    Ok(Comparison {
        samples,
        changes,
        warnings: [before.notes, after.notes].concat(),
        rows,
    })
}

fn judge([before, after]: [Rate; 2], samples: [u64; 2], comparisons: usize) -> Option<Change> {
    // Code is missing from one only if that should have had it in many samples.
    let is_missed = |rate: Rate, own: u64, other: u64| {
        let expected = rate.samples_seen().min(rate.mean() * rate.runs_seen())
            * (other as f64 / own as f64).min(1.0);
        expected > noise(2.0 * expected, comparisons)
    };
    match (before.is_known(), after.is_known()) {
        (true, false) => is_missed(before, samples[0], samples[1]).then_some(Change::Gone),
        (false, true) => is_missed(after, samples[1], samples[0]).then_some(Change::New),
        _ => before
            .differs_from(&after, comparisons, LEAST_CHANGE)
            .then(|| {
                if after.mean() > before.mean() {
                    Change::Up
                } else {
                    Change::Down
                }
            }),
    }
}

pub fn lines(comparison: &Comparison) -> Vec<String> {
    let Comparison {
        samples: [before, after],
        changes,
        rows,
        ..
    } = comparison;
    let width = rows.iter().map(|row| row.event.len()).max().unwrap_or(0);
    let line = |[change, event, old_rate, new_rate, old_total, new_total, place]: [&str; 7]| {
        format!("{change:4}  {event:width$}  {old_rate:>9} {new_rate:>9}  {old_total:>7} {new_total:>7}  {place}")
    };
    let mut lines = vec![
        format!("{changes} rates changed by more than the noise, from {before} samples to {after}. Rates are for one run of a block."),
        String::new(),
        line(["", "", "rate A", "rate B", "total A", "total B", ""]),
    ];
    for row in rows {
        let sides = [row.before, row.after];
        let rates = sides.map(|side| side.map_or("-".into(), |side| side.estimate.rate_text()));
        let totals = sides.map(|side| side.map_or("-".into(), |side| count(side.total)));
        let change = row
            .change
            .map_or(String::new(), |change| format!("{change:?}").to_lowercase());
        let place = format!(
            "{}  {}  {}",
            row.symbol,
            row.source.as_deref().unwrap_or("(all)"),
            row.dso
        );
        lines.push(line([
            &change, &row.event, &rates[0], &rates[1], &totals[0], &totals[1], &place,
        ]));
    }
    lines
}
