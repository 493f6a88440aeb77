// SPDX-License-Identifier: GPL-2.0

//! Sends each report where the options say.

use super::{options::Options, prometheus, report::Report, text};
use crate::{
    commands::screen::{self, Screen},
    format::text::complain,
    tiering::placement::mover::Moved,
};
use anyhow::Result;
use std::io::{self, Write};

/// More intervals than a terminal has columns.
const HISTORY: usize = 1024;

pub struct Output<'a> {
    options: &'a Options,
    screen: Screen,
    totals: Moved,
    shares: Vec<f64>,
    metrics_are_failing: bool,
}

impl<'a> Output<'a> {
    /// Fails if the metrics cannot be written, before anything has been moved.
    pub fn new(options: &'a Options, first: &Report) -> Result<Self> {
        let totals = Moved::default();
        if let Some(path) = &options.prometheus {
            prometheus::write(path, first, &totals)?;
        }
        Ok(Self {
            options,
            screen: Screen::default(),
            totals,
            shares: Vec::new(),
            metrics_are_failing: false,
        })
    }

    /// The last report is left on the terminal.
    pub fn send(&mut self, report: &Report, is_last: bool) -> Result<()> {
        if !report.dry_run {
            self.totals.add(&report.moved);
        }
        self.shares
            .drain(..self.shares.len().saturating_sub(HISTORY));
        self.shares.push(report.fast_share().unwrap_or(0.0));
        if let Some(path) = &self.options.prometheus {
            // A full disk is no reason to stop placing pages.
            let failure = prometheus::write(path, report, &self.totals).err();
            failure
                .iter()
                .filter(|_| !self.metrics_are_failing)
                .for_each(|error| complain(format_args!("{error:#}")));
            self.metrics_are_failing = failure.is_some();
        }

        let view = |columns| text::view(report, &self.totals, &self.shares, columns);
        let text = match screen::size() {
            _ if self.options.json => serde_json::to_string(report)?,
            None => text::line(report),
            Some(_) if !is_last => {
                return Ok(self.screen.draw(|columns, _| view(columns).into_iter())?)
            }
            Some((columns, _)) => {
                self.screen = Screen::default();
                view(columns).join("\n")
            }
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}
