// SPDX-License-Identifier: GPL-2.0

//! The memory of a made-up machine, for tests. Every process has the same mapping, at address 0.

use crate::system::{
    folios::Folio,
    memory::{Key, SMALL_PAGE},
    numa::{Numa, Place},
    room::Room,
    space::{Region, Space},
};
use rustix::io::Errno;
use std::{collections::BTreeMap, ops::Range};

pub struct FakeNuma {
    /// The node of each folio.
    pub nodes: Vec<u16>,
    pub folio: u64,
    pub is_hugetlb: bool,
    pub is_shared: bool,
    pub is_file: bool,
    pub policy: Option<Vec<u16>>,
    pub cpuset: Option<Vec<u16>>,
    /// The bytes that a node has for the process. One that is not listed has plenty.
    pub sizes: BTreeMap<u16, u64>,
    pub refusal: Option<Errno>,
    /// The number of each folio that was moved.
    pub moved: Vec<u64>,
    /// The most bytes that node 0 has had after a move to it.
    pub peak: u64,
}

impl FakeNuma {
    /// Every folio starts on node 1.
    pub fn new(folios: usize, folio: u64) -> Self {
        Self {
            nodes: vec![1; folios],
            folio,
            is_hugetlb: false,
            is_shared: false,
            is_file: false,
            policy: None,
            cpuset: None,
            sizes: BTreeMap::new(),
            refusal: None,
            moved: Vec::new(),
            peak: 0,
        }
    }

    pub fn bytes_on(&self, node: u16) -> u64 {
        self.nodes.iter().filter(|&&on| on == node).count() as u64 * self.folio
    }
}

impl Numa for FakeNuma {
    fn space(&mut self, _: i32) -> Space {
        let resident = (0..4).map(|node| (node, self.bytes_on(node)));
        let region = Region {
            addresses: 0..self.nodes.len() as u64 * self.folio,
            policy: self.policy.clone(),
            page_size: if self.is_hugetlb {
                self.folio
            } else {
                SMALL_PAGE
            },
            resident: resident.filter(|&(_, bytes)| bytes > 0).collect(),
            is_shared: self.is_shared,
            file: self.is_file.then(Default::default),
        };
        Space {
            regions: vec![region],
            cpuset: self.cpuset.clone(),
        }
    }

    fn folios(&mut self, _: i32, region: &Region, addresses: Range<u64>) -> Vec<Folio> {
        let numbers = addresses.start / self.folio
            ..addresses.end.min(region.addresses.end).div_ceil(self.folio);
        let folio = |number| Folio {
            address: number * self.folio,
            bytes: self.folio,
            is_shared: self.is_shared,
            frame: number + 1,
        };
        numbers.map(folio).collect()
    }

    fn room(&mut self, node: u16) -> Room {
        let bytes = self.sizes.get(&node).unwrap_or(&(1 << 40)) - self.bytes_on(node);
        Room {
            bytes,
            blocks: [(self.folio, bytes / self.folio)].into(),
            ..Room::default()
        }
    }

    fn move_pages(&mut self, pages: &[Key], node: Option<u16>) -> Vec<Place> {
        let place = |key: &Key| {
            let number = key.address / self.folio;
            let now = self.nodes.get_mut(number as usize).ok_or(Errno::FAULT)?;
            if let Some(node) = node {
                self.refusal.map_or(Ok(()), Err)?;
                *now = node;
                self.moved.push(number);
            }
            Ok(*now)
        };
        let places = pages.iter().map(place).collect();
        if node == Some(0) {
            self.peak = self.peak.max(self.bytes_on(0));
        }
        places
    }
}
