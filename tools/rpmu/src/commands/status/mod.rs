// SPDX-License-Identifier: GPL-2.0

//! `rpmu status`: what the machine offers, and what is in the way.

mod debugfs;
pub mod machine;
pub mod obstacles;
mod record_line;
pub mod words;

use anyhow::Result;
use clap::Args;
use machine::Machine;
use obstacles::Obstacle;
use serde::Serialize;
use std::{
    io::{self, Write},
    process::ExitCode,
};

#[derive(Args)]
pub struct Options {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Print only what is in the way
    #[arg(long, conflicts_with = "json")]
    pub obstacles: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    machine: &'a Machine,
    obstacles: &'a [Obstacle],
    perf_record: &'a str,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let machine = Machine::examine();
    let obstacles = obstacles::of(&machine);
    let perf_record = record_line::for_machine(&machine);
    let text = if options.json {
        serde_json::to_string_pretty(&Report {
            machine: &machine,
            obstacles: &obstacles,
            perf_record: &perf_record,
        })?
    } else if options.obstacles {
        words::in_the_way(&machine, &obstacles).join("\n")
    } else {
        words::everything(&machine, &obstacles, &perf_record)
    };
    writeln!(io::stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}
