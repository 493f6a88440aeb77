// SPDX-License-Identifier: GPL-2.0

//! Everything that we know so far, kept up to date from the samples and the kernel.

use super::{
    limits::Limits,
    pages::Pages,
    processes::Processes,
    promotion::{self, Promotion},
};
use crate::{
    sampling::{
        event::MissEvent,
        rings::{Losses, Rings},
    },
    system::{
        memory::Key,
        numa::{batches, Numa},
        procfs::{Identity, Mapping},
    },
};
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

/// How many of the hottest pages are looked up again in each round, in case they have moved.
const FOLLOWED: usize = 4096;

pub struct Profile {
    pub driver: String,
    pub period: u64,
    pub half_life: Duration,
    pub elapsed: Duration,
    pub samples: u64,
    pub losses: Losses,
    pub pages: Pages,
    pub processes: Processes,
    pub promotion: Option<Promotion>,
    /// The processes that had samples in this round.
    pub active: BTreeSet<i32>,
}

impl Profile {
    pub fn new(
        event: &MissEvent,
        limits: Limits,
        half_life: Duration,
        promotion: Option<promotion::Settings>,
    ) -> Self {
        Self {
            driver: event.driver.clone(),
            period: event.period,
            half_life,
            elapsed: Duration::ZERO,
            samples: 0,
            losses: Losses::default(),
            pages: Pages::new(limits.pages),
            processes: Processes::new(limits),
            promotion: promotion.map(Promotion::new),
            active: BTreeSet::new(),
        }
    }

    /// Takes in the waiting samples. New pages are looked up at once, before their process exits.
    ///
    /// A flood of samples slows everything down, so at the `deadline` the sampling stops at once.
    pub fn collect(&mut self, rings: &mut Rings, deadline: Option<Instant>, numa: &mut impl Numa) {
        let (mut seen, mut new) = (BTreeSet::new(), Vec::new());
        rings.drain(deadline, |miss| {
            if seen.insert(miss.pid) {
                self.processes
                    .update(miss.pid, Identity::of(miss.pid), &mut self.pages);
            }
            self.samples += 1;
            new.extend(self.pages.record(miss));
        });
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            rings.disable();
        }
        self.active.extend(
            seen.into_iter()
                .filter(|&pid| self.processes.is_running(pid)),
        );

        let unmapped = new
            .iter()
            .filter(|&&key| self.processes.mapping_of(key).is_none());
        for pid in unmapped.map(|key| key.pid).collect::<BTreeSet<_>>() {
            self.read_mappings(pid);
        }
        self.locate(new, numa);
    }

    /// Catches up with the processes and their pages, and promotes. `now` counts from the start.
    pub fn end_round(&mut self, now: Duration, rings: &mut Rings, numa: &mut impl Numa) {
        rings.take_stock();
        self.losses = rings.losses;
        for pid in self.processes.running() {
            self.processes
                .update(pid, Identity::of(pid), &mut self.pages);
        }
        for pid in std::mem::take(&mut self.active) {
            self.read_mappings(pid);
        }
        let followed = self
            .pages
            .hottest(FOLLOWED)
            .iter()
            .map(|(key, _)| **key)
            .collect();
        self.locate(followed, numa);
        if let Some(promotion) = &mut self.promotion {
            promotion.round(now, &mut self.pages, numa, |pid| {
                self.processes.is_running(pid)
            });
        }
        self.elapsed = now;
    }

    /// Ages the heat by `time`, and drops what that leaves cold.
    pub fn cool(&mut self, time: Duration) {
        self.pages.cool(time.div_duration_f64(self.half_life));
        self.processes.prune(&self.pages);
    }

    fn read_mappings(&mut self, pid: i32) {
        if self.processes.is_running(pid) {
            self.processes
                .update_mappings(pid, Mapping::all_of(pid), &self.pages);
        }
    }

    /// A page that cannot be found keeps the node that it was last on.
    fn locate(&mut self, mut keys: Vec<Key>, numa: &mut impl Numa) {
        keys.retain(|key| self.processes.is_running(key.pid));
        for batch in batches(&mut keys) {
            for (&key, place) in batch.iter().zip(numa.move_pages(batch, None)) {
                if let (Some(page), Ok(node)) = (self.pages.get_mut(key), place) {
                    page.node = Some(node);
                }
            }
        }
    }
}
