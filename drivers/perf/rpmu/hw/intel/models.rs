// SPDX-License-Identifier: GPL-2.0

//! What CPUID does not say about each core. A code is a unit mask above an event number.

use super::extra::{Pool, Register};
use crate::cpu::Signature;
use core::{ffi::CStr, ops::RangeInclusive};

/// Events that only some general counters can count.
struct Constraint {
    events: RangeInclusive<u8>,
    /// Empty for all.
    umasks: &'static [u8],
    counters: u32,
}

const fn only_on(counters: u32, events: RangeInclusive<u8>, umasks: &'static [u8]) -> Constraint {
    Constraint {
        events,
        umasks,
        counters,
    }
}

/// One of perf's generic cache events.
#[derive(Clone, Copy)]
pub(super) enum CacheEvent {
    /// This core cannot count it.
    Absent,
    /// It makes no sense, like a write to the instruction cache.
    Meaningless,
    /// A code, and the value of its extra register.
    Code(u16, u64),
}

use CacheEvent::{Absent as NONE, Meaningless as NEVER};

const fn code(code: u16) -> CacheEvent {
    CacheEvent::Code(code, 0)
}

/// For reads, writes and prefetches: accesses, then misses.
type Cache = [CacheEvent; 6];

pub(super) struct Model {
    pub(super) name: &'static str,
    /// Whether the APIC entry is to be unmasked only after the counters are running again.
    pub(super) unmasks_late: bool,
    /// For each fixed counter, the codes that it counts.
    fixed: &'static [&'static [u16]],
    /// The first match decides.
    constraints: &'static [Constraint],
    pub(super) pools: &'static [Pool],
    /// The names and bits of `config1`.
    pub(super) extra_terms: &'static [(&'static CStr, &'static str)],
    /// L1 data, L1 code, last level, data TLB, code TLB, branch predictor, memory node.
    pub(super) caches: [Cache; 7],
}

impl Model {
    pub(super) fn fixed_counter(&self, code: u16) -> Option<u32> {
        (0..)
            .zip(self.fixed)
            .find_map(|(number, codes)| codes.contains(&code).then_some(number))
    }

    /// The general counters that can count `code`, as a bitmap.
    pub(super) fn general_counters(&self, code: u16) -> u32 {
        let [event, umask] = code.to_le_bytes();
        let applies = |rule: &&Constraint| {
            rule.events.contains(&event) && (rule.umasks.is_empty() || rule.umasks.contains(&umask))
        };
        self.constraints
            .iter()
            .find(applies)
            .map_or(u32::MAX, |rule| rule.counters)
    }
}

const INSTRUCTIONS: &[u16] = &[0x00c0, 0x0100];
const CYCLES: &[u16] = &[0x003c, 0x0200];
const REFERENCE_CYCLES: &[u16] = &[0x013c, 0x0300];
const SLOTS: &[u16] = &[0x0400];

const OFFCORE_TERM: (&CStr, &str) = (c"offcore_rsp", "0-63");
const LATENCY_TERM: (&CStr, &str) = (c"ldlat", "0-15");

const fn register(code: u16, address: u32, bits: u64) -> Register {
    Register {
        code,
        address,
        bits,
    }
}

const CRESTMONT: Model = Model {
    name: "crestmont",
    unmasks_late: false,
    fixed: &[INSTRUCTIONS, CYCLES, REFERENCE_CYCLES],
    constraints: &[only_on(0x03, 0xd0..=0xd0, &[0x05])],
    pools: &[
        &[
            register(0x01b7, 0x1a6, 0x800f_f3ff_ffff_ffff),
            register(0x02b7, 0x1a7, 0xf_f3ff_ffff_ffff),
        ],
        &[register(0x05d0, 0x3f6, 0xffff)],
        &[register(0x0127, 0x1328, u64::MAX)],
        &[register(0x0227, 0x1329, u64::MAX)],
    ],
    extra_terms: &[OFFCORE_TERM, LATENCY_TERM, (c"snoop_rsp", "0-63")],
    caches: [
        [code(0x81d0), NONE, code(0x82d0), NONE, NONE, NONE],
        [code(0x0380), code(0x0280), NEVER, NEVER, NONE, NONE],
        [
            CacheEvent::Code(0x01b7, 0x1_0001),
            CacheEvent::Code(0x01b7, 0x3f_bfc0_0001),
            CacheEvent::Code(0x01b7, 0x1_0002),
            CacheEvent::Code(0x01b7, 0x3f_bfc0_0002),
            NONE,
            NONE,
        ],
        [
            code(0x81d0),
            code(0x0e08),
            code(0x82d0),
            code(0x0e49),
            NONE,
            NONE,
        ],
        [NEVER, code(0x0481), NEVER, NEVER, NEVER, NEVER],
        [code(0x00c4), code(0x00c5), NEVER, NEVER, NEVER, NEVER],
        [NONE; 6],
    ],
};

const GOLDEN_COVE: Model = Model {
    name: "sapphire_rapids",
    unmasks_late: true,
    fixed: &[INSTRUCTIONS, CYCLES, REFERENCE_CYCLES, SLOTS],
    constraints: &[
        only_on(0xff, 0x2e..=0x2e, &[]),
        only_on(0xff, 0x3c..=0x3c, &[]),
        only_on(0x0f, 0x01..=0x8f, &[]),
        only_on(0x0f, 0xa3..=0xa3, &[0x01, 0x02, 0x05, 0x06, 0x08, 0x0c]),
        only_on(0x01, 0xa4..=0xa4, &[0x04, 0x08]),
        only_on(0xfe, 0xcd..=0xcd, &[0x01]),
        only_on(0x01, 0xcd..=0xcd, &[0x02]),
        only_on(0x01, 0xce..=0xce, &[]),
        only_on(0x0f, 0xd0..=0xdf, &[]),
    ],
    pools: &[
        &[
            register(0x012a, 0x1a6, 0x3f_ffff_ffff),
            register(0x012b, 0x1a7, 0x3f_ffff_ffff),
        ],
        &[register(0x01cd, 0x3f6, 0xffff)],
        &[
            register(0x01c6, 0x3f7, 0x7f_ff1f),
            register(0x40ad, 0x3f7, 0x7),
            register(0x04c2, 0x3f7, 0x8),
        ],
    ],
    extra_terms: &[OFFCORE_TERM, LATENCY_TERM, (c"frontend", "0-23")],
    caches: [
        [code(0x81d0), code(0xe124), code(0x82d0), NONE, NONE, NONE],
        [NONE, code(0xe424), NEVER, NEVER, NONE, NONE],
        [
            CacheEvent::Code(0x012a, 0x1_0001),
            CacheEvent::Code(0x012a, 0x3f_bfc0_0001),
            CacheEvent::Code(0x012a, 0x3f_3ffc_0002),
            CacheEvent::Code(0x012a, 0x3f_3fc0_0002),
            NONE,
            NONE,
        ],
        [
            code(0x81d0),
            code(0x0e12),
            code(0x82d0),
            code(0x0e13),
            NONE,
            NONE,
        ],
        [NEVER, code(0x0e11), NEVER, NEVER, NEVER, NEVER],
        [code(0x04c4), code(0x04c5), NEVER, NEVER, NEVER, NEVER],
        [
            CacheEvent::Code(0x012a, 0x1_0400_0001),
            CacheEvent::Code(0x012a, 0x7_3000_0001),
            NONE,
            NONE,
            NONE,
            NONE,
        ],
    ],
};

pub(super) fn find(signature: Signature) -> Option<&'static Model> {
    match (signature.family, signature.model) {
        // Sapphire and Emerald Rapids.
        (6, 0x8f | 0xcf) => Some(&GOLDEN_COVE),
        // Sierra Forest and Grand Ridge.
        (6, 0xaf | 0xb6) => Some(&CRESTMONT),
        _ => None,
    }
}

/// Every extra register of the processor, if we know it; some more than once.
pub(crate) fn extra_registers(signature: Signature) -> impl Iterator<Item = u32> {
    let pools = find(signature).map_or(&[][..], |model| model.pools);
    pools
        .iter()
        .copied()
        .flatten()
        .map(|register| register.address)
}
