// SPDX-License-Identifier: GPL-2.0

//! Pages of virtual memory.

pub const SMALL_PAGE: u64 = 4096;
pub const HUGE_PAGE: u64 = 2 << 20;

/// A page of one process, by its first address.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Key {
    pub pid: i32,
    pub address: u64,
}
