// SPDX-License-Identifier: GPL-2.0

//! The subcommands, each with its options and its output.

pub mod branches;
pub mod hot;
mod screen;
pub mod selftest;
pub mod status;
pub mod tier;
