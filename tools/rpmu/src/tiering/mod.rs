// SPDX-License-Identifier: GPL-2.0

//! Keeps the heat of each page, and moves pages between nodes.
//!
//! [`ranking`] is what `rpmu hot` needs: a table of the hottest pages. [`placement`] is what
//! `rpmu tier` needs: an estimate for every page, and a plan that fits the fast nodes.

#[cfg(test)]
mod fake;
pub mod moves;
pub mod placement;
pub mod ranking;
