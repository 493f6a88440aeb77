// SPDX-License-Identifier: GPL-2.0

//! Chooses the moves. The hottest slow pages go into what room there is, and then take the places of
//! the coldest fast ones, for as long as each swap repays its cost.

use super::{
    chunk::Chunks,
    estimate::{self, Lot},
    tiers::Tiers,
};
use crate::{system::memory::SMALL_PAGE, tiering::moves::Obstacle};
use std::collections::{BTreeMap, VecDeque};

/// How many of the hottest and of the coldest lots one plan considers.
const MOST_LOTS: usize = 16384;
/// A page displaces another only if it is this much hotter, beyond their errors. Without this, pages
/// of the same heat would change places for ever.
const HYSTERESIS: f64 = 1.15;
/// Nor is a swap made if changing every fast page for the same gain would bring less than this share.
const LEAST_GAIN_OF_ALL: f64 = 0.1;
/// With fewer samples, a whole tier can look cold by chance.
const LEAST_SAMPLES: u64 = 256;

/// Moves `bytes` of a lot: to the fast node `to`, or else to a slow one.
pub struct Step {
    pub lot: Lot,
    pub bytes: u64,
    pub to: Option<u16>,
}

/// The bytes that the targets may still take. A negative number must be given back.
#[derive(Clone)]
pub struct Rooms {
    pub in_all: i64,
    pub on_node: BTreeMap<u16, i64>,
}

pub struct Terms {
    pub rooms: Rooms,
    /// The heat that repays the moving of a page, or `None` if the slow tier is no slower.
    pub break_even: Option<f64>,
    /// A plan that would bring a smaller share of the misses to the fast nodes waits until it has grown.
    pub least_gain: f64,
    pub moves_shared: bool,
    /// How many the heat is made from. The counts of the hottest pages stop short of that.
    pub samples: u64,
}

#[derive(Default)]
pub struct Plan {
    /// In an order that keeps within the rooms.
    pub steps: Vec<Step>,
    /// The bytes that would have moved, but for each obstacle.
    pub not_moved: BTreeMap<Obstacle, u64>,
}

/// What a slow page surely has, and what a fast one may well have.
fn claim(lot: &Lot) -> f64 {
    lot.heat - lot.error / 2.0
}

fn defence(lot: &Lot) -> f64 {
    lot.ceiling.min(lot.heat + lot.error / 2.0)
}

/// Keeps the lots with the least `rank`.
struct Shortlist {
    lots: Vec<Lot>,
    rank: fn(&Lot) -> f64,
    /// The rank of the best that was left out.
    bar: f64,
}

impl Shortlist {
    fn new(rank: fn(&Lot) -> f64) -> Self {
        Self {
            lots: Vec::new(),
            rank,
            bar: f64::INFINITY,
        }
    }

    fn offer(&mut self, lot: Lot) {
        if (self.rank)(&lot) >= self.bar {
            return;
        }
        self.lots.push(lot);
        if self.lots.len() == 2 * MOST_LOTS {
            let rank = self.rank;
            self.bar = rank(
                self.lots
                    .select_nth_unstable_by(MOST_LOTS, |a, b| rank(a).total_cmp(&rank(b)))
                    .1,
            );
            self.lots.truncate(MOST_LOTS);
        }
    }

    fn sorted(mut self) -> Vec<Lot> {
        let rank = self.rank;
        self.lots
            .sort_by(|a, b| rank(a).total_cmp(&rank(b)).then(a.chunk.cmp(&b.chunk)));
        self.lots
    }
}

struct Planner {
    plan: Plan,
    rooms: Rooms,
    /// The coldest first, on each fast node.
    victims: BTreeMap<u16, VecDeque<Lot>>,
    /// The heat that the steps bring to the fast nodes.
    gain: f64,
    /// The least heat that a swap must gain for each page.
    margin: f64,
}

impl Planner {
    fn room(&self, node: u16) -> i64 {
        self.rooms.on_node[&node].min(self.rooms.in_all)
    }

    fn account(&mut self, lot: &Lot, bytes: u64, to: Option<u16>) {
        let (node, change) = to.map_or((lot.node, bytes as i64), |to| (to, -(bytes as i64)));
        self.rooms.in_all += change;
        self.rooms
            .on_node
            .entry(node)
            .and_modify(|room| *room += change);
        self.gain -= lot.heat * change as f64 / SMALL_PAGE as f64;
    }

    fn shift(&mut self, lot: &Lot, bytes: u64, to: Option<u16>) {
        self.account(lot, bytes, to);
        self.plan.steps.push(Step {
            lot: lot.clone(),
            bytes,
            to,
        });
    }

    /// Demotes the coldest pages that `may_go`, until `node` has room for `bytes`.
    fn make_room(&mut self, node: u16, bytes: i64, may_go: impl Fn(&Lot) -> bool) {
        while self.room(node) < bytes {
            let is_node_short = self.rooms.on_node[&node] < bytes;
            let missing = bytes
                - if is_node_short {
                    self.rooms.on_node[&node]
                } else {
                    self.rooms.in_all
                };
            let helps = |lot: &&mut Lot| !is_node_short || lot.node == node;
            let coldest = self
                .victims
                .values_mut()
                .filter_map(VecDeque::front_mut)
                .filter(helps);
            let Some(victim) = coldest
                .min_by(|a, b| defence(a).total_cmp(&defence(b)))
                .filter(|lot| may_go(lot))
            else {
                return;
            };
            let freed = (missing as u64)
                .next_multiple_of(victim.unit)
                .min(victim.bytes);
            victim.bytes -= freed;
            let victim = victim.clone();
            if victim.bytes == 0 {
                self.victims.entry(victim.node).or_default().pop_front();
            }
            self.shift(&victim, freed, None);
        }
    }

    /// Takes back the demotions after the first `steps`.
    fn undo(&mut self, steps: usize) {
        for Step { mut lot, bytes, .. } in self.plan.steps.split_off(steps).into_iter().rev() {
            self.account(&lot, bytes, Some(lot.node));
            lot.bytes = bytes;
            self.victims.entry(lot.node).or_default().push_front(lot);
        }
    }

    /// Returns whether there is a place for any of `lot`.
    fn consider(&mut self, lot: &Lot, home: u16, break_even: Option<f64>) -> bool {
        let steps = self.plan.steps.len();
        let (cost, margin) = (break_even.unwrap_or(0.0), self.margin);
        let outranks =
            |victim: &Lot, cost: f64| claim(lot) > HYSTERESIS * defence(victim) + cost.max(margin);
        let obstacle = lot
            .stuck
            .or(break_even.map_or(Some(Obstacle::NoSlower), |_| None));
        let can_move = obstacle.is_none() && claim(lot) > cost;
        if can_move {
            self.make_room(home, lot.bytes as i64, |victim| {
                outranks(victim, 2.0 * cost)
            });
            let fitting = (self.room(home).max(0) as u64 / lot.unit * lot.unit).min(lot.bytes);
            if fitting > 0 {
                self.shift(lot, fitting, Some(home));
                return true;
            }
            self.undo(steps);
        }
        let coldest = self.victims.get(&home).and_then(VecDeque::front);
        let belongs = self.room(home) >= lot.unit as i64
            || coldest.is_some_and(|victim| outranks(victim, 0.0));
        if belongs {
            *self
                .plan
                .not_moved
                .entry(obstacle.unwrap_or(Obstacle::TooLittleGain))
                .or_default() += lot.bytes;
        }
        belongs
    }
}

pub fn make(chunks: &Chunks, tiers: &Tiers, terms: &Terms) -> Plan {
    let mut candidates = Shortlist::new(|lot| -claim(lot));
    let mut victims = Shortlist::new(defence);
    let (mut all_heat, mut fast_pages, mut immovable) = (0.0, 0, BTreeMap::<_, u64>::new());
    estimate::for_each_lot(chunks, tiers, |mut lot| {
        all_heat += lot.heat * (lot.bytes / SMALL_PAGE) as f64;
        fast_pages += u64::from(tiers.is_fast(lot.node)) * lot.bytes / SMALL_PAGE;
        lot.stuck = lot
            .stuck
            .filter(|&obstacle| obstacle != Obstacle::Shared || !terms.moves_shared);
        match (tiers.is_fast(lot.node), lot.stuck) {
            (true, None) => victims.offer(lot),
            (true, Some(obstacle)) => *immovable.entry(obstacle).or_default() += lot.bytes,
            (false, _) if claim(&lot) > 0.0 && terms.samples >= LEAST_SAMPLES => {
                candidates.offer(lot)
            }
            (false, _) => {}
        }
    });
    let all_heat = f64::max(all_heat, terms.samples as f64);
    let mut planner = Planner {
        plan: Plan::default(),
        rooms: terms.rooms.clone(),
        victims: BTreeMap::new(),
        gain: 0.0,
        margin: LEAST_GAIN_OF_ALL * all_heat / fast_pages.max(1) as f64,
    };
    for lot in victims.sorted() {
        planner.victims.entry(lot.node).or_default().push_back(lot);
    }

    // The capacity holds, whatever that costs.
    for &node in &tiers.fast {
        planner.make_room(node, 0, |_| true);
    }
    if tiers.fast.iter().any(|&node| planner.room(node) < 0) {
        planner.plan.not_moved = immovable;
    }
    let forced = planner.plan.steps.len();
    planner.gain = 0.0;

    let has_more = candidates.bar.is_finite();
    let mut last_had_place = false;
    for lot in candidates.sorted() {
        last_had_place = planner.consider(&lot, tiers.home_for(lot.users_node), terms.break_even);
    }
    if planner.gain < terms.least_gain * all_heat && !(has_more && last_had_place) {
        planner.plan.steps.truncate(forced);
    }
    planner.plan
}
