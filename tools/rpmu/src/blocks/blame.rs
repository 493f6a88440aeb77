// SPDX-License-Identifier: GPL-2.0

//! Finds the branches that are mispredicted.
//!
//! A taken branch has a flag. What a block counts beyond that belongs to the branches that it ran
//! past. Those lie in several blocks, so each one's chance is fitted to all of them, by expectation
//! and maximization. Where the blocks cannot tell two apart, the less predictable gets the more.

use super::profile::{Block, Profile};
use foldhash::HashMap;

const ROUNDS: usize = 40;
/// The first guess for a branch that was never seen taken.
const LEAST_GUESS: f64 = 1e-4;

#[derive(Clone, Copy, Default)]
struct Branch {
    taken: f64,
    untaken: f64,
    /// That it is mispredicted when it is not taken.
    chance: f64,
    /// What the last round put down to it.
    misses: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Culprit {
    pub address: u64,
    pub is_taken: bool,
    /// For each run of the block.
    pub rate: f64,
    /// Whether the rate is fitted, because it shares the block with other suspects.
    pub is_inferred: bool,
}

pub struct Blame {
    /// By sampler, binary and address.
    branches: HashMap<(usize, u32, u64), Branch>,
    column: Option<usize>,
}

fn untaken(block: &Block) -> impl Iterator<Item = (usize, u32, u64)> + '_ {
    let addresses = block.shape.iter().flat_map(|shape| &shape.untaken);
    addresses.map(|&address| (block.sampler, block.binary, address))
}

impl Blame {
    pub fn of(profile: &Profile) -> Self {
        let mut blame = Self {
            branches: HashMap::default(),
            column: profile.columns.mispredictions(),
        };
        for block in &profile.blocks {
            blame
                .branches
                .entry((block.sampler, block.binary, block.end))
                .or_default()
                .taken += block.runs;
            untaken(block)
                .for_each(|key| blame.branches.entry(key).or_default().untaken += block.runs);
        }
        for branch in blame.branches.values_mut() {
            branch.chance = (branch.taken / (branch.taken + branch.untaken)).max(LEAST_GUESS);
        }
        let unexplained: Vec<_> = profile
            .blocks
            .iter()
            .filter(|block| blame.unflagged(block) > 0.0)
            .collect();
        for _ in 0..ROUNDS {
            for block in &unexplained {
                for (key, rate) in blame.shares(block) {
                    blame.branches.entry(key).or_default().misses += rate * block.runs;
                }
            }
            for branch in blame
                .branches
                .values_mut()
                .filter(|branch| branch.untaken > 0.0)
            {
                branch.chance = std::mem::take(&mut branch.misses) / branch.untaken;
            }
        }
        blame
    }

    /// The mispredictions in a run of `block` that its last branch does not account for.
    pub fn unflagged(&self, block: &Block) -> f64 {
        let all = self.column.map_or(0.0, |column| block.rates[column].mean());
        // Two equal means can differ by their rounding.
        Some(all - block.flagged.mean())
            .filter(|&rest| rest > 1e-9 * all)
            .unwrap_or(0.0)
    }

    fn shares(&self, block: &Block) -> Vec<((usize, u32, u64), f64)> {
        let all: f64 = untaken(block).map(|key| self.branches[&key].chance).sum();
        let share = |key| {
            (
                key,
                self.unflagged(block) * self.branches[&key].chance / all,
            )
        };
        untaken(block).filter(|_| all > 0.0).map(share).collect()
    }

    /// The worst first.
    pub fn culprits(&self, block: &Block) -> Vec<Culprit> {
        let is_inferred = untaken(block).count() > 1;
        let passed = self
            .shares(block)
            .into_iter()
            .map(|((_, _, address), rate)| Culprit {
                address,
                is_taken: false,
                rate,
                is_inferred,
            });
        let last = Culprit {
            address: block.end,
            is_taken: true,
            rate: block.flagged.mean(),
            is_inferred: false,
        };
        let mut culprits: Vec<_> = passed
            .chain([last])
            .filter(|culprit| culprit.rate > 0.0)
            .collect();
        culprits.sort_by(|a, b| b.rate.total_cmp(&a.rate));
        culprits
    }
}
