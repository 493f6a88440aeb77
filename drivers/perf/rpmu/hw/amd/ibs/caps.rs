// SPDX-License-Identifier: GPL-2.0

//! What this processor's IBS can do, and what is wrong with it.

use crate::cpuid::{Cpuid, Signature, Vendor};
use core::ops::RangeInclusive;

/// Bits of CPUID leaf 0x8000001B, EAX. They agree with `IBS_CAPS_*` in Linux's `asm/perf_event.h`.
#[derive(Clone, Copy)]
pub enum Cap {
    /// The other bits mean something.
    Valid = 0,
    /// The fetch unit.
    Fetch = 1,
    /// The op unit.
    Op = 2,
    /// The op counter can be read and written.
    OpCounter = 3,
    /// The op unit can count operations instead of cycles.
    CountOps = 4,
    /// The branch target register.
    BranchTarget = 5,
    /// The op counter has 27 bits.
    WideOpCounter = 6,
    /// The op unit says when it missed the instruction's address.
    RipInvalid = 7,
    /// The extended fetch register.
    FetchExtended = 9,
    /// The fourth op data register.
    OpData4 = 10,
    /// The L3 miss filter, and finer data sources.
    Zen4 = 11,
    /// The load latency filter.
    LoadLatency = 12,
    /// A disable bit outside the control register.
    Disable = 13,
    /// The fetch latency filter.
    FetchLatency = 14,
    /// The privilege filter.
    PrivilegeFilter = 15,
    /// The streaming store filter, and the remote socket bit.
    StreamingStore = 16,
    /// The memory profiler. This bit comes from AMD's patches; see `regs.rs`.
    MemoryProfiler = 18,
    /// TLB status needs a valid physical address.
    TlbPageSize = 19,
}

/// The capability word, as raw samples carry it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caps(pub u32);

impl Caps {
    /// What the first IBS had, before there was a leaf to say so.
    const ORIGINAL: Self = Self(0x7);

    fn leaf(cpu: &impl Cpuid) -> Option<Self> {
        Some(Self(cpu.leaf(0x8000_001b, 0).eax)).filter(|caps| caps.has(Cap::Valid))
    }

    /// Returns `None` without the IBS feature flag.
    pub fn read(cpu: &impl Cpuid) -> Option<Self> {
        (cpu.vendor() == Vendor::Amd && cpu.leaf(0x8000_0001, 0).ecx & (1 << 10) != 0)
            .then(|| Self::leaf(cpu).unwrap_or(Self::ORIGINAL))
    }

    /// Whether the processor has `cap`.
    #[inline]
    pub const fn has(self, cap: Cap) -> bool {
        self.0.wrapping_shr(cap as u32) & 1 != 0
    }

    pub(crate) fn has_op_control2(self) -> bool {
        self.has(Cap::Disable) || self.has(Cap::PrivilegeFilter) || self.has(Cap::StreamingStore)
    }

    pub(crate) fn has_fetch_control2(self) -> bool {
        self.has(Cap::Disable) || self.has(Cap::PrivilegeFilter) || self.has(Cap::FetchLatency)
    }
}

/// Known faults, by AMD's erratum number where there is one.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Errata {
    /// The fetch count is reloaded only as the enable bit rises.
    pub fetch_needs_edge: bool,
    /// 1197: a fetch sample can have address zero.
    pub fetch_address_zero: bool,
    /// 1293: the L2 miss bit and the data source are wrong for prefetches and merged misses.
    pub merged_miss_source: bool,
    /// The state of a line found in another cache is not reported.
    pub no_cache_state: bool,
    /// The load latency filter works only together with the L3 miss filter.
    pub latency_needs_l3_miss: bool,
}

type Erratum = (u32, &'static [RangeInclusive<u32>], fn(&mut Errata));

/// Family, models and fault. These are the processors on which Linux works around each fault, in
/// `arch/x86/events/amd/ibs.c`.
const ERRATA: [Erratum; 6] = [
    (0x17, &[0..=0xff], |e| e.fetch_needs_edge = true),
    (0x18, &[0..=0xff], |e| e.fetch_needs_edge = true),
    (0x19, &[0..=0x0f], |e| e.fetch_address_zero = true),
    (0x19, &[0..=0x0f], |e| e.merged_miss_source = true),
    (0x19, &[0..=0x0f, 0x20..=0x5f], |e| e.no_cache_state = true),
    (
        0x1a,
        &[0..=0x2f, 0x40..=0x4f, 0x60..=0x7f, 0xd0..=0xd7],
        |e| e.latency_needs_l3_miss = true,
    ),
];

/// Why we do not drive this processor's IBS.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unusable {
    /// It has none.
    Absent,
    /// The leaf describes IBS, but the feature flag is clear.
    Hidden,
    /// It is of this family, from before Zen.
    TooOld(u32),
}

/// The result of probing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ibs {
    /// What it can do.
    pub caps: Caps,
    /// What it does wrong.
    pub errata: Errata,
}

impl Ibs {
    /// Describes the processor's IBS.
    pub fn probe(cpu: &impl Cpuid) -> Result<Self, Unusable> {
        let Signature { family, model } = cpu.signature();
        let caps = match Caps::read(cpu) {
            Some(caps) if !caps.has(Cap::Op) && !caps.has(Cap::Fetch) => Err(Unusable::Absent),
            Some(_) if family < 0x17 => Err(Unusable::TooOld(family)),
            Some(caps) => Ok(caps),
            None if family >= 0x17 && Caps::leaf(cpu).is_some() => Err(Unusable::Hidden),
            None => Err(Unusable::Absent),
        }?;
        let mut errata = Errata::default();
        for (affected, models, mark) in ERRATA {
            if family == affected && models.iter().any(|models| models.contains(&model)) {
                mark(&mut errata);
            }
        }
        Ok(Self { caps, errata })
    }
}
