// SPDX-License-Identifier: GPL-2.0

//! The order in which a unit's control registers are written.
//!
//! Before Zen 6 the enable and valid bits share a register, so disabling a unit can erase the
//! valid bit of a sample whose NMI is still on its way. The caller must claim such NMIs.

use super::{
    caps::{Cap, Caps, Ibs},
    config::Config,
    regs::{
        ctl::{MAX_CNT, MAX_CNT_EXT},
        ctl2, ibs_ctl, Control, IBS_CTL,
    },
    unit::Unit,
};
use crate::msr::{Access, Msr};
use perf_base::bits::when;

/// The extended LVT entry of the fetch and op units, unless firmware failed to say.
pub fn lvt_offset(registers: &impl Access<Control>) -> Option<u8> {
    let control = registers.try_read(&IBS_CTL)?;
    (control & ibs_ctl::LVT_OFFSET_VAL != 0).then_some(ibs_ctl::LVT_OFFSET.get(control) as u8)
}

pub(super) const PERIOD_BITS: u64 = MAX_CNT.mask | MAX_CNT_EXT.mask;

pub(super) fn decode_period(control: u64) -> u64 {
    (MAX_CNT.get(control) << 4) | control & MAX_CNT_EXT.mask
}

/// Where a unit keeps its controls.
pub struct Layout<U> {
    pub(super) control: Msr<U>,
    pub(super) enable: u64,
    pub(super) valid: u64,
    pub(super) needs_edge: fn(&Ibs) -> bool,
    pub(super) control2: Msr<U>,
    pub(super) exclude_user: u64,
    pub(super) exclude_kernel: u64,
}

impl<U> Layout<U> {
    /// The bits of the second control register that every unit has.
    pub(super) fn control2_bits(&self, caps: Caps) -> u64 {
        when(caps.has(Cap::Disable), ctl2::DIS)
            | when(
                caps.has(Cap::PrivilegeFilter),
                self.exclude_user | self.exclude_kernel,
            )
    }

    /// The control registers that have any of these bits, with them.
    pub(super) fn controls(self, bits: u64, bits2: u64) -> impl Iterator<Item = (Msr<U>, u64)> {
        [(self.control, bits), (self.control2, bits2)]
            .into_iter()
            .filter(|&(_, bits)| bits != 0)
    }
}

/// Finds a register of an idle unit that is not as CPUID promises.
pub fn faulty_register<U: Unit>(registers: &impl Access<U>, caps: Caps) -> Option<u32> {
    U::registers(caps)
        .find(|(msr, bits)| !registers.responds(msr, *bits))
        .map(|(msr, _)| msr.address())
}

/// Whether a halted unit claims to hold a sample, whatever we write.
#[cold]
pub fn is_stuck<U: Unit>(registers: &impl Access<U>) -> bool {
    // Halting may have raced with one last sample.
    registers.write(&U::LAYOUT.control, 0);
    registers.read(&U::LAYOUT.control) & U::LAYOUT.valid != 0
}

/// The control register of a unit that holds a sample.
pub struct Pending(pub(super) u64);

impl Config {
    #[inline]
    fn with_period(&self, hw_period: u64) -> u64 {
        self.control | MAX_CNT.put(hw_period >> 4) | hw_period & MAX_CNT_EXT.mask
    }

    /// Programs a halted unit. That clears any stale valid bit.
    pub fn load<U: Unit>(&self, registers: &impl Access<U>, ibs: &Ibs, hw_period: u64) {
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, ctl2::DIS);
            registers.write(
                &U::LAYOUT.control,
                self.with_period(hw_period) | U::LAYOUT.enable,
            );
        } else {
            if self.control2 != 0 {
                registers.write(&U::LAYOUT.control2, self.control2);
            }
            registers.write(&U::LAYOUT.control, self.with_period(hw_period));
        }
    }

    /// Lets a loaded unit count.
    pub fn enable<U: Unit>(&self, registers: &impl Access<U>, ibs: &Ibs, hw_period: u64) {
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, self.control2);
        } else {
            registers.write(
                &U::LAYOUT.control,
                self.with_period(hw_period) | U::LAYOUT.enable,
            );
        }
    }

    /// Halts a unit and returns how far it had counted.
    pub fn halt<U: Unit>(&self, registers: &impl Access<U>, ibs: &Ibs, hw_period: u64) -> u64 {
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, ctl2::DIS);
        }
        let control = registers.read(&U::LAYOUT.control);
        registers.write(&U::LAYOUT.control, 0);
        if !ibs.caps.has(Cap::Disable) && self.control2 != 0 {
            registers.write(&U::LAYOUT.control2, 0);
        }
        if control & U::LAYOUT.enable == 0 {
            // Before Zen 3 the fetch count is that of the last run until the unit is enabled.
            0
        } else if control & U::LAYOUT.valid != 0 {
            hw_period
        } else {
            U::progress(ibs.caps, control).min(hw_period)
        }
    }

    /// Whether the unit holds a sample.
    #[inline]
    pub fn poll<U: Unit>(&self, registers: &impl Access<U>) -> Option<Pending> {
        let control = registers.read(&U::LAYOUT.control);
        (control & U::LAYOUT.valid != 0).then_some(Pending(control))
    }

    /// Lets go of the sample and counts `hw_period` next.
    #[inline]
    pub fn rearm<U: Unit>(
        &self,
        registers: &impl Access<U>,
        ibs: &Ibs,
        served: Pending,
        hw_period: u64,
    ) {
        let control = self.with_period(hw_period) | U::carried_over(ibs.caps, served.0);
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, ctl2::DIS);
        }
        if (U::LAYOUT.needs_edge)(ibs) {
            registers.write(&U::LAYOUT.control, control);
        }
        registers.write(&U::LAYOUT.control, control | U::LAYOUT.enable);
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, self.control2);
        }
    }
}
