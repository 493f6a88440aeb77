// SPDX-License-Identifier: GPL-2.0

//! `rpmu hot`: ranks pages by L3 misses, and moves the hottest.

mod json;
mod options;
mod table;

pub use options::Options;

use super::screen::{self, Screen};
use crate::{
    format::text::complain,
    sampling::{event::MissEvent, target::Target},
    system::{nodes::Nodes, numa, stop::Stop},
    tiering::ranking::{limits::Limits, profile::Profile},
};
use anyhow::Result;
use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

/// How often the rings are emptied.
const TICK: Duration = Duration::from_millis(50);

pub fn run(options: &Options) -> Result<ExitCode> {
    let limits = Limits::within(options.memory)?;
    if let Some(node) = options.promote {
        numa::check_node(node)?;
        if let Some(faster) = Nodes::read().faster_than(node) {
            complain(format_args!("warning: node {node} is slower than node {faster}, and --promote moves the hottest pages to it"));
        }
    }
    let event = MissEvent::on_ibs(options.period)?;
    let mut profile = Profile::new(&event, limits, options.half_life, options.promotion());
    let top = match options.top {
        None if !options.json => 20,
        None | Some(0) => usize::MAX,
        Some(top) => top,
    };

    let status = watch(options, &event, limits, &mut profile, top)?;

    let mut out = BufWriter::new(io::stdout().lock());
    if options.json {
        json::write(&mut out, &profile, top)?;
    } else {
        let width = screen::size().map_or(usize::MAX, |(columns, _)| columns);
        table::lines(&profile, top, width).try_for_each(|line| writeln!(out, "{line}"))?;
    }
    out.flush()?;
    Ok(status.into())
}

/// Fills in `profile` until it is time to stop, and returns our exit status.
fn watch(
    options: &Options,
    event: &MissEvent,
    limits: Limits,
    profile: &mut Profile,
    top: usize,
) -> Result<u8> {
    let stop = Stop::on_signals()?;
    let (mut target, mut rings) = Target::watch(options.scope(), event, limits.ring_bytes)?;
    let (mut screen, mut kernel) = (Screen::default(), numa::Kernel::default());
    let start = Instant::now();
    let deadline = options.duration.map(|duration| start + duration);
    let mut next_round = options.interval;
    let status = loop {
        let left = deadline.map_or(TICK, |deadline| {
            deadline.saturating_duration_since(Instant::now())
        });
        sleep(TICK.min(options.interval).min(left));
        // Asked first, so that a target's last samples are collected.
        let ended = target.ended();
        profile.collect(&mut rings, deadline, &mut kernel);
        let now = start.elapsed();
        if let Some(signal) = stop.signal() {
            break ended.unwrap_or(target.status_after(signal));
        }
        if options.duration.is_some_and(|duration| now >= duration)
            || options
                .samples
                .is_some_and(|samples| profile.samples >= samples)
        {
            break ended.unwrap_or(0);
        }
        target.follow(&mut rings)?;
        if let Some(status) = ended.and_then(|_| target.ended()) {
            break status;
        }
        if now >= next_round {
            let length = now - profile.elapsed;
            profile.end_round(now, &mut rings, &mut kernel);
            if !options.json {
                screen.draw(|columns, rows| table::lines(profile, top.min(rows), columns))?;
            }
            profile.cool(length);
            next_round = start.elapsed() + options.interval;
        }
    };
    rings.disable();
    let now = start.elapsed();
    profile.collect(&mut rings, None, &mut kernel);
    profile.end_round(now, &mut rings, &mut kernel);
    Ok(status)
}
