// SPDX-License-Identifier: GPL-2.0

//! Register access, which takes a claim.

use crate::{allocator::Reservation, bindings, IrqsOff};
use core::{arch::asm, marker::PhantomData};
use hw::msr::{Access, Flag, Msr, Pmc, Set};
use kernel::prelude::*;

/// One instruction, in line. If it faults, the kernel warns and goes on.
macro_rules! recoverable {
    ($instruction:literal, $recovery:ident, $($operands:tt)+) => {
        asm!(
            concat!("2: ", $instruction),
            "3:",
            ".pushsection __ex_table, \"aM\", @progbits, {size}",
            ".balign 4",
            ".long 2b - ., 3b - ., {recovery}",
            ".popsection",
            size = const size_of::<bindings::exception_table_entry>(),
            recovery = const bindings::$recovery,
            $($operands)+,
            options(att_syntax, nostack, preserves_flags),
        )
    };
}

#[inline(always)]
pub(crate) fn rdmsr(address: u32) -> u64 {
    let (low, high): (u64, u64);
    // SAFETY: Reading a register touches no memory, and a fault is recovered from.
    unsafe {
        recoverable!("rdmsr", EX_TYPE_RDMSR, in("ecx") address, out("rax") low, out("rdx") high)
    };
    (high << 32) | low
}

/// # Safety
///
/// What the value makes the processor do must be safe.
#[inline(always)]
pub(crate) unsafe fn wrmsr(address: u32, value: u64) {
    // SAFETY: The caller's promise. A fault is recovered from.
    unsafe {
        recoverable!("wrmsr", EX_TYPE_WRMSR, in("ecx") address, in("rax") value, in("rdx") value >> 32)
    };
}

/// A register of a [`Reservation`], for a driver whose registers `hw` does not describe.
#[derive(Clone, Copy)]
pub struct Register<'a>(u32, PhantomData<&'a Reservation>);

impl Register<'_> {
    pub(crate) fn new(address: u32) -> Self {
        Self(address, PhantomData)
    }

    /// This CPU's value. A register that does not exist warns, and reads as zero.
    #[inline]
    pub fn read(self, _: IrqsOff<'_>) -> u64 {
        rdmsr(self.0)
    }

    /// Writes it on this CPU.
    ///
    /// # Safety
    ///
    /// Some registers direct memory accesses or the flow of control. What `value` makes the
    /// processor do must be safe.
    #[inline]
    pub unsafe fn write(self, _: IrqsOff<'_>, value: u64) {
        // SAFETY: The caller's promise.
        unsafe { wrmsr(self.0, value) }
    }
}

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

impl<'a, S> Registers<'a, S> {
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
        // SAFETY: As in `write`.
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
        let (low, high): (u64, u64);
        // SAFETY: It has no effect. Unlike the kernel's, a missing counter warns and reads zero.
        unsafe {
            recoverable!("rdpmc", EX_TYPE_RDMSR, in("ecx") counter.index(), out("rax") low, out("rdx") high)
        };
        (high << 32) | low
    }
}
