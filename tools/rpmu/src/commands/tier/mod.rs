// SPDX-License-Identifier: GPL-2.0

//! `rpmu tier`: keeps the hottest pages on the fast nodes, and the rest on the slow ones.
//!
//! It changes no setting and keeps no state, and the kernel moves each page whole or not at all. So
//! it can be killed at any moment.

mod options;
mod output;
mod prometheus;
mod report;
mod service;
mod text;

pub use options::Options;

use crate::{
    format::text::complain,
    sampling::{cost::Costs, event::MissEvent, target::Target},
    system::{files, folios, nodes::Nodes, stop::Stop},
    tiering::placement::{
        engine::{Engine, Settings},
        tiers::Tiers,
    },
};
use anyhow::{ensure, Result};
use output::Output;
use service::Service;
use std::process::ExitCode;

const RING_BYTES: usize = 128 << 20;
/// Without `--capacity`, one part in so many of each fast node is left free for new pages.
const HEADROOM_ONE_PART_IN: u64 = 100;

pub fn run(options: &Options) -> Result<ExitCode> {
    let tiers = Tiers::choose(Nodes::read(), &options.fast, &options.slow)?;
    let event = MissEvent::on_this_cpu()?;
    ensure!(
        folios::are_visible(),
        "only root is told the true size of a page: run rpmu tier as root"
    );
    if !options.dry_run && files::sysctl("numa_balancing").unwrap_or(0) != 0 {
        complain("warning: the kernel's NUMA balancing will move pages too, and ignores the capacity: 'sysctl kernel.numa_balancing=0'");
    }

    let stop = Stop::on_signals()?;
    let costs = Costs::measure(&event);
    let (target, rings) = Target::watch(options.scope(), &event, RING_BYTES)?;
    let headroom = |&node: &u16| (node, Nodes::bytes_of(node) / HEADROOM_ONE_PART_IN);
    let engine = Engine::new(Settings {
        headroom: tiers
            .fast
            .iter()
            .filter(|_| options.capacity.is_none())
            .map(headroom)
            .collect(),
        tiers,
        capacity: options.capacity,
        moves_shared: options.shared,
        dry_run: options.dry_run,
        cycles_per_second: costs.cycles_per_second,
    });
    let mut service = Service::new(options, target, rings, engine, costs.overflow);
    let mut output = Output::new(options, &service.report())?;

    let mut next_report = options.interval;
    while service.work(next_report)? && !stop.requested() {
        let now = service.now();
        if options.duration.is_some_and(|duration| now >= duration) {
            break;
        }
        if now >= next_report {
            output.send(&service.report(), false)?;
            next_report = now.max(next_report + options.interval);
        }
    }
    output.send(&service.report(), true)?;
    Ok(ExitCode::SUCCESS)
}
