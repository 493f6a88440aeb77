// SPDX-License-Identifier: GPL-2.0

//! Follows which binary each process has at each address.

use super::{
    binary::{is_a_file, Binary, KERNEL},
    search::Search,
};
use crate::{recording::stream::Map, system::procfs};
use foldhash::{HashMap, HashSet};
use hw::cpuid::is_kernel_address;
use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
};

/// The threads of a process may outlive its first, so it is forgotten only after so many others.
const REMEMBERED_EXITS: usize = 4096;

#[derive(Clone, Copy, Default)]
pub struct Mapping {
    start: u64,
    end: u64,
    offset: u64,
    /// Its place in [`Spaces::binaries`].
    pub binary: u32,
}

impl Mapping {
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        (self.start..self.end)
            .contains(&address)
            .then(|| (address - self.start).wrapping_add(self.offset))
    }
}

/// The kernel hides an address as all ones, which is not in this.
const KERNEL_MAPPING: Mapping = Mapping {
    start: 1 << 63,
    end: u64::MAX,
    offset: 1 << 63,
    binary: 0,
};

pub struct Spaces {
    /// The kernel is the first.
    pub binaries: Vec<Binary>,
    numbers: HashMap<(Vec<u8>, Vec<u8>), u32>,
    /// By path, for mappings that have none of their own.
    build_ids: HashMap<Vec<u8>, Vec<u8>>,
    spaces: HashMap<i32, Rc<BTreeMap<u64, Mapping>>>,
    exited: VecDeque<i32>,
    /// The processes that `/proc` has been asked about.
    asked: HashSet<i32>,
    search: Rc<Search>,
}

impl Spaces {
    pub fn new(search: Search) -> Self {
        let search = Rc::new(search);
        Self {
            binaries: vec![Binary::new(KERNEL, &[], -1, &search)],
            numbers: HashMap::default(),
            build_ids: HashMap::default(),
            spaces: HashMap::default(),
            exited: VecDeque::new(),
            asked: HashSet::default(),
            search,
        }
    }

    pub fn learn_build_id(&mut self, path: &[u8], id: &[u8]) {
        if path == KERNEL {
            self.binaries[0].build_id = id.into();
        }
        self.build_ids.insert(path.into(), id.into());
    }

    pub fn map(&mut self, mut map: Map) {
        if map.pid == -1 {
            if map.path.starts_with(KERNEL) {
                self.binaries[0].text = map.offset;
                if !map.build_id.is_empty() {
                    self.learn_build_id(KERNEL, &map.build_id);
                }
            }
            return;
        }
        if !is_a_file(&map.path) && map.path != b"[vdso]" {
            // Such code is known only by its process and its address.
            (map.path, map.offset) = (format!("[anon {}]", map.pid).into(), map.address);
        }
        if map.build_id.is_empty() {
            map.build_id = self.build_ids.get(&map.path).cloned().unwrap_or_default();
        }
        let binary = *self
            .numbers
            .entry((map.path, map.build_id))
            .or_insert_with_key(|(path, id)| {
                self.binaries
                    .push(Binary::new(path, id, map.pid, &self.search));
                self.binaries.len() as u32 - 1
            });
        let new = Mapping {
            start: map.address,
            end: map.address.saturating_add(map.length),
            offset: map.offset,
            binary,
        };
        insert(Rc::make_mut(self.spaces.entry(map.pid).or_default()), new);
    }

    pub fn fork(&mut self, child: i32, parent: i32) {
        self.exited.retain(|&pid| pid != child);
        self.forget(child);
        if let Some(space) = self.spaces.get(&parent).cloned() {
            self.spaces.insert(child, space);
        }
    }

    pub fn forget(&mut self, pid: i32) {
        self.spaces.remove(&pid);
        self.asked.remove(&pid);
    }

    pub fn exit(&mut self, pid: i32) {
        self.exited.push_back(pid);
        if let Some(oldest) = (self.exited.len() > REMEMBERED_EXITS)
            .then(|| self.exited.pop_front())
            .flatten()
        {
            self.forget(oldest);
        }
    }

    pub fn find(&mut self, pid: i32, address: u64) -> Option<Mapping> {
        if is_kernel_address(address) {
            return Some(KERNEL_MAPPING);
        }
        let known = self
            .spaces
            .get(&pid)
            .and_then(|space| space.range(..=address).next_back());
        let known = known
            .map(|(_, mapping)| *mapping)
            .filter(|mapping| address < mapping.end);
        // The kernel tells only of what is mapped while we watch.
        if known.is_none() && self.search.is_live && self.asked.insert(pid) {
            for (addresses, offset, path) in procfs::code_of(pid) {
                self.map(Map {
                    pid,
                    address: addresses.start,
                    length: addresses.end - addresses.start,
                    offset,
                    path,
                    build_id: Vec::new(),
                });
            }
            return self.find(pid, address);
        }
        known
    }
}

/// A new mapping takes the place of those that it overlaps. The kernel never tells of an unmapping.
fn insert(space: &mut BTreeMap<u64, Mapping>, new: Mapping) {
    let earlier = space.range(..new.end).rev().map(|(_, old)| *old);
    for old in earlier
        .take_while(|old| old.end > new.start)
        .collect::<Vec<_>>()
    {
        space.remove(&old.start);
        if old.start < new.start {
            space.insert(
                old.start,
                Mapping {
                    end: new.start,
                    ..old
                },
            );
        }
        if let Some(offset) = old.offset_of(new.end) {
            space.insert(
                new.end,
                Mapping {
                    start: new.end,
                    offset,
                    ..old
                },
            );
        }
    }
    space.insert(new.start, new);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_mapping_replaces_only_what_it_covers_and_only_in_its_process() {
        let mut spaces = Spaces::new(Search::default());
        let map = |address, length, path: &str| Map {
            pid: 1,
            address,
            length,
            path: path.into(),
            ..Map::default()
        };
        spaces.map(map(0x1000, 0x3000, "/old"));
        spaces.fork(2, 1);
        spaces.map(map(0x2000, 0x1000, "/new"));
        let places = [
            (1, 0x1fff),
            (1, 0x2001),
            (1, 0x3001),
            (1, 0x4000),
            (2, 0x2001),
        ]
        .map(|(pid, address)| {
            let mapping = spaces.find(pid, address)?;
            Some((mapping.binary, mapping.offset_of(address)?))
        });
        assert_eq!(
            places,
            [
                Some((1, 0xfff)),
                Some((2, 1)),
                Some((1, 0x2001)),
                None,
                Some((1, 0x1001))
            ]
        );
    }
}
