// SPDX-License-Identifier: GPL-2.0

//! Decides which pages belong on the fast nodes, and puts them there.
//!
//! [`heat`] counts the samples in [`chunk`]s, and [`census`] finds out where the pages are. From
//! both, [`estimate`] works out each page's rate of misses, [`plan`] chooses the moves, and
//! [`mover`] makes them. [`engine`] holds these together, and [`pace`] keeps the work within its
//! budget.

mod census;
mod chunk;
pub mod engine;
mod estimate;
pub mod heat;
mod mask;
pub mod mover;
pub mod pace;
mod phase;
mod plan;
mod robbins;
#[cfg(test)]
mod scenarios;
pub mod tiers;
