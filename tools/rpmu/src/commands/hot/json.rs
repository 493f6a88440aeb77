// SPDX-License-Identifier: GPL-2.0

//! The profile as one JSON object.

use crate::{
    format::units::thousandths,
    sampling::rings::Losses,
    system::memory::Key,
    tiering::ranking::{pages::Page, profile::Profile, promotion::Promotion},
};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

#[derive(Serialize)]
struct Report<'a> {
    driver: &'a str,
    period: u64,
    seconds: f64,
    half_life_seconds: f64,
    samples: u64,
    #[serde(flatten)]
    losses: Losses,
    tracked_pages: usize,
    evicted_pages: u64,
    promotion: &'a Option<Promotion>,
    pages: Rows<'a>,
}

#[derive(Serialize)]
struct Row<'a> {
    pid: i32,
    process: Option<&'a str>,
    exited: bool,
    address: String,
    page_size: u64,
    mapping: Option<&'a str>,
    node: Option<u16>,
    heat: f64,
    samples: u64,
    estimated_misses: u64,
    mean_latency: Option<u64>,
    promoted: bool,
}

/// Made one at a time, since all of them at once would not fit in `--memory`.
struct Rows<'a>(&'a Profile, usize);

impl Rows<'_> {
    fn row(&self, key: Key, page: &Page) -> Row<'_> {
        let processes = &self.0.processes;
        Row {
            pid: key.pid,
            process: processes
                .get(key.pid)
                .map(|process| &*process.identity.name),
            exited: !processes.is_running(key.pid),
            address: format!("{:#x}", key.address),
            page_size: page.size(),
            mapping: processes.mapping_of(key).map(|mapping| &*mapping.name),
            node: page.node,
            heat: thousandths(page.heat),
            samples: page.samples,
            estimated_misses: page.samples.saturating_mul(self.0.period),
            mean_latency: page.mean_latency(),
            promoted: page.promoted,
        }
    }
}

impl Serialize for Rows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let ranking = self.0.pages.hottest(self.1).into_iter();
        serializer.collect_seq(ranking.map(|(key, page)| self.row(*key, page)))
    }
}

pub fn write(out: &mut impl Write, profile: &Profile, top: usize) -> io::Result<()> {
    let report = Report {
        driver: &profile.driver,
        period: profile.period,
        seconds: thousandths(profile.elapsed.as_secs_f64()),
        half_life_seconds: profile.half_life.as_secs_f64(),
        samples: profile.samples,
        losses: profile.losses,
        tracked_pages: profile.pages.len(),
        evicted_pages: profile.pages.evicted,
        promotion: &profile.promotion,
        pages: Rows(profile, top),
    };
    serde_json::to_writer(&mut *out, &report)?;
    writeln!(out)
}
