// SPDX-License-Identifier: GPL-2.0

//! Shares `--memory` out among everything that grows.

use anyhow::{ensure, Result};

/// Our code, the C library's and one screen of text.
const FIXED: u64 = 8 << 20;
const LEAST: u64 = 12 << 20;

// What each costs at worst: B-tree nodes may be half empty, and a ranking points to every page.
const PAGE: u64 = 192;
const PROCESS: u64 = 1024;
const MAPPING: u64 = 256;

#[derive(Clone, Copy)]
pub struct Limits {
    pub ring_bytes: usize,
    pub pages: usize,
    pub processes: usize,
    pub mappings: usize,
}

impl Limits {
    pub fn within(memory: u64) -> Result<Self> {
        ensure!(
            memory >= LEAST,
            "--memory must be at least {}M",
            LEAST >> 20
        );
        let sixteenth = (memory - FIXED) / 16;
        Ok(Self {
            // The list of the new pages in the rings can be as large as they are.
            ring_bytes: (2 * sixteenth) as usize,
            pages: (9 * sixteenth / PAGE) as usize,
            processes: (sixteenth / PROCESS) as usize,
            mappings: (2 * sixteenth / MAPPING) as usize,
        })
    }
}
