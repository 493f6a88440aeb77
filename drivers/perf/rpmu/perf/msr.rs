// SPDX-License-Identifier: GPL-2.0

//! Register access, which takes a claim.

use crate::{allocator::Reservation, bindings, IrqsOff};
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
        let groups = S::GROUPS.iter().map(|group| group.name());
        Ok(Self {
            _reservation: Reservation::of_groups(owner, groups)?,
            set: PhantomData,
        })
    }

    /// This CPU's registers.
    #[inline]
    pub fn on<'a>(&'a self, irqs: IrqsOff<'a>) -> Registers<'a, S> {
        Registers(irqs, PhantomData)
    }
}

/// The registers in `S` on this CPU. It is only evidence, and has no size.
pub struct Registers<'a, S>(IrqsOff<'a>, PhantomData<&'a Claim<S>>);

// A register that does not exist faults, and the kernel recovers from that in every shim here.
impl<S: Set> Access<S> for Registers<'_, S> {
    #[inline]
    fn read(&self, msr: &Msr<S>) -> u64 {
        // SAFETY: Reading a PMU register has no effect.
        unsafe { bindings::rpmu_rdmsr(msr.address()) }
    }

    #[inline]
    fn write(&self, msr: &Msr<S>, value: u64) {
        // SAFETY: Any value is harmless in a register that `hw` offers as an `Msr`.
        unsafe { bindings::rpmu_wrmsr(msr.address(), value) }
    }

    fn try_read(&self, msr: &Msr<S>) -> Option<u64> {
        let mut value = 0;
        // SAFETY: As in `read`; `value` is valid for writing.
        (unsafe { bindings::rpmu_rdmsr_safe(msr.address(), &mut value) } == 0).then_some(value)
    }

    fn try_write(&self, msr: &Msr<S>, value: u64) -> bool {
        // SAFETY: As in `write`.
        unsafe { bindings::rpmu_wrmsr_safe(msr.address(), value) == 0 }
    }

    fn replace(&self, flag: &Flag<S>, on: bool) -> bool {
        // SAFETY: As in `read`.
        let before = unsafe { bindings::rpmu_rdmsr(flag.address()) };
        let was_on = before & flag.mask() != 0;
        if was_on != on {
            // SAFETY: Only the flag changes, and `hw` offers only harmless ones.
            unsafe { bindings::rpmu_wrmsr(flag.address(), before ^ flag.mask()) };
        }
        was_on
    }

    #[inline]
    fn count(&self, counter: &Pmc<S>) -> u64 {
        // SAFETY: As in `read`.
        unsafe { bindings::rpmu_rdpmc(counter.index()) }
    }
}
