// SPDX-License-Identifier: GPL-2.0

//! Writes the man pages and the shell completions.

use crate::cli::Cli;
use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use std::{fs, path::Path, process::ExitCode};

pub fn write(directory: &Path) -> Result<ExitCode> {
    let all = Cli::command();
    // The completion generators would offer a hidden subcommand.
    let mut public = Command::new("rpmu")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .subcommand_required(true)
        .subcommands(
            all.get_subcommands()
                .filter(|command| !command.is_hide_set())
                .cloned(),
        );

    fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(public.clone(), directory))
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut public, "rpmu", directory)?;
    }
    Ok(ExitCode::SUCCESS)
}
