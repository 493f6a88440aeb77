// SPDX-License-Identifier: GPL-2.0

//! The counter constraints, extra registers and precise events of each microarchitecture.
//!
//! The values come from Linux's `arch/x86/events/intel/core.c` and `ds.c`. The host tests check the
//! constraints against the event tables that Intel publishes in its `perfmon` repository.

use super::{
    caches::{self, Caches},
    data_sources::{self, Encoding},
};
use crate::intel::regs::{
    MSR_OFFCORE_RSP_0, MSR_OFFCORE_RSP_1, MSR_OMR_0, MSR_PEBS_FRONTEND, MSR_PEBS_LD_LAT_THRESHOLD,
    MSR_SNOOP_RSP_0, MSR_SNOOP_RSP_1,
};
use core::{ffi::CStr, ops::RangeInclusive};

/// An event code, and the extra register that it obeys.
#[derive(Debug, PartialEq)]
pub(crate) struct ExtraReg {
    pub(crate) code: u16,
    pub(crate) address: u32,
    /// The bits that may be set in it.
    pub(crate) bits: u64,
}

/// Codes that compete for one register, or two or four codes for one event with a register each.
/// Sets that begin with the same register compete too.
pub(crate) type ExtraRegs = &'static [ExtraReg];

/// Events that only some general counters can count.
pub(crate) struct Constraint {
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

/// The general counters that the first matching rule allows, as a bitmap.
pub(crate) fn constrain(rules: &[Constraint], code: u16) -> Option<u32> {
    let [event, umask] = code.to_le_bytes();
    let applies = |rule: &&Constraint| {
        rule.events.contains(&event) && (rule.umasks.is_empty() || rule.umasks.contains(&umask))
    };
    rules.iter().find(applies).map(|rule| rule.counters)
}

/// What a core's PEBS can do.
pub(crate) struct Precision {
    /// These replace the ordinary constraints, and rule out the fixed counters.
    pub(crate) constraints: &'static [Constraint],
    /// Whether Intel's tables give the offcore response events counter 0 alone.
    pub(crate) offcore_needs_first: bool,
    /// The general counters that have precise distribution, which `:ppp` asks for.
    pub(crate) distributed: u32,
    /// Whether `instructions:ppp` belongs on the fixed counter, if it can be there.
    pub(crate) prefers_fixed: bool,
    /// Whether the fixed counter for instructions, and general counter 0, lack its latency.
    pub(crate) untimed_instructions: bool,
    /// The codes of `mem-loads` and `mem-stores`.
    pub(crate) timed: [u16; 2],
    /// Whether the other memory events say what kind of access they saw.
    pub(crate) tells_accesses: bool,
    /// The code of an event that `mem-loads` needs in its group to find data sources.
    pub(crate) load_helper: Option<u16>,
    pub(crate) sources: &'static Encoding,
}

pub(crate) struct Microarch {
    /// Whether the APIC entry is to be unmasked only after the counters are running again.
    pub(crate) unmasks_late: bool,
    /// For each fixed counter, the codes that it counts.
    fixed: &'static [&'static [u16]],
    pub(crate) constraints: &'static [Constraint],
    pub(crate) extra_regs: &'static [ExtraRegs],
    /// Whether each off-module response register serves only the counter of its own number.
    pub(crate) ties_responses_to_counters: bool,
    /// The names and bits of `config1`.
    pub(crate) extra_terms: &'static [(&'static CStr, &'static str)],
    pub(crate) caches: &'static Caches,
    /// The ordinary events that stand for the topdown metrics, where there is no register of those.
    pub(crate) topdown: &'static [(&'static CStr, u16)],
    pub(crate) precision: Precision,
}

impl Microarch {
    pub(crate) fn fixed_counter(&self, code: u16) -> Option<u32> {
        (0..)
            .zip(self.fixed)
            .find_map(|(number, codes)| codes.contains(&code).then_some(number))
    }
}

const INSTRUCTIONS: &[u16] = &[0x00c0, 0x0100];
const CYCLES: &[u16] = &[0x003c, 0x0200];
const REFERENCE_CYCLES: &[u16] = &[0x013c, 0x0300];

const OFFCORE_TERM: (&CStr, &str) = (c"offcore_rsp", "0-63");
const OFF_MODULE_TERM: (&CStr, &str) = (c"offmodule_rsp", "0-63");
const SNOOP_TERM: (&CStr, &str) = (c"snoop_rsp", "0-63");
const FRONT_END_TERM: (&CStr, &str) = (c"frontend", "0-23");
const LATENCY_TERM: (&CStr, &str) = (c"ldlat", "0-15");

/// For a big core whose metrics a hypervisor hides, since plain `perf stat` needs these names. Fetch
/// latency has no ordinary event: it keeps the register's code, which is then refused.
const TOPDOWN: [(&CStr, u16); 8] = [
    (c"topdown-retiring", 0x02c2),
    (c"topdown-bad-spec", 0x04a4),
    (c"topdown-fe-bound", 0x019c),
    (c"topdown-be-bound", 0x02a4),
    (c"topdown-heavy-ops", 0x01c2),
    (c"topdown-br-mispredict", 0x08a4),
    (c"topdown-mem-bound", 0x10a4),
    (c"topdown-fetch-lat", 0x8600),
];

const fn atom_topdown(
    [retiring, bad_speculation, front_end, back_end]: [u16; 4],
) -> [(&'static CStr, u16); 4] {
    [
        (c"topdown-retiring", retiring),
        (c"topdown-bad-spec", bad_speculation),
        (c"topdown-fe-bound", front_end),
        (c"topdown-be-bound", back_end),
    ]
}

const fn register(code: u16, address: u32, bits: u64) -> ExtraReg {
    ExtraReg {
        code,
        address,
        bits,
    }
}

/// The unit mask of `event` has a bit for each of the four registers.
const fn off_module(event: u16, bits: u64) -> [ExtraReg; 4] {
    [
        register(0x0100 | event, MSR_OMR_0, bits),
        register(0x0200 | event, MSR_OMR_0 | 1, bits),
        register(0x0400 | event, MSR_OMR_0 | 2, bits),
        register(0x0800 | event, MSR_OMR_0 | 3, bits),
    ]
}

const SNOOP_0: ExtraRegs = &[register(0x0127, MSR_SNOOP_RSP_0, u64::MAX)];
const SNOOP_1: ExtraRegs = &[register(0x0227, MSR_SNOOP_RSP_1, u64::MAX)];
const ATOM_LATENCY: ExtraRegs = &[register(0x05d0, MSR_PEBS_LD_LAT_THRESHOLD, 0xffff)];
const BIG_LATENCY: ExtraRegs = &[register(0x01cd, MSR_PEBS_LD_LAT_THRESHOLD, 0xffff)];
const GOLDEN_COVE_OFFCORE: ExtraRegs = &[
    register(0x012a, MSR_OFFCORE_RSP_0, 0x3f_ffff_ffff),
    register(0x012b, MSR_OFFCORE_RSP_1, 0x3f_ffff_ffff),
];

pub(crate) const GRACEMONT: Microarch = Microarch {
    unmasks_late: false,
    fixed: &[INSTRUCTIONS, CYCLES, REFERENCE_CYCLES],
    constraints: &[only_on(0x03, 0xd0..=0xd0, &[0x05])],
    extra_regs: &[
        &[
            register(0x01b7, MSR_OFFCORE_RSP_0, 0x8003_f03f_ffff_ffff),
            register(0x02b7, MSR_OFFCORE_RSP_1, 0x3_f03f_ffff_ffff),
        ],
        ATOM_LATENCY,
    ],
    ties_responses_to_counters: false,
    extra_terms: &[OFFCORE_TERM, LATENCY_TERM],
    caches: &caches::atom(0x3f_8440_0000),
    topdown: &atom_topdown([0x00c2, 0x0073, 0x0071, 0x0074]),
    precision: Precision {
        constraints: &[],
        offcore_needs_first: false,
        distributed: 0x1,
        prefers_fixed: false,
        untimed_instructions: false,
        timed: [0x05d0, 0x06d0],
        tells_accesses: false,
        load_helper: None,
        sources: &data_sources::GRACEMONT,
    },
};

pub(crate) const GRACEMONT_ALONE: Microarch = Microarch {
    topdown: &atom_topdown([0x00c2, 0x0673, 0x0071, 0x0074]),
    ..GRACEMONT
};

pub(crate) const CRESTMONT: Microarch = Microarch {
    extra_regs: &[
        &[
            register(0x01b7, MSR_OFFCORE_RSP_0, 0x800f_f3ff_ffff_ffff),
            register(0x02b7, MSR_OFFCORE_RSP_1, 0xf_f3ff_ffff_ffff),
        ],
        ATOM_LATENCY,
        SNOOP_0,
        SNOOP_1,
    ],
    extra_terms: &[OFFCORE_TERM, LATENCY_TERM, SNOOP_TERM],
    caches: &caches::atom(0x3f_bfc0_0000),
    precision: Precision {
        offcore_needs_first: true,
        distributed: 0x3,
        sources: &data_sources::CRESTMONT,
        ..GRACEMONT.precision
    },
    ..GRACEMONT
};

pub(crate) const CRESTMONT_ALONE: Microarch = Microarch {
    topdown: &atom_topdown([0x0072, 0x0073, 0x0071, 0x0074]),
    ..CRESTMONT
};

pub(crate) const SKYMONT: Microarch = Microarch {
    fixed: &[
        INSTRUCTIONS,
        CYCLES,
        REFERENCE_CYCLES,
        &[],
        &[0x0073, 0x0500],
        &[0x019c, 0x0600],
        &[0x02c2, 0x0700],
    ],
    caches: &caches::atom(0x13f_bfc0_0000),
    topdown: &atom_topdown([0x02c2, 0x0073, 0x019c, 0x02a4]),
    ..CRESTMONT
};

pub(crate) const DARKMONT_CLIENT: Microarch = Microarch {
    constraints: &[],
    ..SKYMONT
};

pub(crate) const DARKMONT_SERVER: Microarch = Microarch {
    caches: &caches::atom(0x33f_bfc0_0000),
    ..DARKMONT_CLIENT
};

pub(crate) const ARCTIC_WOLF: Microarch = Microarch {
    constraints: &[
        only_on(0x1, 0x75..=0x75, &[0x01]),
        only_on(0x2, 0x75..=0x75, &[0x02]),
        only_on(0xf, 0xb7..=0xb7, &[0x01, 0x02, 0x04, 0x08]),
        only_on(0x1, 0xd3..=0xd3, &[0x21, 0x22]),
    ],
    extra_regs: &[
        &off_module(0xb7, 0xc0ff_ffff_ffff_ffff),
        ATOM_LATENCY,
        SNOOP_0,
        SNOOP_1,
    ],
    ties_responses_to_counters: true,
    extra_terms: &[OFF_MODULE_TERM, LATENCY_TERM, SNOOP_TERM],
    caches: &caches::ARCTIC_WOLF,
    precision: Precision {
        offcore_needs_first: false,
        sources: &data_sources::ARCTIC_WOLF,
        ..SKYMONT.precision
    },
    ..SKYMONT
};

pub(crate) const GOLDEN_COVE_SERVER: Microarch = Microarch {
    unmasks_late: true,
    fixed: &[INSTRUCTIONS, CYCLES, REFERENCE_CYCLES, &[0x0400]],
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
    extra_regs: &[
        GOLDEN_COVE_OFFCORE,
        BIG_LATENCY,
        &[
            register(0x01c6, MSR_PEBS_FRONTEND, 0x7f_ff1f),
            register(0x40ad, MSR_PEBS_FRONTEND, 0x7),
            register(0x04c2, MSR_PEBS_FRONTEND, 0x8),
        ],
    ],
    ties_responses_to_counters: false,
    extra_terms: &[OFFCORE_TERM, LATENCY_TERM, FRONT_END_TERM],
    caches: &caches::BIG_SERVER,
    topdown: &TOPDOWN,
    precision: Precision {
        constraints: &[only_on(0xfe, 0xc0..=0xc0, &[])],
        offcore_needs_first: true,
        distributed: 0x1,
        prefers_fixed: true,
        untimed_instructions: false,
        timed: [0x01cd, 0x02cd],
        tells_accesses: true,
        load_helper: Some(0x8203),
        sources: &data_sources::GOLDEN_COVE_SERVER,
    },
};

pub(crate) const GOLDEN_COVE_CLIENT: Microarch = Microarch {
    caches: &caches::big_client(0x3f_bfc0_0000),
    topdown: TOPDOWN.split_at(4).0,
    precision: Precision {
        sources: &data_sources::GOLDEN_COVE_CLIENT,
        ..GOLDEN_COVE_SERVER.precision
    },
    ..GOLDEN_COVE_SERVER
};

/// From Redwood Cove on. `decode` are the bits that event 0x40ad may set.
const fn front_end(decode: u64) -> [ExtraReg; 4] {
    [
        register(0x02c6, MSR_PEBS_FRONTEND, 0x9),
        register(0x03c6, MSR_PEBS_FRONTEND, 0x7f_ff1f),
        register(0x40ad, MSR_PEBS_FRONTEND, decode),
        register(0x04c2, MSR_PEBS_FRONTEND, 0x8),
    ]
}

pub(crate) const REDWOOD_COVE_SERVER: Microarch = Microarch {
    extra_regs: &[GOLDEN_COVE_OFFCORE, BIG_LATENCY, &front_end(0x7)],
    precision: Precision {
        load_helper: None,
        ..GOLDEN_COVE_SERVER.precision
    },
    ..GOLDEN_COVE_SERVER
};

pub(crate) const REDWOOD_COVE_CLIENT: Microarch = Microarch {
    extra_regs: REDWOOD_COVE_SERVER.extra_regs,
    precision: Precision {
        untimed_instructions: true,
        load_helper: None,
        ..GOLDEN_COVE_CLIENT.precision
    },
    ..GOLDEN_COVE_CLIENT
};

/// Cougar Cove too.
pub(crate) const LION_COVE: Microarch = Microarch {
    constraints: &[
        only_on(0x00f, 0x20..=0x20, &[]),
        only_on(0x004, 0x48..=0x48, &[0x01]),
        only_on(0x004, 0x75..=0x75, &[0x01]),
        only_on(0x004, 0xa3..=0xa3, &[0x08, 0x0c]),
        only_on(0x001, 0xa4..=0xa4, &[0x04, 0x08]),
        only_on(0x008, 0xa4..=0xa4, &[0x10]),
        only_on(0x008, 0xb1..=0xb1, &[0x01]),
        only_on(0x3fc, 0xcd..=0xcd, &[0x01]),
        only_on(0x003, 0xcd..=0xcd, &[0x02]),
        only_on(0x3ff, 0xd0..=0xd0, &[0x87]),
        only_on(0x00f, 0xd0..=0xdf, &[]),
    ],
    extra_regs: &[
        &[
            register(0x012a, MSR_OFFCORE_RSP_0, 0xfff_ffff_ffff),
            register(0x012b, MSR_OFFCORE_RSP_1, 0xfff_ffff_ffff),
        ],
        BIG_LATENCY,
        &front_end(0xf),
    ],
    caches: &caches::big_client(0x9e7_fa00_0000),
    precision: Precision {
        constraints: &[],
        tells_accesses: false,
        sources: &data_sources::LION_COVE,
        ..REDWOOD_COVE_CLIENT.precision
    },
    ..REDWOOD_COVE_CLIENT
};

pub(crate) const LION_COVE_IN_ARROW_LAKE: Microarch = Microarch {
    caches: &caches::big_client(0xfe7_f800_0000),
    ..LION_COVE
};

const PANTHER_COVE_RESPONSES: u64 = 0x40ff_ffff_0000_ffff;

pub(crate) const PANTHER_COVE: Microarch = Microarch {
    constraints: &[
        only_on(0x0f, 0x20..=0x20, &[]),
        only_on(0x0f, 0x46..=0x46, &[0x04, 0x08]),
        only_on(0x0f, 0x47..=0x47, &[0x08]),
        only_on(0x0f, 0x48..=0x48, &[0x01]),
        only_on(0x0f, 0x75..=0x75, &[0x02]),
        only_on(0x0f, 0x76..=0x76, &[0x01]),
        only_on(0x0f, 0x79..=0x79, &[]),
        only_on(0x01, 0xa4..=0xa4, &[0x04, 0x08]),
        // Linux lacks this one, which is in Intel's table for Nova Lake.
        only_on(0x08, 0xa4..=0xa4, &[0x10]),
        only_on(0x08, 0xb1..=0xb1, &[0x01]),
        only_on(0x0f, 0xb2..=0xb2, &[0x01, 0x02]),
        only_on(0xfc, 0xcd..=0xcd, &[0x01]),
        only_on(0x03, 0xcd..=0xcd, &[0x02]),
        only_on(0x01, 0xce..=0xce, &[]),
        only_on(0x0f, 0xd0..=0xd1, &[]),
        only_on(0x0f, 0xd4..=0xd4, &[]),
        only_on(0x0f, 0xd6..=0xd6, &[]),
        only_on(0x0f, 0xdf..=0xdf, &[]),
    ],
    extra_regs: &[
        &off_module(0x2a, PANTHER_COVE_RESPONSES),
        &off_module(0x4f, PANTHER_COVE_RESPONSES),
        &off_module(0xd6, PANTHER_COVE_RESPONSES),
        BIG_LATENCY,
        &front_end(0xf),
    ],
    extra_terms: &[OFF_MODULE_TERM, LATENCY_TERM, FRONT_END_TERM],
    caches: &caches::big_off_module(0xff_fff0_0000_0000),
    precision: Precision {
        constraints: &[],
        offcore_needs_first: false,
        tells_accesses: false,
        sources: &data_sources::PANTHER_COVE,
        ..REDWOOD_COVE_SERVER.precision
    },
    ..REDWOOD_COVE_SERVER
};

pub(crate) const COYOTE_COVE: Microarch = Microarch {
    caches: &caches::big_off_module(0xff_03f0_0000_0000),
    topdown: LION_COVE.topdown,
    precision: Precision {
        untimed_instructions: true,
        ..PANTHER_COVE.precision
    },
    ..PANTHER_COVE
};
