// SPDX-License-Identifier: GPL-2.0

//! The options of `rpmu tier`.

use crate::{
    format::units::{parse_duration, parse_percent, parse_size},
    sampling::target::Scope,
};
use clap::{value_parser, ArgGroup, Args, ValueHint};
use std::{path::PathBuf, time::Duration};

#[derive(Args)]
#[command(group = ArgGroup::new("target").args(["pid", "cgroup", "all"]))]
pub struct Options {
    /// Place the pages of these processes and their children
    #[arg(short, long, num_args = 1.., value_delimiter = ',', value_parser = value_parser!(i32).range(1..))]
    pub pid: Vec<i32>,
    /// Place those of the processes in these cgroups, and below them
    #[arg(long, value_name = "PATH", num_args = 1.., value_hint = ValueHint::DirPath)]
    pub cgroup: Vec<PathBuf>,
    /// Place those of every process (the default)
    #[arg(short, long)]
    pub all: bool,

    /// The fast nodes [default: the kernel's top tier, or else the nodes with CPUs]
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    pub fast: Vec<u16>,
    /// The slow nodes [default: the kernel's lower tiers, or else the nodes without CPUs]
    #[arg(long, value_name = "NODE", value_delimiter = ',')]
    pub slow: Vec<u16>,
    /// The most that the targets may have on the fast nodes [default: all but 1% of each node]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub capacity: Option<u64>,
    /// The share of one core for sampling and planning, with the NMIs
    #[arg(long, value_name = "PERCENT", default_value = "3", value_parser = parse_percent)]
    pub cpu_budget: f64,
    /// Also move pages that several processes map
    #[arg(long)]
    pub shared: bool,
    /// Report what would be moved, and move nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Stop after this long
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,

    /// How often to report
    #[arg(short, long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    #[arg(help_heading = "Output")]
    pub interval: Duration,
    /// Print each report as a JSON object, on a line of its own
    #[arg(long, help_heading = "Output")]
    pub json: bool,
    /// Also keep metrics in this file, for Prometheus's node exporter
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = "Output")]
    pub prometheus: Option<PathBuf>,
}

impl Options {
    pub(super) fn scope(&self) -> Scope<'_> {
        match (&*self.pid, &*self.cgroup) {
            ([], []) => Scope::All,
            ([], cgroups) => Scope::Cgroups(cgroups),
            (pids, _) => Scope::Processes(pids),
        }
    }
}
