// SPDX-License-Identifier: GPL-2.0

//! The register values that make a CPU's precise events store their records.

use super::precise::Precise;
use crate::{
    intel::{
        caps::{Format, Intel},
        regs::{self, cfg_c, pebs_data_cfg, CoreMsrs, Counter},
    },
    msr::Access,
};
use perf_base::{
    bits::when,
    placement::{Slot, Slots},
};

/// What a CPU's precise events need of its buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BufferConfig {
    /// The value of `IA32_PEBS_ENABLE`.
    pub counters: u64,
    /// The value of `MSR_PEBS_DATA_CFG`.
    pub groups: u64,
    /// Whether each record must raise an interrupt.
    pub urgent: bool,
}

impl BufferConfig {
    /// Adds an event, with its current period.
    pub fn add(&mut self, intel: &Intel, slot: Slot, event: &Precise, period: u64) {
        let has = |group| event.groups & group != 0;
        let last_entry = intel.lbr.map(|lbr| u64::from(lbr.depth.wrapping_sub(1)));
        let branches = last_entry.map_or(0, |last| {
            pebs_data_cfg::LBRS | pebs_data_cfg::LBR_ENTRIES.put(last)
        });
        self.counters |= regs::global_bits(Slots::only(slot));
        self.groups |= when(has(cfg_c::AUX), pebs_data_cfg::MEMINFO)
            | when(has(cfg_c::GPR), pebs_data_cfg::GPRS)
            | when(has(cfg_c::XMM), pebs_data_cfg::XMMS)
            | when(has(cfg_c::LBR), branches);
        self.urgent |= !event.batches || event.reload(period) == 0;
    }

    /// Has records show the counters in `slots`.
    pub fn add_snapshots(&mut self, slots: Slots) {
        self.groups |=
            pebs_data_cfg::COUNTERS | pebs_data_cfg::INCLUDED_COUNTERS.put(slots.0.into());
    }
}

/// For adaptive PEBS: the place of a counter's reload value in the debug store, and that value.
pub fn stored_reload(intel: &Intel, slot: Slot, reload: u64) -> Option<(usize, u64)> {
    let Format::Adaptive { first_fixed, .. } = intel.pebs?.format else {
        return None;
    };
    let place = match Counter::of(slot) {
        Counter::General(number) => number,
        Counter::Fixed(number) => number.wrapping_add(first_fixed),
    };
    Some((place as usize, reload.wrapping_neg() & intel.count_mask))
}

/// A counter's configuration for architectural PEBS and auto counter reload, which we must hand back
/// as we found it.
#[derive(Clone, Copy, Default)]
pub struct SavedConfig(u64);

impl SavedConfig {
    /// Stops the counter from storing records, as its last user may have left it doing.
    pub fn take(registers: &impl Access<CoreMsrs>, slot: Slot) -> Self {
        let register = Counter::of(slot).pebs_config();
        let found = registers.read(&register);
        if found != 0 {
            registers.write(&register, 0);
        }
        Self(found)
    }

    /// Undoes [`SavedConfig::take`], and whatever else `was_written`.
    pub fn restore(self, registers: &impl Access<CoreMsrs>, slot: Slot, was_written: bool) {
        if was_written || self.0 != 0 {
            registers.write(&Counter::of(slot).pebs_config(), self.0);
        }
    }
}

/// For architectural PEBS: has a halted counter store `event`'s records.
pub fn configure(registers: &impl Access<CoreMsrs>, slot: Slot, event: &Precise, reload: u64) {
    let value = cfg_c::PEBS_EN | event.groups | reload.wrapping_neg() & cfg_c::RELOAD;
    registers.write(&Counter::of(slot).pebs_config(), value);
}

/// For architectural PEBS: lets records show a counter that stores none itself.
pub fn allow_in_records(registers: &impl Access<CoreMsrs>, slot: Slot) {
    registers.write(&Counter::of(slot).pebs_config(), cfg_c::ALLOW_IN_RECORD);
}
