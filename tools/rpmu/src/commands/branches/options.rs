// SPDX-License-Identifier: GPL-2.0

//! The options of `rpmu branches`.

use crate::format::units::parse_duration;
use clap::{value_parser, ArgGroup, Args, ValueHint};
use std::{ffi::OsString, path::PathBuf, time::Duration};

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true).args(["command", "pid", "all", "input", "diff"]))]
#[command(group = ArgGroup::new("files").args(["input", "diff"]).conflicts_with_all(["period", "duration"]))]
pub struct Options {
    /// Run this, and record it and its children
    #[arg(last = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
    /// Record this process and its children
    #[arg(short, long, value_parser = value_parser!(i32).range(1..))]
    pub pid: Option<i32>,
    /// Record every process
    #[arg(short, long)]
    pub all: bool,
    /// Read what 'perf record -j any,counter' wrote; - is standard input
    #[arg(short, long, value_name = "FILE")]
    pub input: Option<PathBuf>,
    /// Compare two recordings of perf's, by function and line
    #[arg(long, num_args = 2, value_names = ["A", "B"], conflicts_with_all = ["annotate", "html", "llvm", "paths", "by_pmu"])]
    pub diff: Vec<PathBuf>,

    /// The events, as perf names them. Of a recording, those to show [default: branch-misses,cache-misses]
    #[arg(short, long = "event", value_name = "EVENT,...")]
    pub events: Vec<String>,
    /// Take a sample after every N branches. A prime keeps out of step with loops
    #[arg(short = 'c', long, value_name = "N", default_value = "100003", value_parser = value_parser!(u64).range(64..1 << 31))]
    pub period: u64,
    /// Stop recording after this long
    #[arg(short, long, value_name = "TIME", value_parser = parse_duration)]
    pub duration: Option<Duration>,
    /// Look for binaries and debug files in this directory first
    #[arg(long, value_name = "DIRECTORY")]
    pub symfs: Option<PathBuf>,

    /// How many blocks to list, or 0 for all [default: 10, or all with --json]
    #[arg(short = 'n', long, value_name = "N", help_heading = "Report")]
    pub top: Option<usize>,
    /// An event, or one of runs, cycles, rate and cost [default: the first event]
    #[arg(short, long, value_name = "KEY", help_heading = "Report")]
    pub sort: Option<String>,
    /// Show each block's rate by the branches that led there, where that differs
    #[arg(long, help_heading = "Report")]
    pub paths: bool,
    /// Keep the PMUs of a hybrid apart
    #[arg(long, help_heading = "Report")]
    pub by_pmu: bool,
    /// Print one JSON object. COMMAND's output goes to standard error
    #[arg(long, help_heading = "Report")]
    pub json: bool,
    /// Show the source and the instructions of a function, with their figures
    #[arg(
        long,
        value_name = "FUNCTION",
        conflicts_with = "json",
        help_heading = "Report"
    )]
    pub annotate: Option<String>,
    /// Also write a page with the ranking, and a graph of each hot function
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    pub html: Option<PathBuf>,
    /// Also write a sample profile for clang's -fprofile-sample-use
    #[arg(long, value_name = "FILE", help_heading = "Report")]
    pub llvm: Option<PathBuf>,
}

impl Options {
    pub(super) fn top(&self) -> usize {
        match self.top {
            None if !self.json => 10,
            None | Some(0) => usize::MAX,
            Some(top) => top,
        }
    }
}
