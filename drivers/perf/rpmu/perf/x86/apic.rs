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
    pub fn unmask(irqs: IrqsOff<'_>, offset: u8) -> Result<Self> {
        /// An offset in a register has four bits.
        const MOST_ENTRIES: u32 = 16;
        const MODE_NMI: u8 = 4;

        let mut this = Self {
            offset,
            was_masked: false,
        };
        if !this.is_kernels() {
            // SAFETY: The register is in the APIC's page.
            let features = unsafe { bindings::rpmu_apic_read(bindings::APIC_EFEAT) };
            if u32::from(offset) >= ((features >> 16) & 0xff).min(MOST_ENTRIES) {
                return Err(EINVAL);
            }
        }
        // SAFETY: The offset is below 16, so the register is in the APIC's page.
        let before = unsafe { bindings::rpmu_apic_read(this.register()) };
        this.was_masked = before & bindings::APIC_LVT_MASKED != 0;
        if this.is_kernels() {
            // SAFETY: It refuses an entry that is in use, and needs only that we stay on this CPU.
            to_result(unsafe { bindings::setup_APIC_eilvt(offset, 0, MODE_NMI, 0) })?;
        } else if this.was_masked {
            this.write(irqs, bindings::APIC_DM_NMI);
        } else if before != bindings::APIC_DM_NMI {
            return Err(EBUSY);
        }
        Ok(this)
    }

    /// Whether the kernel keeps account of the entry. Zen 6 has more than it knows of.
    fn is_kernels(&self) -> bool {
        u32::from(self.offset) < bindings::APIC_EILVT_NR_MAX
    }

    fn register(&self) -> u32 {
        0x500 | (u32::from(self.offset) << 4)
    }

    fn write(&self, _: IrqsOff<'_>, entry: u32) {
        // SAFETY: `unmask` checked that the entry exists and that nobody was using it. The kernel
        // has an NMI handler, and we give the entry no other kind of interrupt.
        unsafe { bindings::rpmu_apic_write(self.register(), entry) };
    }

    /// Masks the entry again, unless someone else had unmasked it before us.
    pub fn restore(self, irqs: IrqsOff<'_>) {
        if self.was_masked && self.is_kernels() {
            // SAFETY: The kernel knows the offset, and with interrupts off we stay on this CPU.
            unsafe { bindings::setup_APIC_eilvt(self.offset, 0, 0, 1) };
        } else if self.was_masked {
            self.write(irqs, bindings::APIC_LVT_MASKED);
        }
    }
}
