// SPDX-License-Identifier: GPL-2.0

//! The processors that can be modelled.

use crate::{amd, intel};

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
    // No dump is public: Zen 5 plus bits 13 to 16, which Linux documents.
    ("zen6", zen(0x00b5_0f00, 0x9_fbff)),
    // As a real machine reports it.
    (
        "sapphirerapids",
        Part::Intel(intel::Part {
            signature: 0x0008_06f8,
            core: intel::Core::GoldenCove,
            general_counters: 8,
            fixed_counters: 4,
            logging_counters: 0,
        }),
    ),
    // No dump is public: Meteor Lake's Crestmont cores, plus the logging that Linux documents.
    (
        "sierraforest",
        Part::Intel(intel::Part {
            signature: 0x000a_06f3,
            core: intel::Core::Crestmont,
            general_counters: 8,
            fixed_counters: 3,
            logging_counters: 0xf,
        }),
    ),
];
