// SPDX-License-Identifier: GPL-2.0

//! The options of `rpmu hot`.

use crate::{
    format::units::{parse_duration, parse_size},
    sampling::target::Scope,
    tiering::ranking::promotion::Settings,
};
use clap::{value_parser, ArgGroup, Args, ValueHint};
use std::{ffi::OsString, time::Duration};

#[derive(Args)]
#[command(group = ArgGroup::new("target").args(["pid", "all", "command"]))]
pub struct Options {
    /// Watch this process and its children
    #[arg(short, long, value_parser = value_parser!(i32).range(1..))]
    pub pid: Option<i32>,
    /// Watch every process (the default)
    #[arg(short, long)]
    pub all: bool,
    /// Run this, and watch it and its children. They are terminated if rpmu stops first
    #[arg(last = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,

    /// Stop after this long
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Stop after this many samples
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    pub samples: Option<u64>,
    /// Look at one operation in N [default: 65536, or 262144 where software filters the misses]
    #[arg(short = 'c', long, value_name = "N", value_parser = value_parser!(u64).range(144..1 << 27))]
    pub period: Option<u64>,
    /// How long heat takes to halve
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    pub half_life: Duration,
    /// How often to redraw and to promote
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    pub interval: Duration,
    /// The most memory to use; the coldest pages are forgotten to stay within it
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = parse_size)]
    pub memory: u64,

    /// Print one JSON object at the end. COMMAND's output goes to standard error
    #[arg(long)]
    pub json: bool,
    /// How many pages to list, or 0 for all [default: 20, or all with --json]
    #[arg(short = 'n', long, value_name = "N")]
    pub top: Option<usize>,

    /// Move the hottest pages to this NUMA node
    #[arg(long, value_name = "NODE", help_heading = "Promotion")]
    pub promote: Option<u16>,
    /// The most to move in all
    #[arg(long, value_name = "SIZE", default_value = "256M", value_parser = parse_size)]
    #[arg(requires = "promote", help_heading = "Promotion")]
    pub budget: u64,
    /// The most to move in a second
    #[arg(long, value_name = "SIZE", default_value = "32M", value_parser = parse_size)]
    #[arg(requires = "promote", help_heading = "Promotion")]
    pub rate: u64,
    /// The heat that a page needs to be moved; each sample adds 1
    #[arg(long, value_name = "N", default_value = "3", value_parser = value_parser!(u32).range(1..))]
    #[arg(requires = "promote", help_heading = "Promotion")]
    pub min_heat: u32,
    /// Report what would be moved, and move nothing
    #[arg(long, requires = "promote", help_heading = "Promotion")]
    pub dry_run: bool,
}

impl Options {
    pub(super) fn scope(&self) -> Scope<'_> {
        Scope::of(self.pid.as_ref(), &self.command, self.json)
    }

    pub(super) fn promotion(&self) -> Option<Settings> {
        self.promote.map(|node| Settings {
            node,
            dry_run: self.dry_run,
            budget_bytes: self.budget,
            rate_bytes_per_second: self.rate,
            min_heat: self.min_heat as f32,
            rest: self.half_life,
            overrides_policies: !matches!(self.scope(), Scope::All),
        })
    }
}
