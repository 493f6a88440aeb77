// SPDX-License-Identifier: GPL-2.0

//! Metrics in Prometheus's text format. No name from the profiled system goes into them.

use super::report::{Node, Report};
use crate::{
    format::text::printable_path,
    tiering::{
        moves::Obstacle,
        placement::{engine::State, mover::Moved},
    },
};
use anyhow::{Context, Result};
use std::{
    fmt::Write as _,
    fs::{self, File},
    io::{self, Write as _},
    path::Path,
};

fn text(report: &Report, totals: &Moved) -> String {
    let one = |value: f64| vec![(String::new(), value)];
    let by_node = |value: fn(&Node) -> Option<f64>| -> Vec<_> {
        let labels = |node: &Node| format!("{{node=\"{}\",tier=\"{}\"}}", node.node, node.tier);
        report
            .nodes
            .iter()
            .filter_map(|node| Some((labels(node), value(node)?)))
            .collect()
    };
    let by_reason = Obstacle::ALL.map(|obstacle| {
        let bytes = totals.not_moved.get(&obstacle).copied().unwrap_or(0);
        (
            format!("{{reason=\"{}\"}}", obstacle.words().0),
            bytes as f64,
        )
    });
    let is = |state| f64::from(u8::from(report.state == state));
    let metrics = [
        (
            "held_bytes",
            "What the targets have on each node",
            by_node(|node| Some(node.bytes as f64)),
        ),
        (
            "miss_ratio",
            "Each node's share of the sampled misses",
            by_node(|node| node.miss_share),
        ),
        (
            "latency_cycles",
            "The mean latency of each node's loads",
            by_node(|node| Some(node.mean_latency? as f64)),
        ),
        (
            "capacity_bytes",
            "The most that the targets may have on the fast nodes",
            one(report.capacity_bytes as f64),
        ),
        (
            "promoted_bytes_total",
            "What was moved to a fast node",
            one(totals.promoted as f64),
        ),
        (
            "demoted_bytes_total",
            "What was moved to a slow node",
            one(totals.demoted as f64),
        ),
        (
            "not_moved_bytes_total",
            "What each plan wanted to move and could not",
            by_reason.into(),
        ),
        (
            "lost_samples_total",
            "Samples that found their ring full",
            one(report.losses.lost as f64),
        ),
        ("period", "The sampling period", one(report.period as f64)),
        (
            "cpu_ratio",
            "The share of a core for sampling and planning",
            one(report.cpu_percent / 100.0),
        ),
        (
            "settled",
            "Whether the placement has settled",
            one(is(State::Settled)),
        ),
        (
            "no_slower",
            "Whether it has stopped since the slow nodes are no slower",
            one(is(State::NoSlower)),
        ),
    ];
    let mut text = String::new();
    for (name, help, values) in metrics {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        _ = writeln!(
            text,
            "# HELP rpmu_tier_{name} {help}.\n# TYPE rpmu_tier_{name} {kind}"
        );
        for (labels, value) in values {
            _ = writeln!(text, "rpmu_tier_{name}{labels} {value}");
        }
    }
    text
}

/// Replaces the file in one step, so that no reader sees half of it.
pub fn write(path: &Path, report: &Report, totals: &Moved) -> Result<()> {
    let mut partial = path.as_os_str().to_owned();
    partial.push(".partial");
    let replace = || {
        if fs::symlink_metadata(path).is_ok_and(|old| !old.is_file()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        // We are root, and must not write through a link that someone has left there.
        _ = fs::remove_file(&partial);
        File::create_new(&partial)?.write_all(text(report, totals).as_bytes())?;
        fs::rename(&partial, path)
    };
    replace().with_context(|| format!("cannot write {}", printable_path(path)))
}
