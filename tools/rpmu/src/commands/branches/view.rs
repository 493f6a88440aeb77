// SPDX-License-Identifier: GPL-2.0

//! A profile, as the user has asked to see it.

use super::{load::Loaded, options::Options};
use crate::{
    binaries::{binary::Binary, symbols::Symbol},
    blocks::{
        blame::Blame,
        columns::{Column, Columns},
        profile::{Block, Profile},
    },
    format::text::printable,
    sampling::names::Name,
};
use anyhow::{Context, Result};
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Total,
    Runs,
    Cycles,
    Rate,
    Cost,
}

const KEYS: [(&str, Key); 4] = [
    ("runs", Key::Runs),
    ("cycles", Key::Cycles),
    ("rate", Key::Rate),
    ("cost", Key::Cost),
];

pub struct Choice {
    /// The columns to show. The ranking is by the first.
    shown: Vec<usize>,
    key: Key,
}

impl Choice {
    pub fn of(columns: &Columns, options: &Options, is_live: bool) -> Result<Self> {
        let names: Vec<_> = columns.all.iter().map(|column| &*column.name).collect();
        let find = |name: &Name| {
            columns.find(&name.event).with_context(|| {
                format!(
                    "'{}' is not logged: the events are {}",
                    name.event,
                    names.join(", ")
                )
            })
        };
        let mut shown: Vec<_> = [columns.main()].into_iter().chain(0..names.len()).collect();
        if !is_live && !options.events.is_empty() {
            shown = Name::parse_lists(&options.events)?
                .iter()
                .map(find)
                .collect::<Result<_>>()?;
        }
        let sort = options.sort.as_deref().map(str::trim);
        let key = KEYS
            .into_iter()
            .find(|(name, _)| sort.is_some_and(|sort| sort.eq_ignore_ascii_case(name)));
        if let (Some(sort), None) = (sort, key) {
            shown.insert(
                0,
                find(&Name::parse(sort))
                    .context("--sort takes runs, cycles, rate, cost or an event")?,
            );
        }
        let is_first = |&(place, column): &(usize, &usize)| !shown[..place].contains(column);
        let shown = shown
            .iter()
            .enumerate()
            .filter(is_first)
            .map(|(_, &column)| column)
            .collect();
        Ok(Self {
            shown,
            key: key.map_or(Key::Total, |(_, key)| key),
        })
    }
}

pub struct Function<'a> {
    pub binary: &'a Binary,
    pub symbol: &'a Symbol,
    /// The numbers of its blocks, in the order of the ranking.
    pub blocks: Vec<usize>,
}

pub struct View<'a> {
    pub profile: &'a Profile,
    pub notes: &'a [String],
    pub shown: &'a [usize],
    /// The numbers of the blocks.
    pub ranking: Vec<usize>,
    /// What the ranking is by.
    pub order: String,
    /// By block and column.
    pub costs: Vec<Vec<Option<f64>>>,
    pub blame: Blame,
}

impl<'a> View<'a> {
    pub fn of(loaded: &'a Loaded) -> Self {
        let (profile, Choice { shown, key }) = (&loaded.profile, &loaded.choice);
        let (costs, main) = (profile.costs(), shown[0]);
        let rank = |number: usize| {
            let block = &profile.blocks[number];
            match key {
                Key::Total => block.total(main),
                Key::Runs => block.runs,
                Key::Cycles => block.runs * block.cycles().unwrap_or(0.0),
                // So that a block with one unlucky run does not lead.
                Key::Rate if block.rates[main].is_known() => *block.rates[main].interval().start(),
                Key::Rate => 0.0,
                Key::Cost => block.total(main) * costs[number][main].unwrap_or(0.0),
            }
        };
        let mut ranking: Vec<_> = (0..profile.blocks.len())
            .filter(|&number| profile.blocks[number].runs > 0.0)
            .collect();
        let runs = |number: usize| profile.blocks[number].runs;
        ranking.sort_by(|&a, &b| {
            rank(b)
                .total_cmp(&rank(a))
                .then(runs(b).total_cmp(&runs(a)))
        });
        let event = &profile.columns.all[main].name;
        let order = match key {
            Key::Total => event.clone(),
            Key::Runs => "runs".into(),
            Key::Cycles => "cycles in all".into(),
            Key::Rate => format!("the rate of {event}"),
            Key::Cost => format!("the cycles that {event} cost"),
        };
        Self {
            profile,
            notes: &loaded.notes,
            shown,
            ranking,
            order,
            costs,
            blame: Blame::of(profile),
        }
    }

    pub fn blocks(&self) -> impl Iterator<Item = (usize, &'a Block)> + '_ {
        self.ranking
            .iter()
            .map(|&number| (number, &self.profile.blocks[number]))
    }

    pub fn columns(&self) -> impl Iterator<Item = (usize, &'a Column)> + '_ {
        self.shown
            .iter()
            .map(|&column| (column, &self.profile.columns.all[column]))
    }

    /// The name of the block's PMU, if they are kept apart.
    pub fn pmu_of(&self, block: &Block) -> Option<String> {
        self.profile
            .settings
            .by_pmu
            .then(|| printable(self.profile.columns.samplers[block.sampler].pmu.as_bytes()))
    }

    /// In the order of their first blocks in the ranking.
    pub fn functions(&self) -> Vec<Function<'a>> {
        let (mut functions, mut places) = (Vec::new(), BTreeMap::new());
        for (number, block) in self.blocks() {
            let binary = self.profile.binary(block.binary);
            let Some(symbol) = binary.symbol_at(block.end) else {
                continue;
            };
            let place = *places
                .entry((block.binary, symbol.addresses.start))
                .or_insert(functions.len());
            if place == functions.len() {
                functions.push(Function {
                    binary,
                    symbol,
                    blocks: Vec::new(),
                });
            }
            functions[place].blocks.push(number);
        }
        functions
    }
}
