// SPDX-License-Identifier: GPL-2.0

//! What a PEBS record says about where an access found its data.
//!
//! perf's level for each code comes from Linux's `arch/x86/events/intel/ds.c`. The kselftests
//! compare every code under both drivers.

use perf_base::{
    abi::memory::{blocked, level::*, lock, op, snoop, tlb, Source, REGION},
    bits::{bit, when},
};

/// The layout of one core's data source word.
pub(crate) struct Encoding {
    /// The bits that index `levels`.
    level_mask: u64,
    levels: &'static [u64],
    /// With this bit, the low byte is instead an [`off_module`] response.
    left_module: u64,
    tlb_miss: u64,
    locked: u64,
    blocked_by_data: u64,
    blocked_by_address: u64,
    /// Whether a store's word has those last two bits.
    stores_block: bool,
}

const MISSED_ALL: u64 = MISSED | snoop::UNKNOWN;
const NO_MEANING: u64 = RESERVED | snoop::UNKNOWN;
const UNSNOOPED: u64 = snoop::NONE | snoop::MISS;

/// The cores before Lion Cove, and the Atom cores up to Darkmont, agree on the first five and the
/// last two of sixteen levels.
const fn levels([a, b, c, d, e, f, g, h, i]: [u64; 9]) -> [u64; 16] {
    const NONE: u64 = snoop::NONE;
    let (io, uncached) = (PLAIN_IO | NONE, PLAIN_UNCACHED | NONE);
    let (l1, buffer, l2, l3) = (L1 | NONE, FILL_BUFFER | NONE, L2 | NONE, L3 | NONE);
    [
        MISSED_ALL, l1, buffer, l2, l3, a, b, c, d, e, f, g, h, i, io, uncached,
    ]
}

/// `far` is what lies between the L3 cache and DRAM.
const fn golden_cove(far: u64) -> [u64; 16] {
    levels([
        L3 | snoop::MISS,
        L3 | snoop::HIT,
        L3 | snoop::HIT_MODIFIED,
        far | snoop::HIT,
        far | REMOTE | snoop::HIT,
        LOCAL_RAM | snoop::HIT,
        RAM | REMOTE | snoop::NONE,
        ANY_CACHE | REMOTE | snoop::FORWARD,
        ANY_CACHE | REMOTE | snoop::HIT_MODIFIED,
    ])
}

pub(crate) const GOLDEN_COVE_SERVER: Encoding = Encoding {
    level_mask: 0xf,
    left_module: 0,
    levels: &golden_cove(PERSISTENT_HIT),
    tlb_miss: bit(4),
    locked: bit(5),
    blocked_by_data: bit(6),
    blocked_by_address: bit(7),
    stores_block: false,
};

pub(crate) const GOLDEN_COVE_CLIENT: Encoding = Encoding {
    levels: &golden_cove(L4),
    ..GOLDEN_COVE_SERVER
};

pub(crate) const LION_COVE: Encoding = Encoding {
    level_mask: 0xff,
    left_module: 0,
    levels: &[
        MISSED_ALL,
        L1 | snoop::NONE,
        L1 | snoop::NONE,
        FILL_BUFFER | snoop::NONE,
        NO_MEANING,
        L2 | snoop::NONE,
        L2_MISS_BUFFER | snoop::NONE,
        NO_MEANING,
        L3 | snoop::NONE,
        NO_MEANING,
        NO_MEANING,
        NO_MEANING,
        L3 | snoop::FORWARD,
        L3 | snoop::HIT_MODIFIED,
        NO_MEANING,
        MISSED_L3 | snoop::HIT_MODIFIED,
        MEMORY_SIDE_CACHE | snoop::NONE,
        LOCAL_RAM | snoop::NONE,
    ],
    tlb_miss: bit(10),
    locked: bit(11),
    blocked_by_data: bit(12),
    blocked_by_address: bit(13),
    stores_block: true,
};

pub(crate) const GRACEMONT: Encoding = Encoding {
    level_mask: 0xf,
    left_module: 0,
    levels: &levels([
        L3 | snoop::HIT,
        L3 | snoop::HIT_MODIFIED,
        L3 | snoop::HIT_MODIFIED,
        L3 | snoop::FORWARD,
        OTHER_L3 | snoop::HIT_MODIFIED,
        LOCAL_RAM | snoop::HIT,
        OTHER_RAM_OR_L3 | snoop::HIT,
        LOCAL_RAM | UNSNOOPED,
        OTHER_RAM | UNSNOOPED,
    ]),
    tlb_miss: bit(5),
    locked: bit(4),
    blocked_by_data: bit(6),
    blocked_by_address: 0,
    stores_block: true,
};

pub(crate) const CRESTMONT: Encoding = Encoding {
    levels: &levels([
        L3 | snoop::MISS,
        L3 | snoop::HIT,
        L3 | snoop::FORWARD,
        L3 | snoop::HIT_MODIFIED,
        OTHER_L3 | snoop::HIT_MODIFIED,
        LOCAL_RAM | snoop::NONE,
        RAM | REMOTE | snoop::NONE,
        RAM | REMOTE | snoop::FORWARD,
        RAM | REMOTE | snoop::HIT_MODIFIED,
    ]),
    tlb_miss: bit(6),
    locked: bit(5),
    blocked_by_data: bit(7),
    ..GRACEMONT
};

const NOT_CACHED: u64 = UNKNOWN | snoop::UNKNOWN;

/// Coyote Cove too.
pub(crate) const PANTHER_COVE: Encoding = Encoding {
    level_mask: 0xf,
    left_module: bit(8),
    levels: &[
        NOT_CACHED,
        L0 | snoop::NONE,
        L1 | snoop::NONE,
        FILL_BUFFER | snoop::NONE,
        L2 | snoop::NONE,
        NO_MEANING,
        NO_MEANING,
        L2 | snoop::HIT,
        L2 | snoop::HIT_MODIFIED,
        L2 | snoop::NONE,
        L2 | snoop::NONE,
        NO_MEANING,
        NO_MEANING,
        NO_MEANING,
        NO_MEANING,
        PLAIN_UNCACHED | snoop::NONE,
    ],
    tlb_miss: bit(11),
    locked: bit(12),
    blocked_by_data: bit(13),
    blocked_by_address: bit(14),
    stores_block: true,
};

pub(crate) const ARCTIC_WOLF: Encoding = Encoding {
    levels: &[
        NOT_CACHED,
        L1 | snoop::NONE,
        FILL_BUFFER | snoop::NONE,
        L2 | snoop::NONE,
        L2 | snoop::HIT,
        L2 | snoop::HIT_MODIFIED,
        PLAIN_UNCACHED | snoop::NONE,
    ],
    ..PANTHER_COVE
};

/// The level and the snoop of an access that missed L2. The low four bits of `response` number what
/// answered, as perf's regions do.
#[inline]
fn off_module(response: u8) -> u64 {
    let has = |bit: u8| response & bit != 0;
    let (region, is_remote) = (response & 0xf, has(0x10));
    let (is_modified, was_snooped, was_promoted) = (has(0x20), has(0x40), has(0x80));
    let level = match (region, is_remote) {
        (0, _) => NOT_CACHED,
        (1, _) => 0,
        (2..=6, false) => L3,
        (2..=6, true) => L3_OF_OTHER_SOCKET,
        // Memory-mapped I/O.
        (7, _) => RAM,
        (_, false) => LOCAL_RAM,
        (_, true) => OTHER_RAM,
    };
    let forwarded = when(was_snooped, snoop::FORWARD);
    let snoop = match (region, is_modified, was_promoted, was_snooped) {
        // The shared cache of this core's own cluster uses the two bits as one number.
        (2, true, ..) => snoop::HIT_MODIFIED,
        (2, _, false, false) => snoop::UNKNOWN,
        (2, _, false, true) => snoop::MISS,
        (2, _, true, false) => snoop::HIT,
        (3..=6, true, ..) => snoop::HIT_MODIFIED | forwarded,
        (3..=6, false, ..) => snoop::HIT | forwarded,
        _ => snoop::NONE,
    };
    level | when(is_remote, REMOTE) | snoop | when(region > 1, REGION.put(region.into()))
}

/// How much an event's records know about its accesses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Detail {
    None,
    /// That they are loads.
    Loads,
    /// That they are stores, and whether they hit the L1 cache.
    Stores,
    /// Everything.
    TimedLoads,
    TimedStores,
}

impl Encoding {
    #[inline]
    pub(crate) fn decode(&self, detail: Detail, word: u64) -> Source {
        let has = |bits: u64| word & bits != 0;
        let vague = snoop::UNKNOWN | lock::UNKNOWN | tlb::UNKNOWN;
        let (operation, can_block) = match detail {
            Detail::None => return Source::UNKNOWN,
            Detail::Loads => return Source(op::LOAD | UNKNOWN | vague),
            Detail::Stores if has(1) => return Source(op::STORE | L1_STORE_HIT | vague),
            Detail::Stores => return Source(op::STORE | L1_STORE_MISS | vague),
            Detail::TimedLoads => (op::LOAD, true),
            Detail::TimedStores => (op::STORE, self.stores_block),
        };
        let level = match self.levels.get((word & self.level_mask) as usize) {
            _ if has(self.left_module) => off_module(word as u8),
            level => level.copied().unwrap_or(NO_MEANING),
        };
        let causes = when(has(self.blocked_by_data), blocked::BY_DATA)
            | when(has(self.blocked_by_address), blocked::BY_ADDRESS);
        let causes = Some(causes).filter(|&causes| causes != 0 && can_block);
        let translation = if has(self.tlb_miss) {
            tlb::L2_MISS
        } else {
            tlb::L1_HIT | tlb::L2_HIT
        };
        Source(
            operation
                | level
                | translation
                | when(has(self.locked), lock::LOCKED)
                | causes.unwrap_or(blocked::UNKNOWN),
        )
    }
}
