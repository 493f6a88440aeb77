// SPDX-License-Identifier: GPL-2.0

//! The address space of a process: how much of each mapping is on which node, and where it may go.

use super::{
    files,
    memory::SMALL_PAGE,
    procfs::{lines_of, live_thread, status_of, Mapping},
};
use std::{collections::BTreeMap, ops::Range};

/// A mapping that has pages in memory.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub addresses: Range<u64>,
    /// The nodes to which its memory policy lets a page move, if it has one.
    pub policy: Option<Vec<u16>>,
    /// Larger than a small page only for hugetlb.
    pub page_size: u64,
    /// The bytes on each node.
    pub resident: BTreeMap<u16, u64>,
    /// Whether another mapping has any of its pages.
    pub is_shared: bool,
    /// Names the part of a file, or of shared memory, unless the process has copies of its own.
    pub file: Option<((i32, i32), u64, u64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Space {
    /// In the order of their addresses.
    pub regions: Vec<Region>,
    /// The nodes that its cpuset allows, if the kernel has cpusets.
    pub cpuset: Option<Vec<u16>>,
}

impl Space {
    /// The kernel walks all of the page tables for this. It is empty if the process is gone.
    pub fn of(pid: i32) -> Self {
        let thread = live_thread(pid);
        let mut mappings = Mapping::all_of(pid).peekable();
        let regions = lines_of(thread, "numa_maps").filter_map(|line| {
            let start = u64::from_str_radix(line.split(' ').next()?, 16).ok()?;
            while mappings
                .next_if(|mapping| mapping.addresses.start < start)
                .is_some()
            {}
            Region::parse(
                &line,
                &mappings.next_if(|mapping| mapping.addresses.start == start)?,
            )
        });
        let regions = regions.collect();
        let allowed = status_of(thread).and_then(|status| status.mems_allowed_list);
        let nodes = |(first, last): (u32, u32)| first as u16..=last as u16;
        Self {
            regions,
            cpuset: allowed.map(|ranges| ranges.into_iter().flat_map(nodes).collect()),
        }
    }

    pub fn overlapping(&self, addresses: Range<u64>) -> impl Iterator<Item = &Region> {
        let first = self
            .regions
            .partition_point(|region| region.addresses.end <= addresses.start);
        self.regions[first..]
            .iter()
            .take_while(move |region| region.addresses.start < addresses.end)
    }

    pub fn region_of(&self, address: u64) -> Option<&Region> {
        self.overlapping(address..address + 1).next()
    }
}

impl Region {
    /// Reads a line of `numa_maps`, in which the name of a file has no space or equals sign.
    fn parse(line: &str, mapping: &Mapping) -> Option<Self> {
        let fields = || line.split(' ').filter_map(|word| word.split_once('='));
        let number = |wanted| {
            fields()
                .find(|(name, _)| *name == wanted)?
                .1
                .parse::<u64>()
                .ok()
        };
        let page_size = number("kernelpagesize_kB")? << 10;
        let on_node = |(name, pages): (&str, &str)| {
            Some((
                name.strip_prefix('N')?.parse().ok()?,
                pages.parse::<u64>().ok()? * page_size,
            ))
        };
        Some(Self {
            addresses: mapping.addresses.clone(),
            policy: policy(line.split_once(' ')?.1),
            page_size,
            resident: fields().filter_map(on_node).collect(),
            is_shared: number("mapmax").is_some(),
            file: Some(mapping.file).filter(|file| file.1 != 0 && number("anon").is_none()),
        })
    }

    pub fn is_hugetlb(&self) -> bool {
        self.page_size > SMALL_PAGE
    }
}

/// `text` begins with a policy, such as `bind=static:0-1` or `prefer (many):2`.
fn policy(text: &str) -> Option<Vec<u16>> {
    if text.starts_with("default") || text.starts_with("local") {
        return None;
    }
    // Any move would spoil an interleaving.
    let keeps_to_nodes = text.starts_with("bind") || text.starts_with("prefer");
    let list = text.split_once(':').filter(|_| keeps_to_nodes);
    let nodes = list.and_then(|(_, rest)| files::expand_list(rest.split(' ').next()?));
    Some(
        nodes
            .into_iter()
            .flatten()
            .map(|node| node as u16)
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn policies_name_the_nodes_that_a_page_may_move_to() {
        for (text, nodes) in [
            ("default file=/a:1", None),
            ("local", None),
            ("bind=static|balancing:0-1,3 anon=1", Some(vec![0, 1, 3])),
            ("prefer (many):2 heap", Some(vec![2])),
            ("weighted interleave:0-1", Some(vec![])),
        ] {
            assert_eq!(policy(text), nodes, "{text}");
        }
    }

    #[test]
    fn hugetlb_counts_at_its_true_size() {
        let line =
            "7f00 default file=/N0\\0759 huge dirty=3 mapmax=2 N0=1 N2=2 kernelpagesize_kB=2048";
        let region = Region::parse(line, &Mapping::default()).unwrap();
        assert_eq!(region.resident, [(0, 2 << 20), (2, 4 << 20)].into());
        assert!(region.is_hugetlb() && region.is_shared);
        assert_eq!(Region::parse("7f00 default", &Mapping::default()), None);
    }
}
