// SPDX-License-Identifier: GPL-2.0

//! The op unit's software filters, which decide on a sample before any of it is built.

use super::{
    caps::Ibs,
    data_source::{self, Data3},
    objection::{object, Objection},
    regs::{
        op_data,
        op_data3::{DC_LOCKED_OP, DC_MIS_ACC},
        Op, IBS_OP_DATA, IBS_OP_DATA2, IBS_OP_DATA3,
    },
};
use crate::msr::Access;
use perf_base::{
    abi::memory::level,
    bits::{bit, when, Field},
};

// The fields of `config3`, which `Documentation/filters.rst` describes.
const LOADS: u64 = bit(0);
const STORES: u64 = bit(1);
const BRANCHES: u64 = bit(2);
const KINDS: u64 = LOADS | STORES | BRANCHES;
const ADDRESS_VALID: u64 = bit(3);
const TLB_MISS: u64 = bit(4);
const LOCKED: u64 = bit(5);
const MISALIGNED: u64 = bit(6);
const MODIFIED: u64 = bit(7);
const QUALITIES: u64 = TLB_MISS | LOCKED | MISALIGNED | MODIFIED;
const MIN_LATENCY: Field = Field::new(31, 16);
const SOURCES: Field = Field::new(47, 32);

// The bits of the `data_src` term.
const L1: u64 = bit(0);
const L2: u64 = bit(1);
const L3: u64 = bit(2);
const NEAR_CACHE: u64 = bit(3);
const FAR_CACHE: u64 = bit(4);
const LOCAL_RAM: u64 = bit(5);
const REMOTE_RAM: u64 = bit(6);
const CXL: u64 = bit(7);
const PERSISTENT: u64 = bit(8);
const IO: u64 = bit(9);
const UNCACHED: u64 = bit(10);
const FILL_BUFFER: u64 = bit(11);
const UNKNOWN: u64 = bit(12);

const ANY_SOURCE: u64 = Field::new(12, 0).mask;
const HITS: u64 = L1 | L2 | L3;
/// Before Zen 4 a near cache cannot be told from L3, so it is not among these.
const CERTAIN_L3_MISSES: u64 = FAR_CACHE | LOCAL_RAM | REMOTE_RAM | IO;
/// The hardware follows only loads out of the core.
const SOURCES_OF_STORES: u64 = L1 | L2 | UNCACHED | FILL_BUFFER | UNKNOWN;
/// The hardware gives the state of a line only for these.
const SHARED_CACHES: u64 = L3 | NEAR_CACHE | FAR_CACHE;

#[inline(always)]
pub(super) fn sources_of(level: u64) -> u64 {
    match level {
        level::L1 => L1,
        level::L2 => L2,
        level::L3 => L3,
        level::L3_OR_PEER => L3 | NEAR_CACHE,
        level::NEAR_CACHE => NEAR_CACHE,
        level::FAR_CACHE => FAR_CACHE,
        level::LOCAL_RAM => LOCAL_RAM,
        level::REMOTE_RAM => REMOTE_RAM,
        level::IO => IO,
        level::UNCACHED => UNCACHED,
        level::FILL_BUFFER => FILL_BUFFER,
        _ if level & !level::OTHER_NODE == level::CXL => CXL,
        _ if level & !level::OTHER_NODE == level::PERSISTENT => PERSISTENT,
        _ => UNKNOWN,
    }
}

/// What an event's other terms ask for.
#[derive(Default)]
pub(super) struct Implied {
    pub(super) min_latency: u64,
    /// The hardware keeps only L3 misses.
    pub(super) l3_misses: bool,
    /// It cannot, so we must.
    pub(super) l3_misses_in_software: bool,
    pub(super) stores: bool,
}

/// The conditions that an op must meet. Each is off when it is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Filter {
    kinds: u64,
    needs_address: bool,
    /// Bits of [`QUALITIES`], all of which must hold.
    qualities: u64,
    pub(super) min_latency: u64,
    sources: u64,
    /// Whether it asks for branches and nothing else, and so needs no word on an access.
    is_only_of_branches: bool,
}

/// The registers that a filter has read, so that none is read twice.
#[derive(Default)]
pub(super) struct Seen {
    pub(super) data: Option<u64>,
    pub(super) data2: Option<u64>,
    pub(super) data3: Option<u64>,
}

impl Filter {
    /// Returns `None` if every op passes. Refuses terms that cannot hold together.
    pub(super) fn new(
        ibs: &Ibs,
        config3: u64,
        implied: &Implied,
    ) -> Result<Option<Self>, Objection> {
        let known = KINDS | ADDRESS_VALID | QUALITIES | MIN_LATENCY.mask | SOURCES.put(ANY_SOURCE);
        object(
            config3 & !known != 0,
            "config3 or data_src has a bit with no meaning",
        )?;
        let mut filter = Self {
            kinds: config3 & KINDS,
            needs_address: config3 & ADDRESS_VALID != 0,
            qualities: config3 & QUALITIES,
            min_latency: MIN_LATENCY.get(config3).max(implied.min_latency),
            sources: SOURCES.get(config3),
            is_only_of_branches: false,
        };
        if filter.qualities & MODIFIED != 0 {
            object(
                ibs.errata.no_cache_state,
                "hitm needs the state of a line, which this CPU does not report",
            )?;
            filter.sources = filter.wanted_sources() & SHARED_CACHES;
            object(
                filter.sources == 0,
                "hitm needs L3 or another cache in data_src",
            )?;
        }
        if implied.l3_misses_in_software {
            filter.sources = filter.wanted_sources() & CERTAIN_L3_MISSES;
            object(
                filter.sources == 0,
                "on this CPU l3missonly keeps only loads from DRAM, I/O or another node",
            )?;
        }
        // The older terms alone are accepted in any combination, as by the built-in driver.
        if config3 != 0 {
            filter.check_consistency(implied)?;
        }
        let only_branches = Self {
            kinds: BRANCHES,
            ..Self::default()
        };
        filter.is_only_of_branches = filter == only_branches;
        Ok(Some(filter).filter(|filter| *filter != Self::default()))
    }

    fn wanted_sources(&self) -> u64 {
        match self.sources {
            0 => ANY_SOURCE,
            some => some,
        }
    }

    fn check_consistency(&self, implied: &Implied) -> Result<(), Objection> {
        let allows = |kind| self.kinds == 0 || self.kinds & kind != 0;
        let allows_loads = allows(LOADS) && !implied.stores;
        object(
            implied.stores && !allows(STORES),
            "strmst keeps only stores, which the other terms leave out",
        )?;
        object(
            self.min_latency != 0 && !allows_loads,
            "only loads have a latency, and the other terms leave them out",
        )?;

        let mut sources = self.wanted_sources() & !when(implied.l3_misses, HITS);
        object(
            sources == 0,
            "l3missonly leaves out every source in data_src",
        )?;
        sources &= !when(self.min_latency != 0, L1);
        object(sources == 0, "a load that hits L1 has no latency")?;
        sources &= !when(!allows_loads, !SOURCES_OF_STORES);
        object(
            sources == 0,
            "only loads have a source beyond L2, and the other terms leave them out",
        )
    }

    /// Whether the event names a source that the hardware's L3 miss filter would hide.
    pub(super) fn asks_for_hits(&self) -> bool {
        self.sources & HITS != 0
    }

    #[inline(always)]
    fn admits_access(&self, ibs: &Ibs, data3: Data3) -> bool {
        let has_address = data3.is_access() && data3.has_linear() && data3.has_physical(ibs.caps);
        (has_address || !self.needs_address)
            && (data3.is_access() || self.sources == 0)
            && u64::from(data3.miss_latency().unwrap_or(0)) >= self.min_latency
            && (self.qualities == 0 || self.admits_qualities(ibs, data3))
    }

    /// Leaves [`MODIFIED`] until the source is known.
    #[inline(always)]
    fn admits_qualities(&self, ibs: &Ibs, data3: Data3) -> bool {
        let found = when(data3.misses_tlb(ibs.caps), TLB_MISS)
            | when(data3.any(DC_LOCKED_OP), LOCKED)
            | when(data3.any(DC_MIS_ACC), MISALIGNED);
        data3.is_access() && self.qualities & !(found | MODIFIED) == 0
    }

    /// Returns `None` as soon as a register shows that the pending op is not wanted.
    #[inline(always)]
    pub(super) fn admit(&self, registers: &impl Access<Op>, ibs: &Ibs) -> Option<Seen> {
        let mut seen = Seen::default();
        let mut data3 = Data3(0);
        if !self.is_only_of_branches {
            data3.0 = *seen.data3.insert(registers.read(&IBS_OP_DATA3));
            self.admits_access(ibs, data3).then_some(())?;
        }

        let kinds = when(data3.is_load(), LOADS) | when(data3.is_store(), STORES);
        if self.kinds != 0 && self.kinds & kinds == 0 {
            let mut is_branch =
                || *seen.data.insert(registers.read(&IBS_OP_DATA)) & op_data::OP_BRN_RET != 0;
            (self.kinds & BRANCHES != 0 && is_branch()).then_some(())?;
        }

        if self.sources != 0 {
            seen.data2 = data3
                .needs_data2(ibs)
                .then(|| registers.read(&IBS_OP_DATA2));
            let (level, is_modified) = data_source::origin(ibs, seen.data2.unwrap_or(0), data3);
            (sources_of(level) & self.sources != 0).then_some(())?;
            (is_modified || self.qualities & MODIFIED == 0).then_some(())?;
        }
        Some(seen)
    }
}
