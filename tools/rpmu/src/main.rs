// SPDX-License-Identifier: GPL-2.0

//! The user's command: `rpmu status`, `rpmu hot`, `rpmu tier`, `rpmu branches` and `rpmu selftest`.
//!
//! Imports point down this list: [`cli`], [`commands`], [`tiering`] or [`blocks`], [`binaries`],
//! [`recording`], [`sampling`], [`system`], [`mod@format`].

#![deny(unsafe_code)]
// These macros panic if the stream is full.
#![deny(clippy::print_stderr, clippy::print_stdout)]

mod binaries;
mod blocks;
mod cli;
mod commands;
mod format;
mod manual;
mod recording;
mod sampling;
mod system;
mod tiering;

use clap::Parser;
use cli::{Cli, Command};
use commands::{branches, hot, selftest, status, tier};
use std::{io, process::ExitCode};

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Status(options) => status::run(&options),
        Command::Hot(options) => hot::run(&options),
        Command::Tier(options) => tier::run(&options),
        Command::Branches(options) => branches::run(&options),
        Command::Selftest(options) => selftest::run(&options),
        Command::WriteManual { directory } => manual::write(&directory),
    };
    result.unwrap_or_else(|error| {
        // Only our own output fails with no context, and `| head` is no fault.
        let kind = error
            .chain()
            .next()
            .and_then(|outermost| outermost.downcast_ref::<io::Error>());
        if kind.map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
            format::text::complain(format_args!("{error:#}"));
        }
        ExitCode::FAILURE
    })
}
