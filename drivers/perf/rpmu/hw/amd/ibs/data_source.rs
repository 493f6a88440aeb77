// SPDX-License-Identifier: GPL-2.0

//! Decodes what an op sample says about its load or store.
//!
//! Two registers describe it. `IbsOpData3` follows the access through the core: the TLBs, the L1
//! data cache and L2. For a load that left the core, `IbsOpData2` has the code of whatever
//! answered.
//!
//! The codes and their names agree with Linux's `asm/amd/ibs.h`. perf's level for each is the one
//! that the built-in driver reports, so that `perf mem` and `perf c2c` show the same under both.

use super::{
    caps::{Cap, Caps, Ibs},
    regs::{op_data::RIP_INVALID, op_data2::*, op_data3::*},
};
use perf_base::{
    abi::memory::{level, lock, op, snoop, tlb, Source},
    bits::when,
};

/// What a value of `DataSrc` stands for.
#[derive(Clone, Copy)]
struct DataSrc {
    /// perf's level when `RmtNode` is clear, and when it is set. Zero for a code with no meaning.
    levels: [u64; 2],
    /// Whether `CacheHitSt` is defined: the line came from a cache that other cores share.
    has_line_state: bool,
}

impl DataSrc {
    const RESERVED: Self = Self::memory(0, 0);
    const DRAM: Self = Self::memory(level::LOCAL_RAM, level::REMOTE_RAM);
    /// MMIO, configuration space, PCI or the APIC.
    const IO: Self = Self::memory(level::IO, level::IO);

    const fn cache(level: u64) -> Self {
        Self {
            levels: [level; 2],
            has_line_state: true,
        }
    }

    const fn memory(local: u64, remote: u64) -> Self {
        Self {
            levels: [local, remote],
            has_line_state: false,
        }
    }
}

/// The one code whose meaning is the same for an uncacheable access.
const DATA_SRC_IO: u64 = 7;

/// Before Zen 4, by the three bits of `DataSrc`.
#[rustfmt::skip]
static DATA_SOURCES: [DataSrc; 8] = [
    /* 0 */ DataSrc::RESERVED,
    /* 1 */ DataSrc::RESERVED,
    /* 2: any cache of this node */ DataSrc::cache(level::L3_OR_PEER),
    /* 3 */ DataSrc::DRAM,
    /* 4: a cache of another node */ DataSrc { has_line_state: false, ..DataSrc::cache(level::FAR_CACHE) },
    /* 5 */ DataSrc::RESERVED,
    /* 6 */ DataSrc::RESERVED,
    /* 7 */ DataSrc::IO,
];

/// From Zen 4, by the five bits of `DataSrc`. perf has no level for the higher codes.
#[rustfmt::skip]
static ZEN4_DATA_SOURCES: [DataSrc; 9] = [
    /* 0 */ DataSrc::RESERVED,
    /* 1: L3 or a core of this CCX */ DataSrc::cache(level::L3),
    /* 2: another CCX of this node */ DataSrc::cache(level::NEAR_CACHE),
    /* 3 */ DataSrc::DRAM,
    /* 4 */ DataSrc::RESERVED,
    /* 5: a CCX of another node */ DataSrc::cache(level::FAR_CACHE),
    /* 6: long-latency DIMMs */ DataSrc::memory(level::PERSISTENT, level::PERSISTENT | level::OTHER_NODE),
    /* 7 */ DataSrc::IO,
    /* 8: extension memory */ DataSrc::memory(level::CXL, level::CXL | level::OTHER_NODE),
];

/// Whether `IbsOpRip` is valid, by the value of `IbsOpData`.
#[inline]
pub(super) fn has_rip(data: u64, caps: Caps) -> bool {
    !caps.has(Cap::RipInvalid) || data & RIP_INVALID == 0
}

/// The value of `IbsOpData3`.
#[derive(Clone, Copy)]
pub(super) struct Data3(pub(super) u64);

impl Data3 {
    #[inline]
    pub(super) fn any(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    #[inline]
    pub(super) fn is_access(self) -> bool {
        self.any(LD_OP | ST_OP)
    }

    #[inline]
    pub(super) fn is_load(self) -> bool {
        self.any(LD_OP)
    }

    #[inline]
    pub(super) fn is_store(self) -> bool {
        self.any(ST_OP)
    }

    #[inline]
    pub(super) fn has_linear(self) -> bool {
        self.any(DC_LIN_ADDR_VALID)
    }

    /// From Zen 4 on, the physical address means nothing without the linear one.
    #[inline]
    pub(super) fn has_physical(self, caps: Caps) -> bool {
        self.any(DC_PHY_ADDR_VALID) && (self.has_linear() || !caps.has(Cap::Zen4))
    }

    /// The cycles that a load waited after it missed L1. Other operations have none.
    #[inline]
    pub(super) fn miss_latency(self) -> Option<u16> {
        (self.any(LD_OP) && self.any(DC_MISS)).then_some(DC_MISS_LAT.get(self.0) as u16)
    }

    /// Erratum 1293: `L2Miss` and all of `IbsOpData2` mean nothing for these accesses.
    #[inline]
    fn hides_source(self, ibs: &Ibs) -> bool {
        ibs.errata.merged_miss_source && self.any(SW_PF | DC_MISS_NO_MAB_ALLOC)
    }

    /// Whether [`source`] depends on `IbsOpData2`.
    #[inline]
    pub(super) fn needs_data2(self, ibs: &Ibs) -> bool {
        !self.hides_source(ibs)
            && (self.any(DC_UC_MEM_ACC)
                || self.any(LD_OP) && self.any(DC_MISS) && self.any(L2_MISS))
    }

    /// The cache within the core that had the line, if one did.
    #[inline]
    fn core_cache(self, ibs: &Ibs) -> Option<u64> {
        match (
            self.any(DC_MISS),
            self.any(L2_MISS) || self.hides_source(ibs),
        ) {
            (false, _) => Some(level::L1),
            (true, false) => Some(level::L2),
            (true, true) => None,
        }
    }

    /// Whether the page tables were walked.
    #[inline]
    pub(super) fn misses_tlb(self, caps: Caps) -> bool {
        self.tlb(caps) == tlb::L2_MISS
    }

    /// The logarithm of the page's size, or zero if that is not known.
    #[inline(always)]
    pub(super) fn page_shift(self, caps: Caps) -> u8 {
        // Before Zen 5 the size is given only as a kind of TLB hit.
        let (is_2m, is_1g, is_known) = if caps.has(Cap::TlbPageSize) {
            (
                DC_L1_TLB_HIT_2M,
                DC_L1_TLB_HIT_1G,
                self.any(DC_PHY_ADDR_VALID),
            )
        } else {
            let is_2m = DC_L1_TLB_HIT_2M | DC_L2_TLB_HIT_2M;
            let is_1g = DC_L1_TLB_HIT_1G | DC_L2_TLB_HIT_1G;
            (
                is_2m,
                is_1g,
                self.any(is_2m | is_1g) || !self.any(DC_L2_TLB_MISS),
            )
        };
        match (is_known, self.any(is_2m), self.any(is_1g)) {
            (true, false, false) => 12,
            (true, true, false) => 21,
            (true, false, true) => 30,
            _ => 0,
        }
    }

    #[inline]
    fn tlb(self, caps: Caps) -> u64 {
        let is_known =
            self.has_linear() && (self.any(DC_PHY_ADDR_VALID) || !caps.has(Cap::TlbPageSize));
        match (is_known, self.any(DC_L1_TLB_MISS), self.any(DC_L2_TLB_MISS)) {
            (false, _, _) => tlb::UNKNOWN,
            (true, false, _) => tlb::L1_HIT,
            (true, true, false) => tlb::L2_HIT,
            (true, true, true) => tlb::L2_MISS,
        }
    }
}

/// The level that served a load or a store, and whether another core had modified the line.
#[inline(always)]
pub(super) fn origin(ibs: &Ibs, data2: u64, data3: Data3) -> (u64, bool) {
    let data2 = when(!data3.hides_source(ibs), data2);
    let low = DATA_SRC_LO.get(data2);
    let (code, row) = if ibs.caps.has(Cap::Zen4) {
        let code = low | (DATA_SRC_HI.get(data2) << 3);
        (code, ZEN4_DATA_SOURCES.get(code as usize))
    } else {
        (low, DATA_SOURCES.get(low as usize))
    };
    let is_uncached = data3.any(DC_UC_MEM_ACC) && code != DATA_SRC_IO;
    if let Some(level) = data3.core_cache(ibs).filter(|_| !is_uncached) {
        return (level, false);
    }

    let row = row.filter(|_| data3.is_load());
    let &DataSrc {
        levels: [local, remote],
        has_line_state,
    } = row.unwrap_or(&DataSrc::RESERVED);
    let level = match if data2 & RMT_NODE == 0 { local } else { remote } {
        _ if is_uncached => level::UNCACHED,
        0 if data3.any(DC_MISS_NO_MAB_ALLOC) => level::FILL_BUFFER,
        0 => level::UNKNOWN,
        level => level,
    };
    (
        level,
        has_line_state && data2 & CACHE_HIT_ST == 0 && !ibs.errata.no_cache_state,
    )
}

/// Describes a load or a store.
#[inline]
pub(super) fn source(ibs: &Ibs, data2: u64, data3: Data3) -> Source {
    let (level, is_modified) = origin(ibs, data2, data3);
    let operation = if data3.is_load() { op::LOAD } else { op::STORE };
    let snoop = if is_modified {
        snoop::HIT_MODIFIED
    } else {
        snoop::UNKNOWN
    };
    let lock = if data3.any(DC_LOCKED_OP) {
        lock::LOCKED
    } else {
        lock::UNKNOWN
    };
    Source(operation | level | snoop | lock | data3.tlb(ibs.caps))
}
