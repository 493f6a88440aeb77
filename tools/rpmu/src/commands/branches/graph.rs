// SPDX-License-Identifier: GPL-2.0

//! A function's control flow, as SVG. Its blocks stand in the order of their addresses, with jumps
//! forward on the right and jumps back on the left.

use super::{
    report::Row,
    text,
    view::{Function, View},
};
use crate::blocks::profile::Block;
use crate::format::{
    text::tail,
    units::{count, figure},
};
use maud::{html, Markup};

const MOST_BLOCKS: usize = 32;
/// A block needs this share of the runs of the busiest, or of the events of the worst.
const LEAST_SHARE: f64 = 0.01;
// In pixels.
const WIDTH: f64 = 430.0;
const HEIGHT: f64 = 40.0;
const PITCH: f64 = 50.0;
const MARGIN: f64 = 150.0;
const LABEL_CHARACTERS: usize = 58;

/// The shade of a rate, from 0 to 1. Each tenth of the way is about twice the rate.
pub fn depth_of(rate: f64) -> f64 {
    (1.0 + rate.log10() / 3.0).clamp(0.0, 1.0)
}

pub fn colour(depth: f64) -> String {
    format!("hsl(18 90% {:.0}%)", 99.0 - 41.0 * depth)
}

pub fn draw(view: &View<'_>, function: &Function<'_>) -> Markup {
    let blocks = &view.profile.blocks;
    // The first in the ranking, and the busiest, which hold the graph together.
    let mut shown = function.blocks.clone();
    let most = |figure: &dyn Fn(&Block) -> f64| {
        function
            .blocks
            .iter()
            .map(|&number| figure(&blocks[number]))
            .fold(0.0, f64::max)
    };
    let (busiest, worst) = (
        most(&|block| block.runs),
        most(&|block| block.total(view.shown[0])),
    );
    shown.retain(|&number| {
        blocks[number].runs > LEAST_SHARE * busiest
            || blocks[number].total(view.shown[0]) > LEAST_SHARE * worst
    });
    if let Some(rest) = shown.get_mut(MOST_BLOCKS / 2..) {
        rest.sort_by(|&a, &b| blocks[b].runs.total_cmp(&blocks[a].runs));
    }
    shown.truncate(MOST_BLOCKS);
    shown.sort_by_key(|&number| (blocks[number].start, blocks[number].end));

    let places = || shown.iter().copied().enumerate();
    let arcs = places().flat_map(|from| places().map(move |to| (from, to))).filter_map(|((above, from), (below, to))| {
        let edge = view.profile.edges.get(&(from as u32, to as u32));
        let returns_there = blocks[from].shape.as_ref().is_some_and(|shape| shape.return_address == Some(blocks[to].start));
        let runs = edge.map(|edge| edge.runs).or(returns_there.then(|| blocks[from].runs.min(blocks[to].runs)))?;
        Some(html! {
            path.call[edge.is_none()] d=(arc(above, below)) stroke-width=(format!("{:.1}", 0.7 + 3.0 * (runs / busiest).min(1.0))) {
                title { (count(runs)) " times" }
            }
        })
    });
    html! {
        svg role="img" aria-label="Control flow" viewBox=(format!("0 0 {} {}", WIDTH + 2.0 * MARGIN, PITCH * shown.len() as f64)) {
            @for arc in arcs { (arc) }
            @for (place, number) in places() { (node(view, place, number)) }
        }
        @if function.blocks.len() > shown.len() {
            p.faint { (function.blocks.len() - shown.len()) " quieter blocks are left out." }
        }
    }
}

/// From the foot of one block to the head of another.
fn arc(from: usize, to: usize) -> String {
    let (start, end) = (
        PITCH * from as f64 + 0.8 * HEIGHT,
        PITCH * to as f64 + 0.3 * HEIGHT,
    );
    let reach = (1.3 * MARGIN).min(12.0 + 30.0 * (from.abs_diff(to) as f64 + 0.5).sqrt());
    let (side, bend) = if to > from {
        (MARGIN + WIDTH, reach)
    } else {
        (MARGIN, -reach)
    };
    format!(
        "M{side} {start}C{0:.0} {start} {0:.0} {end} {side} {end}",
        side + bend
    )
}

fn node(view: &View<'_>, place: usize, number: usize) -> Markup {
    let row = Row::of(view, number, &view.profile.blocks[number]);
    let estimate = view
        .columns()
        .next()
        .and_then(|(_, column)| row.events.get(&column.name))
        .map(|figures| figures.estimate);
    html! {
        g transform=(format!("translate({MARGIN} {})", PITCH * place as f64 + 1.0)) {
            title { (text::place(&row)) @for culprit in &row.culprits { "\n" (text::blame(culprit)) } }
            rect width=(WIDTH) height=(HEIGHT) rx="4" fill=(colour(estimate.map_or(0.0, |estimate| depth_of(estimate.rate)))) {}
            text x="8" y="16" { (tail(&text::place(&row), LABEL_CHARACTERS)) }
            text x="8" y="32" {
                @if let Some(estimate) = estimate { tspan font-weight="bold" { (estimate.rate_text()) } " in each of " }
                (count(row.runs)) " runs"
                @if let Some(cycles) = row.cycles { ", " (figure(cycles)) " cycles" }
            }
        }
    }
}
