// SPDX-License-Identifier: GPL-2.0

//! The processes and mappings that own the pages in the table, remembered after they are gone.

use super::{limits::Limits, pages::Pages};
use crate::system::{
    memory::Key,
    procfs::{Identity, Mapping},
};
use std::{collections::BTreeMap, ops::Range};

pub struct Process {
    pub identity: Identity,
    pub exited: bool,
}

pub struct Processes {
    processes: BTreeMap<i32, Process>,
    /// By their first address. Those of a process do not overlap.
    mappings: BTreeMap<Key, Mapping>,
    limits: Limits,
}

impl Processes {
    pub fn new(limits: Limits) -> Self {
        Self {
            processes: BTreeMap::new(),
            mappings: BTreeMap::new(),
            limits,
        }
    }

    pub fn get(&self, pid: i32) -> Option<&Process> {
        self.processes.get(&pid)
    }

    pub fn is_running(&self, pid: i32) -> bool {
        self.get(pid).is_some_and(|process| !process.exited)
    }

    pub fn running(&self) -> Vec<i32> {
        self.processes
            .keys()
            .copied()
            .filter(|&pid| self.is_running(pid))
            .collect()
    }

    pub fn mappings(&self) -> impl Iterator<Item = (i32, &Mapping)> {
        self.mappings
            .iter()
            .map(|(key, mapping)| (key.pid, mapping))
    }

    pub fn mapping_of(&self, key: Key) -> Option<&Mapping> {
        self.last_overlapping(key.pid, &(key.address..key.address + 1))
    }

    fn last_overlapping(&self, pid: i32, addresses: &Range<u64>) -> Option<&Mapping> {
        let before = Key { pid, address: 0 }..Key {
            pid,
            address: addresses.end,
        };
        let (_, mapping) = self.mappings.range(before).next_back()?;
        Some(mapping).filter(|mapping| mapping.addresses.end > addresses.start)
    }

    fn remove_mappings(&mut self, pid: i32, addresses: &Range<u64>) {
        while let Some(old) = self.last_overlapping(pid, addresses) {
            let address = old.addresses.start;
            self.mappings.remove(&Key { pid, address });
        }
    }

    /// Takes note of who has `pid` now. The heat of an earlier address space means nothing in it.
    pub fn update(&mut self, pid: i32, now: Option<Identity>, pages: &mut Pages) {
        let Some(identity) = now else {
            self.processes
                .entry(pid)
                .and_modify(|process| process.exited = true);
            return;
        };
        match self.get(pid) {
            Some(known) if identity.has_address_space_of(&known.identity) => {}
            Some(_) => self.forget(pid, pages),
            None if self.processes.len() < self.limits.processes => {}
            None => match self.processes.iter().find(|(_, process)| process.exited) {
                Some((&exited, _)) => self.forget(exited, pages),
                None => return,
            },
        }
        self.processes.insert(
            pid,
            Process {
                identity,
                exited: false,
            },
        );
    }

    fn forget(&mut self, pid: i32, pages: &mut Pages) {
        self.processes.remove(&pid);
        self.remove_mappings(pid, &(0..u64::MAX));
        pages.forget_process(pid);
    }

    /// Keeps those of `current` that have a page in the table, in place of what was there before.
    pub fn update_mappings(
        &mut self,
        pid: i32,
        current: impl Iterator<Item = Mapping>,
        pages: &Pages,
    ) {
        for mapping in current.filter(|mapping| has_pages(pages, pid, &mapping.addresses)) {
            self.remove_mappings(pid, &mapping.addresses);
            if self.mappings.len() < self.limits.mappings {
                self.mappings.insert(
                    Key {
                        pid,
                        address: mapping.addresses.start,
                    },
                    mapping,
                );
            }
        }
    }

    /// Drops whatever has no page left in the table.
    pub fn prune(&mut self, pages: &Pages) {
        self.processes
            .retain(|&pid, _| has_pages(pages, pid, &(0..u64::MAX)));
        self.mappings
            .retain(|key, mapping| has_pages(pages, key.pid, &mapping.addresses));
    }
}

fn has_pages(pages: &Pages, pid: i32, addresses: &Range<u64>) -> bool {
    pages.within(pid, addresses.clone()).next().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::memory::SMALL_PAGE;

    fn identity(started: u64, stack: u64) -> Option<Identity> {
        Some(Identity {
            name: "prog".into(),
            started,
            stack,
        })
    }

    fn one_process() -> (Processes, Pages) {
        let mut processes = Processes::new(Limits {
            ring_bytes: 0,
            pages: 10,
            processes: 1,
            mappings: 2,
        });
        let mut pages = Pages::new(10);
        processes.update(1, identity(5, 100), &mut pages);
        pages.touch(0x2000, SMALL_PAGE, 1);
        (processes, pages)
    }

    #[test]
    fn heat_outlives_an_exit_but_not_an_exec_or_a_new_owner_of_the_number() {
        for (now, left) in [
            (None, 1),
            (identity(5, 0), 1),
            (identity(5, 200), 0),
            (identity(6, 100), 0),
        ] {
            let (mut processes, mut pages) = one_process();
            processes.update(1, now.clone(), &mut pages);
            assert_eq!(
                (pages.len(), processes.is_running(1)),
                (left, now.is_some()),
                "{now:?}"
            );
        }
    }

    #[test]
    fn only_a_process_that_exited_makes_room_for_another() {
        let (mut processes, mut pages) = one_process();
        processes.update(2, identity(7, 100), &mut pages);
        assert_eq!(processes.running(), [1]);
        processes.update(1, None, &mut pages);
        processes.update(2, identity(7, 100), &mut pages);
        assert_eq!((processes.running(), pages.len()), (vec![2], 0));
    }

    #[test]
    fn a_mapping_is_kept_until_another_takes_its_place_or_it_goes_cold() {
        let (mut processes, mut pages) = one_process();
        for (addresses, name, kept) in [
            (0x1000..0x3000, "old", "old"),
            (0x8000..0x9000, "idle", "old"),
            (0x2000..0x5000, "new", "new"),
        ] {
            processes.update_mappings(
                1,
                [Mapping {
                    addresses,
                    name: name.into(),
                    ..Mapping::default()
                }]
                .into_iter(),
                &pages,
            );
            assert_eq!(
                processes
                    .mapping_of(Key {
                        pid: 1,
                        address: 0x2000
                    })
                    .unwrap()
                    .name,
                kept
            );
            assert_eq!(processes.mappings().count(), 1);
        }
        pages.cool(20.0);
        processes.prune(&pages);
        assert_eq!(
            (processes.mappings().count(), processes.running().len()),
            (0, 0)
        );
    }
}
