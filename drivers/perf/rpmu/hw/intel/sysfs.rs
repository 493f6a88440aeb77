// SPDX-License-Identifier: GPL-2.0

//! The terms and events that the PMU shows in sysfs.

use super::{caps::Intel, models::events::GENERIC, regs::evtsel, topdown};
use core::ffi::CStr;

/// The events of transactional memory, as Linux's built-in driver names them.
const TSX_EVENTS: [(&CStr, u16, &str); 8] = [
    (c"tx-start", 0x01c9, ""),
    (c"tx-commit", 0x02c9, ""),
    (c"tx-abort", 0x04c9, ""),
    (c"tx-conflict", 0x0154, ""),
    (c"tx-capacity-write", 0x0254, ""),
    (c"tx-capacity-read", 0x8054, ""),
    (c"cycles-t", 0x003c, ",in_tx=1"),
    (c"cycles-ct", 0x003c, ",in_tx=1,in_tx_cp=1"),
];

impl Intel {
    /// The names and bits of the terms in `config`.
    pub fn terms(&self) -> impl Iterator<Item = (&'static CStr, &'static str)> {
        let has = |bits| self.cpuid.optional_bits & bits != 0;
        let umask = if has(evtsel::UMASK2) {
            "8-15,40-47"
        } else {
            "8-15"
        };
        [
            (c"event", "0-7"),
            (c"umask", umask),
            (c"edge", "18"),
            // As under the built-in driver, it can be set and does nothing.
            (c"pc", "19"),
            (c"inv", "23"),
            (c"cmask", "24-31"),
        ]
        .into_iter()
        .chain(has(evtsel::EQ).then_some((c"eq", "36")))
        .chain(self.cpuid.has_rtm.then_some((c"in_tx", "32")))
        .chain(self.cpuid.has_rtm.then_some((c"in_tx_cp", "33")))
    }

    /// The events that have a name in sysfs, each with its code and any further terms.
    pub fn events(&self) -> impl Iterator<Item = (&'static CStr, u16, &'static str)> + '_ {
        let precision = &self.core.precision;
        let [loads, stores] = precision.timed;
        let generic = GENERIC
            .iter()
            .filter(|event| event.is_present(self.cpuid.absent_events));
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
        let topdown = if self.has_metrics() {
            &topdown::EVENTS
        } else {
            self.core.topdown
        };
        generic
            .map(|event| (event.name, event.code, ""))
            .chain(topdown.iter().map(|&(name, code)| (name, code, "")))
            .chain(memory)
            .chain(TSX_EVENTS.into_iter().filter(|_| self.cpuid.has_rtm))
    }

    /// The name and bit of the term in `config1` of `slots`, if there is one.
    pub fn metrics_term(&self) -> Option<(&'static CStr, &'static str)> {
        self.can_clear_metrics().then_some((c"metrics_clear", "0"))
    }

    /// The name and bits of the term in `config2`, if there is one.
    pub fn auto_reload_term(&self) -> Option<(&'static CStr, &'static str)> {
        self.cpuid.has_auto_reload.then_some((c"acr_mask", "0-63"))
    }

    /// The names and bits of the other terms in `config1`.
    pub fn extra_terms(&self) -> &'static [(&'static CStr, &'static str)] {
        self.core.extra_terms
    }
}
