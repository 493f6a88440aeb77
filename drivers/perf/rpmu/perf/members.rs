// SPDX-License-Identifier: GPL-2.0

//! The online CPUs that have a PMU.

use crate::{bindings, IrqsOff};
use kernel::{cpu::nr_cpu_ids, cpumask::CpumaskVar, prelude::*};

pub(crate) struct Members(CpumaskVar);

impl Members {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(CpumaskVar::new_zero(GFP_KERNEL)?))
    }

    /// Adds or removes this CPU, and returns whether it was a member.
    pub(crate) fn replace(&self, _: IrqsOff<'_>, is_member: bool) -> bool {
        // SAFETY: The mask is valid, the change is atomic, and we cannot migrate.
        unsafe { bindings::rpmu_cpumask_replace_this_cpu(self.0.as_raw(), is_member) }
    }

    #[inline]
    pub(crate) fn contains(&self, cpu: c_int) -> bool {
        let is_in_range = (cpu as u32) < nr_cpu_ids();
        // SAFETY: The mask is valid, and the number is in range.
        is_in_range && unsafe { bindings::rpmu_cpumask_test_cpu(cpu, self.0.as_raw()) }
    }

    /// # Safety
    ///
    /// `page` is the buffer that sysfs passed to a `show` function.
    pub(crate) unsafe fn show(&self, page: *mut c_char) -> isize {
        // SAFETY: The caller's promise.
        unsafe { bindings::rpmu_sysfs_emit_cpus(page, self.0.as_raw()) }
    }
}
