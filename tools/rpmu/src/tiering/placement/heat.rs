// SPDX-License-Identifier: GPL-2.0

//! Counts the samples: for each page, and for each node.

use super::{
    chunk::{Chunk, Chunks, GIGANTIC_PAGE},
    phase::Phase,
    tiers::Tiers,
};
use crate::{
    sampling::event::Miss,
    system::memory::{Key, HUGE_PAGE},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

/// A tier's mean latency is that of about so many of its latest loads.
const LATENCY_MEMORY: f64 = 4096.0;
/// It is not known from fewer.
const LEAST_LOADS: f64 = 100.0;

#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub samples: u64,
    pub loads: u64,
    pub cycles: u64,
}

#[derive(Clone, Copy, Default)]
struct Latency {
    mean: f64,
    loads: f64,
}

impl Latency {
    /// Returns `cycles` against the mean.
    fn record(&mut self, cycles: f64) -> f32 {
        self.loads = LATENCY_MEMORY.min(self.loads + 1.0);
        self.mean += (cycles - self.mean) / self.loads;
        (cycles / self.mean) as f32
    }

    fn known(self) -> Option<f64> {
        (self.loads >= LEAST_LOADS).then_some(self.mean)
    }
}

pub struct Heat {
    pub(super) chunks: Chunks,
    /// The chunks that have had a sample of a page that we did not know of.
    pub(super) surprises: BTreeSet<Key>,
    /// The chunks whose pages have moved since the waiting samples were taken.
    pub(super) in_transit: BTreeSet<Key>,
    pub(super) phase: Phase,
    /// The samples that the chunks hold.
    pub(super) samples: u64,
    /// The samples that one miss a second would have left in them.
    pub(super) exposure: f64,
    /// What each node has served since this was last emptied.
    pub traffic: BTreeMap<u16, Traffic>,
    /// Of the slow tier and the fast one.
    latencies: [Latency; 2],
    random: fastrand::Rng,
}

impl Default for Heat {
    fn default() -> Self {
        Self {
            chunks: Chunks::default(),
            surprises: BTreeSet::new(),
            in_transit: BTreeSet::new(),
            phase: Phase::default(),
            samples: 0,
            exposure: 0.0,
            traffic: BTreeMap::new(),
            latencies: Default::default(),
            random: fastrand::Rng::with_seed(0),
        }
    }
}

impl Heat {
    pub(super) fn record(&mut self, miss: Miss, tiers: &Tiers) {
        let key_for = |size: u64| Key {
            pid: miss.pid,
            address: miss.address & !(size - 1),
        };
        let mut key = key_for(HUGE_PAGE);
        let chunk = match self.chunks.get_mut(&key) {
            Some(chunk) => chunk,
            None => {
                let gigantic = self.chunks.get(&key_for(GIGANTIC_PAGE));
                if gigantic.is_some_and(|chunk| chunk.bytes == GIGANTIC_PAGE) {
                    key = key_for(GIGANTIC_PAGE);
                }
                self.chunks
                    .entry(key)
                    .or_insert_with(|| Chunk::new(HUGE_PAGE))
            }
        };
        let page = chunk.page_of(miss.address);
        if let Some(&(pid, _)) = chunk.twins.as_deref().filter(|(_, pages)| pages.has(page)) {
            return self.record(Miss { pid, ..miss }, tiers);
        }
        let mut slowness = None;
        match chunk.node_of(page) {
            None => _ = self.surprises.insert(key),
            Some(_) if self.in_transit.contains(&key) => {}
            Some(node) => {
                let traffic = self.traffic.entry(node).or_default();
                traffic.samples += 1;
                traffic.loads += u64::from(miss.latency != 0);
                traffic.cycles += miss.latency;
                if !tiers.across_from(node).is_empty() {
                    let is_fast = tiers.is_fast(node);
                    self.phase.record(is_fast);
                    // Against its own tier, or a page would seem to cool as it was promoted.
                    let latency = &mut self.latencies[usize::from(is_fast)];
                    slowness = (miss.latency != 0).then(|| latency.record(miss.latency as f64));
                }
            }
        }
        let user = tiers.nodes.of_cpu.get(miss.cpu as usize);
        chunk.record(page, user.copied().unwrap_or(0), slowness);
        self.samples += 1;
    }

    /// Says that the samples from before the last move have all been recorded.
    pub fn catch_up(&mut self) {
        self.in_transit.clear();
    }

    /// Says that one miss in `period` has been sampled for `time`.
    pub fn expose(&mut self, time: Duration, period: u64) {
        self.exposure += time.as_secs_f64() / period as f64;
    }

    /// The mean latencies of the slow tier and the fast one, in cycles.
    pub(super) fn latencies(&self) -> [Option<f64>; 2] {
        self.latencies.map(Latency::known)
    }

    /// Halves the weight of the past.
    pub(super) fn cool(&mut self) {
        self.chunks
            .values_mut()
            .for_each(|chunk| chunk.cool(&mut self.random));
        (self.samples, self.exposure) = (self.samples / 2, self.exposure / 2.0);
    }

    pub(super) fn forget_samples(&mut self) {
        self.chunks
            .values_mut()
            .for_each(|chunk| chunk.forget_samples());
        (self.samples, self.exposure) = (0, 0.0);
    }
}
