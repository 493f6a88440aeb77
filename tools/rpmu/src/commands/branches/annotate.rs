// SPDX-License-Identifier: GPL-2.0

//! A function's source and instructions, with the figures of its blocks beside them.

use super::{
    report::Row,
    view::{Function, View},
};
use crate::{
    format::{
        text::printable,
        units::{count, figure},
    },
    system::files,
};
use anyhow::{bail, Context, Result};
use iced_x86::{Formatter, GasFormatter};
use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read},
    path::Path,
};

const LARGEST_SOURCE: u64 = 16 << 20;
const SUGGESTIONS: usize = 5;
/// The columns that come before an instruction.
const MARGIN: usize = 18;

/// Every function of that name. One of C++ may go without its parameters.
pub fn lines(view: &View<'_>, name: &str) -> Result<Vec<String>> {
    let (functions, name) = (view.functions(), name.trim());
    let is_named = |function: &&Function<'_>| {
        let title = function.symbol.title();
        title == name
            || title.split(['(', ' ']).next() == Some(name)
            || function.symbol.name.as_deref() == Some(name)
    };
    let listings = functions
        .iter()
        .filter(is_named)
        .map(|function| listing(view, function))
        .collect::<Result<Vec<_>>>()?;
    if listings.is_empty() {
        let hottest: Vec<_> = functions
            .iter()
            .take(SUGGESTIONS)
            .map(|function| function.symbol.title())
            .collect();
        bail!(
            "no block is in a function '{}'; the first in the ranking are: {}",
            printable(name.as_bytes()),
            hottest.join(", ")
        );
    }
    Ok(listings.join(&String::new()))
}

fn listing(view: &View<'_>, function: &Function<'_>) -> Result<Vec<String>> {
    let Function {
        binary,
        symbol,
        blocks,
    } = function;
    let title = format!("{} in {}", symbol.title(), binary.name());
    let code = binary
        .instructions(symbol.addresses.start..=symbol.addresses.end - 1)
        .with_context(|| format!("the code of {title} cannot be read"))?;

    // For each instruction: its runs, its mispredictions, and the blocks that end with it.
    let mut figures = vec![(0.0, 0.0, Vec::new()); code.len()];
    let index_of = |address| code.partition_point(|instruction| instruction.ip() < address);
    for &number in blocks {
        let block = &view.profile.blocks[number];
        let Some(covered) = figures.get_mut(index_of(block.start)..=index_of(block.end)) else {
            continue;
        };
        covered
            .iter_mut()
            .for_each(|(runs, ..)| *runs += block.runs);
        figures[index_of(block.end)].2.push(number);
        for culprit in view.blame.culprits(block) {
            figures[index_of(culprit.address)].1 += culprit.rate * block.runs;
        }
    }

    let mut lines = vec![
        title,
        String::new(),
        format!("{:>7} {:>8}", "runs", "mispred."),
    ];
    let (mut sources, mut formatter, mut latest) = (HashMap::new(), GasFormatter::new(), None);
    formatter.options_mut().set_branch_leading_zeros(false);
    formatter.options_mut().set_uppercase_hex(false);
    for (instruction, (runs, misses, ending)) in code.iter().zip(figures) {
        let frame = binary
            .frames(instruction.ip())
            .into_iter()
            .next()
            .unwrap_or_default();
        if let Some(source) = frame
            .source()
            .filter(|source| latest.replace(source.clone()).as_ref() != Some(source))
        {
            let text = sources
                .entry(frame.file)
                .or_insert_with_key(|path| read_source(path));
            let text = text
                .get((frame.line as usize).wrapping_sub(1))
                .map_or("", String::as_str);
            lines.push(format!("{:MARGIN$}{source}  {text}", ""));
        }
        let mut assembly = String::new();
        formatter.format(instruction, &mut assembly);
        let shown = |is_shown: bool, text: String| if is_shown { text } else { String::new() };
        let percent = 100.0 * misses / runs;
        lines.push(format!(
            "{:>7} {:>8}    {:#x}  {assembly}",
            shown(runs > 0.0, count(runs)),
            shown(percent >= 0.05, format!("{percent:.1}%")),
            instruction.ip()
        ));
        lines.extend(ending.into_iter().map(|number| summary(view, number)));
    }
    Ok(lines)
}

fn summary(view: &View<'_>, number: usize) -> String {
    let row = Row::of(view, number, &view.profile.blocks[number]);
    let mut parts = Vec::from_iter(
        row.pmu.iter().cloned().chain(
            row.cycles
                .map(|cycles| format!("{} cycles", figure(cycles))),
        ),
    );
    for (event, figures) in row
        .events
        .iter()
        .filter(|(_, figures)| figures.estimate.rate > 0.0)
    {
        let cost = figures
            .cost_cycles
            .map(|cycles| format!(" at {cycles:.1} cycles"));
        parts.push(format!(
            "{event} {} {}{}",
            figures.estimate.rate_text(),
            figures.estimate.interval_text(),
            cost.unwrap_or_default()
        ));
    }
    format!(
        "{:MARGIN$}    ^ {} runs from {}: {}",
        "",
        count(row.runs),
        row.start,
        parts.join("; ")
    )
}

fn read_source(path: &str) -> Vec<String> {
    let lines = files::open_regular(Path::new(path))
        .into_iter()
        .flat_map(|file| {
            BufReader::new(file.take(LARGEST_SOURCE))
                .split(b'\n')
                .map_while(Result::ok)
        });
    let without_tabs = |line: Vec<u8>| {
        line.trim_ascii()
            .split(|&byte| byte == b'\t')
            .map(printable)
            .collect::<Vec<_>>()
            .join(" ")
    };
    lines.map(without_tabs).collect()
}
