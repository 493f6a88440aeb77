// SPDX-License-Identifier: GPL-2.0

//! The NUMA nodes that have memory, and how the kernel ranks them.

use super::files;
use std::collections::BTreeMap;

const NODES: &str = "/sys/devices/system/node";
const TIERS: &str = "/sys/devices/virtual/memory_tiering";

#[derive(Clone, Default)]
pub struct Nodes {
    /// Those with memory, each with a number that is higher for slower memory.
    pub ranks: BTreeMap<u16, u32>,
    /// From one node to another, as the firmware has it.
    pub distances: BTreeMap<(u16, u16), u32>,
    /// The node of each CPU, even an offline one.
    pub of_cpu: Vec<u16>,
}

fn list(path: String) -> Vec<u16> {
    let numbers = files::read_list(path).unwrap_or_default();
    numbers.into_iter().map(|node| node as u16).collect()
}

/// The numbers that follow `prefix` in the names in `directory`.
fn numbered(directory: String, prefix: &'static str) -> impl Iterator<Item = u32> {
    let names = files::names::<String>(directory).into_iter();
    names.filter_map(move |name| name.strip_prefix(prefix)?.parse().ok())
}

impl Nodes {
    pub fn read() -> Self {
        let mut nodes = Self::default();
        let online = list(format!("{NODES}/online"));
        for &from in &online {
            let row: String =
                files::read(format!("{NODES}/node{from}/distance")).unwrap_or_default();
            let pairs = online.iter().map(|&to| (from, to));
            nodes
                .distances
                .extend(pairs.zip(row.split(' ').flat_map(str::parse::<u32>)));
            for cpu in numbered(format!("{NODES}/node{from}"), "cpu") {
                nodes
                    .of_cpu
                    .resize(nodes.of_cpu.len().max(cpu as usize + 1), 0);
                nodes.of_cpu[cpu as usize] = from;
            }
        }
        let tiers = numbered(TIERS.into(), "memory_tier").flat_map(|tier| {
            let members = list(format!("{TIERS}/memory_tier{tier}/nodelist"));
            members.into_iter().map(move |node| (node, tier))
        });
        let [with_memory, with_cpus] =
            ["memory", "cpu"].map(|what| list(format!("{NODES}/has_{what}")));
        nodes.ranks = rank(&with_memory, &tiers.collect(), &with_cpus);
        nodes
    }

    /// `among`, the nearest to `from` first.
    pub fn nearest(&self, from: u16, among: &[u16]) -> Vec<u16> {
        let mut order = among.to_vec();
        order.sort_by_key(|&to| self.distances.get(&(from, to)));
        order
    }

    /// A node with faster memory than `node` has.
    pub fn faster_than(&self, node: u16) -> Option<u16> {
        let (&fastest, rank) = self.ranks.iter().min_by_key(|(_, rank)| **rank)?;
        (rank < self.ranks.get(&node)?).then_some(fastest)
    }

    pub fn bytes_of(node: u16) -> u64 {
        let text: String = files::read(format!("{NODES}/node{node}/meminfo")).unwrap_or_default();
        let total = text
            .split_whitespace()
            .skip_while(|word| *word != "MemTotal:")
            .nth(1);
        total.and_then(|kib| kib.parse::<u64>().ok()).unwrap_or(0) << 10
    }
}

/// Firmware can put slow memory in DRAM's tier. If the kernel has one tier, nodes with no CPU are
/// taken for the slow ones.
fn rank(with_memory: &[u16], tiers: &BTreeMap<u16, u32>, with_cpus: &[u16]) -> BTreeMap<u16, u32> {
    let tier = |node| tiers.get(node).copied().unwrap_or(0);
    let has_tiers = with_memory
        .windows(2)
        .any(|pair| tier(&pair[0]) != tier(&pair[1]));
    let rank = |node| match has_tiers {
        true => tier(node),
        false => (!with_cpus.contains(node)).into(),
    };
    with_memory.iter().map(|node| (*node, rank(node))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_tiers_rank_the_nodes_or_else_their_cpus_do() {
        let ranks = |tiers: [u32; 3]| {
            let ranks = rank(&[0, 1, 2], &(0..).zip(tiers).collect(), &[0, 1]);
            ranks.into_values().collect::<Vec<_>>()
        };
        assert_eq!(ranks([4, 4, 2]), [4, 4, 2]);
        assert_eq!(ranks([4, 4, 4]), [0, 0, 1]);
    }
}
