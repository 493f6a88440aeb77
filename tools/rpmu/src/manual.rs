// SPDX-License-Identifier: GPL-2.0

//! Writes the man pages and the shell completions.

use crate::cli::{examples_of, Cli};
use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::{
    roff::{bold, roman, Roff},
    Man,
};
use std::{fs, io, path::Path, process::ExitCode};

pub fn write(directory: &Path) -> Result<ExitCode> {
    let all = Cli::command();
    // The completion generators would offer a hidden subcommand.
    let mut public = Command::new("rpmu")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommand_required(true)
        .subcommands(
            all.get_subcommands()
                .filter(|command| !command.is_hide_set())
                .cloned(),
        );

    // "help" has no page of its own.
    let mut documented = public.clone().disable_help_subcommand(true);
    documented.build();
    let write_page = |command: &Command| {
        fs::write(
            directory.join(Man::new(command.clone()).get_filename()),
            page(command)?,
        )
    };
    fs::create_dir_all(directory)
        .and_then(|()| {
            documented
                .get_subcommands()
                .chain([&documented])
                .try_for_each(write_page)
        })
        .with_context(|| format!("cannot write to {}", directory.display()))?;
    for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
        clap_complete::generate_to(shell, &mut public, "rpmu", directory)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The crate's own synopsis shows options with no values, and exclusive ones as if they combined.
fn page(command: &Command) -> io::Result<Vec<u8>> {
    let (man, mut page) = (Man::new(command.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    let usage = command.clone().render_usage().to_string();
    let synopsis = usage.trim_start_matches("Usage: ");
    Roff::new()
        .control("SH", ["SYNOPSIS"])
        .text([bold(synopsis)])
        .to_writer(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;

    let mut examples: Vec<_> = examples_of(command.get_name()).collect();
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
        examples.extend(
            command
                .get_subcommands()
                .filter_map(|each| examples_of(each.get_name()).next()),
        );
    }
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]);
    for (line, purpose) in examples {
        roff.control("TP", [])
            .text([bold(line)])
            .text([roman(purpose)]);
    }
    roff.to_writer(&mut page)?;
    Ok(page)
}
