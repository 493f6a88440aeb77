// SPDX-License-Identifier: GPL-2.0

//! Opens perf events on a target, and reads their samples.

pub mod branch_event;
mod command;
pub mod cost;
pub mod event;
pub mod kinds;
mod misses;
pub mod names;
mod ring;
pub mod rings;
pub mod target;
