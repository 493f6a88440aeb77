// SPDX-License-Identifier: GPL-2.0

//! Finds out where the targets' pages are. Samples say nothing of cold pages, so we ask the kernel.
//!
//! Its totals for each mapping are cheap. Only a mapping whose totals differ from ours is surveyed
//! page by page.

use super::{
    chunk::{Chunk, Chunks},
    mask::Mask,
    tiers::Tiers,
};
use crate::{
    system::{
        folios::Folio,
        memory::{Key, HUGE_PAGE},
        numa::Numa,
        space::{Region, Space},
    },
    tiering::moves::Obstacle,
};
use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    ops::Range,
};

#[derive(Default)]
pub struct Census {
    pub spaces: BTreeMap<i32, Space>,
    /// The bytes that the targets have on each node.
    pub held: BTreeMap<u16, u64>,
    /// How many of them were counted again for a process that shares them since a fork.
    twins: BTreeMap<u16, u64>,
    /// What is still to be surveyed.
    waiting: VecDeque<(i32, Range<u64>)>,
}

impl Census {
    /// With `doubts_all`, every mapping is to be surveyed again.
    pub fn take(
        &mut self,
        pids: &[i32],
        doubts_all: bool,
        chunks: &mut Chunks,
        numa: &mut impl Numa,
    ) {
        let spaces: BTreeMap<_, _> = pids.iter().map(|&pid| (pid, numa.space(pid))).collect();
        chunks.retain(|key, chunk| {
            let addresses = key.address..key.address + chunk.bytes;
            let region = spaces
                .get(&key.pid)
                .and_then(|space| space.overlapping(addresses).next());
            region.is_some_and(|region| Chunk::size_for(region.page_size) == chunk.bytes)
        });
        // Starting afresh each time would never reach the end of a large target.
        if self.waiting.is_empty() {
            for (&pid, space) in &spaces {
                let before = self
                    .spaces
                    .get(&pid)
                    .filter(|before| before.cpuset == space.cpuset && !doubts_all);
                let is_known = |region: &&Region| {
                    let before = before.and_then(|before| before.region_of(region.addresses.start));
                    before.is_some_and(|before| {
                        (&before.policy, before.is_shared) == (&region.policy, region.is_shared)
                    }) && resident(chunks, pid, region) == region.resident
                        // A write parts twins, and changes no total.
                        && chunks_of(chunks, pid, region).all(|(_, chunk)| chunk.twins.is_none())
                };
                let changed = space.regions.iter().filter(|region| !is_known(region));
                self.waiting
                    .extend(changed.map(|region| (pid, region.addresses.clone())));
            }
        }
        self.held = held(&spaces);
        self.spaces = spaces;
        self.count_twins(chunks);
    }

    /// Twins move with the process in which they count, so only its chunk knows where they are.
    pub fn count_twins(&mut self, chunks: &Chunks) {
        self.twins.clear();
        for (key, chunk) in chunks {
            let Some(&(pid, twins)) = chunk.twins.as_deref() else {
                continue;
            };
            for &(node, pages) in chunks
                .get(&Key { pid, ..*key })
                .iter()
                .flat_map(|first| &first.layers)
            {
                *self.twins.entry(node).or_default() += (pages & twins).len() * chunk.page_size();
            }
        }
    }

    pub fn held_on(&self, nodes: &[u16]) -> u64 {
        let sum = |bytes: &BTreeMap<u16, u64>| -> u64 {
            nodes.iter().filter_map(|node| bytes.get(node)).sum()
        };
        sum(&self.held).saturating_sub(sum(&self.twins))
    }

    /// The next chunk that needs a survey.
    pub fn next_waiting(&mut self) -> Option<Key> {
        let (pid, addresses) = self.waiting.pop_front()?;
        let region = self
            .spaces
            .get(&pid)
            .and_then(|space| space.region_of(addresses.start));
        let size = region.map_or(HUGE_PAGE, |region| Chunk::size_for(region.page_size));
        let address = addresses.start & !(size - 1);
        self.waiting.push_front((pid, addresses));
        // A survey covers every mapping in its chunk.
        while let Some((_, rest)) = self
            .waiting
            .front_mut()
            .filter(|(of, rest)| *of == pid && (address..address + size).contains(&rest.start))
        {
            rest.start = address + size;
            if rest.is_empty() {
                self.waiting.pop_front();
            }
        }
        Some(Key { pid, address })
    }

    /// Learns the node and the folio of each page of a chunk.
    pub fn survey(&self, key: Key, tiers: &Tiers, chunks: &mut Chunks, numa: &mut impl Numa) {
        let Some(space) = self.spaces.get(&key.pid) else {
            return;
        };
        let Some(first) = space
            .overlapping(key.address..key.address + HUGE_PAGE)
            .next()
        else {
            return;
        };
        let bytes = Chunk::size_for(first.page_size);
        if key.address % bytes != 0 {
            return;
        }
        let mut chunk = chunks
            .remove(&key)
            .filter(|chunk| chunk.bytes == bytes)
            .unwrap_or_else(|| Chunk::new(bytes));
        (chunk.layers, chunk.stuck, chunk.tails, chunk.twins) = Default::default();
        let mut copied_on_write = Vec::new();
        for region in space.overlapping(key.address..key.address + bytes) {
            let folios = numa.folios(key.pid, region, key.address..key.address + bytes);
            if region.file.is_none() {
                copied_on_write.extend(folios.iter().filter(|folio| folio.is_shared));
            }
            let heads: Vec<_> = folios
                .iter()
                .map(|folio| Key {
                    address: folio.address,
                    ..key
                })
                .collect();
            let mut found = BTreeMap::<_, Mask>::new();
            for (folio, place) in folios.iter().zip(numa.move_pages(&heads, None)) {
                if let Ok(node) = place {
                    let pages = chunk.pages_of(folio.addresses());
                    chunk.tails.insert(pages.start + 1..pages.end);
                    found
                        .entry((node, folio.is_shared))
                        .or_default()
                        .insert(pages);
                }
            }
            for ((node, is_shared), pages) in found {
                chunk.place(pages, Some(node));
                let objections = tiers
                    .across_from(node)
                    .iter()
                    .map(|&to| Obstacle::of_rules(space, region, to));
                // The least is `None` if any node will do.
                if let Some(obstacle) = objections
                    .min()
                    .flatten()
                    .or(is_shared.then_some(Obstacle::Shared))
                {
                    chunk.stick(pages, obstacle);
                }
            }
        }
        if !copied_on_write.is_empty() {
            chunk.twins = self.find_twins(key, &chunk, &copied_on_write, numa);
        }
        if !chunk.layers.is_empty() {
            chunks.insert(key, chunk);
        }
    }

    /// The first process that has any of `folios` at the same addresses, which a fork keeps.
    fn find_twins(
        &self,
        key: Key,
        chunk: &Chunk,
        folios: &[Folio],
        numa: &mut impl Numa,
    ) -> Option<Box<(i32, Mask)>> {
        let addresses = key.address..key.address + chunk.bytes;
        self.spaces.range(..key.pid).find_map(|(&pid, space)| {
            let mut twins = Mask::default();
            let regions = space.overlapping(addresses.clone());
            for region in regions.filter(|region| region.is_shared && region.file.is_none()) {
                for theirs in numa.folios(pid, region, addresses.clone()) {
                    let ours = folios.binary_search_by_key(&theirs.address, |folio| folio.address);
                    if ours.is_ok_and(|index| folios[index] == theirs) {
                        twins.insert(chunk.pages_of(theirs.addresses()));
                    }
                }
            }
            (!twins.is_empty()).then(|| Box::new((pid, twins)))
        })
    }
}

/// Those that have any of `region`, each after its first address.
fn chunks_of<'a>(
    chunks: &'a Chunks,
    pid: i32,
    region: &Region,
) -> impl Iterator<Item = (u64, &'a Chunk)> {
    let size = Chunk::size_for(region.page_size);
    let addresses =
        (region.addresses.start & !(size - 1)..region.addresses.end).step_by(size as usize);
    addresses.filter_map(move |address| Some((address, &**chunks.get(&Key { pid, address })?)))
}

/// What we believe `region` to have on each node.
fn resident(chunks: &Chunks, pid: i32, region: &Region) -> BTreeMap<u16, u64> {
    let Range { start, end } = region.addresses;
    let mut bytes = BTreeMap::new();
    for (address, chunk) in chunks_of(chunks, pid, region) {
        let mut others = Mask::default();
        if start > address {
            others.insert(chunk.pages_of(address..start));
        }
        if end < address + chunk.bytes {
            others.insert(chunk.pages_of(end..address + chunk.bytes));
        }
        for &(node, pages) in &chunk.layers {
            *bytes.entry(node).or_default() += (pages - others).len() * chunk.page_size();
        }
    }
    bytes.retain(|_, bytes| *bytes > 0);
    bytes
}

/// A part of a file that several targets map counts once, by the mapping that has the most of it.
fn held(spaces: &BTreeMap<i32, Space>) -> BTreeMap<u16, u64> {
    let (mut held, mut files) = (BTreeMap::new(), HashMap::new());
    for region in spaces.values().flat_map(|space| &space.regions) {
        for (&node, &bytes) in &region.resident {
            let counted = region.file.map_or(0, |file| {
                let most = files.entry((file, node)).or_insert(0);
                std::mem::replace(most, bytes.max(*most))
            });
            *held.entry(node).or_default() += bytes.saturating_sub(counted);
        }
    }
    held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shared_memory_counts_once() {
        let space = |bytes| {
            let region = |file| Region {
                resident: [(0, bytes)].into(),
                file,
                ..Region::default()
            };
            Space {
                regions: vec![region(None), region(Some(((0, 1), 7, 0)))],
                cpuset: None,
            }
        };
        assert_eq!(
            held(&[(1, space(10)), (2, space(30)), (3, space(20))].into()),
            [(0, 90)].into()
        );
    }

    #[test]
    fn a_chunk_is_surveyed_once_for_all_its_mappings() {
        let ranges = [
            (1, 0x1000..0x2000),
            (1, 0x5000..HUGE_PAGE + 1),
            (2, HUGE_PAGE..HUGE_PAGE + 1),
        ];
        let mut census = Census {
            waiting: ranges.into(),
            ..Census::default()
        };
        let keys = std::iter::from_fn(|| census.next_waiting()).map(|key| (key.pid, key.address));
        assert_eq!(
            keys.collect::<Vec<_>>(),
            [(1, 0), (1, HUGE_PAGE), (2, HUGE_PAGE)]
        );
    }
}
