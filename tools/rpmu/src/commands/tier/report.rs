// SPDX-License-Identifier: GPL-2.0

//! What happened in one interval. It is also the JSON object.

use crate::{
    format::units::thousandths,
    sampling::{
        event::Sampled,
        rings::{Losses, Rings},
    },
    tiering::placement::{
        engine::{Engine, State},
        mover::Moved,
    },
};
use serde::Serialize;
use std::{collections::BTreeMap, mem, time::Duration};

#[derive(Serialize)]
pub struct Node {
    pub node: u16,
    pub tier: &'static str,
    /// What the targets have there.
    pub bytes: u64,
    pub miss_share: Option<f64>,
    /// In cycles.
    pub mean_latency: Option<u64>,
}

#[derive(Serialize)]
pub struct Report {
    /// Since the start.
    pub seconds: f64,
    pub state: State,
    pub dry_run: bool,
    pub driver: String,
    pub pmus: Vec<String>,
    pub period: u64,
    pub cpu_percent: f64,
    pub samples: u64,
    /// Since the start.
    #[serde(flatten)]
    pub losses: Losses,
    pub capacity_bytes: u64,
    pub nodes: Vec<Node>,
    pub promoted_bytes: u64,
    pub demoted_bytes: u64,
    pub not_moved_bytes: BTreeMap<&'static str, u64>,
    #[serde(skip)]
    pub moved: Moved,
}

impl Report {
    /// Takes what `engine` has counted. `cpu` is the share of a core that went on it.
    pub fn take(now: Duration, cpu: f64, engine: &mut Engine, rings: &Rings) -> Self {
        let traffic = mem::take(&mut engine.heat.traffic);
        // A dry run's plan stands until the next.
        let moved = match engine.settings.dry_run {
            true => engine.moved.clone(),
            false => mem::take(&mut engine.moved),
        };
        let samples: u64 = traffic.values().map(|traffic| traffic.samples).sum();
        let tiers = &engine.settings.tiers;
        let node = |&node: &u16| {
            let traffic = traffic.get(&node).copied().unwrap_or_default();
            Node {
                node,
                tier: if tiers.is_fast(node) { "fast" } else { "slow" },
                bytes: engine.held_on(node),
                miss_share: (samples > 0)
                    .then(|| thousandths(traffic.samples as f64 / samples as f64)),
                mean_latency: traffic.cycles.checked_div(traffic.loads),
            }
        };
        Self {
            seconds: thousandths(now.as_secs_f64()),
            state: engine.state(),
            dry_run: engine.settings.dry_run,
            driver: rings.event.driver.clone(),
            pmus: rings.event.pmus().map(String::from).collect(),
            period: rings.event.period,
            cpu_percent: thousandths(100.0 * cpu),
            samples,
            losses: rings.losses,
            capacity_bytes: engine.capacity,
            nodes: tiers.fast.iter().chain(&tiers.slow).map(node).collect(),
            promoted_bytes: moved.promoted,
            demoted_bytes: moved.demoted,
            not_moved_bytes: moved
                .not_moved
                .iter()
                .map(|(obstacle, &bytes)| (obstacle.words().0, bytes))
                .collect(),
            moved,
        }
    }

    /// The share of the misses that the fast nodes served.
    pub fn fast_share(&self) -> Option<f64> {
        let fast = self.nodes.iter().filter(|node| node.tier == "fast");
        fast.map(|node| node.miss_share).sum()
    }
}
