// SPDX-License-Identifier: GPL-2.0

//! The ranking, with names for its addresses. This is the JSON, and the other forms are made from it.

use super::view::View;
use crate::{
    binaries::symbols::{demangle, Symbol},
    blocks::{columns::Column, profile::Block, rate::Rate},
    format::{progress::Progress, text::printable, units::figure},
    recording::stack::SATURATED,
};
use serde::Serialize;
use std::collections::BTreeMap;

/// A branch is named if it has this share of its block's mispredictions.
const LEAST_BLAME: f64 = 0.02;
const MOST_PATHS: usize = 6;

#[derive(Serialize)]
pub struct Report {
    pub samples: u64,
    /// The ranking is by the first, unless `order` says otherwise.
    pub events: Vec<String>,
    pub order: String,
    /// Over all the blocks, listed or not.
    pub totals: BTreeMap<String, f64>,
    pub blocks_seen: usize,
    pub warnings: Vec<String>,
    pub blocks: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub dso: String,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pmu: Option<String>,
    pub symbol: Option<String>,
    pub start: String,
    pub end: String,
    /// Of its last instruction, as `frames` are.
    pub source: Option<String>,
    pub start_source: Option<String>,
    pub frames: Vec<Frame>,
    pub runs: f64,
    pub runs_seen: f64,
    pub cycles: Option<f64>,
    pub events: BTreeMap<String, Figures>,
    pub culprits: Vec<Culprit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub paths: Option<Vec<Path>>,
}

#[derive(Serialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Copy, Serialize)]
pub struct Estimate {
    pub rate: f64,
    pub low: f64,
    /// Missing if nothing limits what the saturated counts hide.
    pub high: Option<f64>,
    pub saturated: f64,
    pub is_lower_bound: bool,
}

#[derive(Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub estimate: Estimate,
    pub total: f64,
    pub cost_cycles: Option<f64>,
}

#[derive(Serialize)]
pub struct Site {
    pub dso: String,
    pub symbol: Option<String>,
    pub address: String,
    pub source: Option<String>,
}

#[derive(Serialize)]
pub struct Culprit {
    /// Missing for branches that were not taken, in code that cannot be read.
    #[serde(flatten)]
    pub site: Option<Site>,
    pub taken: bool,
    pub inferred: bool,
    pub rate: f64,
    pub share: f64,
}

#[derive(Serialize)]
pub struct Path {
    /// The latest first.
    pub branches: Vec<Site>,
    pub event: String,
    pub share_of_runs: f64,
    #[serde(flatten)]
    pub estimate: Estimate,
}

impl Estimate {
    /// `most` is how many of the event one run can have.
    pub fn of(rate: &Rate, most: Option<u32>) -> Option<Self> {
        rate.is_known().then_some(())?;
        let hidden = most.map(|most| f64::from(most.saturating_sub(SATURATED.into())));
        let is_lower_bound = rate.saturated() > 0.0 && hidden != Some(0.0);
        let (low, high) = rate.interval().into_inner();
        let high = if is_lower_bound {
            hidden.map(|hidden| high + hidden * rate.saturated())
        } else {
            Some(high)
        };
        let most = most.map(f64::from).filter(|&most| most >= rate.mean());
        Some(Self {
            rate: rate.mean(),
            low,
            high: high.map(|high| high.min(most.unwrap_or(high))),
            saturated: rate.saturated(),
            is_lower_bound,
        })
    }

    pub fn rate_text(&self) -> String {
        format!(
            "{}{}",
            if self.is_lower_bound { ">=" } else { "" },
            figure(self.rate)
        )
    }

    pub fn interval_text(&self) -> String {
        format!(
            "({} {})",
            figure(self.low),
            self.high
                .map_or("or more".into(), |high| format!("to {}", figure(high)))
        )
    }

    pub fn saturation_text(&self) -> Option<String> {
        self.is_lower_bound
            .then(|| format!("{}% saturated", figure(100.0 * self.saturated)))
    }
}

impl Site {
    pub fn of(view: &View<'_>, binary: u32, address: u64) -> Self {
        let binary = view.profile.binary(binary);
        Self {
            dso: binary.name(),
            symbol: binary.symbol_at(address).map(Symbol::title),
            address: format!("{address:#x}"),
            source: binary.source(address),
        }
    }
}

impl Report {
    pub fn of(view: &View<'_>, top: usize) -> Self {
        let total = |column| {
            view.blocks()
                .map(|(_, block)| block.total(column))
                .sum::<f64>()
                .round()
        };
        let mut progress = Progress::new("finding names", Some(top.min(view.ranking.len()) as u64));
        let rows = view
            .blocks()
            .take(top)
            .map(|(number, block)| Row::of(view, number, block));
        Self {
            samples: view.profile.samples,
            events: view
                .columns()
                .map(|(_, column)| column.name.clone())
                .collect(),
            order: view.order.clone(),
            totals: view
                .columns()
                .map(|(number, column)| (column.name.clone(), total(number)))
                .collect(),
            blocks_seen: view.ranking.len(),
            warnings: view.notes.into(),
            blocks: rows.inspect(|_| progress.advance(1)).collect(),
        }
    }

    /// The share of all of `event` that `figures` have, in percent.
    pub fn percent(&self, event: &str, figures: &Figures) -> f64 {
        100.0 * figures.total / self.totals[event].max(1.0)
    }
}

impl Row {
    pub fn of(view: &View<'_>, number: usize, block: &Block) -> Self {
        let (binary, end) = (
            view.profile.binary(block.binary),
            Site::of(view, block.binary, block.end),
        );
        let events = view.columns().filter_map(|(place, column)| {
            let estimate = Estimate::of(&block.rates[place], block.most_of(column.meaning))?;
            Some((
                column.name.clone(),
                Figures {
                    estimate,
                    total: block.total(place).round(),
                    cost_cycles: view.costs[number][place],
                },
            ))
        });
        let frames = binary.frames(block.end).into_iter().map(|frame| Frame {
            function: frame.function.as_deref().map(demangle),
            file: printable(frame.file.as_bytes()),
            line: frame.line,
        });
        Self {
            dso: end.dso,
            path: printable(&binary.path),
            pmu: view.pmu_of(block),
            symbol: end.symbol,
            start: format!("{:#x}", block.start),
            end: end.address,
            source: end.source,
            start_source: binary.source(block.start),
            frames: frames.collect(),
            runs: block.runs.round(),
            runs_seen: block.flagged.runs_seen().round(),
            cycles: block.cycles(),
            events: events.collect(),
            culprits: culprits(view, block),
            paths: view
                .profile
                .settings
                .paths
                .then(|| paths(view, number, block)),
        }
    }
}

fn culprits(view: &View<'_>, block: &Block) -> Vec<Culprit> {
    let unflagged = view.blame.unflagged(block);
    let culprit = |site, taken, inferred, rate| Culprit {
        site,
        taken,
        inferred,
        rate,
        share: rate / (unflagged + block.flagged.mean()),
    };
    let named = view.blame.culprits(block).into_iter().map(|found| {
        culprit(
            Some(Site::of(view, block.binary, found.address)),
            found.is_taken,
            found.is_inferred,
            found.rate,
        )
    });
    let unnamed = block
        .shape
        .is_none()
        .then(|| culprit(None, false, false, unflagged));
    named
        .chain(unnamed)
        .filter(|culprit| culprit.share >= LEAST_BLAME)
        .collect()
}

fn paths(view: &View<'_>, number: usize, block: &Block) -> Vec<Path> {
    let of_column = |(place, column): (usize, &Column)| {
        let (whole, mut telling) = (
            block.rates[place],
            view.profile.paths.telling(number, place),
        );
        let effect = |rate: &Rate| rate.runs_seen() * (rate.mean() - whole.mean()).abs();
        telling.sort_by(|(_, a), (_, b)| effect(b).total_cmp(&effect(a)));
        let path = |(branches, rate): (Vec<(u32, u64)>, Rate)| {
            Some(Path {
                branches: branches
                    .into_iter()
                    .map(|(binary, address)| Site::of(view, binary, address))
                    .collect(),
                event: column.name.clone(),
                share_of_runs: rate.runs_seen() / whole.runs_seen(),
                estimate: Estimate::of(&rate, block.most_of(column.meaning))?,
            })
        };
        telling
            .into_iter()
            .take(MOST_PATHS)
            .filter_map(path)
            .collect::<Vec<_>>()
    };
    view.columns().flat_map(of_column).collect()
}
