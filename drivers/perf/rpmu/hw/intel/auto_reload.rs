// SPDX-License-Identifier: GPL-2.0

//! Auto counter reload, by which one counter's overflow reloads another. We only keep it off.
//!
//! The built-in driver leaves it set up after its event has gone, and keeps a copy of the register.

use super::{
    caps::Enumeration,
    regs::{self, CoreMsrs, Counter},
};
use crate::{cpuid::Cpuid, msr::Access};
use perf_base::placement::{Slot, Slots, SLOTS};

/// The settings that one CPU's counters had before our events came.
#[derive(Default)]
pub struct AutoReload {
    /// The counters that can be reloaded.
    counters: Slots,
    found: [u64; SLOTS],
}

impl AutoReload {
    /// Reads from subleaf 2 of leaf 0x23 which of `cpu`'s counters have the feature.
    pub fn detect(&mut self, cpu: &impl Cpuid) {
        let enumeration = Enumeration::read(cpu);
        // The registers have version 6 addresses only.
        if enumeration.has_auto_reload && enumeration.version >= 6 {
            let leaf = cpu.leaf(0x23, 2);
            self.counters = regs::slots(leaf.eax, leaf.ebx);
        }
    }

    /// Switches it off for a counter that is about to get an event.
    #[inline]
    pub fn suspend(&mut self, registers: &impl Access<CoreMsrs>, slot: Slot) {
        let found = self.found.get_mut(slot.index());
        if let Some(found) = found.filter(|_| self.counters.contains(slot)) {
            let register = Counter::of(slot).reloaded_by();
            *found = registers.try_read(&register).unwrap_or(0);
            if *found != 0 {
                registers.write(&register, 0);
            }
        }
    }

    /// Undoes [`AutoReload::suspend`].
    #[inline]
    pub fn restore(&self, registers: &impl Access<CoreMsrs>, slot: Slot) {
        if let Some(&found @ 1..) = self.found.get(slot.index()) {
            registers.write(&Counter::of(slot).reloaded_by(), found);
        }
    }
}
