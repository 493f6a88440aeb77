// SPDX-License-Identifier: GPL-2.0

//! The codes of perf's generic cache events.
//!
//! The values come from the tables in Linux's `arch/x86/events/intel/core.c`, so that each event
//! counts the same under both drivers.

/// One of those events.
#[derive(Clone, Copy)]
pub(crate) enum CacheEvent {
    /// This core cannot count it.
    Absent,
    /// It makes no sense, like a write to the instruction cache.
    Meaningless,
    /// A code, and the value of its extra register.
    Code(u16, u64),
}

use CacheEvent::{Absent as NONE, Code, Meaningless as NEVER};

const fn code(code: u16) -> CacheEvent {
    Code(code, 0)
}

/// For reads, writes and prefetches: accesses, then misses.
type Cache = [CacheEvent; 6];

/// L1 data, L1 code, last level, data TLB, code TLB, branch predictor, memory node.
pub(crate) type Caches = [Cache; 7];

// The offcore response register, and the off-module one.
const READ: u64 = 1;
const WRITE: u64 = 2;
const ANY_RESPONSE: u64 = 0x1_0000;
const ANY_OFF_MODULE_RESPONSE: u64 = 1 << 62;

/// `any` are all responses, and `missed` those that count as a miss.
const fn last_level(offcore: u16, any: u64, missed: u64) -> Cache {
    [
        Code(offcore, READ | any),
        Code(offcore, READ | missed),
        Code(offcore, WRITE | any),
        Code(offcore, WRITE | missed),
        NONE,
        NONE,
    ]
}

pub(crate) const fn atom(missed: u64) -> Caches {
    [
        [code(0x81d0), NONE, code(0x82d0), NONE, NONE, NONE],
        [code(0x0380), code(0x0280), NEVER, NEVER, NONE, NONE],
        last_level(0x01b7, ANY_RESPONSE, missed),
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
    ]
}

pub(crate) const fn big_client(missed: u64) -> Caches {
    [
        [code(0x81d0), code(0xe124), code(0x82d0), NONE, NONE, NONE],
        [NONE, code(0xe424), NEVER, NEVER, NONE, NONE],
        last_level(0x012a, ANY_RESPONSE, missed),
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
        [NONE; 6],
    ]
}

pub(crate) const BIG_SERVER: Caches = {
    let mut caches = big_client(0x3f_bfc0_0000);
    caches[2][2] = Code(0x012a, WRITE | 0x3f_3ffc_0000);
    caches[2][3] = Code(0x012a, WRITE | 0x3f_3fc0_0000);
    caches[6][0] = Code(0x012a, READ | 0x1_0400_0000);
    caches[6][1] = Code(0x012a, READ | 0x7_3000_0000);
    caches
};

/// From Panther Cove on.
pub(crate) const fn big_off_module(missed: u64) -> Caches {
    let mut caches = big_client(0);
    caches[2] = last_level(0x012a, ANY_OFF_MODULE_RESPONSE, missed);
    caches[6] = [NEVER, NEVER, NONE, NONE, NONE, NONE];
    caches
}

pub(crate) const ARCTIC_WOLF: Caches = {
    // Its requests for reads and for writes both have this bit too.
    const DEMAND: u64 = 8;

    let mut caches = atom(0);
    caches[2] = last_level(
        0x01b7,
        DEMAND | ANY_OFF_MODULE_RESPONSE,
        DEMAND | 0xff_03f0_0000_0000,
    );
    caches
};
