// SPDX-License-Identifier: GPL-2.0

//! The CPUs that support a feature, such as one of a hybrid processor's PMUs.
//!
//! C header: `include/linux/cpumask.h`

use super::irq::IrqsOff;
use crate::ffi::bindings;
use kernel::{cpu::nr_cpu_ids, cpumask::CpumaskVar, prelude::*};

pub(crate) struct SupportedCpus {
    /// Every CPU that has ever been seen to have it. The NMI watchdog opens its event on a CPU
    /// that is coming up before our hotplug callback runs there.
    known: CpumaskVar,
    /// Those of them that are between our hotplug callbacks.
    online: CpumaskVar,
}

fn replace_this_cpu(mask: &CpumaskVar, _: IrqsOff<'_>, is_set: bool) -> bool {
    // SAFETY: The mask is valid, the change is atomic, and we cannot migrate.
    unsafe { bindings::rpmu_cpumask_replace_this_cpu(mask.as_raw(), is_set) }
}

impl SupportedCpus {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            known: CpumaskVar::new_zero(GFP_KERNEL)?,
            online: CpumaskVar::new_zero(GFP_KERNEL)?,
        })
    }

    /// Notes that this CPU has the PMU.
    pub(crate) fn add(&self, irqs: IrqsOff<'_>) {
        replace_this_cpu(&self.known, irqs, true);
    }

    /// Notes whether this CPU is online, and returns whether it was.
    pub(crate) fn set_online(&self, irqs: IrqsOff<'_>, is_online: bool) -> bool {
        replace_this_cpu(&self.online, irqs, is_online)
    }

    /// Whether `cpu` is known to have the PMU, even if it is offline.
    #[inline]
    pub(crate) fn has_pmu(&self, cpu: c_int) -> bool {
        let is_in_range = (cpu as u32) < nr_cpu_ids();
        // SAFETY: The mask is valid, and the number is in range.
        is_in_range && unsafe { bindings::rpmu_cpumask_test_cpu(cpu, self.known.as_raw()) }
    }

    /// Lists those that are online.
    ///
    /// # Safety
    ///
    /// `page` is the buffer that sysfs passed to a `show` function.
    pub(crate) unsafe fn show(&self, page: *mut c_char) -> isize {
        // SAFETY: `page` is a sysfs buffer, and the mask is valid.
        unsafe { bindings::rpmu_sysfs_emit_cpus(page, self.online.as_raw()) }
    }
}
