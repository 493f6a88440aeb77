// SPDX-License-Identifier: GPL-2.0

//! A report as one line of a log, or as the live view.

use super::report::{Node, Report};
use crate::{
    format::{text::shade, units::size},
    tiering::placement::{engine::State, mover::Moved},
};

const BAR_CELLS: usize = 24;

fn state(report: &Report) -> &'static str {
    match report.state {
        State::Learning => "learning",
        State::Settled => "settled",
        State::NoSlower => "stopped: the slow node is no slower",
    }
}

fn share(node: &Node) -> String {
    node.miss_share
        .map_or("-".into(), |share| format!("{:.0}%", 100.0 * share))
}

fn latency(node: &Node) -> String {
    node.mean_latency
        .map_or("-".into(), |cycles| cycles.to_string())
}

pub fn moves(moved: &Moved, dry_run: bool) -> String {
    let [up, down] = if dry_run {
        ["would promote", "would demote"]
    } else {
        ["promoted", "demoted"]
    };
    format!(
        "{up} {}, {down} {}",
        size(moved.promoted),
        size(moved.demoted)
    )
}

fn obstacles(moved: &Moved) -> impl Iterator<Item = String> + '_ {
    let reasons = moved.not_moved.iter();
    reasons.map(|(obstacle, &bytes)| format!("{} not moved: {}", size(bytes), obstacle.words().1))
}

fn troubles(report: &Report) -> impl Iterator<Item = String> {
    let threads = report.losses.unwatched_threads;
    let unwatched =
        (threads > 0).then(|| format!("{threads} threads had no buffer: use --cgroup or -a."));
    report.losses.cause().into_iter().chain(unwatched)
}

pub fn line(report: &Report) -> String {
    let node = |node: &Node| {
        format!(
            "node {} {}, {} of misses at {} cycles",
            node.node,
            size(node.bytes),
            share(node),
            latency(node)
        )
    };
    let mut parts = vec![format!("{:.0} s: {}", report.seconds, state(report))];
    parts.extend(report.nodes.iter().map(node));
    parts.push(moves(&report.moved, report.dry_run));
    parts.extend(obstacles(&report.moved));
    parts.push(format!(
        "period {}, {:.1}% CPU",
        report.period, report.cpu_percent
    ));
    parts.extend(troubles(report));
    parts.join("; ")
}

/// `shares` are those of the fast nodes in each interval, the latest last.
pub fn view(report: &Report, totals: &Moved, shares: &[f64], columns: usize) -> Vec<String> {
    let mut lines = vec![
        format!("rpmu tier, {:.0} s: {}", report.seconds, state(report)),
        format!(
            "{} samples at period {}, {:.1}% of a core; capacity {}",
            report.samples,
            report.period,
            report.cpu_percent,
            size(report.capacity_bytes)
        ),
        String::new(),
        "NODE TIER    HELD LATENCY MISSES".into(),
    ];
    lines.extend(report.nodes.iter().map(|node| {
        let bar = "█".repeat((node.miss_share.unwrap_or(0.0) * BAR_CELLS as f64).round() as usize);
        format!(
            "{:>4} {} {:>7} {:>7} {:>6} {bar}",
            node.node,
            node.tier,
            size(node.bytes),
            latency(node),
            share(node)
        )
    }));
    let shown = &shares[shares.len().saturating_sub(columns)..];
    lines.extend([
        String::new(),
        "The fast nodes' share of the misses, over time:".into(),
        shown.iter().map(|&share| shade(share)).collect(),
        String::new(),
        format!("Now: {}", moves(&report.moved, report.dry_run)),
    ]);
    lines.extend((!report.dry_run).then(|| format!("In all: {}", moves(totals, false))));
    lines.extend(obstacles(&report.moved).chain(troubles(report)));
    lines
}
