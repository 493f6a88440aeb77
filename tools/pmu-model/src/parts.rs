// SPDX-License-Identifier: GPL-2.0

//! The processors that can be modelled.

use crate::{
    amd,
    intel::{self, Core, Design},
};

#[derive(Clone, Copy)]
pub enum Part {
    Amd(amd::Part),
    Intel(intel::Part),
}

const fn zen(signature: u32, ibs_caps: u32) -> Part {
    Part::Amd(amd::Part {
        signature,
        ibs_caps,
        ibs_flag: true,
    })
}

pub const PARTS: &[(&str, Part)] = &[
    // Rome, Milan, Genoa and Turin, as real machines report them.
    ("zen2", zen(0x0083_0f10, 0x3ff)),
    ("zen3", zen(0x00a0_0f11, 0x3ff)),
    ("zen4", zen(0x00a1_0f11, 0xbff)),
    ("zen5", zen(0x00b0_0f21, 0x8_1bff)),
    // No dump is public: Zen 5 plus bits 13 to 16, which Linux documents, and 18, of AMD's patches.
    ("zen6", zen(0x00b5_0f00, 0xd_fbff)),
    ("sapphirerapids", Part::Intel(SAPPHIRE_RAPIDS)),
    ("sierraforest", Part::Intel(SIERRA_FOREST)),
    ("lunarlake", Part::Intel(LUNAR_LAKE)),
    ("pantherlake", Part::Intel(PANTHER_LAKE)),
    ("graniterapids", Part::Intel(GRANITE_RAPIDS)),
    ("clearwaterforest", Part::Intel(CLEARWATER_FOREST)),
    ("diamondrapids", Part::Intel(DIAMOND_RAPIDS)),
    ("novalake", Part::Intel(NOVA_LAKE)),
];

const fn core(design: Design, general: u32, fixed: u32, identity: u32) -> Core {
    Core {
        design,
        counters: [general, fixed],
        identity,
        auto_reload: [0, 0],
    }
}

/// Skymont or Darkmont.
const fn small_core(identity: u32) -> Core {
    Core {
        auto_reload: [0xfc, 3],
        ..core(Design::Atom, 0xff, 0x77, identity)
    }
}

// These have the leaves of real machines.
const SAPPHIRE_RAPIDS: intel::Part = intel::Part {
    signature: 0x0008_06f8,
    perfmon: [0x0830_0805, 0, 0xf, 0x8604],
    logging_counters: 0,
    pebs_format: 4,
    has_retire_latency: false,
    can_hide_counters: false,
    has_tsx: false,
    cores: &[core(Design::GoldenCove, 0xff, 0xf, 0)],
    sweeps_sources: false,
    has_lbr_xsave: false,
    pebs_skid: 2,
};

const GRANITE_RAPIDS: intel::Part = intel::Part {
    signature: 0x000a_06d1,
    pebs_format: 5,
    has_retire_latency: true,
    cores: &[core(Design::GoldenCove, 0xff, 0xf, 0x4000_0002)],
    ..SAPPHIRE_RAPIDS
};

const LUNAR_LAKE: intel::Part = intel::Part {
    signature: 0x000b_06d1,
    perfmon: [0x0d30_0806, 0x280, 7, 0x8603],
    logging_counters: 0xf,
    pebs_format: 6,
    has_retire_latency: true,
    cores: &[
        core(Design::LionCove, 0x3ff, 0xf, 0x4000_0003),
        small_core(0x2000_0003),
    ],
    ..SAPPHIRE_RAPIDS
};

const PANTHER_LAKE: intel::Part = intel::Part {
    signature: 0x000c_06c3,
    pebs_format: 15,
    cores: &[
        core(Design::LionCove, 0x3ff, 0xf, 0x4000_0004),
        small_core(0x2000_0004),
    ],
    ..LUNAR_LAKE
};

// No dump is public: Meteor Lake's Crestmont cores, plus the logging that Linux documents.
pub const SIERRA_FOREST: intel::Part = intel::Part {
    signature: 0x000a_06f3,
    perfmon: [0x0730_0805, 0, 7, 0x8603],
    logging_counters: 0xf,
    pebs_format: 5,
    cores: &[core(Design::Atom, 0xff, 7, 0x2000_0002)],
    ..SAPPHIRE_RAPIDS
};

// No dump is public: Panther Lake's Darkmont cores, alone.
const CLEARWATER_FOREST: intel::Part = intel::Part {
    signature: 0x000d_06d1,
    cores: &[small_core(0x2000_0004)],
    ..PANTHER_LAKE
};

/// Panther Cove or Coyote Cove. Intel's event table for Nova Lake has eight general counters. Linux
/// gives these cores auto counter reload, and that it is on Darkmont's counters is a guess.
const fn off_module_core(identity: u32) -> Core {
    Core {
        auto_reload: [0xfc, 3],
        ..core(Design::PantherCove, 0xff, 0xf, identity)
    }
}

// No dump of these two is public. The rest of their leaves are Panther Lake's, plus the hiding of
// counters that Linux documents. Nova Lake's kinds of core are those of Intel's map of its tables.
const NOVA_LAKE: intel::Part = intel::Part {
    signature: 0x0030_0f10,
    can_hide_counters: true,
    cores: &[
        off_module_core(0x4000_0005),
        Core {
            design: Design::ArcticWolf,
            ..small_core(0x2000_0005)
        },
    ],
    ..PANTHER_LAKE
};

const DIAMOND_RAPIDS: intel::Part = intel::Part {
    signature: 0x0040_0f10,
    perfmon: [0x0d30_0806, 0x280, 0xf, 0x8604],
    cores: &[off_module_core(0x4000_0005)],
    ..NOVA_LAKE
};
