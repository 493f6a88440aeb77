// SPDX-License-Identifier: GPL-2.0

//! What sets one core apart from another.

use super::pt;
use crate::{
    cpu::memory::{Access, Tlb},
    pmu::{bit, when},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Design {
    GoldenCove,
    LionCove,
    PantherCove,
    /// From Gracemont to Darkmont.
    Atom,
    ArcticWolf,
}

#[derive(Clone, Copy)]
pub struct Core {
    pub design: Design,
    /// The general and the fixed counters, as bitmaps.
    pub counters: [u32; 2],
    /// Leaf 0x1a: the core's type and generation. A core that has one also has leaf 0x23.
    pub identity: u32,
    /// The general and the fixed counters that have auto counter reload, as bitmaps.
    pub auto_reload: [u32; 2],
}

/// What all cores of a processor have in common.
#[derive(Clone, Copy)]
pub struct Part {
    pub signature: u32,
    /// Leaf 0xa.
    pub perfmon: [u32; 4],
    /// The general counters that can log to the LBR, as a bitmap.
    pub logging_counters: u32,
    /// 4 to 6 for adaptive PEBS, and 15 for architectural.
    pub pebs_format: u64,
    pub has_retire_latency: bool,
    /// Whether a counter can be made to read as zero in user mode.
    pub can_hide_counters: bool,
    /// The kernel is offered transactional memory, though no transaction ever runs.
    pub has_tsx: bool,
    pub cores: &'static [Core],
    /// Whether a record's data source is taken from its address, so that every one occurs.
    pub sweeps_sources: bool,
    pub has_lbr_xsave: bool,
    /// The events from an overflow to the one that its PEBS record describes.
    pub pebs_skid: u64,
}

impl Part {
    pub fn is_version_6(&self) -> bool {
        self.perfmon[0] & 0xff >= 6
    }

    pub fn has_architectural_pebs(&self) -> bool {
        self.pebs_format == 15
    }

    /// Edits the values of a CPUID leaf for one of the cores.
    pub fn cpuid(&self, core: &Core, leaf: u32, subleaf: u32, values: &mut [u32; 4]) {
        let [general, fixed] = core.counters;
        let [reloading, reloading_fixed] = core.auto_reload;
        let atom = core.design.is_atom();
        let extended_leaf = core.identity != 0;
        let pebs = self.has_architectural_pebs();
        match (leaf, subleaf) {
            (0, _) => values[0] = values[0].max(if extended_leaf { 0x23 } else { 0x20 }),
            (1, _) => {
                values[0] = self.signature;
                // PERF_CAPABILITIES, VMX, and the 64-bit debug store.
                values[2] |= (1 << 15) | (1 << 5) | (1 << 2);
                values[3] |= 1 << 21;
            }
            (7, 0) => {
                values[0] = values[0].max(1);
                // Processor trace, and RTM.
                values[1] |= (1 << 25) | (u32::from(self.has_tsx) << 11);
                values[3] |= (1 << 19) | (u32::from(self.cores.len() > 1) << 15);
            }
            (7, 1) => values[0] |= u32::from(extended_leaf) << 8,
            (0xa, _) => *values = self.perfmon,
            (0x14, 0) => *values = pt::CAPABILITIES,
            (0x14, _) => *values = [0; 4],
            (0x1a, _) => *values = [core.identity, 0, 0, 0],
            (0x1c, _) => {
                let depths = (u32::from(atom) << 31) | 0x4000_000b;
                *values = [depths, 7, (self.logging_counters << 16) | 7, 0];
            }
            (0x23, 0) => {
                let subleaves = if pebs { 0x3b } else { 0xb } | (u32::from(reloading != 0) << 2);
                let select_bits = if self.is_version_6() { 3 } else { 0 };
                let hiding = u32::from(self.can_hide_counters) << 2;
                *values = [subleaves, select_bits | hiding, 0, 0];
            }
            (0x23, 1) => *values = [general, fixed, 0, 0],
            (0x23, 2) => *values = [reloading, reloading_fixed, reloading, reloading_fixed],
            (0x23, 3) => *values = [0x7f, 0, 0, 0],
            (0x23, 4) if pebs => *values = [0, 0x6006_0338, 0, 0],
            (0x23, 5) if pebs => *values = [general, 3, fixed, 1],
            (0x23, _) => *values = [0; 4],
            _ => {}
        }
    }
}

impl Design {
    pub fn is_atom(self) -> bool {
        matches!(self, Self::Atom | Self::ArcticWolf)
    }

    /// Whether it has off-module response registers, in place of the offcore ones.
    pub fn is_off_module(self) -> bool {
        matches!(self, Self::PantherCove | Self::ArcticWolf)
    }

    pub fn has_metrics(self) -> bool {
        !self.is_atom()
    }

    /// Whether `rdpmc` of the metrics can clear them.
    pub fn can_clear_metrics(self) -> bool {
        matches!(self, Self::LionCove | Self::PantherCove)
    }

    /// The counters with precise distribution, numbered as in the global registers.
    pub fn distributed(self) -> u64 {
        bit(32) | bit(0) | when(self != Self::GoldenCove, bit(1))
    }

    /// The registers that give some events a parameter.
    pub fn extra_registers(self) -> &'static [u32] {
        match self {
            Self::GoldenCove | Self::LionCove => &[0x1a6, 0x1a7, 0x3f6, 0x3f7],
            Self::Atom => &[0x1a6, 0x1a7, 0x3f6, 0x1328, 0x1329],
            Self::PantherCove => &[0x3e0, 0x3e1, 0x3e2, 0x3e3, 0x3f6, 0x3f7],
            Self::ArcticWolf => &[0x3e0, 0x3e1, 0x3e2, 0x3e3, 0x3f6, 0x1328, 0x1329],
        }
    }

    /// The response register that event `code` obeys, if general counter `index` can count it.
    pub fn response_register(self, code: u16, index: usize) -> Option<u32> {
        let [event, umask] = code.to_le_bytes();
        let number = umask.trailing_zeros();
        match (self, event, umask) {
            (Self::GoldenCove, 0x2a | 0x2b, 1) if index > 3 => None,
            (Self::GoldenCove | Self::LionCove, 0x2a | 0x2b, 1) => {
                Some(0x1a6 + u32::from(event & 1))
            }
            (Self::Atom, 0xb7, 1 | 2) => Some(0x1a6 + number),
            (Self::PantherCove, 0x2a, 1 | 2 | 4 | 8) => Some(0x3e0 + number),
            (Self::ArcticWolf, 0xb7, 1 | 2 | 4 | 8) if index == number as usize => {
                Some(0x3e0 + number)
            }
            _ => None,
        }
    }

    /// A PEBS record's word on where the data came from.
    pub fn data_source(self, access: &Access, locked: bool) -> u64 {
        let (levels, walk, lock) = match self {
            Self::GoldenCove => ([1, 3, 4, 0xa, 0xb, 0xe], 4, 5),
            Self::LionCove => ([1, 5, 8, 0x11, 0x11, 0], 10, 11),
            Self::Atom => ([1, 3, 4, 0xa, 0xb, 0xe], 6, 5),
            // Bit 8 says that the access left the module.
            Self::PantherCove => ([2, 4, 0x102, 0x108, 0x118, 0x107], 11, 12),
            Self::ArcticWolf => ([1, 3, 0x102, 0x108, 0x118, 0x107], 11, 12),
        };
        levels[access.level as usize]
            | when(access.tlb == Tlb::Walk, bit(walk))
            | when(locked, bit(lock))
    }
}
