// SPDX-License-Identifier: GPL-2.0

//! What can keep a page from moving, and moving those that nothing does.

use crate::system::{
    memory::Key,
    numa::{batches, Numa},
    room::Shortage,
    space::{Region, Space},
};
use rustix::io::Errno;
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Obstacle {
    Shared,
    HotElsewhere,
    Policy,
    Cpuset,
    NodeFull,
    NoHugePage,
    Capacity,
    TooLittleGain,
    NoSlower,
    Busy,
    NotPermitted,
    Exited,
    Unmapped,
    Other,
}

impl Obstacle {
    /// `Other` stays the last, so that the compiler checks the length.
    pub const ALL: [Self; Self::Other as usize + 1] = {
        use Obstacle::*;
        [
            Shared,
            HotElsewhere,
            Policy,
            Cpuset,
            NodeFull,
            NoHugePage,
            Capacity,
            TooLittleGain,
            NoSlower,
            Busy,
            NotPermitted,
            Exited,
            Unmapped,
            Other,
        ]
    };

    /// Its name for programs, and its description for people.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Shared => ("shared", "shared with another process"),
            Self::HotElsewhere => ("hot_elsewhere", "hot in another process"),
            Self::Policy => ("policy", "its memory policy forbids the node"),
            Self::Cpuset => ("cpuset", "its cpuset forbids the node"),
            Self::NodeFull => ("node_full", "the node is full"),
            Self::NoHugePage => ("no_huge_page", "the node has no free huge page"),
            Self::Capacity => ("capacity", "no room could be made within the capacity"),
            Self::TooLittleGain => ("too_little_gain", "the move would not repay its cost"),
            Self::NoSlower => ("no_slower", "the slow node is no slower"),
            Self::Busy => ("busy", "busy or pinned"),
            Self::NotPermitted => ("not_permitted", "not permitted: run rpmu as root"),
            Self::Exited => ("exited", "the process has exited"),
            Self::Unmapped => ("unmapped", "no longer mapped, or not movable"),
            Self::Other => ("other", "the kernel refused"),
        }
    }

    /// What the process itself has against a page of `region` going to `node`.
    pub fn of_rules(space: &Space, region: &Region, node: u16) -> Option<Self> {
        let forbids =
            |nodes: &Option<Vec<u16>>| nodes.as_ref().is_some_and(|nodes| !nodes.contains(&node));
        let by_cpuset = forbids(&space.cpuset).then_some(Self::Cpuset);
        by_cpuset.or(forbids(&region.policy).then_some(Self::Policy))
    }
}

impl From<Errno> for Obstacle {
    fn from(error: Errno) -> Self {
        match error {
            Errno::ACCESS => Self::Shared,
            Errno::PERM => Self::NotPermitted,
            Errno::NOMEM => Self::NodeFull,
            Errno::BUSY => Self::Busy,
            Errno::SRCH | Errno::INVAL => Self::Exited,
            Errno::NOENT | Errno::FAULT => Self::Unmapped,
            _ => Self::Other,
        }
    }
}

impl From<Shortage> for Obstacle {
    fn from(shortage: Shortage) -> Self {
        match shortage {
            Shortage::Bytes => Self::NodeFull,
            Shortage::Block => Self::NoHugePage,
        }
    }
}

/// The node that each of `pages` is on.
pub fn locate(numa: &mut impl Numa, mut pages: Vec<Key>) -> BTreeMap<Key, Result<u16, Obstacle>> {
    let mut places = BTreeMap::new();
    for batch in batches(&mut pages) {
        let found = numa.move_pages(batch, None).into_iter();
        places.extend(batch.iter().copied().zip(found.map(|place| Ok(place?))));
    }
    places
}

/// Moves the folios that begin at `heads` to `node`, and says what became of each.
pub fn carry(
    numa: &mut impl Numa,
    mut heads: Vec<Key>,
    node: u16,
) -> BTreeMap<Key, Result<(), Obstacle>> {
    let mut outcomes = BTreeMap::new();
    for batch in batches(&mut heads) {
        let claimed = numa.move_pages(batch, Some(node));
        // A call that fails part way does not say which pages it did move.
        let is_whole = claimed.iter().all(|&place| place == Ok(node));
        let found = if is_whole {
            claimed.clone()
        } else {
            numa.move_pages(batch, None)
        };
        let outcome = |(claimed, found): (Result<u16, Errno>, _)| match found == Ok(node) {
            true => Ok(()),
            false => Err(claimed.err().map_or(Obstacle::Busy, Obstacle::from)),
        };
        outcomes.extend(
            batch
                .iter()
                .copied()
                .zip(claimed.into_iter().zip(found).map(outcome)),
        );
    }
    outcomes
}
