// SPDX-License-Identifier: GPL-2.0

//! The order in which a unit's control registers are written.
//!
//! Before Zen 6 the enable and valid bits share a register, so disabling a unit can erase the
//! valid bit of a sample whose NMI is still on its way. The caller must claim such NMIs.

use super::{Cap, Caps, Config, Ibs, Unit};
use crate::msr::{set, Access, Msr};
use perf_base::bits::{bit, when, Field};

set! {
    /// The register that firmware uses to name the interrupt.
    Control: IbsControl
}

/// The extended LVT entry through which both units interrupt, unless firmware failed to say.
pub fn lvt_offset(registers: &impl Access<Control>) -> Option<u8> {
    let control = registers.try_read(&Msr::read_only(0xc001_103a))?;
    (control & bit(8) != 0).then_some(Field::new(3, 0).get(control) as u8)
}

/// Bits 19 to 4 of the period.
pub(super) const PERIOD_LOW: Field = Field::new(15, 0);
/// Bits 26 to 20 of the period, in place. The fetch unit's periods are too short to reach them.
pub(super) const PERIOD_HIGH: Field = Field::new(26, 20);
pub(super) const PERIOD_BITS: u64 = PERIOD_LOW.mask | PERIOD_HIGH.mask;

pub(super) fn decode_period(control: u64) -> u64 {
    (PERIOD_LOW.get(control) << 4) | control & PERIOD_HIGH.mask
}

/// In the second control register.
const DISABLE: u64 = bit(0);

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
    /// The bits of the second control register that both units have.
    pub(super) fn control2_bits(&self, caps: Caps) -> u64 {
        when(caps.has(Cap::Disable), DISABLE)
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
    fn with_period(&self, piece: u64) -> u64 {
        self.control | PERIOD_LOW.put(piece >> 4) | piece & PERIOD_HIGH.mask
    }

    /// Programs a halted unit. That clears any stale valid bit.
    pub fn load<U: Unit>(&self, registers: &impl Access<U>, ibs: &Ibs, piece: u64) {
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, DISABLE);
            registers.write(
                &U::LAYOUT.control,
                self.with_period(piece) | U::LAYOUT.enable,
            );
        } else {
            if self.control2 != 0 {
                registers.write(&U::LAYOUT.control2, self.control2);
            }
            registers.write(&U::LAYOUT.control, self.with_period(piece));
        }
    }

    /// Lets a loaded unit count.
    pub fn enable<U: Unit>(&self, registers: &impl Access<U>, ibs: &Ibs, piece: u64) {
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, self.control2);
        } else {
            registers.write(
                &U::LAYOUT.control,
                self.with_period(piece) | U::LAYOUT.enable,
            );
        }
    }

    /// Halts a unit and returns how far it had counted.
    pub fn halt<U: Unit>(&self, registers: &impl Access<U>, ibs: &Ibs, piece: u64) -> u64 {
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, DISABLE);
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
            piece
        } else {
            U::progress(ibs.caps, control).min(piece)
        }
    }

    /// Whether the unit holds a sample.
    #[inline]
    pub fn poll<U: Unit>(&self, registers: &impl Access<U>) -> Option<Pending> {
        let control = registers.read(&U::LAYOUT.control);
        (control & U::LAYOUT.valid != 0).then_some(Pending(control))
    }

    /// Lets go of the sample and counts `piece` next.
    #[inline]
    pub fn rearm<U: Unit>(
        &self,
        registers: &impl Access<U>,
        ibs: &Ibs,
        served: Pending,
        piece: u64,
    ) {
        let control = self.with_period(piece) | U::carried_over(ibs.caps, served.0);
        if ibs.caps.has(Cap::Disable) {
            registers.write(&U::LAYOUT.control2, DISABLE);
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
