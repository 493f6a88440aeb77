// SPDX-License-Identifier: GPL-2.0

//! Makes a sample of one PEBS record.

use super::state::{CorePmu, Sampling};
use hw::intel::{pebs::record::Record, Intel};
use perf::{abi::branch::Stack, Clock, Due, Sample};

/// What the caller has made of the record already.
pub(super) struct Extras<'a> {
    /// Its branch stack, and whether that has logged counts.
    pub(super) branches: Option<(&'a mut Stack, bool)>,
    /// Whether the count of each member of the group has been brought up to it.
    pub(super) has_counts: bool,
}

impl Sampling {
    /// Returns `due` while another sample is wanted. `clock` is from when the draining began.
    #[inline(always)]
    pub(super) fn emit<'a>(
        &self,
        due: Due<'a, CorePmu>,
        intel: &Intel,
        (record, clock): (&Record<'_>, &Clock),
        extras: Extras<'_>,
        is_last: bool,
    ) -> Option<Due<'a, CorePmu>> {
        let Some(report) = self.config.report(intel, record) else {
            // The event must not see this record.
            return Some(due);
        };
        let mut sample = Sample::new()
            .at(report.ip, report.exact, report.registers)
            .time(Some(clock.at(record.tsc)))
            .memory(report.memory)
            .vectors(record.vectors())
            .counts_are_current(extras.has_counts)
            .transaction(self.config.transaction(record));
        if let Some((stack, with_counts)) = extras.branches {
            sample = sample.branches(stack, with_counts);
        }
        due.emit_one(sample, is_last)
    }
}
