// SPDX-License-Identifier: GPL-2.0

//! What this processor's core PMU can do.

use super::{
    cores,
    counters::{self, select, Core},
    events::GENERIC,
    extra,
    lbr::{self, Lbr},
    models::{self, Model},
    pebs,
};
use crate::{
    cpu::{Cpuid, Leaf, Signature},
    msr::{set, Access, Msr},
};
use core::ffi::CStr;
use perf_base::{
    abi::branch,
    bits::{bit, when, Field},
    period::Limits,
    placement::Slots,
};

set! {
    /// The read-only register that continues CPUID.
    Capabilities: Capabilities
}

/// CPUID's description of the architectural LBR.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LbrCaps {
    /// The number of entries.
    pub depth: u32,
    /// The general counters that can log, as a bitmap.
    pub logging: u32,
    /// Whether it filters by privilege and by type, and records the type.
    pub filters: bool,
    /// Whether it can keep a call stack.
    pub call_stack: bool,
}

impl LbrCaps {
    fn read(cpu: &impl Cpuid) -> Option<Self> {
        if cpu.leaf(7, 0).edx & (1 << 19) == 0 {
            return None;
        }
        let leaf = cpu.leaf(0x1c, 0);
        // Bit n offers a depth of 8 (n + 1).
        let depths = leaf.eax & ((1 << (branch::DEPTH / 8)) - 1);
        Some(Self {
            depth: depths.checked_ilog2()?.wrapping_add(1).wrapping_mul(8),
            logging: (leaf.ecx >> 16) & 0xf,
            filters: leaf.ebx & 0b11 == 0b11 && leaf.ecx & 0b100 != 0,
            call_stack: leaf.ebx & 0b100 != 0,
        })
    }
}

/// What CPUID says, whether or not we can drive it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Enumeration {
    /// Of architectural performance monitoring; zero if there is none.
    pub version: u32,
    /// The general counters, as a bitmap.
    pub general: u32,
    /// The fixed counters, as a bitmap.
    pub fixed: u32,
    /// The bits in a counter.
    pub width: u32,
    /// The architectural events that are absent, as a bitmap.
    pub absent_events: u32,
    /// Whether [`Capabilities`] exists.
    pub has_capabilities: bool,
    /// Whether it can run virtual machines.
    pub has_vmx: bool,
    /// Whether it has transactional memory.
    pub has_rtm: bool,
    /// Whether it has the 64-bit debug store.
    pub has_debug_store: bool,
    /// Whether counters can reload one another.
    pub has_auto_reload: bool,
    /// The bits of a select register that only some processors have.
    pub optional_bits: u64,
    /// The architectural LBR.
    pub lbr: Option<LbrCaps>,
    /// Architectural PEBS.
    pub pebs: Option<pebs::Caps>,
}

fn first_bits(count: u32) -> u32 {
    bit(count.min(16)).wrapping_sub(1) as u32
}

fn is_hybrid(cpu: &impl Cpuid) -> bool {
    cpu.leaf(7, 0).edx & (1 << 15) != 0
}

/// The general and fixed counters in leaf 0xa. On a hybrid, these are the ones that every core has.
fn common_counters(leaf: Leaf) -> (u32, u32) {
    let [version, general, ..] = leaf.eax.to_le_bytes().map(u32::from);
    let fixed = match version {
        0 | 1 => 0,
        2..=4 => first_bits(leaf.edx & 0x1f),
        _ => first_bits(leaf.edx & 0x1f) | leaf.ecx,
    };
    (first_bits(general), fixed)
}

impl Enumeration {
    /// Reads the leaves of the current CPU.
    pub fn read(cpu: &impl Cpuid) -> Self {
        let leaf = cpu.leaf(0xa, 0);
        let [version, _, width, known_events] = leaf.eax.to_le_bytes().map(u32::from);
        let (mut general, mut fixed) = common_counters(leaf);
        let extended = Some(cpu.leaf(0x23, 0))
            .filter(|_| cpu.leaf(7, 1).eax & (1 << 8) != 0)
            .unwrap_or_default();
        let subleaf =
            |number| (u64::from(extended.eax) & bit(number) != 0).then(|| cpu.leaf(0x23, number));
        if let Some(counters) = subleaf(1) {
            (general, fixed) = (counters.eax, counters.ebx);
        } else if is_hybrid(cpu) && !models::is_atom(cpu) && (general, fixed) == (0x3f, 0x7) {
            // Alder Lake lists only the counters that both of its cores have.
            (general, fixed) = (0xff, 0xf);
        }
        Self {
            version,
            general: general & 0xffff,
            fixed: fixed & 0xffff,
            width: if fixed == 0 {
                width
            } else {
                width.min((leaf.edx >> 5) & 0xff)
            },
            absent_events: leaf.ebx | !first_bits(known_events),
            has_capabilities: cpu.leaf(1, 0).ecx & (1 << 15) != 0,
            has_vmx: cpu.leaf(1, 0).ecx & (1 << 5) != 0,
            has_rtm: cpu.leaf(7, 0).ebx & (1 << 11) != 0,
            has_debug_store: cpu.leaf(1, 0).ecx & (1 << 2) != 0
                && cpu.leaf(1, 0).edx & (1 << 21) != 0,
            has_auto_reload: subleaf(2).is_some_and(|leaf| leaf.eax != 0),
            optional_bits: when(extended.ebx & 1 != 0, select::SECOND_UMASK)
                | when(extended.ebx & 2 != 0, select::EQUAL),
            lbr: LbrCaps::read(cpu),
            pebs: subleaf(4)
                .zip(subleaf(5))
                .and_then(pebs::Caps::architectural),
        }
    }
}

/// Why we do not drive this processor's PMU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unusable {
    /// CPUID shows none, or one that makes no sense.
    Absent,
    /// It has no architectural LBR.
    NoLbr,
    /// We do not know this model's constraints.
    UnknownModel(Signature),
}

/// The result of probing one kind of core.
#[derive(Clone, Copy)]
pub struct Intel {
    model: &'static Model,
    pub(super) core: &'static cores::Core,
    /// The name of its PMU.
    pub pmu: &'static CStr,
    pub(super) cpuid: Enumeration,
    /// The counters that we may use.
    pub(super) slots: Slots,
    /// Whether general counters take writes of more than 32 bits.
    pub(super) wide_writes: bool,
    /// The model's pools of extra registers that exist, as a bitmap.
    pub(super) responding_pools: u32,
    /// The LBR, if it works.
    pub lbr: Option<LbrCaps>,
    /// PEBS, if it is of a kind that we know.
    pub pebs: Option<pebs::Caps>,
}

impl Intel {
    /// Describes the PMU from CPUID. [`Intel::examine`] completes the description.
    pub fn probe(cpu: &impl Cpuid) -> Result<Self, Unusable> {
        let cpuid = Enumeration::read(cpu);
        if cpuid.version < 2 || cpuid.general == 0 || !(32..=48).contains(&cpuid.width) {
            return Err(Unusable::Absent);
        }
        let lbr = cpuid.lbr.filter(|lbr| lbr.filters).ok_or(Unusable::NoLbr)?;
        let signature = cpu.signature();
        let unknown = Unusable::UnknownModel(signature);
        let model = models::find(signature).ok_or(unknown)?;
        let (core, pmu) = model.core_of(cpu).ok_or(unknown)?;
        Ok(Self {
            model,
            core,
            pmu,
            cpuid,
            slots: counters::slots(cpuid.general, cpuid.fixed),
            wide_writes: false,
            responding_pools: 0,
            lbr: Some(lbr),
            pebs: None,
        })
    }

    /// Asks the registers what CPUID does not say. Nobody may be using the PMU.
    pub fn examine(
        &mut self,
        capabilities: &impl Access<Capabilities>,
        core: &impl Access<Core>,
        lbr: &impl Access<Lbr>,
    ) {
        let capabilities = capabilities.try_read(&Msr::read_only(0x345)).unwrap_or(0);
        self.wide_writes = Field::new(13, 13).get(capabilities) != 0;
        self.slots = counters::idle(core, self);
        self.pebs = pebs::Caps::examine(&self.cpuid, capabilities, core);
        self.responding_pools = extra::responding(core, self.core.pools);
        // A hypervisor may pass the leaf through without the registers.
        self.lbr = self.lbr.filter(|caps| lbr::responds(lbr, caps));
    }

    /// Describes every kind of core in a hybrid, from this examined one, which is `cpu`.
    ///
    /// This is for a kind that is offline, and so cannot be asked. It gets only what all the cores
    /// have in common.
    pub fn presume_kinds(&self, cpu: &impl Cpuid) -> impl Iterator<Item = Self> + '_ {
        let (general, fixed) = common_counters(cpu.leaf(0xa, 0));
        let cpuid = Enumeration {
            general,
            fixed,
            // Arrow Lake H has version 5, and these bits on only two of its three kinds.
            optional_bits: when(self.cpuid.version >= 6, self.cpuid.optional_bits),
            has_auto_reload: self.cpuid.version >= 6,
            ..self.cpuid
        };
        let all_respond = self.responding_pools == first_bits(self.core.pools.len() as u32);
        // The flag is clear where the firmware has switched the other kinds off.
        let is_hybrid = is_hybrid(cpu);
        let kinds = self.model.hybrid_cores().filter(move |_| is_hybrid);
        kinds.map(move |(core, pmu)| Self {
            core,
            pmu,
            cpuid,
            slots: Slots(self.slots.0 & counters::slots(general, fixed).0),
            responding_pools: if all_respond { u32::MAX } else { 0 },
            ..*self
        })
    }

    /// Whether `cpu` has all the counters, select bits and LBR features that this describes.
    pub fn fits(&self, cpu: &impl Cpuid) -> bool {
        let real = Enumeration::read(cpu);
        self.slots.0 & !counters::slots(real.general, real.fixed).0 == 0
            && self.cpuid.optional_bits & !real.optional_bits == 0
            && (self.lbr.is_none() || self.lbr == real.lbr)
    }

    /// Finds a register of the counters that is not as CPUID promises. Nobody may be using the PMU.
    pub fn faulty_register(&self, core: &impl Access<Core>) -> Option<u32> {
        counters::faulty_register(core, self)
    }

    /// Whether [`Intel::examine`] found a counter to use.
    pub fn has_counters(&self) -> bool {
        self.slots.0 != 0
    }

    /// Whether each kind of core has a PMU of its own.
    pub fn is_hybrid(&self) -> bool {
        self.model.is_hybrid()
    }

    /// Whether `cpu` is this kind of core.
    pub fn describes(&self, cpu: &impl Cpuid) -> bool {
        self.model
            .core_of(cpu)
            .is_some_and(|(_, pmu)| pmu == self.pmu)
    }

    /// The name of the processor, as perf expects it.
    pub fn name(&self) -> &'static str {
        self.model.name
    }

    /// The names and bits of the terms in `config`.
    pub fn terms(&self) -> impl Iterator<Item = (&'static CStr, &'static str)> {
        let has = |bits| self.cpuid.optional_bits & bits != 0;
        let umask = if has(select::SECOND_UMASK) {
            "8-15,40-47"
        } else {
            "8-15"
        };
        [
            (c"event", "0-7"),
            (c"umask", umask),
            (c"edge", "18"),
            (c"inv", "23"),
            (c"cmask", "24-31"),
        ]
        .into_iter()
        .chain(has(select::EQUAL).then_some((c"eq", "36")))
    }

    /// The events that have a name in sysfs, each with its code and any further terms.
    pub fn events(&self) -> impl Iterator<Item = (&'static CStr, u16, &'static str)> + '_ {
        let precision = &self.core.precision;
        let [loads, stores] = precision.timed;
        let generic = GENERIC.iter().filter(|event| event.is_present(self));
        let memory = [
            (c"mem-loads", loads, ",ldlat=3"),
            (c"mem-stores", stores, ""),
        ]
        .into_iter()
        .chain(
            precision
                .load_helper
                .map(|code| (c"mem-loads-aux", code, "")),
        )
        .filter(|_| self.pebs.is_some());
        generic
            .map(|event| (event.name, event.code, ""))
            .chain(
                self.core
                    .topdown
                    .iter()
                    .map(|&(name, code)| (name, code, "")),
            )
            .chain(memory)
    }

    /// The highest `precise_ip`.
    pub fn max_precise(&self) -> u8 {
        self.pebs
            .map_or(0, |pebs| if pebs.distributed.0 == 0 { 2 } else { 3 })
    }

    /// The names and bits of the terms in `config1`.
    pub fn extra_terms(&self) -> &'static [(&'static CStr, &'static str)] {
        self.core.extra_terms
    }

    /// Whether the APIC entry is to be unmasked only after the counters are running again.
    #[inline]
    pub fn unmasks_late(&self) -> bool {
        self.core.unmasks_late
    }

    /// The periods that a counter can count: its top bit must be set for it to overflow in time.
    pub(super) fn limits(&self) -> Limits {
        let width = if self.wide_writes {
            self.cpuid.width
        } else {
            32
        };
        Limits {
            min: 2,
            max: bit(width.wrapping_sub(1)).wrapping_sub(1),
            step: 1,
            repeats: false,
        }
    }
}
