// SPDX-License-Identifier: GPL-2.0

//! Safe access to the registers that `hw` describes, for as long as they are claimed.

use super::{
    reservation::Reservation,
    table::{spans_of, Legacy},
};
use crate::ffi::bindings;
use crate::support::irq::IrqsOff;
use crate::x86::msr::{rdmsr, rdpmc, wrmsr};
use core::marker::PhantomData;
use hw::msr::{Access, Flag, Msr, Pmc, Set};
use kernel::prelude::*;

/// Ownership of the registers in `S`, on every CPU, until this is dropped.
pub struct Claim<S> {
    _reservation: Reservation,
    set: PhantomData<fn() -> S>,
}

impl<S: Set> Claim<S> {
    /// Claims all of them or none. May sleep.
    pub fn new(owner: &CStr) -> Result<Self> {
        Self::with(owner, Legacy::Included)
    }

    /// For a caller that takes the kernel's older reservations of the general counters another way.
    pub(crate) fn without_legacy_reservations(owner: &CStr) -> Result<Self> {
        Self::with(owner, Legacy::Excluded)
    }

    fn with(owner: &CStr, legacy: Legacy) -> Result<Self> {
        let spans = spans_of(S::GROUPS.iter().map(|group| group.name().as_bytes()))?;
        Ok(Self {
            _reservation: Reservation::claim(owner, spans, legacy)?,
            set: PhantomData,
        })
    }

    /// This CPU's registers.
    #[inline]
    pub fn on<'a>(&'a self, irqs: IrqsOff<'a>) -> Registers<'a, S> {
        Registers(irqs, PhantomData)
    }
}

/// The registers in `S` on this CPU. It holds no data: it proves that they are claimed, and that
/// interrupts are off.
pub struct Registers<'a, S>(IrqsOff<'a>, PhantomData<&'a Claim<S>>);

impl<'a, S> Registers<'a, S> {
    /// For code of this crate that acts for whoever has the claim.
    #[inline]
    pub(crate) fn unclaimed(irqs: IrqsOff<'a>) -> Self {
        Self(irqs, PhantomData)
    }

    #[inline]
    pub(crate) fn irqs_off(&self) -> IrqsOff<'a> {
        self.0
    }
}

impl<S: Set> Access<S> for Registers<'_, S> {
    #[inline]
    fn read(&self, msr: &Msr<S>) -> u64 {
        rdmsr(msr.address())
    }

    #[inline]
    fn write(&self, msr: &Msr<S>, value: u64) {
        if msr.is_writable() {
            // SAFETY: Any value is harmless in a register that `hw` offers as writable.
            unsafe { wrmsr(msr.address(), value) }
        }
    }

    fn try_read(&self, msr: &Msr<S>) -> Option<u64> {
        let mut value = 0;
        // SAFETY: Reading a PMU register has no effect; `value` is valid for writing.
        (unsafe { bindings::rpmu_rdmsr_safe(msr.address(), &mut value) } == 0).then_some(value)
    }

    fn try_write(&self, msr: &Msr<S>, value: u64) -> bool {
        // SAFETY: The register is writable, and any value is harmless in one that `hw` offers as
        // writable.
        msr.is_writable() && unsafe { bindings::rpmu_wrmsr_safe(msr.address(), value) == 0 }
    }

    fn replace(&self, flag: &Flag<S>, on: bool) -> bool {
        let before = rdmsr(flag.address());
        let was_on = before & flag.mask() != 0;
        if was_on != on {
            // SAFETY: Only the flag changes, and `hw` offers only harmless ones.
            unsafe { wrmsr(flag.address(), before ^ flag.mask()) };
        }
        was_on
    }

    #[inline]
    fn count(&self, counter: &Pmc<S>) -> u64 {
        rdpmc(counter.index())
    }
}
