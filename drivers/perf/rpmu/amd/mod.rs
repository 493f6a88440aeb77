// SPDX-License-Identifier: GPL-2.0

//! AMD's PMUs. rpmu drives IBS, and leaves the core counters to the kernel.

mod ibs;

pub(crate) use ibs::{Driver, Profiler};
