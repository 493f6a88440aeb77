// SPDX-License-Identifier: GPL-2.0

//! Auto counter reload, by which one counter's overflow has another start its period again.
//!
//! An event's `acr_mask` has a bit for each member of its group whose overflow does that to it. The
//! built-in driver leaves a counter set up after its event has gone, and keeps a copy of the
//! register.

use super::{
    caps::{Intel, ReloadCaps},
    regs::{self, cfg_c, CoreMsrs, Counter},
};
use crate::{cpuid::Cpuid, msr::Access};
use perf_base::{
    abi::{Attr, Rate},
    bits::when,
    placement::{Slot, Slots, SLOTS},
};

/// The longest period that fits in the reload value.
pub(super) const LONGEST_PERIOD: u64 = 0x7fff_ffff;

impl Intel {
    /// The `acr_mask` of `attr`, or what is wrong with it. A core without the feature ignores it.
    pub fn auto_reload_mask(&self, attr: &Attr) -> Result<u64, &'static str> {
        match (when(self.cpuid.has_auto_reload, attr.config2), attr.rate) {
            (0, _) => Ok(0),
            _ if self.auto_reload.reloaded.0 == 0 => {
                Err("acr_mask needs version 6 of the PMU, on a core that was online as rpmu loaded")
            }
            _ if attr.precise_ip == 3 => Err("acr_mask rules out :ppp: use :pp"),
            (mask, Rate::Period(..=LONGEST_PERIOD)) => Ok(mask),
            _ => Err("acr_mask needs a fixed period, of at most 2147483647"),
        }
    }

    /// Sets what a halted counter is reloaded with. Under architectural PEBS, the configuration of a
    /// precise event has that already.
    pub fn set_auto_reload_period(
        &self,
        registers: &impl Access<CoreMsrs>,
        slot: Slot,
        period: u64,
        is_precise: bool,
    ) {
        if !self.has_architectural_pebs() || !is_precise {
            let value = period.wrapping_neg() & cfg_c::RELOAD;
            registers.write(&Counter::of(slot).pebs_config(), value);
        }
    }
}

/// What reloads each of one CPU's counters, now and before our events came.
#[derive(Default)]
pub struct AutoReload {
    /// The counters that can be reloaded.
    counters: Slots,
    found: [u64; SLOTS],
    causes: [Slots; SLOTS],
}

impl AutoReload {
    /// Finds out which of `cpu`'s counters have the feature. Its registers may have been reset.
    pub fn detect(&mut self, cpu: &impl Cpuid) {
        self.counters = ReloadCaps::read(cpu).reloaded;
        // No set of counters equals this, so the next link is written.
        for causes in self.causes.iter_mut().filter(|causes| causes.0 != 0) {
            *causes = Slots(u32::MAX);
        }
    }

    /// Switches it off for a counter that is about to get an event.
    #[inline]
    pub fn suspend(&mut self, registers: &impl Access<CoreMsrs>, slot: Slot) {
        let index = slot.index();
        let state = self.found.get_mut(index).zip(self.causes.get_mut(index));
        if let Some((found, causes)) = state.filter(|_| self.counters.contains(slot)) {
            let register = Counter::of(slot).reloaded_by();
            (*found, *causes) = (registers.try_read(&register).unwrap_or(0), Slots(0));
            if *found != 0 {
                registers.write(&register, 0);
            }
        }
    }

    /// Has an overflow of any of `causes` reload the counter in `slot`.
    pub fn link(&mut self, registers: &impl Access<CoreMsrs>, slot: Slot, causes: Slots) {
        let linked = self.causes.get_mut(slot.index());
        if let Some(linked) = linked.filter(|linked| **linked != causes) {
            *linked = causes;
            registers.write(&Counter::of(slot).reloaded_by(), regs::global_bits(causes));
        }
    }

    /// Undoes [`AutoReload::suspend`] and [`AutoReload::link`].
    #[inline]
    pub fn restore(&self, registers: &impl Access<CoreMsrs>, slot: Slot) {
        match (self.found.get(slot.index()), self.causes.get(slot.index())) {
            (Some(0), Some(Slots(0))) | (None, _) => {}
            (Some(&found), _) => registers.write(&Counter::of(slot).reloaded_by(), found),
        }
    }
}
