// SPDX-License-Identifier: GPL-2.0

//! How `rpmu tier` scales: feeds its engine made-up samples of 1 TiB, on the host. `make bench` runs it.

// It takes the command's modules whole, and uses a part of them.
#![allow(dead_code)]

#[path = "../src/format/mod.rs"]
mod format;
#[path = "../src/sampling/mod.rs"]
mod sampling;
#[path = "../src/system/mod.rs"]
mod system;
#[path = "../src/tiering/mod.rs"]
mod tiering;

use anyhow::Result;
use sampling::event::Miss;
use std::{collections::BTreeMap, ops::Range, time::Duration};
use system::{
    folios::Folio,
    memory::{Key, SMALL_PAGE},
    nodes::Nodes,
    numa::{Numa, Place},
    room::Room,
    space::{Region, Space},
    time::timed,
};
use tiering::placement::{
    engine::{Engine, Settings},
    tiers::Tiers,
};

const DATA: u64 = 1 << 40;

/// The worst case for the table: small pages, and in each chunk some on either node.
struct Terabyte;

impl Numa for Terabyte {
    fn space(&mut self, _: i32) -> Space {
        let region = Region {
            addresses: 0..DATA,
            page_size: SMALL_PAGE,
            resident: [(0, DATA / 4), (1, DATA / 4 * 3)].into(),
            ..Region::default()
        };
        Space {
            regions: vec![region],
            cpuset: None,
        }
    }

    fn folios(&mut self, _: i32, _: &Region, addresses: Range<u64>) -> Vec<Folio> {
        let folio = |address| Folio {
            address,
            bytes: SMALL_PAGE,
            is_shared: false,
            frame: 1,
        };
        addresses.step_by(SMALL_PAGE as usize).map(folio).collect()
    }

    fn room(&mut self, _: u16) -> Room {
        Room::default()
    }

    fn move_pages(&mut self, pages: &[Key], _: Option<u16>) -> Vec<Place> {
        pages
            .iter()
            .map(|page| Ok((page.address / SMALL_PAGE % 4 != 0).into()))
            .collect()
    }
}

fn main() -> Result<()> {
    let nodes = Nodes {
        ranks: [(0, 0), (1, 1)].into(),
        ..Nodes::default()
    };
    let mut engine = Engine::new(Settings {
        tiers: Tiers::choose(nodes, &[], &[])?,
        capacity: Some(DATA / 4),
        headroom: BTreeMap::new(),
        moves_shared: false,
        dry_run: true,
        cycles_per_second: 3e9,
    });
    engine.take_census(Duration::ZERO, &[1], &mut Terabyte);
    while engine.survey(&mut Terabyte) {}

    println!(
        "{:>10} {:>18} {:>16} {:>8}",
        "samples", "millions a second", "seconds to plan", "peak MB"
    );
    let mut random = fastrand::Rng::with_seed(1);
    for samples in [400_000, 4_000_000, 40_000_000] {
        let ((), recording) = timed(|| {
            for _ in 0..samples {
                let address = random.u64(..DATA);
                let latency = if address / SMALL_PAGE % 4 == 0 {
                    300
                } else {
                    500
                };
                engine.record(Miss {
                    pid: 1,
                    address,
                    latency,
                    ..Miss::default()
                });
            }
        });
        let ((), planning) = timed(|| {
            engine.take_census(Duration::ZERO, &[1], &mut Terabyte);
            engine.plan(&mut Terabyte);
        });
        let peak = procfs::process::Process::myself()?
            .status()?
            .vmhwm
            .unwrap_or(0)
            * 1024;
        let rate = f64::from(samples) / recording.as_secs_f64() / 1e6;
        println!(
            "{samples:>10} {rate:>18.1} {:>16.1} {:>8}",
            planning.as_secs_f64(),
            peak / 1_000_000
        );
    }
    Ok(())
}
