// SPDX-License-Identifier: GPL-2.0

//! A block's rates, by the taken branches that led to it.

use super::rate::Rate;
use foldhash::HashMap;

/// How many branches back a path goes.
pub const DEPTH: usize = 4;
const MOST_PATHS: usize = 250_000;
/// A path matters if its rate differs by this share from that of the other ways there.
const LEAST_DIFFERENCE: f64 = 0.2;

/// A binary, and an address in it.
pub type Branch = (u32, u64);

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Parent {
    Block(usize),
    Path(usize),
}

/// Its parent's runs that came by one more branch.
struct Path {
    branch: Branch,
    rates: Box<[Rate]>,
    children: Vec<usize>,
}

#[derive(Default)]
pub struct Paths {
    all: Vec<Path>,
    numbers: HashMap<(Parent, Branch), usize>,
    roots: HashMap<usize, Vec<usize>>,
    touched: Vec<usize>,
}

impl Paths {
    pub fn is_full(&self) -> bool {
        self.all.len() >= MOST_PATHS
    }

    /// Counts a run of `block` that came by `branches`, the latest first.
    pub fn observe(
        &mut self,
        block: usize,
        branches: impl Iterator<Item = Branch>,
        columns: usize,
        counts: &[(usize, u8)],
    ) {
        let mut parent = Parent::Block(block);
        for branch in branches.take(DEPTH) {
            let known = self.numbers.get(&(parent, branch)).copied();
            let Some(number) = known.or_else(|| self.add(parent, branch, columns)) else {
                return;
            };
            counts
                .iter()
                .for_each(|&(column, count)| self.all[number].rates[column].observe(count));
            self.touched.push(number);
            parent = Parent::Path(number);
        }
    }

    fn add(&mut self, parent: Parent, branch: Branch, columns: usize) -> Option<usize> {
        let number = (!self.is_full()).then_some(self.all.len())?;
        self.all.push(Path {
            branch,
            rates: vec![Rate::default(); columns].into(),
            children: Vec::new(),
        });
        self.numbers.insert((parent, branch), number);
        match parent {
            Parent::Block(block) => self.roots.entry(block).or_default().push(number),
            Parent::Path(path) => self.all[path].children.push(number),
        }
        Some(number)
    }

    pub fn end_sample(&mut self, weight: f64) {
        for number in self.touched.drain(..) {
            self.all[number]
                .rates
                .iter_mut()
                .for_each(|rate| rate.end_sample(weight));
        }
    }

    /// The paths to `block` on which the rate in `column` differs, each with the latest branch first.
    pub fn telling(&self, block: usize, column: usize) -> Vec<(Vec<Branch>, Rate)> {
        let mut waiting = vec![(
            Vec::new(),
            self.roots.get(&block).map_or(&[][..], |roots| roots),
        )];
        let mut candidates = Vec::new();
        while let Some((branches, siblings)) = waiting.pop() {
            let paths = || siblings.iter().map(|&number| &self.all[number]);
            let all = paths().fold(Rate::default(), |all, path| all + path.rates[column]);
            for path in paths() {
                let (branches, rate) =
                    ([&branches[..], &[path.branch]].concat(), path.rates[column]);
                candidates
                    .extend((siblings.len() > 1).then(|| (branches.clone(), rate, all - rate)));
                waiting.push((branches, &path.children));
            }
        }
        let comparisons = candidates.len();
        candidates
            .retain(|(_, rate, others)| rate.differs_from(others, comparisons, LEAST_DIFFERENCE));
        candidates
            .into_iter()
            .map(|(branches, rate, _)| (branches, rate))
            .collect()
    }
}
