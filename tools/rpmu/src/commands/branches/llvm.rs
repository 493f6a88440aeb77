// SPDX-License-Identifier: GPL-2.0

//! A sample profile in LLVM's text format: how often each line ran, and what it called.

use super::view::{Function, View};
use crate::{binaries::lines::Lines, format::progress::Progress};
use anyhow::{ensure, Result};
use std::{collections::BTreeMap, fmt::Write};

/// A function, or one place where it is inlined. Lines count from its first.
#[derive(Default)]
struct Body {
    entries: u64,
    runs: BTreeMap<u16, u64>,
    calls: BTreeMap<u16, BTreeMap<String, u64>>,
    inlined: BTreeMap<(u16, String), Body>,
}

impl Body {
    fn total(&self) -> u64 {
        let inlined = self.inlined.values().map(Self::total);
        self.runs
            .values()
            .copied()
            .chain(inlined)
            .fold(0, u64::saturating_add)
    }

    /// The body that has `address`, and its line there.
    fn find(&mut self, lines: &Lines, address: u64) -> Option<(&mut Self, u16)> {
        let (mut body, mut line) = (self, None);
        for frame in lines.frames(address).iter().rev() {
            if let Some(line) = line {
                body = body
                    .inlined
                    .entry((line, word(frame.function.as_ref()?)))
                    .or_default();
            }
            // LLVM keeps 16 bits of the difference too. The line 0 stands for none.
            let first = lines.first_line(address, frame).unwrap_or(0);
            line = Some(
                Some(frame.line)
                    .filter(|&line| line != 0)?
                    .wrapping_sub(first) as u16,
            );
        }
        Some((body, line?))
    }

    fn write(&self, text: &mut String, depth: usize) {
        for (line, runs) in &self.runs {
            _ = write!(text, "{:depth$}{line}: {runs}", "");
            self.calls
                .get(line)
                .into_iter()
                .flatten()
                .for_each(|(callee, calls)| _ = write!(text, " {callee}:{calls}"));
            text.push('\n');
        }
        for ((line, name), body) in &self.inlined {
            _ = writeln!(text, "{:depth$}{line}: {name}:{}", "", body.total());
            body.write(text, depth + 1);
        }
    }
}

/// The format has no way to quote a name.
fn word(name: &str) -> String {
    let name = name.replace([' ', ':', '[', '#', '!'], "_");
    if name.starts_with(|first: char| !first.is_ascii_digit()) {
        name
    } else {
        format!("_{name}")
    }
}

pub fn profile(view: &View<'_>) -> Result<String> {
    let blocks = &view.profile.blocks;
    let mut calls = BTreeMap::<usize, Vec<(String, u64)>>::new();
    for (&(from, to), edge) in &view.profile.edges {
        let (caller, callee) = (&blocks[from as usize], &blocks[to as usize]);
        let is_call = caller
            .shape
            .as_ref()
            .is_some_and(|shape| shape.return_address.is_some());
        let symbol = view.profile.binary(callee.binary).symbol_at(callee.start);
        if let Some(name) = symbol
            .and_then(|symbol| symbol.name.as_ref())
            .filter(|_| is_call)
        {
            calls
                .entry(from as usize)
                .or_default()
                .push((word(name), edge.runs.round() as u64));
        }
    }

    let (functions, mut bodies) = (view.functions(), BTreeMap::<String, Body>::new());
    let mut progress = Progress::new("finding lines", Some(functions.len() as u64));
    for function in &functions {
        progress.advance(1);
        // The compiler knows a function by its own name, and not by that of a clone or an alias.
        let Some((lines, outermost)) = function
            .binary
            .lines()
            .and_then(|lines| Some((lines, lines.frames(function.symbol.addresses.start).pop()?)))
        else {
            continue;
        };
        if let Some(name) = outermost
            .function
            .as_ref()
            .or(function.symbol.name.as_ref())
        {
            add(
                bodies.entry(word(name)).or_default(),
                view,
                function,
                lines,
                &calls,
            );
        }
    }
    bodies.retain(|_, body| body.total() > 0);
    ensure!(!bodies.is_empty(), "--llvm needs source lines, and no block has any: build with -g, or install the debug files");
    let mut text = String::new();
    for (name, body) in bodies {
        _ = writeln!(text, "{name}:{}:{}", body.total(), body.entries);
        body.write(&mut text, 1);
    }
    Ok(text)
}

fn add(
    body: &mut Body,
    view: &View<'_>,
    function: &Function<'_>,
    lines: &Lines,
    calls: &BTreeMap<usize, Vec<(String, u64)>>,
) {
    let mut runs = BTreeMap::<u64, f64>::new();
    for &number in &function.blocks {
        let block = &view.profile.blocks[number];
        for instruction in function
            .binary
            .instructions(block.start..=block.end)
            .unwrap_or_default()
        {
            *runs.entry(instruction.ip()).or_default() += block.runs;
        }
        if let Some((calls, (body, line))) = calls.get(&number).zip(body.find(lines, block.end)) {
            for (callee, count) in calls {
                let sum = body
                    .calls
                    .entry(line)
                    .or_default()
                    .entry(callee.clone())
                    .or_default();
                *sum = sum.saturating_add(*count);
            }
        }
    }
    body.entries = body.entries.saturating_add(
        runs.get(&function.symbol.addresses.start)
            .map_or(0, |runs| runs.round() as u64),
    );
    // A line ran as often as its busiest instruction.
    for (address, runs) in runs {
        if let Some((body, line)) = body.find(lines, address) {
            let most = body.runs.entry(line).or_default();
            *most = (*most).max(runs.round() as u64);
        }
    }
}
