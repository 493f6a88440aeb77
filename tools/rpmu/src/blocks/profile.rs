// SPDX-License-Identifier: GPL-2.0

//! Adds up the stacks. Its size follows the code that ran, and not the number of samples.

use super::{
    columns::{Columns, Sampler},
    cost::Fit,
    paths::Paths,
    rate::Rate,
};
use crate::{
    binaries::{
        binary::Binary,
        code::Shape,
        search::Search,
        spaces::{Mapping, Spaces},
    },
    recording::{
        event::Meaning,
        stack::{Entry, Stack, SATURATED},
        stream::Record,
    },
};
use foldhash::HashMap;

/// Two entries that are further apart than this did not follow one another.
const LONGEST_BLOCK: u64 = 16 << 10;
/// The event that took a sample is in one of so many of its newest entries.
const SKID: usize = 4;
// For code that cannot be read.
const BYTES_TO_AN_INSTRUCTION: u64 = 4;
const BYTES_TO_A_BRANCH: u64 = 32;

pub struct Block {
    pub binary: u32,
    /// Its first instruction and its last, at the addresses that its binary gives them.
    pub start: u64,
    pub end: u64,
    /// The place of its sampler, or 0 if they are merged.
    pub sampler: usize,
    pub shape: Option<Shape>,
    /// The estimate for the whole recording.
    pub runs: f64,
    pub rates: Box<[Rate]>,
    /// Of its last branch, by the flag.
    pub flagged: Rate,
    /// The weighted sums of its cycles, and of the runs that have them.
    timed: (f64, f64),
    /// The causes are the columns, and then a misprediction of the branch that led here.
    fit: Fit,
}

impl Block {
    pub fn cycles(&self) -> Option<f64> {
        (self.timed.1 > 0.0).then(|| self.timed.0 / self.timed.1)
    }

    pub fn total(&self, column: usize) -> f64 {
        self.runs * self.rates[column].mean()
    }

    /// The cycles that each event adds to it, and then what a misprediction before it does.
    pub fn own_costs(&self) -> Vec<Option<f64>> {
        self.fit.solve(self.rates.len() + 1)
    }

    /// The most that one run can have of an event, if its code says.
    pub fn most_of(&self, meaning: Meaning) -> Option<u32> {
        let shape = self.shape.as_ref();
        match meaning {
            Meaning::TakenBranches | Meaning::TakenMispredictions => Some(1),
            Meaning::Branches | Meaning::Mispredictions => shape.map(Shape::branches),
            Meaning::Instructions => shape.map(|shape| shape.instructions),
            // Fetching it can miss too, so a saturated count is never exact.
            Meaning::OfInstructions => {
                shape.map(|shape| (shape.accesses + shape.branches()).max(u32::from(SATURATED) + 1))
            }
            Meaning::Cycles | Meaning::Unknown => None,
        }
    }

    /// How far the run that ends with `entry` brought the next sample, if that can be known.
    fn advance(&self, sampler: &Sampler, entry: &Entry) -> f64 {
        let logged = sampler.own_place.map(|place| entry.count(place).into());
        let bytes = self.end.saturating_sub(self.start);
        let known = self.most_of(sampler.meaning).map(u64::from);
        let advance = match sampler.meaning {
            Meaning::TakenBranches => 1,
            Meaning::Branches => known.or(logged).unwrap_or(1 + bytes / BYTES_TO_A_BRANCH),
            Meaning::Instructions => known.unwrap_or(1 + bytes / BYTES_TO_AN_INSTRUCTION),
            Meaning::Cycles => entry.cycles().into(),
            _ => logged.unwrap_or(0),
        };
        advance as f64
    }
}

/// How often one block followed another, and how often by a mispredicted branch.
#[derive(Clone, Copy, Default)]
pub struct Edge {
    pub runs: f64,
    pub mispredicted: f64,
}

#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub lost: u64,
    pub throttled: u64,
    pub damaged: u64,
    /// Runs at an address that no mapping explains, and all that were seen.
    pub unmapped: u64,
    pub seen: u64,
}

#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub by_pmu: bool,
    pub paths: bool,
}

pub struct Profile {
    pub columns: Columns,
    pub blocks: Vec<Block>,
    /// By the numbers of the two blocks.
    pub edges: HashMap<(u32, u32), Edge>,
    pub paths: Paths,
    pub samples: u64,
    pub faults: Faults,
    pub settings: Settings,
    spaces: Spaces,
    /// By sampler, binary and offsets.
    numbers: HashMap<(u16, u32, u64, u64), u32>,
    // These are kept only to spare allocations.
    runs: Vec<(Option<u32>, Entry)>,
    counts: Vec<(usize, u8)>,
    terms: Vec<(usize, f64)>,
}

impl Profile {
    pub fn new(columns: Columns, search: Search, settings: Settings) -> Self {
        Self {
            columns,
            blocks: Vec::new(),
            edges: HashMap::default(),
            paths: Paths::default(),
            samples: 0,
            faults: Faults::default(),
            settings,
            spaces: Spaces::new(search),
            numbers: HashMap::default(),
            runs: Vec::new(),
            counts: Vec::new(),
            terms: Vec::new(),
        }
    }

    pub fn binary(&self, number: u32) -> &Binary {
        &self.spaces.binaries[number as usize]
    }

    pub fn take(&mut self, record: Record<'_>) {
        match record {
            Record::Sample(event, body) => self.take_sample(event, body),
            Record::Map(map) => self.spaces.map(map),
            Record::BuildId(path, id) => self.spaces.learn_build_id(path, id),
            Record::Fork { child, parent } => self.spaces.fork(child, parent),
            Record::Exec(pid) => self.spaces.forget(pid),
            Record::Exit(pid) => self.spaces.exit(pid),
            Record::Lost(count) => self.faults.lost = self.faults.lost.saturating_add(count),
            Record::Throttle => self.faults.throttled += 1,
            Record::Damaged => self.faults.damaged += 1,
        }
    }

    fn take_sample(&mut self, event: usize, body: &[u8]) {
        let Some(place) = self
            .columns
            .samplers
            .iter()
            .position(|sampler| sampler.number == event)
        else {
            return;
        };
        let sampler = &self.columns.samplers[place];
        let Some(stack) = Stack::parse(body, &sampler.event, !sampler.logged.is_empty()) else {
            return self.faults.damaged += 1;
        };
        self.samples += 1;
        self.find_runs(&stack, place);

        // The stack is a window on the period, which its runs stand for in proportion.
        let sampler = &self.columns.samplers[place];
        let advance = |(number, entry): &(Option<u32>, Entry)| {
            Some(self.blocks[(*number)? as usize].advance(sampler, entry))
        };
        let window: f64 = self.runs.iter().filter_map(advance).sum();
        let (weight, seen) = (stack.period as f64, self.runs.len());
        let stands_for = weight / if window > 0.0 { window } else { seen as f64 };
        let unbiased = seen.saturating_sub(if sampler.meaning > Meaning::Cycles {
            SKID
        } else {
            0
        });
        for index in 0..unbiased {
            self.observe(
                index,
                place,
                weight,
                stands_for * seen as f64 / unbiased as f64,
            );
        }
        for number in self.runs.iter().filter_map(|(number, _)| *number) {
            let block = &mut self.blocks[number as usize];
            block
                .rates
                .iter_mut()
                .chain([&mut block.flagged])
                .for_each(|rate| rate.end_sample(weight));
        }
        self.paths.end_sample(weight);
    }

    /// Finds the block that each entry ends. The oldest has none, since its start is not known.
    fn find_runs(&mut self, stack: &Stack<'_>, sampler: usize) {
        let sampler = if self.settings.by_pmu { sampler } else { 0 };
        let (mut mapping, mut start) = (Mapping::default(), None);
        self.runs.clear();
        for entry in stack.entries() {
            let start = start.replace(entry.to).filter(|&start| {
                entry
                    .from
                    .checked_sub(start)
                    .is_some_and(|bytes| bytes < LONGEST_BLOCK)
            });
            let number = start.and_then(|start| {
                if mapping.offset_of(start).is_none() {
                    mapping = self.spaces.find(stack.pid, start).unwrap_or_default();
                }
                let offsets = mapping.offset_of(start).zip(mapping.offset_of(entry.from));
                self.faults.seen += 1;
                self.faults.unmapped += u64::from(offsets.is_none());
                offsets.map(|offsets| self.block_at(sampler, mapping.binary, offsets))
            });
            self.runs.push((number, entry));
        }
    }

    fn block_at(&mut self, sampler: usize, binary: u32, (start, end): (u64, u64)) -> u32 {
        *self
            .numbers
            .entry((sampler as u16, binary, start, end))
            .or_insert_with(|| {
                let (file, columns) = (
                    &self.spaces.binaries[binary as usize],
                    self.columns.all.len(),
                );
                let address = file.address_of(start);
                let (start, end) = (address, address.saturating_add(end.wrapping_sub(start)));
                self.blocks.push(Block {
                    binary,
                    start,
                    end,
                    sampler,
                    shape: file
                        .instructions(start..=end)
                        .and_then(|code| Shape::of(&code, end)),
                    runs: 0.0,
                    rates: vec![Rate::default(); columns].into(),
                    flagged: Rate::default(),
                    timed: (0.0, 0.0),
                    fit: Fit::new(columns + 1),
                });
                self.blocks.len() as u32 - 1
            })
    }

    fn observe(&mut self, index: usize, sampler: usize, weight: f64, stands_for: f64) {
        let (Some(number), entry) = self.runs[index] else {
            return;
        };
        let ((previous, way_in), columns) = (self.runs[index - 1], self.columns.all.len());
        let logged = self.columns.samplers[sampler].logged.iter().enumerate();
        self.counts.clear();
        self.counts
            .extend(logged.map(|(place, &column)| (column, entry.count(place))));
        self.counts.extend(
            self.columns
                .flagged
                .map(|column| (column, entry.is_mispredicted().into())),
        );

        let block = &mut self.blocks[number as usize];
        block.runs += stands_for;
        block.flagged.observe(entry.is_mispredicted().into());
        self.counts
            .iter()
            .for_each(|&(column, count)| block.rates[column].observe(count));
        let cycles = f64::from(entry.cycles());
        if cycles > 0.0 {
            block.timed = (block.timed.0 + weight * cycles, block.timed.1 + weight);
            let causes = self
                .counts
                .iter()
                .copied()
                .chain([(columns, way_in.is_mispredicted().into())]);
            self.terms.clear();
            self.terms
                .extend([Fit::CONSTANT, Fit::term(columns + 1, cycles)]);
            self.terms.extend(
                causes
                    .filter(|&(_, count)| count > 0)
                    .map(|(cause, count)| Fit::term(cause, count.into())),
            );
            block.fit.add(&self.terms);
        }
        if let Some(previous) = previous {
            let edge = self.edges.entry((previous, number)).or_default();
            edge.runs += stands_for;
            edge.mispredicted += stands_for * f64::from(u8::from(way_in.is_mispredicted()));
        }
        if self.settings.paths {
            let before = self.runs[..index]
                .iter()
                .rev()
                .map_while(|(number, _)| *number);
            let branches = before
                .map(|number| &self.blocks[number as usize])
                .map(|block| (block.binary, block.end));
            self.paths
                .observe(number as usize, branches, columns, &self.counts);
        }
    }

    /// The cycles that each event costs in each block, where the runs can tell.
    ///
    /// A mispredicted branch may retire on time, and hold up the next block instead. That is put
    /// down to the branch too.
    pub fn costs(&self) -> Vec<Vec<Option<f64>>> {
        let mut costs: Vec<_> = self.blocks.iter().map(Block::own_costs).collect();
        let mut delays = vec![(0.0, 0.0); costs.len()];
        for (&(from, to), edge) in &self.edges {
            if let Some(&Some(delay)) = costs[to as usize].last() {
                let (sum, weight) = &mut delays[from as usize];
                (*sum, *weight) = (
                    *sum + edge.mispredicted * delay,
                    *weight + edge.mispredicted,
                );
            }
        }
        for ((block, costs), (sum, weight)) in self.blocks.iter().zip(&mut costs).zip(delays) {
            costs.pop();
            for ((cost, rate), column) in costs.iter_mut().zip(&block.rates).zip(&self.columns.all)
            {
                if matches!(
                    column.meaning,
                    Meaning::Mispredictions | Meaning::TakenMispredictions
                ) && weight > 0.0
                {
                    *cost = cost.map(|cost| {
                        cost + sum / weight * (block.flagged.mean() / rate.mean()).min(1.0)
                    });
                }
            }
        }
        costs
    }
}
