// SPDX-License-Identifier: GPL-2.0

//! The command line, from which the help, the man pages and the completions are made.

use crate::commands::{hot, selftest, status};
use clap::{Parser, Subcommand};
use std::path::PathBuf;

/// Inspect, use and check the rpmu PMU driver
#[derive(Parser)]
#[command(name = "rpmu", version, disable_help_subcommand = true)]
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
    Status(status::Options),
    /// Rank pages by L3 misses, and move the hottest to a faster node
    ///
    /// Samples the loads and stores of user code with AMD IBS. On a terminal the table is live.
    /// Runs until the process exits, a limit is reached, or Ctrl-C. A SIZE is in bytes, or ends in
    /// K, M, G or T. A TIME is in seconds, or ends in ms, s, m or h.
    Hot(hot::Options),
    /// Compare rpmu with the built-in driver on this machine, and write a report
    ///
    /// Says what it will do and asks first. Runs the hardware kselftests under both drivers, times
    /// a sample under each, and restores the machine's state. The exit status is 0 only if rpmu
    /// passed. A bug in an NMI handler takes the machine down: use one that you can afford to lose.
    Selftest(selftest::Options),
    /// Write the man pages and the completions
    #[command(hide = true)]
    WriteManual { directory: PathBuf },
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
