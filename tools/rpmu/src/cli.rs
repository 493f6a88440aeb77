// SPDX-License-Identifier: GPL-2.0

//! The command line, from which the help, the man pages and the completions are made.

use crate::commands::{branches, hot, selftest, status, tier};
use clap::{Parser, Subcommand};
use std::path::PathBuf;

/// Inspect, use and check the rpmu PMU driver
#[derive(Parser)]
#[command(name = "rpmu", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say what this machine offers, and what would stop a load, a recording or an unload
    ///
    /// Works with or without the module, and changes nothing. Only root sees the owners of the
    /// registers, the sample statistics and other users' open events.
    #[command(after_long_help = examples("status"))]
    Status(status::Options),
    /// Rank pages by L3 misses, and move the hottest to a faster node
    ///
    /// Samples the loads and stores of user code with AMD IBS. On a terminal the table is live.
    /// Runs until the process exits, a limit is reached, or Ctrl-C. A SIZE is in bytes, or ends in
    /// K, M, G or T. A TIME is in seconds, or ends in ms, s, m or h.
    #[command(override_usage = "rpmu hot [OPTIONS] [-a | -p PID | -- COMMAND...]")]
    #[command(after_long_help = examples("hot"))]
    Hot(hot::Options),
    /// Keep the hottest pages on the fast nodes, and the rest on the slow ones
    ///
    /// Samples L3 misses with AMD IBS or Intel PEBS, and promotes and demotes pages until it is
    /// stopped or its targets have gone. It needs root. On a terminal the report is live. A SIZE is
    /// in bytes, or ends in K, M, G or T. A TIME is in seconds, or ends in ms, s, m or h.
    #[command(override_usage = "rpmu tier [OPTIONS] [-a | -p PID... | --cgroup PATH...]")]
    #[command(after_long_help = examples("tier"))]
    Tier(tier::Options),
    /// Say which blocks of code have the misses, how often, and what each costs
    ///
    /// A block is the code between two taken branches. Records with Intel's LBR and its branch
    /// counters, under either driver, or reads a recording of perf's on any machine.
    #[command(
        override_usage = "rpmu branches [OPTIONS] (-- COMMAND... | -p PID | -a | -i FILE | --diff A B)"
    )]
    #[command(after_long_help = examples("branches"))]
    Branches(branches::Options),
    /// Compare rpmu with the built-in driver on this machine, and write a report
    ///
    /// Says what it will do and asks first. Runs the hardware kselftests under both drivers, times
    /// a sample under each, and restores the machine's state. The exit status is 0 only if rpmu
    /// passed. A bug in an NMI handler takes the machine down: use one that you can afford to lose.
    #[command(after_long_help = examples("selftest"))]
    Selftest(selftest::Options),
    /// Write the man pages and the completions
    #[command(hide = true)]
    WriteManual { directory: PathBuf },
}

/// Command lines, each with what it does.
const EXAMPLES: [(&str, &str); 14] = [
    (
        "rpmu status",
        "Say whether the module can be loaded, and what perf can record",
    ),
    ("rpmu status --json", "Say the same to a script"),
    (
        "rpmu hot -- ./prog",
        "Show which pages of a program miss L3",
    ),
    (
        "rpmu hot -a -d 10 --json",
        "Watch every process for ten seconds",
    ),
    (
        "rpmu hot -p 1234 --promote 0 --budget 1G",
        "Move at most 1 GiB of a process's hottest pages to node 0",
    ),
    (
        "rpmu tier --dry-run",
        "Show what tiering the whole machine would do",
    ),
    (
        "rpmu tier -p 1234 5678 --capacity 16G",
        "Give two processes 16 GiB of fast memory between them",
    ),
    (
        "rpmu tier --cgroup system.slice/redis-server.service --json",
        "Tier a service, and report to a script",
    ),
    (
        "rpmu tier --fast 0 --slow 2 --cpu-budget 1",
        "Name the nodes, and spend at most 1% of a core",
    ),
    (
        "rpmu branches -- ./prog",
        "Rank the blocks of a program by their mispredictions",
    ),
    (
        "rpmu branches -p 1234 -d 10 -e cache-misses --html page.html",
        "Watch a process for ten seconds, and draw where it misses the caches",
    ),
    (
        "rpmu branches -i perf.data --annotate parse",
        "Show one function of a recording, line by line",
    ),
    (
        "rpmu branches --diff old.data new.data",
        "Say which rates have changed",
    ),
    ("rpmu selftest", "Ask, and then test both drivers"),
];

pub fn examples_of(command: &str) -> impl Iterator<Item = (&'static str, &'static str)> + '_ {
    EXAMPLES
        .into_iter()
        .filter(move |(line, _)| line.split(' ').nth(1) == Some(command))
}

fn examples(command: &str) -> String {
    let each =
        examples_of(command).map(|(line, purpose)| format!("\n  {line}\n          {purpose}"));
    each.fold("Examples:".into(), |text, example| text + &example)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parses(line: &str) -> bool {
        Cli::try_parse_from(line.split(' ')).is_ok()
    }

    #[test]
    fn the_examples_parse_and_help_is_a_command() {
        EXAMPLES
            .iter()
            .for_each(|(line, _)| assert!(parses(line), "{line}"));
        let help = Cli::try_parse_from(["rpmu", "help", "tier"]).err().unwrap();
        assert!(
            help.to_string().contains("Examples:\n  rpmu tier"),
            "{help}"
        );
    }

    #[test]
    fn tier_takes_one_kind_of_target() {
        for (target, is_valid) in [
            ("-p 1,2 -p 3 4", true),
            ("--cgroup a b", true),
            ("-a -p 1", false),
            ("-p 1 --cgroup a", false),
        ] {
            assert_eq!(parses(&format!("rpmu tier {target}")), is_valid, "{target}");
        }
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
