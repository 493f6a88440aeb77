// SPDX-License-Identifier: GPL-2.0

//! The profile as text: totals, a heat strip for each mapping, and the hottest pages.

use crate::{
    format::{
        text::{shade, tail},
        units::size,
    },
    system::procfs::Mapping,
    tiering::ranking::{pages::Pages, profile::Profile},
};
use std::fmt::Display;

const STRIP_CELLS: usize = 32;
const MOST_MAPPINGS: usize = 8;

/// Names are shortened so that the lines fit `width`, where they can be.
pub fn lines(profile: &Profile, top: usize, width: usize) -> impl Iterator<Item = String> + '_ {
    let mut head = totals(profile);
    if profile.pages.len() == 0 {
        if profile.losses.cause().is_none() {
            head.push("No page has missed L3 lately. A lower --period takes more samples.".into());
        }
    } else {
        head.push(String::new());
        head.extend(mappings(profile, width));
        head.push(String::new());
        head.push(
            "    PID PROCESS              ADDRESS SIZE NODE    HEAT SAMPLES LATENCY MAPPING".into(),
        );
    }
    let rows = profile
        .pages
        .hottest(top)
        .into_iter()
        .map(move |(key, page)| {
            let row = format!(
                "{} {:>12x} {:>4} {:>3}{} {:>7.1} {:>7} {:>7} ",
                owner(profile, key.pid),
                key.address,
                size(page.size()),
                or_dash(page.node),
                if page.promoted { '*' } else { ' ' },
                page.heat,
                page.samples,
                or_dash(page.mean_latency()),
            );
            with_name(
                row,
                profile
                    .processes
                    .mapping_of(*key)
                    .map_or("-", |mapping| &mapping.name),
                width,
            )
        });
    head.into_iter().chain(rows)
}

fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

fn with_name(row: String, name: &str, width: usize) -> String {
    let room = width.saturating_sub(row.chars().count()).max(8);
    row + &tail(name, room)
}

/// The name of a process that has exited is in brackets.
fn owner(profile: &Profile, pid: i32) -> String {
    let name = match profile.processes.get(pid) {
        Some(process) if process.exited => format!("({:.13})", process.identity.name),
        Some(process) => process.identity.name.clone(),
        None => "-".into(),
    };
    format!("{pid:>7} {name:<15.15}")
}

fn totals(profile: &Profile) -> Vec<String> {
    let Profile {
        samples,
        period,
        losses,
        pages,
        ..
    } = profile;
    let mut lines = vec![format!(
        "{samples} samples of L3 misses in {:.1} s, {} lost; {} pages; period {period}",
        profile.elapsed.as_secs_f64(),
        losses.lost,
        pages.len(),
    )];
    if losses.lost > 0 || losses.throttled > 0 {
        lines.push(format!(
            "Samples came too fast ({} throttles): raise --period.",
            losses.throttled
        ));
    }
    if losses.unwatched_threads > 0 {
        lines.push(format!(
            "{} threads had no buffer: raise --memory and 'ulimit -l', or use -a.",
            losses.unwatched_threads
        ));
    }
    lines.extend(losses.cause());
    if pages.evicted > 0 {
        lines.push(format!(
            "{} cold pages were forgotten to stay within --memory.",
            pages.evicted
        ));
    }
    if let Some(promotion) = &profile.promotion {
        lines.push(format!(
            "{} {} pages (*) to node {}: {} of a budget of {}",
            if promotion.settings.dry_run {
                "Would move"
            } else {
                "Moved"
            },
            promotion.pages,
            promotion.settings.node,
            size(promotion.bytes),
            size(promotion.settings.budget_bytes),
        ));
        if promotion.policies_overridden > 0 {
            lines.push(format!(
                "For {} of them that overrides a memory policy of the target.",
                promotion.policies_overridden
            ));
        }
        lines.extend(
            promotion
                .failures
                .iter()
                .map(|(why, count)| format!("{count} moves failed: {why}")),
        );
    }
    lines
}

fn mappings(profile: &Profile, width: usize) -> Vec<String> {
    let heat_of = |pid, mapping: &Mapping| -> f64 {
        profile
            .pages
            .within(pid, mapping.addresses.clone())
            .map(|(_, page)| page.heat)
            .sum()
    };
    let mut ranking: Vec<_> = (profile.processes.mappings())
        .map(|(pid, mapping)| (heat_of(pid, mapping), pid, mapping))
        .collect();
    ranking.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));

    let mut lines = vec![format!(
        "    PID PROCESS           SIZE    HEAT {:<STRIP_CELLS$} MAPPING",
        "LOW TO HIGH ADDRESSES"
    )];
    lines.extend(
        ranking
            .into_iter()
            .take(MOST_MAPPINGS)
            .map(|(heat, pid, mapping)| {
                let bytes = size(mapping.addresses.end - mapping.addresses.start);
                let strip = strip(&profile.pages, pid, mapping);
                with_name(
                    format!("{} {bytes:>6} {heat:>7.0} {strip} ", owner(profile, pid)),
                    &mapping.name,
                    width,
                )
            }),
    );
    lines
}

/// Each cell is an equal part of the mapping, shaded against the hottest of them.
fn strip(pages: &Pages, pid: i32, mapping: &Mapping) -> String {
    let start = mapping.addresses.start;
    let cell_bytes = (mapping.addresses.end - start) as f64 / STRIP_CELLS as f64;
    let mut cells = [0.0; STRIP_CELLS];
    for (key, page) in pages.within(pid, mapping.addresses.clone()) {
        // A page may span several cells.
        let from = (key.address - start) as f64 / cell_bytes;
        let to = from + page.size() as f64 / cell_bytes;
        for (index, cell) in cells
            .iter_mut()
            .enumerate()
            .take(to.ceil() as usize)
            .skip(from as usize)
        {
            *cell +=
                page.heat * (to.min(index as f64 + 1.0) - from.max(index as f64)) / (to - from);
        }
    }
    let hottest = cells.into_iter().fold(f64::MIN_POSITIVE, f64::max);
    cells.iter().map(|heat| shade(heat / hottest)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::memory::SMALL_PAGE;

    fn strip_of(length: u64, touched: &[(u64, usize)]) -> String {
        let mut pages = Pages::new(10);
        for &(number, samples) in touched {
            pages.touch((100 + number) * SMALL_PAGE, SMALL_PAGE, samples);
        }
        let addresses = 100 * SMALL_PAGE..(100 + length) * SMALL_PAGE;
        strip(
            &pages,
            1,
            &Mapping {
                addresses,
                ..Mapping::default()
            },
        )
    }

    #[test]
    fn a_strip_shows_where_in_the_mapping_the_heat_is() {
        let expected = format!("█▄{}▁", "·".repeat(29));
        assert_eq!(
            strip_of(64, &[(0, 50), (1, 50), (2, 50), (63, 1), (64, 999)]),
            expected
        );
    }

    #[test]
    fn a_page_wider_than_a_cell_fills_all_of_its_cells() {
        assert_eq!(strip_of(2, &[(1, 3)]), "·".repeat(16) + &"█".repeat(16));
    }
}
