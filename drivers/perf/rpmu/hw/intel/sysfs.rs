// SPDX-License-Identifier: GPL-2.0

//! The terms and events that the PMU shows in sysfs.

use super::{caps::Intel, models::events::GENERIC, regs::evtsel};
use core::ffi::CStr;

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
            (c"inv", "23"),
            (c"cmask", "24-31"),
        ]
        .into_iter()
        .chain(has(evtsel::EQ).then_some((c"eq", "36")))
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

    /// The names and bits of the terms in `config1`.
    pub fn extra_terms(&self) -> &'static [(&'static CStr, &'static str)] {
        self.core.extra_terms
    }
}
