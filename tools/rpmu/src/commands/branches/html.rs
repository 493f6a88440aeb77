// SPDX-License-Identifier: GPL-2.0

//! One page that needs no other file, and has no script.

use super::{
    graph,
    report::{Report, Row},
    text,
    view::View,
};
use crate::format::units::{count, figure};
use maud::{html, Markup, PreEscaped, DOCTYPE};

const MOST_ROWS: usize = 1000;
const MOST_FUNCTIONS: usize = 12;

pub fn page(view: &View<'_>, report: &Report) -> String {
    let functions = view.functions();
    let functions = &functions[..functions.len().min(MOST_FUNCTIONS)];
    let graph_of = |number: &usize| {
        functions
            .iter()
            .position(|function| function.blocks.contains(number))
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { "rpmu branches: " (report.order) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Blocks by " (report.order) }
                p { (text::heading(report)) }
                @for warning in &report.warnings { p.warning { (warning) } }
                div.wide { table {
                    tr {
                        th.left { "Block" } th { "Runs" } th { "Cycles" }
                        @for event in &report.events { th { (event) } th { "In all" } th { "Cycles each" } }
                    }
                    @for (row, number) in report.blocks.iter().zip(&view.ranking).take(MOST_ROWS) { (table_row(report, row, graph_of(number))) }
                } }
                h2 { "Control flow" }
                p {
                    "Blocks are shaded by their " (report.events[0]) " in one run: "
                    @for rate in [0.001, 0.01, 0.1, 1.0] { span.key style=(shade(rate)) { (rate) } }
                    ". Jumps forward are on the right, and jumps back on the left. A dashed line passes over a call."
                }
                svg width="0" height="0" {
                    marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="9" markerHeight="9" markerUnits="userSpaceOnUse" orient="auto" {
                        polygon points="0,0 8,4 0,8" {}
                    }
                }
                @for (place, function) in functions.iter().enumerate() {
                    h3 id=(format!("f{place}")) { (function.symbol.title()) " " span.faint { (function.binary.name()) } }
                    (graph::draw(view, function))
                }
            }
        }
    };
    page.into_string()
}

fn shade(rate: f64) -> String {
    format!("background: {}", graph::colour(graph::depth_of(rate)))
}

fn table_row(report: &Report, row: &Row, graph: Option<usize>) -> Markup {
    let details = text::inlined(row)
        .chain(row.culprits.iter().map(text::blame))
        .chain(row.paths.iter().flatten().map(text::path));
    html! {
        tr {
            td.left {
                a href=[graph.map(|place| format!("#f{place}"))] { (row.symbol.as_deref().unwrap_or("?")) }
                " " (text::place(row))
                @for detail in details { div.faint { (detail) } }
            }
            td { (count(row.runs)) }
            td { (row.cycles.map(figure).unwrap_or_default()) }
            @for event in &report.events {
                @if let Some(figures) = row.events.get(event) {
                    td style=(shade(figures.estimate.rate)) {
                        b { (figures.estimate.rate_text()) }
                        @for line in [Some(figures.estimate.interval_text()), figures.estimate.saturation_text()].into_iter().flatten() { div.small { (line) } }
                    }
                    td { (count(figures.total)) div.faint { (format!("{:.1}%", report.percent(event, figures))) } }
                    td { (figures.cost_cycles.map(|cycles| format!("{cycles:.1}")).unwrap_or_default()) }
                } @else {
                    td colspan="3" {}
                }
            }
        }
    }
}
