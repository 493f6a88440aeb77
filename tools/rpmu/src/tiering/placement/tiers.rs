// SPDX-License-Identifier: GPL-2.0

//! Which nodes are fast, and which are slow.

use crate::system::nodes::Nodes;
use anyhow::{ensure, Result};

#[derive(Clone)]
pub struct Tiers {
    pub fast: Vec<u16>,
    pub slow: Vec<u16>,
    pub nodes: Nodes,
}

impl Tiers {
    /// `fast` and `slow` are the user's, and either may be empty.
    pub fn choose(nodes: Nodes, fast: &[u16], slow: &[u16]) -> Result<Self> {
        let all = || nodes.ranks.keys().copied();
        for node in fast.iter().chain(slow) {
            let known: Vec<_> = all().map(|node| node.to_string()).collect();
            ensure!(
                nodes.ranks.contains_key(node),
                "there is no node {node} with memory: choose from {}",
                known.join(", ")
            );
            ensure!(
                !(fast.contains(node) && slow.contains(node)),
                "node {node} cannot be both fast and slow"
            );
        }
        let unnamed = || all().filter(|node| !fast.contains(node) && !slow.contains(node));
        let rank = |node: &u16| nodes.ranks[node];
        let fast: Vec<_> = match fast {
            [] => unnamed()
                .filter(|node| unnamed().all(|other| rank(node) <= rank(&other)))
                .collect(),
            named => all().filter(|node| named.contains(node)).collect(),
        };
        let others = || unnamed().filter(|node| !fast.contains(node));
        let slow: Vec<_> = match slow {
            // Another socket's DRAM is no tier, unless there is nothing else.
            [] => match others()
                .filter(|node| fast.iter().all(|fast| rank(fast) < rank(node)))
                .collect::<Vec<_>>()
            {
                slower if slower.is_empty() => others().collect(),
                slower => slower,
            },
            named => all().filter(|node| named.contains(node)).collect(),
        };
        ensure!(
            !fast.is_empty() && !slow.is_empty(),
            "this machine has no slower tier of memory{}",
            if all().count() > 1 {
                ": name the nodes with --fast and --slow"
            } else {
                ""
            }
        );
        Ok(Self { fast, slow, nodes })
    }

    pub fn is_fast(&self, node: u16) -> bool {
        self.fast.contains(&node)
    }

    /// The nodes of the other tier than `node`'s. There are none if it is in neither.
    pub fn across_from(&self, node: u16) -> &[u16] {
        match (self.is_fast(node), self.slow.contains(&node)) {
            (true, _) => &self.slow,
            (_, true) => &self.fast,
            _ => &[],
        }
    }

    /// The fast node for users on `node`.
    pub fn home_for(&self, node: u16) -> u16 {
        self.nodes.nearest(node, &self.fast)[0]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(ranks: &[u32], fast: &[u16], slow: &[u16]) -> Result<[Vec<u16>; 2], String> {
        let nodes = Nodes {
            ranks: (0..).zip(ranks.iter().copied()).collect(),
            ..Nodes::default()
        };
        let tiers = Tiers::choose(nodes, fast, slow).map_err(|error| error.to_string())?;
        Ok([tiers.fast, tiers.slow])
    }

    #[test]
    fn what_the_user_leaves_out_comes_from_the_ranks() {
        assert_eq!(
            choose(&[4, 4, 9, 12], &[], &[]),
            Ok([vec![0, 1], vec![2, 3]])
        );
        assert_eq!(choose(&[4, 4, 9], &[1, 1], &[]), Ok([vec![1], vec![2]]));
        assert_eq!(choose(&[4, 4, 9], &[], &[1]), Ok([vec![0], vec![1]]));
        assert_eq!(choose(&[4, 4], &[1], &[]), Ok([vec![1], vec![0]]));
    }

    #[test]
    fn impossible_tiers_are_explained() {
        for (ranks, fast, slow, words) in [
            (&[4][..], &[][..], &[][..], "no slower tier"),
            (&[4, 4], &[], &[], "--fast and --slow"),
            (
                &[4, 9],
                &[2],
                &[],
                "no node 2 with memory: choose from 0, 1",
            ),
            (&[4, 9], &[1], &[1], "both"),
        ] {
            assert!(
                choose(ranks, fast, slow).unwrap_err().contains(words),
                "{words}"
            );
        }
    }
}
