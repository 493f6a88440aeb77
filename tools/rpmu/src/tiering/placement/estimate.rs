// SPDX-License-Identifier: GPL-2.0

//! Estimates the heat of each page from few samples.
//!
//! A page's own count is mostly noise, and the mean of its neighbours hides a hot one among them. So
//! the estimate lies between the two, by how uneven the neighbours are known to be. That shows in how
//! often two samples fall on one page: more often than chance, and the heat is skewed. The same is
//! done once more for chunks within their district. This is empirical Bayes, with a gamma prior.
//!
//! Pages are compared only with those on the same node. Once the hot ones have left a slow node, the
//! rest look even, and one that has had a run of luck is not taken for hot. That would also hide
//! the hot ones that have had few samples yet, so [`super::robbins`] bounds each estimate.

use super::{
    chunk::{Chunk, Chunks},
    mask::Mask,
    robbins::Histogram,
    tiers::Tiers,
};
use crate::{
    system::memory::{Key, SMALL_PAGE},
    tiering::moves::Obstacle,
};
use std::collections::HashMap;

/// The chunks of a district have the same address above this bit.
const DISTRICT_SHIFT: u32 = 26;
/// A group's own evidence outweighs its tier's once it should have had so many coincidences.
const BORROWED_COINCIDENCES: f64 = 4.0;

/// The samples of a group of parts: the folios of a chunk, or the chunks of a district.
#[derive(Clone, Copy, Default)]
struct Group {
    parts: f64,
    pages: f64,
    samples: f64,
    /// The pairs of samples that fell on one part, each over that part's pages.
    pairs: f64,
}

/// Pairs of samples that fell on one part, and how many would have if the heat were even.
#[derive(Clone, Copy, Default)]
struct Coincidences {
    seen: f64,
    by_chance: f64,
}

/// Samples for each small page.
#[derive(Clone, Copy)]
struct Estimate {
    mean: f64,
    variance: f64,
}

impl Group {
    fn add(&mut self, pages: f64, samples: f64) {
        self.parts += 1.0;
        self.pages += pages;
        self.samples += samples;
        self.pairs += samples * (samples - 1.0) / pages;
    }

    fn coincidences(&self) -> Coincidences {
        if self.parts < 2.0 {
            return Coincidences::default();
        }
        Coincidences {
            seen: self.pairs * self.pages / self.parts,
            by_chance: self.samples * (self.samples - 1.0) / self.parts,
        }
    }

    fn mean(&self) -> Estimate {
        Estimate {
            mean: self.samples / self.pages,
            variance: (self.samples + 1.0) / self.pages.powi(2),
        }
    }

    /// The estimate for one of its parts, given that for the `whole`.
    fn part(&self, pages: f64, samples: f64, whole: Estimate, tier: Coincidences) -> Estimate {
        let own = self.coincidences();
        let usual = (tier.seen + 1.0) / (tier.by_chance + 1.0);
        let ratio =
            (own.seen + BORROWED_COINCIDENCES * usual) / (own.by_chance + BORROWED_COINCIDENCES);
        // The variance of the parts' true counts, over that of the noise.
        let signal = if self.parts < 2.0 {
            0.0
        } else {
            (ratio - 1.0).max(0.0) * whole.mean * pages
        };
        let trust = signal / (1.0 + signal);
        let mean = whole.mean + trust * (samples / pages - whole.mean);
        let variance =
            trust * (mean * pages + trust) / pages.powi(2) + (1.0 - trust) * whole.variance;
        Estimate { mean, variance }
    }
}

impl Coincidences {
    fn add(&mut self, group: &Group) {
        let more = group.coincidences();
        (self.seen, self.by_chance) = (self.seen + more.seen, self.by_chance + more.by_chance);
    }
}

/// Pages of one chunk that are alike in every way.
#[derive(Clone)]
pub struct Lot {
    pub chunk: Key,
    pub pages: Mask,
    pub bytes: u64,
    /// The size of each folio.
    pub unit: u64,
    pub node: u16,
    pub users_node: u16,
    pub stuck: Option<Obstacle>,
    /// Samples for each small page, weighted by their latency, and its standard error.
    pub heat: f64,
    pub error: f64,
    /// The most heat that its own samples allow, whatever its neighbours have.
    pub ceiling: f64,
}

/// A true count that `samples` are a standard deviation below.
fn ceiling(samples: f64) -> f64 {
    samples + (samples + 1.0).sqrt()
}

fn small_pages(chunk: &Chunk, pages: u64) -> f64 {
    (pages * (chunk.page_size() / SMALL_PAGE)) as f64
}

fn folios_of(chunk: &Chunk, pages: Mask) -> Group {
    let mut group = Group::default();
    if chunk.has_samples {
        for (folio, samples) in chunk.folios(pages) {
            group.add(small_pages(chunk, folio.len() as u64), samples.into());
        }
    } else {
        group.add(small_pages(chunk, pages.len()), 0.0);
    }
    group
}

/// Passes `take` all the pages that are in either tier.
pub fn for_each_lot(chunks: &Chunks, tiers: &Tiers, mut take: impl FnMut(Lot)) {
    let layers = || {
        let all = chunks.iter().flat_map(|(key, chunk)| {
            chunk
                .layers
                .iter()
                .map(move |&(node, pages)| (key, chunk, node, chunk.own(pages)))
        });
        all.filter(|(_, _, node, pages)| !tiers.across_from(*node).is_empty() && !pages.is_empty())
    };
    let district = |key: &Key, node: u16| (key.pid, key.address >> DISTRICT_SHIFT, node);
    let tier = |node| usize::from(tiers.is_fast(node));

    let mut districts = HashMap::<_, Group>::new();
    let [mut of_folios, mut of_chunks] = [[Coincidences::default(); 2]; 2];
    for (key, chunk, node, pages) in layers() {
        let folios = folios_of(chunk, pages);
        of_folios[tier(node)].add(&folios);
        if folios.parts > 0.0 {
            districts
                .entry(district(key, node))
                .or_default()
                .add(folios.pages, folios.samples);
        }
    }
    districts
        .iter()
        .for_each(|(&(_, _, node), chunks)| of_chunks[tier(node)].add(chunks));

    let mut histograms = HashMap::<_, Histogram>::new();
    for (key, chunk) in chunks {
        histograms
            .entry(district(key, 0))
            .or_default()
            .add(&Histogram::of(chunk));
    }

    for (key, chunk, node, pages) in layers() {
        let (around, here) = (histograms[&district(key, 0)], Histogram::of(chunk));
        let (folios, Some(district)) =
            (folios_of(chunk, pages), districts.get(&district(key, node)))
        else {
            continue;
        };
        let whole = district.part(
            folios.pages,
            folios.samples,
            district.mean(),
            of_chunks[tier(node)],
        );
        let free = chunk
            .stuck
            .iter()
            .fold(pages, |free, (_, stuck)| free - *stuck);
        let stuck = chunk
            .stuck
            .iter()
            .map(|&(obstacle, stuck)| (Some(obstacle), stuck & pages));
        for (stuck, pages) in stuck.chain([(None, free)]) {
            for ((len, samples), pages) in alike(chunk, pages) {
                let own = folios.part(
                    small_pages(chunk, len),
                    samples.into(),
                    whole,
                    of_folios[tier(node)],
                );
                take(Lot {
                    chunk: *key,
                    pages,
                    bytes: pages.len() * chunk.page_size(),
                    unit: len * chunk.page_size(),
                    node,
                    users_node: chunk.users_node(),
                    stuck,
                    heat: around.bound(&here, samples, own.mean) * f64::from(chunk.weight()),
                    ceiling: ceiling(samples.into()) / small_pages(chunk, len)
                        * f64::from(chunk.weight()),
                    error: own.variance.sqrt() * f64::from(chunk.weight()),
                });
            }
        }
    }
}

/// Sorts the folios among `pages` by their length and their samples.
fn alike(chunk: &Chunk, pages: Mask) -> Vec<((u64, u32), Mask)> {
    if !chunk.has_samples && !pages.is_empty() && chunk.tails.is_empty() {
        return vec![((1, 0), pages)];
    }
    let mut classes: Vec<((u64, u32), Mask)> = Vec::new();
    for (folio, samples) in chunk.folios(pages) {
        let class = (folio.len() as u64, samples);
        let index = classes
            .binary_search_by_key(&class, |(class, _)| *class)
            .unwrap_or_else(|index| {
                classes.insert(index, (class, Mask::default()));
                index
            });
        classes[index].1.insert(folio);
    }
    classes
}
