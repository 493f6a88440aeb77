// SPDX-License-Identifier: GPL-2.0

//! Turns branch stacks into figures for each block: the code between two taken branches.

pub mod blame;
pub mod columns;
mod cost;
pub mod paths;
pub mod profile;
pub mod rate;
