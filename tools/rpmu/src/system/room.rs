// SPDX-License-Identifier: GPL-2.0

//! What a node can take in without reclaim, and without the kernel splitting a huge page.

use super::{
    files,
    memory::{HUGE_PAGE, SMALL_PAGE},
};
use std::collections::BTreeMap;

/// With this much to spare, compaction can be trusted to make a free huge page.
const PLENTY: u64 = 32 * HUGE_PAGE;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Room {
    /// Free memory above the watermarks, and page cache that is not in use.
    pub bytes: u64,
    /// How many free blocks there are of each size.
    pub blocks: BTreeMap<u64, u64>,
    /// How many free pages of each size hugetlb has set aside.
    pub hugetlb: BTreeMap<u64, u64>,
}

#[derive(Debug, PartialEq)]
pub enum Shortage {
    Bytes,
    Block,
}

impl Room {
    pub fn of(node: u16) -> Self {
        let read = |path| files::read::<String>(path).unwrap_or_default();
        let pools = format!("/sys/devices/system/node/node{node}/hugepages");
        let pool = |name: String| {
            let kib: u64 = name
                .strip_prefix("hugepages-")?
                .strip_suffix("kB")?
                .parse()
                .ok()?;
            Some((
                kib << 10,
                files::read(format!("{pools}/{name}/free_hugepages"))?,
            ))
        };
        Self {
            hugetlb: files::names(&pools).into_iter().filter_map(pool).collect(),
            ..Self::parse(node, &read("/proc/zoneinfo"), &read("/proc/buddyinfo"))
        }
    }

    fn parse(node: u16, zoneinfo: &str, buddyinfo: &str) -> Self {
        let mut room = Self::default();
        for (zone, buddies) in zones(node, zoneinfo).map(|zone| {
            let name = zone.split_whitespace().next();
            (
                zone,
                zones(node, buddyinfo).find(|row| row.split_whitespace().next() == name),
            )
        }) {
            let (mut free, mut kept, mut cache) = (0, 0, 0);
            for line in zone.lines().map(str::trim_start) {
                let numbers = || line.split([' ', ',', '(', ')']).flat_map(str::parse::<u64>);
                let greatest = || numbers().max().unwrap_or(0);
                match line.split(' ').next() {
                    // Each CPU keeps a count of free pages to itself.
                    Some("pages" | "count:") => free += greatest(),
                    Some("high" | "protection:") => kept += greatest(),
                    Some("nr_zone_inactive_file") => cache += greatest(),
                    _ => {}
                }
            }
            let usable = (free + cache).saturating_sub(kept) * SMALL_PAGE;
            room.bytes += usable;
            let counts = buddies
                .unwrap_or_default()
                .split_whitespace()
                .flat_map(str::parse::<u64>);
            for (order, count) in counts.enumerate() {
                let size = SMALL_PAGE << order;
                *room.blocks.entry(size).or_default() += count.min(usable / size);
            }
        }
        room
    }

    /// Sets aside what a folio of `size` needs.
    pub fn take(&mut self, size: u64, is_hugetlb: bool) -> Result<(), Shortage> {
        if let Some(free @ 1..) = self.hugetlb.get_mut(&size).filter(|_| is_hugetlb) {
            *free -= 1;
            return Ok(());
        }
        let left = self.bytes.checked_sub(size).ok_or(Shortage::Bytes)?;
        match self.blocks.range_mut(size..).find(|(_, count)| **count > 0) {
            Some((&found, count)) => {
                *count -= 1;
                for shift in size.next_power_of_two().ilog2()..found.ilog2() {
                    self.add_block(1 << shift);
                }
            }
            None if size == SMALL_PAGE || left >= PLENTY => {}
            None => return Err(Shortage::Block),
        }
        self.bytes = left;
        Ok(())
    }

    /// A block that has just been freed waits on a CPU's list, where the kernel does not show it.
    pub fn add_block(&mut self, size: u64) {
        *self.blocks.entry(size).or_default() += 1;
    }
}

/// What `text` says of each of the node's zones, from the zone's name on.
fn zones(node: u16, text: &str) -> impl Iterator<Item = &str> {
    let title = format!("{node}, zone");
    text.split("Node ")
        .filter_map(move |zone| zone.strip_prefix(&title))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_what_lies_above_the_watermarks() {
        let zone = |node, free| {
            format!(
                "Node {node}, zone Normal\n  pages free {free}\n   high 100\n   protection: (0, 20)\n\
                 nr_zone_inactive_file 7\n  cpu: 0\n count: 3\n high: 9000\n"
            )
        };
        let zoneinfo = zone(0, 50) + &zone(1, 200) + &zone(11, 900);
        let room = |node| Room::parse(node, &zoneinfo, "Node 1, zone   Normal   5   60 \n");
        assert_eq!(room(0).bytes, 0);
        assert_eq!(room(1).bytes, 90 * SMALL_PAGE);
        assert_eq!(room(1).blocks, [(4096, 5), (8192, 45)].into());
    }

    #[test]
    fn a_huge_page_needs_a_free_block_or_plenty_of_memory() {
        let mut room = Room {
            bytes: 3 * HUGE_PAGE,
            blocks: [(2 * HUGE_PAGE, 1)].into(),
            hugetlb: [(HUGE_PAGE, 1)].into(),
        };
        let taken = [(); 3].map(|()| room.take(HUGE_PAGE, false));
        assert_eq!(taken, [Ok(()), Ok(()), Err(Shortage::Block)]);
        assert_eq!(room.take(SMALL_PAGE, false), Ok(()));
        assert_eq!(room.take(HUGE_PAGE, false), Err(Shortage::Bytes));
        assert_eq!(room.take(HUGE_PAGE, true), Ok(()));
        room.bytes = 2 * PLENTY;
        assert_eq!(room.take(HUGE_PAGE, false), Ok(()));
    }
}
