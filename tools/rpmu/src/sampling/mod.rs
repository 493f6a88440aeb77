// SPDX-License-Identifier: GPL-2.0

//! Opens perf events on a target, and reads their samples.

pub mod event;
pub mod rings;
pub mod target;
