// SPDX-License-Identifier: GPL-2.0

//! `rpmu hot`: ranks pages by L3 misses, and moves the hottest.

mod json;
mod options;
mod screen;
mod table;

pub use options::Options;

use crate::{
    sampling::{event::MissEvent, target::Target},
    system::{numa, stop::Stop},
    tiering::{limits::Limits, profile::Profile},
};
use anyhow::Result;
use screen::Screen;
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
    options.promote.map(numa::check_node).transpose()?;
    let event = MissEvent::find(options.period)?;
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
    let mut screen = Screen::default();
    let start = Instant::now();
    let mut next_round = options.interval;
    loop {
        sleep(TICK.min(options.interval));
        // Asked first, so that a target's last samples are collected.
        let ended = target.ended();
        let now = start.elapsed();
        profile.collect(&mut rings, &mut numa::MovePages);

        let status = if stop.requested() { Some(0) } else { ended };
        let is_enough = options.duration.is_some_and(|duration| now >= duration)
            || options
                .samples
                .is_some_and(|samples| profile.samples >= samples);
        if let Some(status) = status.or(is_enough.then_some(0)) {
            drop(rings);
            profile.end_round(now, &mut numa::MovePages);
            return Ok(status);
        }
        if let Target::Process { pid, .. } = target {
            rings.follow_threads(pid)?;
        }
        if now >= next_round {
            let length = now - profile.elapsed;
            profile.end_round(now, &mut numa::MovePages);
            if !options.json {
                screen.draw(profile, top)?;
            }
            profile.cool(length);
            next_round = start.elapsed() + options.interval;
        }
    }
}
