// SPDX-License-Identifier: GPL-2.0

//! The command line, from which the help, the man pages and the completions are made.

use crate::units::{parse_duration, parse_size};
use clap::{value_parser, ArgGroup, Args, Parser, Subcommand, ValueHint};
use std::{ffi::OsString, path::PathBuf, time::Duration};

/// Inspect, use and check the rpmu PMU driver
#[derive(Parser)]
#[command(name = "rpmu", version, disable_help_subcommand = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say what this machine offers, and what would stop a load or a recording
    ///
    /// Works with or without the module, and changes nothing. Only root sees the owners of the
    /// registers, the sample statistics and other users' open events.
    Status(Status),
    /// Rank pages by L3 misses, and move the hottest to a faster node
    ///
    /// Samples the loads and stores of user code with AMD IBS. On a terminal the table is live.
    /// Runs until the process exits, a limit is reached, or Ctrl-C. A SIZE is in bytes, or ends in
    /// K, M, G or T. A TIME is in seconds, or ends in ms, s, m or h.
    Hot(Hot),
    /// Compare rpmu with the built-in driver on this machine, and write a report
    ///
    /// Says what it will do and asks first. Runs the hardware kselftests under both drivers, times
    /// a sample under each, and restores the machine's state. The exit status is 0 only if rpmu
    /// passed. A bug in an NMI handler takes the machine down: use one that you can afford to lose.
    Selftest(Selftest),
    /// Write the man pages and the completions
    #[command(hide = true)]
    WriteManual { directory: PathBuf },
}

#[derive(Args)]
pub struct Status {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[command(group = ArgGroup::new("target").args(["pid", "all", "command"]))]
pub struct Hot {
    /// Watch this process and its threads
    #[arg(short, long, value_parser = value_parser!(i32).range(1..))]
    pub pid: Option<i32>,
    /// Watch every process (the default)
    #[arg(short, long)]
    pub all: bool,
    /// Run this, and watch it and its children. It is terminated if rpmu stops first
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

#[derive(Args)]
pub struct Selftest {
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Where to write the report
    #[arg(short, long, value_name = "FILE", default_value = "rpmu-selftest.txt")]
    pub output: PathBuf,
    /// Test this rpmu.ko, and not the installed one
    #[arg(long, value_name = "FILE")]
    pub module: Option<PathBuf>,
    /// Where the kselftests are [default: beside this program's installation]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub kselftests: Option<PathBuf>,
    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parses(line: &str) -> bool {
        Cli::try_parse_from(line.split(' ')).is_ok()
    }

    #[test]
    fn hot_takes_at_most_one_target() {
        for target in ["-a", "-p 1", "-- ls -a", "--json"] {
            assert!(parses(&format!("rpmu hot {target}")), "{target}");
        }
        for target in ["-a -p 1", "-p 1 -- ls", "-a -- ls", "-p 0"] {
            assert!(!parses(&format!("rpmu hot {target}")), "{target}");
        }
    }

    #[test]
    fn the_options_of_promotion_need_a_node() {
        for option in ["--dry-run", "--budget 1M", "--rate 1M", "--min-heat 2"] {
            assert!(!parses(&format!("rpmu hot {option}")), "{option}");
            assert!(
                parses(&format!("rpmu hot --promote 0 {option}")),
                "{option}"
            );
        }
    }
}
