// SPDX-License-Identifier: GPL-2.0

//! `rpmu branches`: says which blocks of code have the events, how often, and what each costs.

mod annotate;
mod diff;
mod graph;
mod html;
mod llvm;
mod load;
mod options;
mod report;
#[cfg(test)]
mod scenarios;
mod text;
mod view;

pub use options::Options;

use crate::format::text::{complain, printable_path};
use anyhow::{ensure, Context, Result};
use report::Report;
use serde::Serialize;
use std::{
    fs,
    io::{self, BufWriter, Write},
    path::Path,
    process::ExitCode,
};
use view::View;

pub fn run(options: &Options) -> Result<ExitCode> {
    for output in [&options.html, &options.llvm].into_iter().flatten() {
        check_output(output, options)?;
    }
    if let Some(symfs) = &options.symfs {
        ensure!(symfs.is_dir(), "{} is no directory", printable_path(symfs));
    }
    if let [before, after] = &options.diff[..] {
        let [before, after] = [before, after].map(|path| load::read(path, options));
        let (before, after) = (before?, after?);
        let comparison = diff::compare(&View::of(&before), &View::of(&after), options.top())?;
        print(options, &comparison, || diff::lines(&comparison))?;
        return Ok(ExitCode::SUCCESS);
    }

    let loaded = match &options.input {
        Some(path) => load::read(path, options)?,
        None => load::record(options)?,
    };
    let view = View::of(&loaded);
    let report = Report::of(&view, options.top());
    // A recording cannot be had again, so one output that fails does not stop the others.
    let results = [
        options
            .html
            .as_ref()
            .map_or(Ok(()), |path| write(path, &html::page(&view, &report))),
        options
            .llvm
            .as_ref()
            .map_or(Ok(()), |path| write(path, &llvm::profile(&view)?)),
        match options
            .annotate
            .as_ref()
            .map(|function| annotate::lines(&view, function))
            .transpose()
        {
            Ok(listing) => print(options, &report, || {
                listing.unwrap_or_else(|| text::lines(&report))
            }),
            Err(error) => print(options, &report, || text::lines(&report)).and(Err(error)),
        },
    ];
    let mut errors = results.into_iter().filter_map(Result::err);
    let last = errors.next_back();
    errors.for_each(|error| complain(format_args!("{error:#}")));
    last.map_or(Ok(loaded.status.into()), Err)
}

/// Refuses before the recording what would fail after it.
fn check_output(path: &Path, options: &Options) -> Result<()> {
    let is_input = |input: &_| {
        fs::canonicalize(path)
            .is_ok_and(|path| fs::canonicalize(input).is_ok_and(|input| input == path))
    };
    ensure!(
        !options.input.as_ref().is_some_and(is_input),
        "{} is the recording: name another file",
        printable_path(path)
    );
    let existed = path.exists();
    let opened = fs::OpenOptions::new().append(true).create(true).open(path);
    opened.with_context(|| format!("cannot write {}", printable_path(path)))?;
    if !existed {
        _ = fs::remove_file(path);
    }
    Ok(())
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", printable_path(path)))
}

fn print(
    options: &Options,
    json: &impl Serialize,
    lines: impl FnOnce() -> Vec<String>,
) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    if options.json {
        serde_json::to_writer(&mut out, json).map_err(io::Error::from)?;
        writeln!(out)?;
    } else {
        lines()
            .iter()
            .try_for_each(|line| writeln!(out, "{}", line.trim_end()))?;
    }
    Ok(out.flush()?)
}
