// SPDX-License-Identifier: GPL-2.0

//! Finds out what the core PMU can do: first from CPUID, and then by trying its registers.
//!
//! The leaves are those of the CPUID instruction in volume 2 of Intel's manual: 0xa and 0x23 for
//! the counters and architectural PEBS, and 0x1c for the LBR.

use super::{
    caps::{Enumeration, Format, Intel, LbrCaps, PebsCaps, ReloadCaps},
    extra_regs, lbr,
    models::processors,
    regs::{
        self, cfg_c, event_select, evtsel, fixed_ctr_ctrl, perf_capabilities, Capabilities,
        CoreMsrs, Counter, Lbr, IA32_FIXED_CTR_CTRL, IA32_PEBS_INDEX, IA32_PERF_CAPABILITIES,
        IA32_PERF_GLOBAL_CTRL, IA32_PERF_GLOBAL_STATUS, IA32_PERF_GLOBAL_STATUS_RESET,
        LEGACY_COUNTERS, MSR_PEBS_DATA_CFG, PERF_METRICS,
    },
    topdown::SLOTS_COUNTER,
};
use crate::{
    cpuid::{Cpuid, Leaf, Signature},
    msr::Access,
};
use perf_base::{
    abi::branch,
    bits::{bit, when},
    placement::{Slot, Slots},
};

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

impl PebsCaps {
    /// Reads subleaves 4 and 5 of leaf 0x23.
    fn architectural((groups, counters): (Leaf, Leaf)) -> Option<Self> {
        const NEEDED: u64 = cfg_c::LBR | cfg_c::GPR | cfg_c::AUX;
        const SNAPSHOTS: u64 = cfg_c::ALLOW_IN_RECORD | cfg_c::COUNTERS;

        let groups = u64::from(groups.ebx) << 32;
        (groups & NEEDED == NEEDED).then_some(Self {
            format: Format::Architectural,
            counters: regs::slots(counters.eax, counters.ecx),
            distributed: regs::slots(counters.ebx, counters.edx),
            has_vectors: groups & cfg_c::XMM != 0,
            has_snapshots: groups & SNAPSHOTS == SNAPSHOTS,
        })
    }

    /// A hypervisor may pass the capabilities through without the registers.
    fn examine(
        cpuid: &Enumeration,
        capabilities: u64,
        registers: &impl Access<CoreMsrs>,
    ) -> Option<Self> {
        let responds = |msr| registers.try_read(msr).is_some();
        let is_baseline =
            cpuid.has_debug_store && capabilities & perf_capabilities::PEBS_BASELINE != 0;
        match perf_capabilities::PEBS_FMT.get(capabilities) {
            format @ 4..=6 if is_baseline && responds(&MSR_PEBS_DATA_CFG) => Some(Self {
                format: Format::Adaptive {
                    first_fixed: if format == 4 { 8 } else { 32 },
                    has_retire_latency: capabilities & perf_capabilities::PEBS_TIMING_INFO != 0,
                },
                counters: Slots(u32::MAX),
                distributed: Slots(u32::MAX),
                has_vectors: true,
                has_snapshots: format == 6,
            }),
            15 => cpuid
                .pebs
                .filter(|_| cpuid.version >= 6 && responds(&IA32_PEBS_INDEX)),
            _ => None,
        }
    }
}

impl ReloadCaps {
    /// Reads subleaf 2 of leaf 0x23.
    pub(super) fn read(cpu: &impl Cpuid) -> Self {
        let enumeration = Enumeration::read(cpu);
        // The registers have version 6 addresses only, which Arrow Lake H lacks.
        if !enumeration.has_auto_reload || enumeration.version < 6 {
            return Self::default();
        }
        let leaf = cpu.leaf(0x23, 2);
        Self {
            reloaded: regs::slots(leaf.eax, leaf.ebx),
            causes: regs::slots(leaf.ecx, leaf.edx),
        }
    }
}

/// Subleaf 0 of leaf 0x23, or zeros.
fn extended_leaf(cpu: &impl Cpuid) -> Leaf {
    Some(cpu.leaf(0x23, 0))
        .filter(|_| cpu.leaf(7, 1).eax & (1 << 8) != 0)
        .unwrap_or_default()
}

fn can_hide_counters(cpu: &impl Cpuid) -> bool {
    extended_leaf(cpu).ebx & 4 != 0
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
        let extended = extended_leaf(cpu);
        let subleaf =
            |number| (u64::from(extended.eax) & bit(number) != 0).then(|| cpu.leaf(0x23, number));
        if let Some(counters) = subleaf(1) {
            (general, fixed) = (counters.eax, counters.ebx);
        } else if is_hybrid(cpu) && !processors::is_atom(cpu) && (general, fixed) == (0x3f, 0x7) {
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
            optional_bits: when(extended.ebx & 1 != 0, evtsel::UMASK2)
                | when(extended.ebx & 2 != 0, evtsel::EQ),
            lbr: LbrCaps::read(cpu),
            pebs: subleaf(4).zip(subleaf(5)).and_then(PebsCaps::architectural),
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
        let model = processors::find(signature).ok_or(unknown)?;
        let (core, pmu) = model.core_of(cpu).ok_or(unknown)?;
        Ok(Self {
            model,
            core,
            pmu,
            cpuid,
            slots: regs::slots(cpuid.general, cpuid.fixed),
            count_mask: bit(cpuid.width).wrapping_sub(1),
            wide_writes: false,
            metrics: 0,
            responding_extra_regs: 0,
            auto_reload: ReloadCaps::read(cpu),
            can_hide_counters: can_hide_counters(cpu),
            lbr: Some(lbr),
            pebs: None,
        })
    }

    /// Asks the registers what CPUID does not say. Nobody may be using the PMU.
    pub fn examine(
        &mut self,
        capabilities: &impl Access<Capabilities>,
        core: &impl Access<CoreMsrs>,
        lbr: &impl Access<Lbr>,
    ) {
        let capabilities = capabilities.try_read(&IA32_PERF_CAPABILITIES).unwrap_or(0);
        self.wide_writes = capabilities & perf_capabilities::FW_WRITE != 0;
        self.slots = idle_counters(core, self);
        self.metrics = metrics(core, self, capabilities);
        self.pebs = PebsCaps::examine(&self.cpuid, capabilities, core);
        self.responding_extra_regs = extra_regs::responding(core, self.core.extra_regs);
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
        let all_respond =
            self.responding_extra_regs == first_bits(self.core.extra_regs.len() as u32);
        // The flag is clear where the firmware has switched the other kinds off.
        let is_hybrid = is_hybrid(cpu);
        let kinds = self.model.hybrid_cores().filter(move |_| is_hybrid);
        kinds.map(move |(core, pmu)| Self {
            core,
            pmu,
            cpuid,
            slots: Slots(self.slots.0 & regs::slots(general, fixed).0),
            responding_extra_regs: if all_respond { u32::MAX } else { 0 },
            auto_reload: ReloadCaps::default(),
            ..*self
        })
    }

    /// Whether `cpu` has all the counters, select bits and LBR features that this describes.
    pub fn fits(&self, cpu: &impl Cpuid) -> bool {
        let real = Enumeration::read(cpu);
        self.slots.0 & !regs::slots(real.general, real.fixed).0 == 0
            && self.cpuid.optional_bits & !real.optional_bits == 0
            && (!self.can_hide_counters || can_hide_counters(cpu))
            && (self.lbr.is_none() || self.lbr == real.lbr)
    }

    /// Finds a register of the counters that is not as CPUID promises. Nobody may be using the PMU.
    pub fn faulty_register(&self, core: &impl Access<CoreMsrs>) -> Option<u32> {
        faulty_register(core, self)
    }
}

/// The value of [`Intel::metrics`].
fn metrics(registers: &impl Access<CoreMsrs>, intel: &Intel, capabilities: u64) -> u64 {
    use perf_capabilities::{PERF_METRICS_AVAILABLE, RDPMC_METRICS_CLEAR};

    // The big cores of Raptor Lake and Meteor Lake have the register, and do not say so.
    let is_offered = capabilities & PERF_METRICS_AVAILABLE != 0 || intel.is_hybrid();
    when(
        is_offered && intel.slots.contains(SLOTS_COUNTER) && registers.responds(&PERF_METRICS, 0),
        PERF_METRICS_AVAILABLE | capabilities & RDPMC_METRICS_CLEAR,
    )
}

/// The counters that answer, and are not being used by firmware.
fn idle_counters(registers: &impl Access<CoreMsrs>, intel: &Intel) -> Slots {
    let is_idle = |&slot: &Slot| match Counter::of(slot) {
        Counter::General(LEGACY_COUNTERS..) if !intel.has_v6_msrs() => false,
        Counter::General(number) => registers
            .try_read(&event_select(number, intel.has_v6_msrs()))
            .is_some_and(|value| value & evtsel::EN == 0),
        Counter::Fixed(number) => registers
            .try_read(&IA32_FIXED_CTR_CTRL)
            .is_some_and(|value| {
                value & fixed_ctr_ctrl::of_counter(number, fixed_ctr_ctrl::OS | fixed_ctr_ctrl::USR)
                    == 0
            }),
    };
    intel.slots.filter(is_idle).collect()
}

/// Finds a register that is not as CPUID promises, among those of `intel`'s idle counters.
fn faulty_register(registers: &impl Access<CoreMsrs>, intel: &Intel) -> Option<u32> {
    let logging = u64::from(intel.lbr.map_or(0, |lbr| lbr.logging));
    let own = |slot| {
        let counter = Counter::of(slot);
        let select = match counter {
            Counter::General(number) => Some((
                event_select(number, intel.has_v6_msrs()),
                intel.cpuid.optional_bits
                    | when(logging & bit(number) != 0, evtsel::EN_LBR_LOG)
                    | when(intel.can_hide_counters, evtsel::RDPMC_USER_DISABLE),
            )),
            Counter::Fixed(_) => None,
        };
        let has_config = intel.has_architectural_pebs();
        let is_reloaded = intel.auto_reload.reloaded.contains(slot);
        [(
            counter.count(intel.has_v6_msrs(), intel.wide_writes),
            intel.count_mask,
        )]
        .into_iter()
        .chain(select)
        .chain((has_config || is_reloaded).then(|| (counter.pebs_config(), 0)))
        .chain(is_reloaded.then(|| (counter.reloaded_by(), 0)))
    };
    let shared = [
        IA32_FIXED_CTR_CTRL,
        IA32_PERF_GLOBAL_STATUS,
        IA32_PERF_GLOBAL_CTRL,
    ]
    .map(|msr| (msr, 0));
    let faulty = shared
        .into_iter()
        .chain(intel.slots.flat_map(own))
        .find(|(msr, bits)| !registers.responds(msr, *bits));
    let reset = (!registers.try_write(&IA32_PERF_GLOBAL_STATUS_RESET, 0))
        .then_some(IA32_PERF_GLOBAL_STATUS_RESET);
    faulty
        .map(|(msr, _)| msr)
        .or(reset)
        .map(|msr| msr.address())
}
