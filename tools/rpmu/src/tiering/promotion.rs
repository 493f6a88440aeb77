// SPDX-License-Identifier: GPL-2.0

//! Chooses the pages to move, within the budget and the rate, and moves them.

use super::pages::{Page, Pages};
use crate::system::{
    memory::Key,
    numa::{batches, Numa, Place},
};
use rustix::io::Errno;
use serde::Serialize;
use std::{collections::BTreeMap, time::Duration};

#[derive(Default, Serialize)]
pub struct Settings {
    pub node: u16,
    pub dry_run: bool,
    pub budget_bytes: u64,
    pub rate_bytes_per_second: u64,
    /// The heat that a page needs to be moved.
    #[serde(skip)]
    pub min_heat: f32,
    /// How long a page is left alone after a move.
    #[serde(skip)]
    pub rest: Duration,
}

#[derive(Default, Serialize)]
pub struct Promotion {
    #[serde(flatten)]
    pub settings: Settings,
    /// What was moved, or in a dry run would have been.
    pub pages: u64,
    pub bytes: u64,
    /// How many moves failed, for each reason.
    pub failures: BTreeMap<String, u64>,
    /// The bytes that the rate allowed and that we have not used.
    #[serde(skip)]
    allowance: f64,
    #[serde(skip)]
    last_round: Duration,
}

impl Promotion {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            ..Self::default()
        }
    }

    /// A page that something else moved back must rest, and then earn its heat afresh.
    fn wants(&self, page: &Page, now: Duration) -> bool {
        page.node != Some(self.settings.node)
            && page.unspent_heat >= self.settings.min_heat
            && now.as_secs() >= page.rests_until.into()
            && !(self.settings.dry_run && page.promoted)
    }

    /// Returns the pages to move, and whether the rate is keeping another waiting.
    fn choose(
        &mut self,
        pages: &Pages,
        now: Duration,
        is_running: impl Fn(i32) -> bool,
    ) -> (Vec<Key>, bool) {
        let mut room = self.settings.budget_bytes - self.bytes;
        let mut chosen = Vec::new();
        for (key, page) in pages.hottest(usize::MAX) {
            if !self.wants(page, now) || page.size() > room || !is_running(key.pid) {
                continue;
            }
            if page.size() as f64 > self.allowance {
                return (chosen, true);
            }
            room -= page.size();
            self.allowance -= page.size() as f64;
            chosen.push(*key);
        }
        (chosen, false)
    }

    /// Moves what it may at `now`, which counts from the start.
    pub fn round(
        &mut self,
        now: Duration,
        pages: &mut Pages,
        numa: &mut impl Numa,
        is_running: impl Fn(i32) -> bool,
    ) {
        self.allowance +=
            (now - self.last_round).as_secs_f64() * self.settings.rate_bytes_per_second as f64;
        self.last_round = now;
        let (mut chosen, waiting) = self.choose(pages, now, is_running);
        // Only a waiting page may save up, or a quiet hour would allow a burst.
        if !waiting {
            self.allowance = 0.0;
        }
        for batch in batches(&mut chosen) {
            self.move_batch(batch, now, pages, numa);
        }
    }

    fn move_batch(
        &mut self,
        batch: &[Key],
        now: Duration,
        pages: &mut Pages,
        numa: &mut impl Numa,
    ) {
        // The kernel would report a page that was there already as moved.
        let mut moving = Vec::new();
        for (&key, place) in batch.iter().zip(numa.move_pages(batch, None)) {
            match (pages.get_mut(key), place) {
                (Some(page), Ok(node)) if node == self.settings.node => page.node = Some(node),
                (Some(page), place) if self.settings.dry_run || place.is_err() => {
                    self.settle(page, place, now)
                }
                _ => moving.push(key),
            }
        }
        if moving.is_empty() {
            return;
        }
        // A call that fails part way does not say which pages it did move.
        let claimed = numa.move_pages(&moving, Some(self.settings.node));
        let found = numa.move_pages(&moving, None);
        for ((key, claimed), found) in moving.into_iter().zip(claimed).zip(found) {
            if let Some(page) = pages.get_mut(key) {
                self.settle(
                    page,
                    if found == Ok(self.settings.node) {
                        found
                    } else {
                        claimed
                    },
                    now,
                );
            }
        }
    }

    /// Takes note of an attempt that left `page` at `place`.
    fn settle(&mut self, page: &mut Page, place: Place, now: Duration) {
        page.unspent_heat = 0.0;
        page.rests_until = (now + self.settings.rest).as_secs_f64().ceil() as u32;
        match place {
            Ok(node) => {
                page.promoted = true;
                page.node = Some(node);
                self.pages += 1;
                self.bytes += page.size();
            }
            Err(error) => *self.failures.entry(explain(error)).or_default() += 1,
        }
    }
}

fn explain(error: Errno) -> String {
    match error {
        Errno::ACCESS => "shared with another process, or its cpuset forbids the node",
        Errno::PERM => "not permitted: run rpmu as root",
        Errno::NOMEM => "the node is full",
        Errno::BUSY => "busy or pinned",
        Errno::SRCH | Errno::INVAL => "the process has exited",
        Errno::NOENT | Errno::FAULT => "no longer mapped, or not movable",
        other => return other.to_string(),
    }
    .into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::memory::SMALL_PAGE;

    /// Every page starts on node 1.
    #[derive(Default)]
    struct FakeNuma {
        moved: Vec<u64>,
        refusal: Option<Errno>,
    }

    impl Numa for FakeNuma {
        fn move_pages(&mut self, pages: &[Key], node: Option<u16>) -> Vec<Place> {
            let place = |key: &Key| match (node, self.refusal) {
                (None, _) => Ok((!self.moved.contains(&key.address)).into()),
                (Some(_), Some(error)) => Err(error),
                (Some(node), None) => {
                    self.moved.push(key.address);
                    Ok(node)
                }
            };
            pages.iter().map(place).collect()
        }
    }

    struct Rig {
        promotion: Promotion,
        pages: Pages,
        numa: FakeNuma,
    }

    impl Rig {
        /// Page n of 1 to 10 has n samples; 3 are enough.
        fn new(budget_pages: u64, pages_per_second: u64) -> Self {
            let mut pages = Pages::new(1000);
            (1..=10).for_each(|n| pages.touch(n * SMALL_PAGE, SMALL_PAGE, n as usize));
            let promotion = Promotion::new(Settings {
                budget_bytes: budget_pages * SMALL_PAGE,
                rate_bytes_per_second: pages_per_second * SMALL_PAGE,
                min_heat: 3.0,
                rest: Duration::from_secs(30),
                ..Settings::default()
            });
            Self {
                promotion,
                pages,
                numa: FakeNuma::default(),
            }
        }

        /// Returns the numbers of the pages that moved.
        fn round(&mut self, second: u64) -> Vec<u64> {
            let (before, now) = (self.numa.moved.len(), Duration::from_secs(second));
            self.promotion
                .round(now, &mut self.pages, &mut self.numa, |_| true);
            self.numa.moved[before..]
                .iter()
                .map(|address| address / SMALL_PAGE)
                .collect()
        }

        fn demote(&mut self, number: u64) {
            let address = number * SMALL_PAGE;
            self.numa.moved.retain(|&moved| moved != address);
            self.pages.get_mut(Key { pid: 1, address }).unwrap().node = Some(1);
        }
    }

    #[test]
    fn the_hottest_go_first_at_the_rate_until_the_budget_is_spent() {
        let mut rig = Rig::new(5, 2);
        let rounds: Vec<_> = (1..=4).map(|second| rig.round(second)).collect();
        assert_eq!(rounds, [vec![9, 10], vec![7, 8], vec![6], vec![]]);
        assert_eq!(rig.promotion.bytes, 5 * SMALL_PAGE);
    }

    #[test]
    fn lukewarm_pages_stay_and_quiet_time_allows_no_burst() {
        let mut rig = Rig::new(100, 1);
        assert_eq!(rig.round(1000), [3, 4, 5, 6, 7, 8, 9, 10]);
        (11..20).for_each(|n| rig.pages.touch(n * SMALL_PAGE, SMALL_PAGE, 5));
        assert_eq!(rig.round(1001), [11]);
    }

    #[test]
    fn a_huge_page_saves_up_for_its_turn() {
        let mut rig = Rig::new(512, 200);
        rig.pages.touch(2 << 20, 2 << 20, 50);
        assert_eq!(
            [1, 2, 3].map(|second| rig.round(second)),
            [vec![], vec![], vec![512]]
        );
    }

    #[test]
    fn a_demoted_page_returns_only_after_a_rest_and_on_new_heat() {
        let mut rig = Rig::new(100, 100);
        rig.round(1);
        rig.demote(9);
        rig.demote(10);
        rig.pages.touch(9 * SMALL_PAGE, SMALL_PAGE, 3);
        assert!(rig.round(30).is_empty());
        assert_eq!(rig.round(31), [9]);
    }

    #[test]
    fn a_dry_run_counts_each_page_once_and_moves_none() {
        let mut rig = Rig::new(100, 100);
        rig.promotion.settings.dry_run = true;
        assert!(rig.round(1).is_empty());
        rig.pages.touch(9 * SMALL_PAGE, SMALL_PAGE, 3);
        assert!(rig.round(100).is_empty());
        assert_eq!(rig.promotion.pages, 8);
    }

    #[test]
    fn failures_and_pages_already_there_cost_no_budget() {
        let mut rig = Rig::new(100, 100);
        rig.numa = FakeNuma {
            moved: vec![10 * SMALL_PAGE],
            refusal: Some(Errno::NOMEM),
        };
        rig.round(1);
        rig.round(2);
        assert_eq!(rig.promotion.bytes, 0);
        assert_eq!(
            rig.promotion.failures,
            [("the node is full".into(), 7)].into()
        );
    }
}
