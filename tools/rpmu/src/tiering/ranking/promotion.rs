// SPDX-License-Identifier: GPL-2.0

//! Chooses the pages to move, within the budget and the rate, and moves them.

use super::pages::{Page, Pages};
use crate::{
    system::{
        folios::Folio,
        memory::{Key, HUGE_PAGE},
        numa::Numa,
        room::Room,
        space::Space,
    },
    tiering::moves::{self, Obstacle},
};
use serde::Serialize;
use std::{collections::BTreeMap, time::Duration};

/// How long we go by what a process's mappings were, since reading them walks its page tables.
const SPACE_LIFETIME: Duration = Duration::from_secs(2);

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
    /// Whether the user has named the target, and so may have its memory policies overridden.
    #[serde(skip)]
    pub overrides_policies: bool,
}

#[derive(Default, Serialize)]
pub struct Promotion {
    #[serde(flatten)]
    pub settings: Settings,
    /// What was moved, or in a dry run would have been.
    pub pages: u64,
    pub bytes: u64,
    /// How many of those pages were moved against their memory policy.
    pub policies_overridden: u64,
    /// How many moves failed, for each reason.
    pub failures: BTreeMap<String, u64>,
    /// The bytes that the rate allowed and that we have not used.
    #[serde(skip)]
    allowance: f64,
    #[serde(skip)]
    last_round: Duration,
    /// With when each was read.
    #[serde(skip)]
    spaces: BTreeMap<i32, (Duration, Space)>,
}

/// A folio that is to move.
struct Choice {
    folio: Folio,
    overrides_policy: bool,
}

/// What one round does, by the first address of each folio.
#[derive(Default)]
struct Choices {
    moves: BTreeMap<Key, Choice>,
    /// These are by the address of the page.
    refusals: Vec<(Key, Obstacle)>,
    /// Whether the rate is keeping another waiting.
    has_waiting: bool,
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

    /// The folio of a page, and whether that is one of hugetlb's.
    fn examine(
        &mut self,
        key: Key,
        page: &Page,
        now: Duration,
        numa: &mut impl Numa,
    ) -> Result<(Choice, bool), Obstacle> {
        let (read, space) = self
            .spaces
            .entry(key.pid)
            .or_insert_with(|| (now, numa.space(key.pid)));
        if *read != now && space.region_of(key.address).is_none() {
            (*read, *space) = (now, numa.space(key.pid));
        }
        let region = space.region_of(key.address).ok_or(Obstacle::Unmapped)?;
        let objection = Obstacle::of_rules(space, region, self.settings.node);
        let overrides_policy =
            objection == Some(Obstacle::Policy) && self.settings.overrides_policies;
        objection
            .filter(|_| !overrides_policy)
            .map_or(Ok(()), Err)?;

        let start = key.address & !(HUGE_PAGE - 1);
        let mut folios = numa
            .folios(key.pid, region, start..start + HUGE_PAGE)
            .into_iter();
        let folio = folios.find(|folio| folio.addresses().contains(&key.address));
        let mut folio = folio.ok_or(Obstacle::Unmapped)?;
        // An ordinary user learns of a huge page only from its samples.
        if folio.frame == 0 && folio.bytes < page.size() {
            (folio.address, folio.bytes) = (key.address, page.size());
        }
        match folio.is_shared {
            true => Err(Obstacle::Shared),
            false => Ok((
                Choice {
                    folio,
                    overrides_policy,
                },
                region.is_hugetlb(),
            )),
        }
    }

    fn choose(
        &mut self,
        pages: &Pages,
        now: Duration,
        numa: &mut impl Numa,
        is_running: impl Fn(i32) -> bool,
    ) -> Choices {
        let mut budget = self.settings.budget_bytes - self.bytes;
        let mut room: Option<Room> = None;
        let mut choices = Choices::default();
        for (&key, page) in pages.hottest(usize::MAX) {
            let is_chosen = |(head, choice): (&Key, &Choice)| {
                head.pid == key.pid && choice.folio.addresses().contains(&key.address)
            };
            if !self.wants(page, now)
                || page.size() > budget
                || !is_running(key.pid)
                || choices
                    .moves
                    .range(..=key)
                    .next_back()
                    .is_some_and(is_chosen)
            {
                continue;
            }
            let (choice, is_hugetlb) = match self.examine(key, page, now, numa) {
                Ok(found) => found,
                Err(obstacle) => {
                    choices.refusals.push((key, obstacle));
                    continue;
                }
            };
            let Folio { address, bytes, .. } = choice.folio;
            if bytes > budget {
                continue;
            }
            if bytes as f64 > self.allowance {
                choices.has_waiting = true;
                break;
            }
            let room = room.get_or_insert_with(|| self.room(numa));
            match room.take(bytes, is_hugetlb) {
                Ok(()) => {
                    budget -= bytes;
                    self.allowance -= bytes as f64;
                    choices.moves.insert(Key { address, ..key }, choice);
                }
                Err(shortage) => choices.refusals.push((key, shortage.into())),
            }
        }
        choices
    }

    fn room(&self, numa: &mut impl Numa) -> Room {
        let mut room = numa.room(self.settings.node);
        if self.settings.dry_run {
            room.bytes = room.bytes.saturating_sub(self.bytes);
        }
        room
    }

    /// Moves what it may at `now`, which counts from the start.
    pub fn round(
        &mut self,
        now: Duration,
        pages: &mut Pages,
        numa: &mut impl Numa,
        is_running: impl Fn(i32) -> bool,
    ) {
        let node = self.settings.node;
        self.allowance +=
            (now - self.last_round).as_secs_f64() * self.settings.rate_bytes_per_second as f64;
        self.last_round = now;
        self.spaces
            .retain(|_, (read, _)| now - *read < SPACE_LIFETIME);
        let mut choices = self.choose(pages, now, numa, is_running);
        // Only a waiting page may save up, or a quiet hour would allow a burst.
        if !choices.has_waiting {
            self.allowance = 0.0;
        }
        for (key, obstacle) in choices.refusals {
            self.fail(obstacle);
            pages
                .get_mut(key)
                .into_iter()
                .for_each(|page| self.rest(page, now));
        }

        // The kernel would report a page that was there already as moved.
        let mut outcomes = BTreeMap::new();
        for (head, place) in moves::locate(numa, choices.moves.keys().copied().collect()) {
            if place != Ok(node) {
                outcomes.insert(head, place.map(|_| ()));
            } else if let Some(choice) = choices.moves.remove(&head) {
                pages
                    .within_mut(head.pid, choice.folio.addresses())
                    .for_each(|page| page.node = Some(node));
            }
        }
        if !self.settings.dry_run {
            let movable = outcomes
                .iter()
                .filter_map(|(head, outcome)| outcome.ok().map(|()| *head));
            outcomes.extend(moves::carry(numa, movable.collect(), node));
        }
        for ((head, choice), outcome) in choices.moves.into_iter().zip(outcomes.into_values()) {
            self.settle(head.pid, &choice, outcome, now, pages);
        }
    }

    /// Takes note of an attempt to move a folio.
    fn settle(
        &mut self,
        pid: i32,
        choice: &Choice,
        outcome: Result<(), Obstacle>,
        now: Duration,
        pages: &mut Pages,
    ) {
        for page in pages.within_mut(pid, choice.folio.addresses()) {
            self.rest(page, now);
            page.promoted |= outcome.is_ok();
            if outcome.is_ok() && !self.settings.dry_run {
                page.node = Some(self.settings.node);
            }
        }
        match outcome {
            Ok(()) => {
                self.pages += 1;
                self.bytes += choice.folio.bytes;
                self.policies_overridden += u64::from(choice.overrides_policy);
            }
            Err(obstacle) => self.fail(obstacle),
        }
    }

    fn rest(&self, page: &mut Page, now: Duration) {
        page.unspent_heat = 0.0;
        page.rests_until = (now + self.settings.rest).as_secs_f64().ceil() as u32;
    }

    fn fail(&mut self, obstacle: Obstacle) {
        let reason = match obstacle {
            // These two are one key of the JSON.
            Obstacle::Shared | Obstacle::Cpuset => {
                "shared with another process, or its cpuset forbids the node"
            }
            other => other.words().1,
        };
        *self.failures.entry(reason.into()).or_default() += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{system::memory::SMALL_PAGE, tiering::fake::FakeNuma};
    use rustix::io::Errno;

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
                numa: FakeNuma::new(1024, SMALL_PAGE),
            }
        }

        /// Returns the numbers of the pages that moved.
        fn round(&mut self, second: u64) -> Vec<u64> {
            let (before, now) = (self.numa.moved.len(), Duration::from_secs(second));
            self.promotion
                .round(now, &mut self.pages, &mut self.numa, |_| true);
            self.numa.moved[before..].to_vec()
        }

        fn failures(&self) -> Vec<(&str, u64)> {
            let failures = self.promotion.failures.iter();
            failures
                .map(|(reason, count)| (&reason[..10], *count))
                .collect()
        }

        fn demote(&mut self, number: u64) {
            let address = number * SMALL_PAGE;
            self.numa.nodes[number as usize] = 1;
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
        rig.numa = FakeNuma::new(2, HUGE_PAGE);
        rig.pages.touch(HUGE_PAGE, HUGE_PAGE, 50);
        assert_eq!(
            [1, 2, 3].map(|second| rig.round(second)),
            [vec![], vec![], vec![1]]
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
        rig.numa.nodes[10] = 0;
        rig.numa.refusal = Some(Errno::NOMEM);
        rig.round(1);
        rig.round(2);
        assert_eq!(rig.promotion.bytes, 0);
        assert_eq!(
            rig.promotion.failures,
            [("the node is full".into(), 7)].into()
        );
    }

    #[test]
    fn a_large_folio_costs_the_budget_its_true_size_once() {
        let mut rig = Rig::new(9, 100);
        rig.numa = FakeNuma::new(8, 4 * SMALL_PAGE);
        assert_eq!([rig.round(1), rig.round(100)], [vec![1, 2], vec![]]);
        assert_eq!(
            (rig.promotion.pages, rig.promotion.bytes),
            (2, 8 * SMALL_PAGE)
        );
    }

    #[test]
    fn a_dry_run_meets_the_obstacles_of_a_real_one() {
        type SetUp = fn(&mut FakeNuma);
        let cases: [(SetUp, _, _); 4] = [
            (|numa| numa.is_shared = true, 0, ("shared wit", 8)),
            (|numa| numa.cpuset = Some(vec![1]), 0, ("shared wit", 8)),
            (|numa| numa.policy = Some(vec![1]), 0, ("its memory", 8)),
            (
                |numa| numa.sizes = [(0, 3 * SMALL_PAGE)].into(),
                3,
                ("the node i", 5),
            ),
        ];
        for ((set_up, moved, failure), dry_run) in
            cases.iter().flat_map(|case| [(case, false), (case, true)])
        {
            let mut rig = Rig::new(100, 100);
            rig.promotion.settings.dry_run = dry_run;
            set_up(&mut rig.numa);
            rig.round(1);
            assert_eq!(
                (rig.promotion.pages, rig.failures()),
                (*moved, vec![*failure])
            );
        }
    }

    #[test]
    fn the_policy_of_a_named_target_is_overridden_and_counted() {
        let mut rig = Rig::new(100, 100);
        rig.numa.policy = Some(vec![1]);
        rig.promotion.settings.overrides_policies = true;
        assert_eq!(
            (rig.round(1).len(), rig.promotion.policies_overridden),
            (8, 8)
        );
    }
}
