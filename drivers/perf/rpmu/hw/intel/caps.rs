// SPDX-License-Identifier: GPL-2.0

//! What one kind of core's PMU can do. `probe.rs` finds it out.

use super::{
    models::{microarch::Microarch, processors::Model},
    regs::perf_capabilities,
    topdown::SLOTS_COUNTER,
};
use crate::cpuid::Cpuid;
use core::ffi::CStr;
use perf_base::{bits::bit, period::Limits, placement::Slots};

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

/// How PEBS records are laid out, and asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// In the debug store, with one choice of groups for all counters.
    Adaptive {
        /// Where the fixed counters come among the reload values.
        first_fixed: u32,
        /// Whether a record says how long its instruction took to retire.
        has_retire_latency: bool,
    },
    /// In physical memory, with a choice of groups for each counter.
    Architectural,
}

/// What PEBS a core has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PebsCaps {
    /// Its kind.
    pub format: Format,
    /// The counters that can store records.
    pub(super) counters: Slots,
    /// Those of them that CPUID allows for `:ppp`.
    pub(super) distributed: Slots,
    /// Whether a record can have the XMM registers.
    pub(super) has_vectors: bool,
    /// Whether it can have the values of counters.
    pub(super) has_snapshots: bool,
}

/// The counters that have auto counter reload.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct ReloadCaps {
    /// Those that can be reloaded.
    pub(super) reloaded: Slots,
    /// Those whose overflow can reload them.
    pub(super) causes: Slots,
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
    /// Whether `IA32_PERF_CAPABILITIES` exists.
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
    pub pebs: Option<PebsCaps>,
}

/// The result of probing one kind of core.
#[derive(Clone, Copy)]
pub struct Intel {
    pub(super) model: &'static Model,
    pub(super) core: &'static Microarch,
    /// The name of its PMU.
    pub pmu: &'static CStr,
    pub(super) cpuid: Enumeration,
    /// The counters that we may use.
    pub(super) slots: Slots,
    /// The bits that a counter has.
    pub(super) count_mask: u64,
    /// Whether general counters take writes of more than 32 bits.
    pub(super) wide_writes: bool,
    /// The bits of `IA32_PERF_CAPABILITIES` that concern the topdown metrics, if those respond.
    pub(super) metrics: u64,
    /// Which of the microarchitecture's sets of extra registers exist, as a bitmap.
    pub(super) responding_extra_regs: u32,
    pub(super) auto_reload: ReloadCaps,
    /// Whether a counter can be hidden from `rdpmc` in user mode.
    pub can_hide_counters: bool,
    /// The LBR, if it works.
    pub lbr: Option<LbrCaps>,
    /// PEBS, if it is of a kind that we know.
    pub pebs: Option<PebsCaps>,
}

impl Intel {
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

    /// The highest `precise_ip`.
    pub fn max_precise(&self) -> u8 {
        self.pebs
            .map_or(0, |pebs| if pebs.distributed.0 == 0 { 2 } else { 3 })
    }

    /// Whether it has the topdown metrics, and we may use the counter that goes with them.
    #[inline]
    pub fn has_metrics(&self) -> bool {
        self.metrics != 0 && self.slots.contains(SLOTS_COUNTER)
    }

    /// Whether `rdpmc` of the metrics can be made to clear them.
    pub fn can_clear_metrics(&self) -> bool {
        self.has_metrics() && self.metrics & perf_capabilities::RDPMC_METRICS_CLEAR != 0
    }

    /// Whether the APIC entry is to be unmasked only after the counters are running again.
    #[inline]
    pub fn unmasks_late(&self) -> bool {
        self.core.unmasks_late
    }

    /// Whether PEBS is set up for each counter, in a register of that counter's own.
    #[inline]
    pub fn has_architectural_pebs(&self) -> bool {
        self.pebs
            .is_some_and(|pebs| pebs.format == Format::Architectural)
    }

    /// Reduces a difference of counts to their width. Returns `None` if it is negative.
    #[inline]
    pub fn forward_distance(&self, difference: u64) -> Option<u64> {
        Some(difference & self.count_mask).filter(|&events| events <= self.count_mask >> 1)
    }

    #[inline]
    pub(super) fn has_v6_msrs(&self) -> bool {
        self.cpuid.version >= 6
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
