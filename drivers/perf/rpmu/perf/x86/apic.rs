// SPDX-License-Identifier: GPL-2.0

//! The local APIC's entries for PMU interrupts.
//!
//! C header: `arch/x86/include/asm/apic.h`

use crate::ffi::bindings;
use crate::support::irq::IrqsOff;
use kernel::{error::to_result, prelude::*};

/// Makes the core counters raise an NMI. Intel's APIC masks the entry each time that they do.
#[inline]
pub fn unmask_counter_nmi(_: IrqsOff<'_>) {
    // SAFETY: The entry exists on every x86-64 APIC, and the kernel has an NMI handler.
    unsafe { bindings::rpmu_apic_write(bindings::APIC_LVTPC, bindings::APIC_DM_NMI) };
}

/// Unmasks that entry if an NMI has masked it. Returns whether it is for NMIs at all, which it is
/// not while KVM has lent the counters to a guest.
pub(crate) fn rearm_counter_nmi(irqs: IrqsOff<'_>) -> bool {
    // SAFETY: The entry exists on every x86-64 APIC.
    let entry = unsafe { bindings::rpmu_apic_read(bindings::APIC_LVTPC) };
    let is_ours = entry & bindings::APIC_DM_FIXED_MASK == bindings::APIC_DM_NMI;
    if is_ours && entry & bindings::APIC_LVT_MASKED != 0 {
        unmask_counter_nmi(irqs);
    }
    is_ours
}

/// One of AMD's extended entries, which this CPU has set up to raise an NMI.
#[must_use]
pub struct ExtendedNmi {
    offset: u8,
    was_masked: bool,
}

impl ExtendedNmi {
    /// Unmasks the entry. Fails if it does not exist or serves another purpose.
    pub fn unmask(_: IrqsOff<'_>, offset: u8) -> Result<Self> {
        const FIRST: u32 = 0x500;
        const MODE_NMI: u8 = 4;

        if u32::from(offset) >= bindings::APIC_EILVT_NR_MAX {
            return Err(EINVAL);
        }
        // SAFETY: The register is in the APIC's page, and `setup_APIC_eilvt` refuses an entry
        // that is in use. Both need only that we stay on this CPU.
        let before = unsafe {
            let before = bindings::rpmu_apic_read(FIRST | (u32::from(offset) << 4));
            to_result(bindings::setup_APIC_eilvt(offset, 0, MODE_NMI, 0))?;
            before
        };
        Ok(Self {
            offset,
            was_masked: before & bindings::APIC_LVT_MASKED != 0,
        })
    }

    /// Masks the entry again, unless someone else had unmasked it before us.
    pub fn restore(self, _: IrqsOff<'_>) {
        if self.was_masked {
            // SAFETY: `unmask` checked the offset, and with interrupts off we stay on this CPU.
            unsafe { bindings::setup_APIC_eilvt(self.offset, 0, 0, 1) };
        }
    }
}
