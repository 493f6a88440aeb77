// SPDX-License-Identifier: GPL-2.0

//! The PMU registers that a processor has, in named groups.

// Runs only as the module loads and as claims are made.
#![allow(clippy::arithmetic_side_effects)]

use crate::{
    cpu::{Cpuid, Vendor},
    ibs::{self, Cap},
    intel,
    ownership::Span,
};

/// Registers that serve one purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Group {
    GeneralCounters,
    FixedCounters,
    GlobalControl,
    Capabilities,
    Lbr,
    Pebs,
    Offcore,
    IbsFetch,
    IbsOp,
    IbsControl,
}

impl Group {
    /// The name by which the allocator knows it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::GeneralCounters => "general_counters",
            Self::FixedCounters => "fixed_counters",
            Self::GlobalControl => "global_control",
            Self::Capabilities => "capabilities",
            Self::Lbr => "lbr",
            Self::Pebs => "pebs",
            Self::Offcore => "offcore",
            Self::IbsFetch => "ibs_fetch",
            Self::IbsOp => "ibs_op",
            Self::IbsControl => "ibs_control",
        }
    }
}

/// Calls `found` with each run of registers that a processor has, given one core of each kind.
pub fn enumerate(cores: &[impl Cpuid], mut found: impl FnMut(Group, Span)) {
    let mut add = |group, first, count| {
        if let Ok(span) = Span::new(first, count) {
            found(group, span);
        }
    };
    let Some((cpu, others)) = cores.split_first() else {
        return;
    };
    match cpu.vendor() {
        Vendor::Amd => {
            amd_counters(cpu, &mut add);
            amd_ibs(cpu, &mut add);
        }
        Vendor::Intel => {
            let mut all = intel::Enumeration::read(cpu);
            for other in others.iter().map(intel::Enumeration::read) {
                all.general |= other.general;
                all.fixed |= other.fixed;
            }
            intel(&all, &mut add);
            let extra = || intel::extra_registers(cpu.signature());
            for (index, address) in extra().enumerate() {
                if !PEBS_KIN.contains(&address) && !extra().take(index).any(|seen| seen == address)
                {
                    add(Group::Offcore, address, 1);
                }
            }
        }
        Vendor::Other => {}
    }
}

fn amd_counters(cpu: &impl Cpuid, add: &mut impl FnMut(Group, u32, u32)) {
    let version_2 = cpu.leaf(0x8000_0022, 0);
    add(Group::GeneralCounters, 0xc001_0000, 8);
    if version_2.eax & 1 != 0 {
        add(
            Group::GeneralCounters,
            0xc001_0200,
            2 * (version_2.ebx & 0xf),
        );
        add(Group::GlobalControl, 0xc000_0300, 4);
    } else if cpu.leaf(0x8000_0001, 0).ecx & (1 << 23) != 0 {
        add(Group::GeneralCounters, 0xc001_0200, 12);
    }
}

fn amd_ibs(cpu: &impl Cpuid, add: &mut impl FnMut(Group, u32, u32)) {
    let Some(caps) = ibs::Caps::read(cpu) else {
        return;
    };
    if caps.has(Cap::Fetch) {
        add(Group::IbsFetch, 0xc001_1030, 3);
        add(
            Group::IbsFetch,
            0xc001_103c,
            caps.has(Cap::FetchExtended).into(),
        );
        add(
            Group::IbsFetch,
            0xc001_103f,
            caps.has_fetch_control2().into(),
        );
    }
    add(Group::IbsOp, 0xc001_1033, 7);
    add(Group::IbsControl, 0xc001_103a, 1);
    add(
        Group::IbsOp,
        0xc001_103b,
        caps.has(Cap::BranchTarget).into(),
    );
    add(Group::IbsOp, 0xc001_103d, caps.has(Cap::OpData4).into());
    add(Group::IbsOp, 0xc001_103e, caps.has_op_control2().into());
}

fn intel(cpu: &intel::Enumeration, add: &mut impl FnMut(Group, u32, u32)) {
    // Holes in the bitmaps are covered too: another core type may have those counters.
    let general = u32::BITS - cpu.general.leading_zeros();
    let fixed = u32::BITS - cpu.fixed.leading_zeros();
    for first in [0xc1, 0x186, 0x4c1] {
        add(Group::GeneralCounters, first, general.min(LEGACY_COUNTERS));
    }
    add(Group::FixedCounters, 0x309, fixed);
    add(Group::FixedCounters, 0x38d, fixed.min(1));
    if cpu.version >= 6 {
        add(Group::GeneralCounters, 0x1900, 4 * general);
        add(Group::FixedCounters, 0x1980, 4 * fixed);
    }
    add(
        Group::GlobalControl,
        0x38e,
        [0, 0, 3, 3].get(cpu.version as usize).copied().unwrap_or(5),
    );
    add(Group::Capabilities, 0x345, cpu.has_capabilities.into());
    if cpu.version >= 2 {
        // Listed even where PEBS is hidden, for nobody else may point it at our counters.
        add(Group::Pebs, 0x3f1, 2);
        add(Group::Pebs, PEBS_KIN.start, PEBS_KIN.len() as u32);
        add(Group::Pebs, 0x600, 1);
    }
    if let Some(lbr) = cpu.lbr {
        add(Group::Lbr, 0x1d9, 1);
        add(Group::Lbr, 0x14ce, 2);
        for first in [0x1200, 0x1500, 0x1600] {
            add(Group::Lbr, first, lbr.depth);
        }
    }
}

/// The buffer of architectural PEBS, and the extra registers for latency and the front end.
const PEBS_KIN: core::ops::Range<u32> = 0x3f4..0x3f8;

/// Intel's later general counters have version 6 addresses only.
pub(crate) const LEGACY_COUNTERS: u32 = 10;

/// Arrays of registers with several addresses: a length, and each address's base and stride.
const ALIASED: [(u32, &[(u32, u32)]); 5] = [
    (LEGACY_COUNTERS, &[(0xc1, 1), (0x4c1, 1), (0x1900, 4)]),
    (LEGACY_COUNTERS, &[(0x186, 1), (0x1901, 4)]),
    (16, &[(0x309, 1), (0x1980, 4)]),
    (4, &[(0xc001_0000, 1), (0xc001_0200, 2)]),
    (4, &[(0xc001_0004, 1), (0xc001_0201, 2)]),
];

/// Every address that the register at `address` has on some processor, if it has several.
pub fn aliases(address: u32) -> impl Iterator<Item = u32> {
    let mut found = (0, &[][..]);
    for (len, names) in ALIASED {
        for &(base, stride) in names {
            if let Some(index) = (0..len).find(|index| base + index * stride == address) {
                found = (index, names);
            }
        }
    }
    let (index, names) = found;
    names
        .iter()
        .map(move |(base, stride)| base + index * stride)
}

/// One of the kernel's two older reservation bitmaps.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Legacy {
    /// `reserve_perfctr_nmi()`.
    Counter,
    /// `reserve_evntsel_nmi()`.
    Select,
}

/// The registers that the kernel tracks in those. Aliases share a bit there, so each register is
/// listed under one address.
pub fn legacy() -> impl Iterator<Item = (u32, Legacy)> + Clone {
    let intel = (0..LEGACY_COUNTERS).map(|i| (0xc1 + i, 0x186 + i));
    let amd = (0..6).map(|i| (0xc001_0201 + 2 * i, 0xc001_0200 + 2 * i));
    intel
        .chain(amd)
        .flat_map(|(count, select)| [(count, Legacy::Counter), (select, Legacy::Select)])
}
