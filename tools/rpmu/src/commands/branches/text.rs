// SPDX-License-Identifier: GPL-2.0

//! The ranking, in words.

use super::report::{Culprit, Figures, Path, Report, Row, Site};
use crate::format::units::{count, figure};

pub fn heading(report: &Report) -> String {
    format!(
        "{} of {} blocks, by {}, from {} samples. Rates are for one run, with their 95% intervals.",
        report.blocks.len(),
        report.blocks_seen,
        report.order,
        report.samples
    )
}

pub fn lines(report: &Report) -> Vec<String> {
    let mut lines = vec![heading(report)];
    let width = report.events.iter().map(String::len).max().unwrap_or(0);
    for (rank, row) in (1..).zip(&report.blocks) {
        lines.extend([
            String::new(),
            format!(
                "{rank:>3}  {}  {}",
                row.symbol.as_deref().unwrap_or("?"),
                place(row)
            ),
        ]);
        let cycles = row
            .cycles
            .map(|cycles| format!(" of {} cycles", figure(cycles)));
        let mut details: Vec<_> = inlined(row).collect();
        details.push(format!(
            "{} runs{}",
            count(row.runs),
            cycles.unwrap_or_default()
        ));
        for (place, event) in report.events.iter().enumerate() {
            let figures = row
                .events
                .get(event)
                .filter(|figures| place == 0 || figures.estimate.rate > 0.0);
            details.extend(figures.map(|figures| {
                format!(
                    "{event:width$}  {}",
                    describe(figures, report.percent(event, figures))
                )
            }));
        }
        details.extend(row.culprits.iter().map(blame));
        details.extend(row.paths.iter().flatten().map(path));
        lines.extend(details.into_iter().map(|detail| format!("     {detail}")));
    }
    lines
}

pub fn place(row: &Row) -> String {
    let source = match (&row.start_source, &row.source) {
        (Some(start), Some(end)) if start != end => {
            match (start.rsplit_once(':'), end.rsplit_once(':')) {
                (Some((first_file, _)), Some((file, line))) if first_file == file => {
                    format!("{start}-{line}  ")
                }
                _ => format!("{start} to {end}  "),
            }
        }
        (_, end) => end.as_ref().map_or(String::new(), |end| format!("{end}  ")),
    };
    let pmu = row.pmu.as_ref().map(|pmu| format!(" on {pmu}"));
    format!(
        "{source}{} {}-{}{}",
        row.dso,
        row.start,
        row.end,
        pmu.unwrap_or_default()
    )
}

pub fn inlined(row: &Row) -> impl Iterator<Item = String> + '_ {
    row.frames.windows(2).map(|pair| {
        let file = pair[1].file.rsplit('/').next().unwrap_or_default();
        format!(
            "in {}, inlined at {file}:{}",
            pair[0].function.as_deref().unwrap_or("?"),
            pair[1].line
        )
    })
}

fn describe(figures: &Figures, percent: f64) -> String {
    let estimate = &figures.estimate;
    let parts = [
        Some(format!(
            "{} {}",
            estimate.rate_text(),
            estimate.interval_text()
        )),
        estimate.saturation_text(),
        Some(format!("{} in all ({percent:.1}%)", count(figures.total))),
        figures
            .cost_cycles
            .map(|cycles| format!("{cycles:.1} cycles each")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

fn site(site: &Site) -> String {
    let name = site
        .source
        .as_ref()
        .or(site.symbol.as_ref())
        .unwrap_or(&site.dso);
    format!("{} ({name})", site.address)
}

pub fn blame(culprit: &Culprit) -> String {
    format!(
        "{}{:.0}% of the mispredictions: {}, when {}",
        if culprit.inferred { "about " } else { "" },
        100.0 * culprit.share,
        culprit.site.as_ref().map_or("some branch".into(), site),
        if culprit.taken { "taken" } else { "not taken" },
    )
}

pub fn path(path: &Path) -> String {
    let branches: Vec<_> = path.branches.iter().rev().map(site).collect();
    let (estimate, percent) = (&path.estimate, 100.0 * path.share_of_runs);
    format!(
        "{} {} {} in the {percent:.0}% of runs after {}",
        path.event,
        estimate.rate_text(),
        estimate.interval_text(),
        branches.join(", ")
    )
}
