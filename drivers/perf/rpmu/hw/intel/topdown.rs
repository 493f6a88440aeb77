// SPDX-License-Identifier: GPL-2.0

//! The topdown metrics, which divide the pipeline slots in fixed counter 3 by what became of them.
//!
//! `PERF_METRICS` has a byte for each metric, which is its share of that counter out of 255. So the
//! two registers are read, saved and cleared together. The rules for their events are those of
//! `tools/perf/Documentation/topdown.txt` and of Linux's built-in driver.

use super::{
    caps::Intel,
    regs::{evtsel, CoreMsrs, Counter, FIRST_METRIC_SLOT, PERF_METRICS},
};
use crate::msr::Access;
use perf_base::{
    abi::{Attr, Kind, Refusal},
    placement::{Slot, Slots},
};

/// Fixed counter 3.
pub const SLOTS_COUNTER: Slot = Slot::new(19);
/// The metrics take no counter, so each has a place of its own, in the order of their bytes.
pub const METRICS: Slots = Slots(0xff << FIRST_METRIC_SLOT);

pub(super) const SLOTS_CODE: u16 = 0x0400;
/// The names and codes of the events.
pub(super) const EVENTS: [(&core::ffi::CStr, u16); 9] = [
    (c"slots", SLOTS_CODE),
    (c"topdown-retiring", 0x8000),
    (c"topdown-bad-spec", 0x8100),
    (c"topdown-fe-bound", 0x8200),
    (c"topdown-be-bound", 0x8300),
    (c"topdown-heavy-ops", 0x8400),
    (c"topdown-br-mispredict", 0x8500),
    (c"topdown-fetch-lat", 0x8600),
    (c"topdown-mem-bound", 0x8700),
];
/// The `metrics_clear` term, in `config1`.
const METRICS_CLEAR: u64 = 1;

/// An event's part in a topdown group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It counts the slots, from zero, and can lead metrics.
    Leader {
        /// Whether `rdpmc` of the metrics clears both registers.
        rdpmc_clears: bool,
    },
    /// It is the metric that has this place.
    Metric(Slot),
}

impl Role {
    /// Returns `None` for an ordinary event, which `slots` is too if it samples.
    pub(super) fn of(intel: &Intel, attr: &Attr) -> Result<Option<Self>, Refusal> {
        let code = attr.config as u16;
        let is_metric = code & 0xf8ff == 0x8000;
        if attr.kind != Kind::Raw || !is_metric && code != SLOTS_CODE {
            return Ok(None);
        }
        if !intel.has_metrics() {
            // To a core that never has the register, these are codes like any other.
            let is_hidden = is_metric && intel.core.fixed_counter(SLOTS_CODE).is_some();
            return Refusal::Invalid.when(is_hidden).map(|()| None);
        }
        let terms = if is_metric { 0 } else { METRICS_CLEAR };
        Refusal::Invalid.when(attr.config1 & !terms != 0 || attr.config2 != 0)?;
        Refusal::Invalid.when(attr.config & evtsel::CONDITIONS != 0)?;
        Refusal::Invalid.when(is_metric && attr.is_sampling())?;
        Ok(if is_metric {
            let byte = u32::from(code >> 8) & 7;
            Some(Self::Metric(Slot::new(FIRST_METRIC_SLOT | byte)))
        } else {
            let rdpmc_clears = attr.config1 != 0 && intel.can_clear_metrics();
            (!attr.is_sampling()).then_some(Self::Leader { rdpmc_clears })
        })
    }
}

/// The values of both registers at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    /// Fixed counter 3.
    pub slots: u64,
    /// `PERF_METRICS`.
    pub metrics: u64,
}

impl Reading {
    /// Reads the registers, which must not be counting. Unlike `rdpmc`, this never clears them.
    pub fn take(registers: &impl Access<CoreMsrs>) -> Self {
        Self {
            slots: registers.count(&Counter::of(SLOTS_COUNTER).pmc()),
            metrics: registers.read(&PERF_METRICS),
        }
    }

    /// Writes the registers, which must not be counting.
    pub fn restore(self, registers: &impl Access<CoreMsrs>, intel: &Intel) {
        // The metrics are relative to the counter, so that goes first.
        let counter = Counter::of(SLOTS_COUNTER).count(intel.has_v6_msrs(), intel.wide_writes);
        registers.write(&counter, self.slots & intel.count_mask);
        registers.write(&PERF_METRICS, self.metrics);
    }

    /// The same reading, of a counter that has passed its top and begun again.
    pub fn after_overflow(self, intel: &Intel) -> Self {
        Self {
            slots: self.slots.wrapping_add(intel.count_mask).wrapping_add(1),
            ..self
        }
    }

    /// The slots that belong to the event in `place`, which is a metric's or the counter.
    fn share(self, place: Slot) -> u64 {
        let byte = place.index().checked_sub(FIRST_METRIC_SLOT as usize);
        match byte.and_then(|byte| self.metrics.to_le_bytes().get(byte).copied()) {
            Some(share) => self.slots.wrapping_mul(share.into()) / 255,
            None => self.slots,
        }
    }

    /// What the event in `place` has counted since `earlier`. A share has only eight bits, so it
    /// can seem to have shrunk; that counts as nothing.
    pub fn since(self, earlier: Self, place: Slot) -> u64 {
        self.share(place).saturating_sub(earlier.share(place))
    }
}
