// SPDX-License-Identifier: GPL-2.0

//! What a sample says about a memory access.

/// The memory fields of a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    /// Where the data came from.
    pub source: Source,
    /// The virtual address.
    pub address: Option<u64>,
    /// The physical address.
    pub physical: Option<u64>,
    /// What it cost.
    pub latency: Option<Latency>,
}

/// The weight of a sample, in cycles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latency {
    /// Of the access.
    pub access: u32,
    /// Of the whole instruction.
    pub instruction: u16,
}

/// `union perf_mem_data_src`: one constant from each of the modules below, ORed together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Source(pub u64);

/// `PERF_MEM_OP_*`, in place.
#[allow(missing_docs)]
pub mod op {
    pub const LOAD: u64 = 0x02;
    pub const STORE: u64 = 0x04;
}

/// `PERF_MEM_LVL_*` with the matching `PERF_MEM_LVLNUM_*`, `REMOTE` and `HOPS_*`, in place.
#[allow(missing_docs)]
pub mod level {
    const HIT: u64 = 0x2;

    const fn level(legacy: u64, number: u64) -> u64 {
        (legacy << 5) | (number << 33)
    }

    const REMOTE: u64 = 1 << 37;
    const SAME_NODE: u64 = 1 << 43;
    /// To be ORed with a level.
    pub const OTHER_NODE: u64 = REMOTE | (2 << 43);

    pub const UNKNOWN: u64 = level(0x1, 0xf);
    pub const L1: u64 = level(HIT | 0x8, 0x1);
    pub const FILL_BUFFER: u64 = level(HIT | 0x10, 0xc);
    pub const L2: u64 = level(HIT | 0x20, 0x2);
    pub const L3: u64 = level(HIT | 0x40, 0x3);
    pub const L3_OR_PEER: u64 = level(HIT | 0x40 | 0x400, 0xb) | SAME_NODE;
    pub const NEAR_CACHE: u64 = level(HIT | 0x400, 0xb) | REMOTE | SAME_NODE;
    pub const FAR_CACHE: u64 = level(HIT | 0x800, 0xb) | OTHER_NODE;
    pub const LOCAL_RAM: u64 = level(HIT | 0x80, 0xd);
    pub const REMOTE_RAM: u64 = level(HIT | 0x100, 0xd) | OTHER_NODE;
    pub const IO: u64 = level(HIT | 0x1000, 0xa);
    pub const UNCACHED: u64 = level(HIT | 0x2000, 0x8);
    pub const PERSISTENT: u64 = level(0, 0xe);
    pub const CXL: u64 = level(0, 0x9);
}

/// `PERF_MEM_SNOOP_*`, in place.
#[allow(missing_docs)]
pub mod snoop {
    pub const UNKNOWN: u64 = 0x01 << 19;
    pub const HIT_MODIFIED: u64 = 0x10 << 19;
}

/// `PERF_MEM_LOCK_*`, in place.
#[allow(missing_docs)]
pub mod lock {
    pub const UNKNOWN: u64 = 0x1 << 24;
    pub const LOCKED: u64 = 0x2 << 24;
}

/// `PERF_MEM_TLB_*`, in place.
#[allow(missing_docs)]
pub mod tlb {
    pub const UNKNOWN: u64 = 0x01 << 26;
    pub const L1_HIT: u64 = (0x08 | 0x02) << 26;
    pub const L2_HIT: u64 = (0x10 | 0x02) << 26;
    pub const L2_MISS: u64 = (0x10 | 0x04) << 26;
}
