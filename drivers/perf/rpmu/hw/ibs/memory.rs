// SPDX-License-Identifier: GPL-2.0

//! Decodes what an op sample says about its load or store.

use super::{Cap, Caps, Ibs};
use perf_base::{
    abi::memory::{level, lock, op, snoop, tlb, Source},
    bits::{bit, when, Field},
};

// The second data register, which describes loads that left the core.
const SOURCE_LOW: Field = Field::new(2, 0);
const OTHER_NODE: u64 = bit(4);
const NOT_MODIFIED: u64 = bit(5);
const SOURCE_HIGH: Field = Field::new(7, 6);
const SOURCE_IO: u64 = 7;

/// The third data register.
#[derive(Clone, Copy)]
pub(super) struct Data3(pub(super) u64);

impl Data3 {
    const LOAD: u64 = bit(0);
    const STORE: u64 = bit(1);
    const L1_TLB_MISS: u64 = bit(2);
    const L2_TLB_MISS: u64 = bit(3);
    const L1_MISS: u64 = bit(7);
    const UNCACHED: u64 = bit(14);
    const LOCKED: u64 = bit(15);
    /// The miss joined one that was already outstanding.
    const MERGED: u64 = bit(16);
    const LINEAR_VALID: u64 = bit(17);
    const PHYSICAL_VALID: u64 = bit(18);
    const L2_MISS: u64 = bit(20);
    const PREFETCH: u64 = bit(21);
    const MISS_LATENCY: Field = Field::new(47, 32);

    #[inline]
    fn any(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub(super) fn is_access(self) -> bool {
        self.any(Self::LOAD | Self::STORE)
    }

    #[inline]
    pub(super) fn is_load(self) -> bool {
        self.any(Self::LOAD)
    }

    #[inline]
    pub(super) fn is_store(self) -> bool {
        self.any(Self::STORE)
    }

    #[inline]
    pub(super) fn has_linear(self) -> bool {
        self.any(Self::LINEAR_VALID)
    }

    /// From Zen 4 on, the physical address means nothing without the linear one.
    #[inline]
    pub(super) fn has_physical(self, caps: Caps) -> bool {
        self.any(Self::PHYSICAL_VALID) && (self.has_linear() || !caps.has(Cap::Zen4))
    }

    /// Only loads that missed L1 have one.
    #[inline]
    pub(super) fn miss_latency(self) -> Option<u16> {
        (self.any(Self::LOAD) && self.any(Self::L1_MISS))
            .then_some(Self::MISS_LATENCY.get(self.0) as u16)
    }

    #[inline]
    fn hides_source(self, ibs: &Ibs) -> bool {
        ibs.errata.merged_miss_source && self.any(Self::PREFETCH | Self::MERGED)
    }

    /// Whether [`source`] depends on the second data register.
    #[inline]
    pub(super) fn needs_data2(self, ibs: &Ibs) -> bool {
        !self.hides_source(ibs)
            && (self.any(Self::UNCACHED)
                || self.any(Self::LOAD) && self.any(Self::L1_MISS) && self.any(Self::L2_MISS))
    }

    #[inline]
    fn tlb(self, caps: Caps) -> u64 {
        if !self.has_linear() || caps.has(Cap::TlbPageSize) && !self.any(Self::PHYSICAL_VALID) {
            tlb::UNKNOWN
        } else if !self.any(Self::L1_TLB_MISS) {
            tlb::L1_HIT
        } else if !self.any(Self::L2_TLB_MISS) {
            tlb::L2_HIT
        } else {
            tlb::L2_MISS
        }
    }
}

/// The level that a source code stands for, and whether that is a cache which others share.
#[inline]
fn beyond_l2(zen4: bool, code: u64, other_node: bool) -> Option<(u64, bool)> {
    let node = when(other_node, level::OTHER_NODE);
    Some(match (zen4, code) {
        (true, 1) => (level::L3, true),
        (true, 2) => (level::NEAR_CACHE, true),
        (false, 2) => (level::L3_OR_PEER, true),
        (_, 3) if other_node => (level::REMOTE_RAM, false),
        (_, 3) => (level::LOCAL_RAM, false),
        (false, 4) => (level::FAR_CACHE, false),
        (true, 5) => (level::FAR_CACHE, true),
        (true, 6) => (level::PERSISTENT | node, false),
        (_, SOURCE_IO) => (level::IO, false),
        (true, 8) => (level::CXL | node, false),
        _ => return None,
    })
}

/// The level that served a load or a store, and whether another core had modified the line.
#[inline(always)]
pub(super) fn origin(ibs: &Ibs, data2: u64, data3: Data3) -> (u64, bool) {
    let zen4 = ibs.caps.has(Cap::Zen4);
    let data2 = when(!data3.hides_source(ibs), data2);
    let code = SOURCE_LOW.get(data2) | when(zen4, SOURCE_HIGH.get(data2) << 3);
    let outer = beyond_l2(zen4, code, data2 & OTHER_NODE != 0).filter(|_| data3.is_load());

    let level = if data3.any(Data3::UNCACHED) && code != SOURCE_IO {
        level::UNCACHED
    } else if !data3.any(Data3::L1_MISS) {
        level::L1
    } else if !data3.any(Data3::L2_MISS) && !data3.hides_source(ibs) {
        level::L2
    } else if let Some((level, _)) = outer {
        level
    } else if data3.any(Data3::MERGED) {
        level::FILL_BUFFER
    } else {
        level::UNKNOWN
    };
    let modified = outer.is_some_and(|(_, shared)| shared)
        && !matches!(level, level::L1 | level::L2)
        && data2 & NOT_MODIFIED == 0
        && !ibs.errata.no_cache_state;
    (level, modified)
}

/// Describes a load or a store.
#[inline]
pub(super) fn source(ibs: &Ibs, data2: u64, data3: Data3) -> Source {
    let (level, modified) = origin(ibs, data2, data3);
    Source(
        if data3.is_load() { op::LOAD } else { op::STORE }
            | level
            | if modified {
                snoop::HIT_MODIFIED
            } else {
                snoop::UNKNOWN
            }
            | if data3.any(Data3::LOCKED) {
                lock::LOCKED
            } else {
                lock::UNKNOWN
            }
            | data3.tlb(ibs.caps),
    )
}
