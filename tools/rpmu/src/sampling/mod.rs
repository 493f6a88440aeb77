// SPDX-License-Identifier: GPL-2.0

//! Opens perf events on a target, and reads their samples.

mod command;
pub mod cost;
pub mod event;
mod ring;
pub mod rings;
pub mod target;
