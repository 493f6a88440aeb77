// SPDX-License-Identifier: GPL-2.0

//! What we know of 512 adjoining pages of a process. It takes under two bytes for each.

use super::mask::{Mask, PAGES};
use crate::{
    system::memory::{Key, HUGE_PAGE},
    tiering::moves::Obstacle,
};
use foldhash::HashMap;
use std::ops::Range;

/// A chunk is of 2 MiB, unless it is all one page of hugetlb's of this size.
pub const GIGANTIC_PAGE: u64 = 1 << 30;
/// How many loads of the usual latency each chunk is taken to have had, to steady its mean.
const PRESUMED_LOADS: f32 = 16.0;

/// By their first address.
pub type Chunks = HashMap<Key, Box<Chunk>>;

pub struct Chunk {
    pub bytes: u64,
    /// The samples of each page.
    pub counts: [u8; PAGES],
    pub has_samples: bool,
    /// The pages on each node.
    pub layers: Vec<(u16, Mask)>,
    /// The pages that continue a folio.
    pub tails: Mask,
    /// The pages that cannot change their tier.
    pub stuck: Vec<(Obstacle, Mask)>,
    /// The pages that it shares since a fork, and the process in whose chunk they count.
    pub twins: Option<Box<(i32, Mask)>>,
    /// The sum of its loads' latencies, each against the mean of its tier, and how many they were.
    slowness: (f32, f32),
    /// The node of most of its users, if there is one, and that node's lead.
    users: (u16, u8),
}

impl Chunk {
    pub fn new(bytes: u64) -> Box<Self> {
        Box::new(Self {
            bytes,
            counts: [0; PAGES],
            has_samples: false,
            layers: Vec::new(),
            tails: Mask::default(),
            stuck: Vec::new(),
            twins: None,
            slowness: (0.0, 0.0),
            users: (0, 0),
        })
    }

    /// The size of the chunks of a mapping whose pages are of `page_size`.
    pub fn size_for(page_size: u64) -> u64 {
        page_size.max(HUGE_PAGE)
    }

    pub fn page_size(&self) -> u64 {
        self.bytes / PAGES as u64
    }

    pub fn page_of(&self, address: u64) -> usize {
        ((address & (self.bytes - 1)) >> self.page_size().ilog2()) as usize
    }

    /// The pages of `addresses`, which begin within the chunk.
    pub fn pages_of(&self, addresses: Range<u64>) -> Range<usize> {
        let first = self.page_of(addresses.start);
        first
            ..PAGES
                .min(first + (addresses.end - addresses.start).div_ceil(self.page_size()) as usize)
    }

    pub fn node_of(&self, page: usize) -> Option<u16> {
        let layer = self.layers.iter().find(|(_, pages)| pages.has(page));
        layer.map(|(node, _)| *node)
    }

    /// Those of `pages` that do not count in another process.
    pub fn own(&self, pages: Mask) -> Mask {
        self.twins.as_ref().map_or(pages, |twins| pages - twins.1)
    }

    /// With no node, they are no longer in memory.
    pub fn place(&mut self, pages: Mask, node: Option<u16>) {
        self.layers
            .iter_mut()
            .for_each(|(_, layer)| *layer = *layer - pages);
        if let Some(node) = node {
            add(&mut self.layers, node, pages);
        }
        self.layers.retain(|(_, layer)| !layer.is_empty());
    }

    pub fn stick(&mut self, pages: Mask, obstacle: Obstacle) {
        self.stuck
            .iter_mut()
            .for_each(|(_, stuck)| *stuck = *stuck - pages);
        add(&mut self.stuck, obstacle, pages);
    }

    /// The pages of each folio among `pages`, with its samples.
    pub fn folios(&self, pages: Mask) -> impl Iterator<Item = (Range<usize>, u32)> + '_ {
        let tails = pages & self.tails;
        (pages - tails).iter().map(move |head| {
            let end = (head + 1..).find(|&page| !tails.has(page)).unwrap_or(PAGES);
            (head..end, self.samples(head..end))
        })
    }

    pub fn samples(&self, pages: Range<usize>) -> u32 {
        self.counts[pages]
            .iter()
            .map(|&count| u32::from(count))
            .sum()
    }

    /// `slowness` is the latency against the mean of its tier, if the sample has one.
    pub fn record(&mut self, page: usize, user: u16, slowness: Option<f32>) {
        self.counts[page] = self.counts[page].saturating_add(1);
        self.has_samples = true;
        if let Some(slowness) = slowness {
            self.slowness = (self.slowness.0 + slowness, self.slowness.1 + 1.0);
        }
        // Boyer and Moore's majority vote.
        self.users = match self.users {
            (_, 0) => (user, 1),
            (node, lead) if node == user => (node, lead.saturating_add(1)),
            (node, lead) => (node, lead - 1),
        };
    }

    /// What one of its misses costs, against the usual one.
    pub fn weight(&self) -> f32 {
        (self.slowness.0 + PRESUMED_LOADS) / (self.slowness.1 + PRESUMED_LOADS)
    }

    pub fn users_node(&self) -> u16 {
        self.users.0
    }

    /// Drops each sample with a chance of a half. Rounding instead would make the counts look more
    /// even than they are.
    pub fn cool(&mut self, random: &mut fastrand::Rng) {
        if !self.has_samples {
            return;
        }
        for count in self.counts.iter_mut().filter(|count| **count != 0) {
            *count = (0..*count).filter(|_| random.bool()).count() as u8;
        }
        self.slowness = (self.slowness.0 / 2.0, self.slowness.1 / 2.0);
    }

    pub fn forget_samples(&mut self) {
        (self.counts, self.has_samples, self.slowness) = ([0; PAGES], false, (0.0, 0.0));
    }
}

fn add<T: PartialEq>(sets: &mut Vec<(T, Mask)>, name: T, pages: Mask) {
    match sets.iter_mut().find(|(known, _)| *known == name) {
        Some((_, set)) => *set = *set | pages,
        None => {
            sets.reserve_exact(1);
            sets.push((name, pages));
        }
    }
}
