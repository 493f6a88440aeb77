// SPDX-License-Identifier: GPL-2.0

//! The processors that we know, and the cores in each.
//!
//! The model numbers come from Linux's `asm/intel-family.h`, and the names from its built-in
//! driver.

use super::microarch::{self, Microarch};
use crate::cpuid::{Cpuid, Signature};
use core::ffi::CStr;

/// The PMUs of a hybrid processor, in the order of [`Model::cores`].
const HYBRID_PMUS: [&CStr; 3] = [c"cpu_core", c"cpu_atom", c"cpu_lowpower"];

pub(crate) struct Model {
    family: u32,
    /// Its model numbers, in that family.
    numbers: &'static [u32],
    /// As perf expects it.
    pub(crate) name: &'static str,
    cores: &'static [&'static Microarch],
}

/// A processor of family 6.
const fn model(
    numbers: &'static [u32],
    name: &'static str,
    cores: &'static [&'static Microarch],
) -> Model {
    Model {
        family: 6,
        numbers,
        name,
        cores,
    }
}

#[rustfmt::skip]
static MODELS: [Model; 13] = {
    use microarch::*;
    [
        model(&[0x8f, 0xcf], "sapphire_rapids", &[&GOLDEN_COVE_SERVER]),
        model(&[0xad, 0xae], "granite_rapids", &[&REDWOOD_COVE_SERVER]),
        model(&[0xbe], "gracemont", &[&GRACEMONT_ALONE]),
        model(&[0xaf, 0xb6], "crestmont", &[&CRESTMONT_ALONE]),
        model(&[0xdd], "darkmont", &[&DARKMONT_SERVER]),
        model(&[0x97, 0x9a, 0xb7, 0xba, 0xbf], "alderlake_hybrid", &[&GOLDEN_COVE_CLIENT, &GRACEMONT]),
        model(&[0xaa, 0xac, 0xb5], "meteorlake_hybrid", &[&REDWOOD_COVE_CLIENT, &CRESTMONT]),
        model(&[0xbd], "lunarlake_hybrid", &[&LION_COVE, &SKYMONT]),
        model(&[0xc6], "arrowlake_hybrid", &[&LION_COVE_IN_ARROW_LAKE, &SKYMONT]),
        model(&[0xc5], "arrowlake_h_hybrid", &[&LION_COVE_IN_ARROW_LAKE, &SKYMONT, &CRESTMONT]),
        model(&[0xcc, 0xd5], "pantherlake_hybrid", &[&LION_COVE, &DARKMONT_CLIENT]),
        Model { family: 18, ..model(&[0x01, 0x03], "novalake_hybrid", &[&COYOTE_COVE, &ARCTIC_WOLF]) },
        Model { family: 19, ..model(&[0x01], "panthercove", &[&PANTHER_COVE]) },
    ]
};

pub(crate) fn find(signature: Signature) -> Option<&'static Model> {
    MODELS
        .iter()
        .find(|model| model.family == signature.family && model.numbers.contains(&signature.model))
}

/// Whether `cpu` is an Atom core. A hybrid whose Atom cores are fused off may not say.
pub(crate) fn is_atom(cpu: &impl Cpuid) -> bool {
    cpu.core_type() >> 24 == 0x20
}

impl Model {
    pub(crate) fn is_hybrid(&self) -> bool {
        self.cores.len() > 1
    }

    /// Each kind of core in a hybrid, with the name of its PMU.
    pub(crate) fn hybrid_cores(&self) -> impl Iterator<Item = (&'static Microarch, &'static CStr)> {
        let cores = if self.is_hybrid() { self.cores } else { &[] };
        cores.iter().copied().zip(HYBRID_PMUS)
    }

    /// The core that `cpu` is, and the name of its PMU.
    pub(crate) fn core_of(&self, cpu: &impl Cpuid) -> Option<(&'static Microarch, &'static CStr)> {
        const CRESTMONT_ID: u32 = 2;

        let index = match self.cores {
            [only] => return Some((only, c"cpu")),
            _ if !is_atom(cpu) => 0,
            [_, _, _] if cpu.core_type() & 0xff_ffff == CRESTMONT_ID => 2,
            _ => 1,
        };
        Some((self.cores.get(index)?, HYBRID_PMUS.get(index)?))
    }
}

/// Every extra register of the processor, if we know it; some more than once.
pub(crate) fn extra_registers(signature: Signature) -> impl Iterator<Item = u32> {
    let cores = find(signature).map_or(&[][..], |model| model.cores);
    let sets = cores.iter().flat_map(|core| core.extra_regs);
    sets.copied().flatten().map(|register| register.address)
}
