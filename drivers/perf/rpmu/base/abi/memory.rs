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
    /// From the previous instruction's retirement to its own.
    pub retire: u16,
}

/// `union perf_mem_data_src`: one constant from each of the modules below, ORed together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Source(pub u64);

impl Source {
    /// `PERF_MEM_NA`.
    pub const UNKNOWN: Self =
        Self(op::UNKNOWN | level::UNKNOWN | snoop::UNKNOWN | lock::UNKNOWN | tlb::UNKNOWN);
}

/// `PERF_MEM_OP_*`, in place.
#[allow(missing_docs)]
pub mod op {
    pub const UNKNOWN: u64 = 0x01;
    pub const LOAD: u64 = 0x02;
    pub const STORE: u64 = 0x04;
}

/// `PERF_MEM_LVL_*` with the matching `PERF_MEM_LVLNUM_*`, `REMOTE` and `HOPS_*`, in place.
#[allow(missing_docs)]
pub mod level {
    const HIT: u64 = 0x2;
    const MISS: u64 = 0x4;

    const fn level(legacy: u64, number: u64) -> u64 {
        (legacy << 5) | (number << 33)
    }

    /// To be ORed with a level.
    pub const REMOTE: u64 = 1 << 37;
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

    pub const L1_STORE_HIT: u64 = level(HIT | 0x8, 0xf);
    pub const L1_STORE_MISS: u64 = level(MISS | 0x8, 0xf);
    pub const L2_MISS_BUFFER: u64 = level(HIT, 0x5);
    pub const MISSED: u64 = level(MISS, 0x3);
    pub const MISSED_L3: u64 = level(MISS | 0x40, 0x3);
    pub const OTHER_L3: u64 = level(HIT | 0x400, 0x3) | REMOTE;
    pub const L4: u64 = level(HIT, 0x4);
    pub const MEMORY_SIDE_CACHE: u64 = level(HIT, 0x6);
    pub const ANY_CACHE: u64 = level(HIT, 0xb);
    pub const RAM: u64 = level(HIT, 0xd);
    pub const OTHER_RAM: u64 = level(HIT | 0x100, 0xd) | REMOTE;
    pub const OTHER_RAM_OR_L3: u64 = level(HIT | 0x100, 0x3) | REMOTE;
    pub const PERSISTENT_HIT: u64 = level(HIT, 0xe);
    pub const PLAIN_IO: u64 = level(HIT | 0x1000, 0xf);
    pub const PLAIN_UNCACHED: u64 = level(HIT | 0x2000, 0xf);
    pub const RESERVED: u64 = level(0, 0xf);
    pub const L0: u64 = level(HIT, 0x7);
    pub const L3_OF_OTHER_SOCKET: u64 = L3 | OTHER_L3;
}

/// The place of `PERF_MEM_REGION_*`: which agent or range of memory answered.
pub const REGION: crate::bits::Field = crate::bits::Field::new(50, 46);

/// `PERF_MEM_SNOOP_*`, in place.
#[allow(missing_docs)]
pub mod snoop {
    pub const UNKNOWN: u64 = 0x01 << 19;
    pub const NONE: u64 = 0x02 << 19;
    pub const HIT: u64 = 0x04 << 19;
    pub const MISS: u64 = 0x08 << 19;
    pub const HIT_MODIFIED: u64 = 0x10 << 19;
    pub const FORWARD: u64 = 1 << 38;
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

/// `PERF_MEM_BLK_*`, in place.
#[allow(missing_docs)]
pub mod blocked {
    pub const UNKNOWN: u64 = 0x1 << 40;
    pub const BY_DATA: u64 = 0x2 << 40;
    pub const BY_ADDRESS: u64 = 0x4 << 40;
}
