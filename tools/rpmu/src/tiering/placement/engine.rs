// SPDX-License-Identifier: GPL-2.0

//! The policy as a whole: takes in samples, and from time to time plans and makes moves.

use super::{
    census::Census,
    heat::Heat,
    mover::{Moved, Mover, SharedHeat},
    plan::{self, Rooms, Step, Terms},
    tiers::Tiers,
};
use crate::{
    sampling::event::Miss,
    system::{memory::SMALL_PAGE, numa::Numa, time::timed},
};
use serde::Serialize;
use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

/// A move must repay its cost within this time, or within the length of the last phase.
const HORIZON: Duration = Duration::from_secs(60);
/// Heat is halved after this long, or sooner if each fast page has so many samples.
const HALF_LIFE: Duration = Duration::from_secs(300);
const ENOUGH_SAMPLES: u64 = 32;
/// How often every page is surveyed again, which gives those that failed to move another chance.
const FULL_SURVEY: Duration = Duration::from_secs(600);
/// The slow tier counts as slower only if its latency is this many times the fast one's.
const SLOWER: f64 = 1.05;
/// Fewer samples cannot show that nothing needs to move.
const LEAST_EVIDENCE: u64 = 32768;
/// Promoting less than one part in so many of the capacity does not unsettle the placement.
const SETTLED_ONE_PART_IN: u64 = 20;
/// The share of the misses that a plan must gain. It takes more to disturb a settled placement.
const LEAST_GAIN: f64 = 0.004;
const LEAST_GAIN_ONCE_SETTLED: f64 = 0.02;
/// The most that is moved between two looks at the samples and the signals.
const SLICE: u64 = 64 << 20;
/// More memory than any machine has, and small enough to add to.
const BOUNDLESS: u64 = 1 << 60;
/// Until moves have been timed. One of less than the size is mostly the overhead of the calls.
const USUAL_SECONDS_A_BYTE: f64 = 1e-9;
const LEAST_TIMED_MOVE: u64 = 1 << 20;

pub struct Settings {
    pub tiers: Tiers,
    pub capacity: Option<u64>,
    /// What is left free on each fast node.
    pub headroom: BTreeMap<u16, u64>,
    pub moves_shared: bool,
    pub dry_run: bool,
    pub cycles_per_second: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Pages are moving, or there are too few samples to tell whether they should.
    Learning,
    Settled,
    /// The slow tier is no slower, so nothing is promoted.
    NoSlower,
}

pub struct Engine {
    pub settings: Settings,
    pub heat: Heat,
    /// What has been done since this was last emptied.
    pub moved: Moved,
    /// The most that the targets may have on the fast nodes, as of the last plan.
    pub capacity: u64,
    census: Census,
    steps: VecDeque<Step>,
    shared_heat: Option<SharedHeat>,
    seconds_a_byte: f64,
    horizon: Duration,
    phase_began: Duration,
    last_cooling: Duration,
    last_full_survey: Duration,
    /// The samples of this phase, and how many of them there were when much last needed to move.
    evidence: u64,
    evidence_at_last_move: u64,
    promoted_since: u64,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self {
            capacity: settings.capacity.unwrap_or(0),
            settings,
            heat: Heat::default(),
            moved: Moved::default(),
            census: Census::default(),
            steps: VecDeque::new(),
            shared_heat: None,
            seconds_a_byte: USUAL_SECONDS_A_BYTE,
            horizon: HORIZON,
            phase_began: Duration::ZERO,
            last_cooling: Duration::ZERO,
            last_full_survey: Duration::ZERO,
            evidence: 0,
            evidence_at_last_move: 0,
            promoted_since: 0,
        }
    }

    pub fn record(&mut self, miss: Miss) {
        self.heat.record(miss, &self.settings.tiers);
        self.evidence += 1;
    }

    /// The bytes that the targets have on `node`.
    pub fn held_on(&self, node: u16) -> u64 {
        self.census.held_on(&[node])
    }

    /// It has settled once the samples have doubled without showing much need to move.
    pub fn state(&self) -> State {
        match self.latency_gap() {
            None => State::NoSlower,
            Some(_) if self.evidence >= LEAST_EVIDENCE.max(2 * self.evidence_at_last_move) => {
                State::Settled
            }
            Some(_) => State::Learning,
        }
    }

    /// The cycles that a miss saves on a fast node, or `None` if it saves none.
    fn latency_gap(&self) -> Option<f64> {
        const USUAL_GAP: f64 = 200.0;

        match self.heat.latencies() {
            [Some(slow), Some(fast)] => (slow > SLOWER * fast).then_some(slow - fast),
            _ => Some(USUAL_GAP),
        }
    }

    /// Ages the heat, and drops it if the workload has changed. `now` counts from the start.
    pub fn age(&mut self, now: Duration) {
        let fast_pages = self.census.held_on(&self.settings.tiers.fast) / SMALL_PAGE;
        if self.heat.phase.has_changed() {
            self.heat.forget_samples();
            self.steps.clear();
            (self.horizon, self.phase_began) = (HORIZON.min(now - self.phase_began), now);
            (self.evidence, self.evidence_at_last_move, self.last_cooling) = (0, 0, now);
        } else if now - self.last_cooling >= HALF_LIFE
            || self.heat.samples > (ENOUGH_SAMPLES * fast_pages).max(4 * LEAST_EVIDENCE)
        {
            self.heat.cool();
            self.last_cooling = now;
        }
        self.horizon = HORIZON.min(self.horizon.max(now - self.phase_began));
    }

    /// Reads the kernel's totals for `pids`, which are the targets now.
    pub fn take_census(&mut self, now: Duration, pids: &[i32], numa: &mut impl Numa) {
        let doubts_all = now - self.last_full_survey >= FULL_SURVEY;
        if doubts_all {
            self.last_full_survey = now;
        }
        self.census
            .take(pids, doubts_all, &mut self.heat.chunks, numa);
    }

    /// Surveys one chunk, and returns whether there was one that needed it.
    pub fn survey(&mut self, numa: &mut impl Numa) -> bool {
        let key = self
            .heat
            .surprises
            .pop_first()
            .or_else(|| self.census.next_waiting());
        key.inspect(|&key| {
            self.census
                .survey(key, &self.settings.tiers, &mut self.heat.chunks, numa)
        })
        .is_some()
    }

    fn rooms(&mut self, numa: &mut impl Numa) -> Rooms {
        let Settings {
            tiers, headroom, ..
        } = &self.settings;
        let room = |&node: &u16| {
            let (room, headroom) = (
                numa.room(node),
                headroom.get(&node).copied().unwrap_or(0) as i64,
            );
            let pools = room
                .hugetlb
                .iter()
                .filter(|(&size, _)| self.uses_pages_of(size));
            let free = (room.bytes + pools.map(|(size, count)| size * count).sum::<u64>()) as i64;
            // Free memory wavers, so half of the headroom may go before any is won back.
            (
                node,
                if free >= headroom / 2 {
                    (free - headroom).max(0)
                } else {
                    free - headroom
                },
            )
        };
        let on_node: BTreeMap<_, _> = tiers.fast.iter().map(room).collect();
        let held = self.census.held_on(&tiers.fast) as i64;
        self.capacity = self
            .settings
            .capacity
            .unwrap_or((held + on_node.values().sum::<i64>()).max(0) as u64);
        let limit = self.settings.capacity.unwrap_or(u64::MAX).min(BOUNDLESS);
        Rooms {
            in_all: limit as i64 - held,
            on_node,
        }
    }

    fn uses_pages_of(&self, size: u64) -> bool {
        let mut regions = self.census.spaces.values().flat_map(|space| &space.regions);
        regions.any(|region| region.page_size == size)
    }

    pub fn plan(&mut self, numa: &mut impl Numa) {
        self.census.count_twins(&self.heat.chunks);
        let cost = self.seconds_a_byte * SMALL_PAGE as f64 * self.settings.cycles_per_second;
        let break_even = |gap: f64| cost / gap / self.horizon.as_secs_f64() * self.heat.exposure;
        let break_even = self.latency_gap().map(break_even);
        let terms = Terms {
            rooms: self.rooms(numa),
            break_even,
            samples: self.heat.samples,
            least_gain: match self.state() {
                State::Settled => LEAST_GAIN_ONCE_SETTLED,
                _ => LEAST_GAIN,
            },
            moves_shared: self.settings.moves_shared,
        };
        let plan = plan::make(&self.heat.chunks, &self.settings.tiers, &terms);
        let bytes = |up: bool| {
            plan.steps
                .iter()
                .filter(|step| step.to.is_some() == up)
                .map(|step| step.bytes)
                .sum()
        };
        if self.settings.dry_run {
            self.moved = Moved {
                promoted: bytes(true),
                demoted: bytes(false),
                not_moved: plan.not_moved,
            };
            return;
        }
        self.promoted_since += bytes(true);
        if self.promoted_since > self.capacity / SETTLED_ONE_PART_IN {
            (self.evidence_at_last_move, self.promoted_since) = (self.evidence, 0);
        }
        self.moved.add(&Moved {
            not_moved: plan.not_moved,
            ..Moved::default()
        });
        (self.steps, self.shared_heat) = (plan.steps.into(), None);
    }

    pub fn has_moves(&self) -> bool {
        !self.steps.is_empty()
    }

    /// Makes some of the moves that are planned.
    pub fn move_some(&mut self, numa: &mut impl Numa) {
        let (mut slice, mut bytes) = (Vec::new(), 0);
        while let Some(step) = (bytes < SLICE).then(|| self.steps.pop_front()).flatten() {
            bytes += step.bytes;
            slice.push(step);
        }
        self.heat
            .in_transit
            .extend(slice.iter().map(|step| step.lot.chunk));
        let mut moved = Moved::default();
        let mut mover = Mover {
            tiers: &self.settings.tiers,
            capacity: self.settings.capacity,
            moves_shared: self.settings.moves_shared,
            census: &mut self.census,
            chunks: &mut self.heat.chunks,
            moved: &mut moved,
            shared_heat: &mut self.shared_heat,
            numa,
        };
        let ((), took) = timed(|| mover.carry_out(&slice));
        let bytes = moved.promoted + moved.demoted;
        if bytes >= LEAST_TIMED_MOVE {
            self.seconds_a_byte += (took.as_secs_f64() / bytes as f64 - self.seconds_a_byte) / 4.0;
        }
        self.moved.add(&moved);
    }
}
