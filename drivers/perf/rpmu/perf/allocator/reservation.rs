// SPDX-License-Identifier: GPL-2.0

//! Ownership of any registers, for modules in Rust.

use super::table::{claim, name, release, spans_of, Legacy};
use crate::support::irq::IrqsOff;
use crate::x86::msr::{rdmsr, wrmsr};
use core::{
    marker::PhantomData,
    sync::atomic::{AtomicU32, Ordering},
};
use hw::ownership::{Owner, Span};
use kernel::prelude::*;

/// Registers that have one owner until this is dropped.
///
/// # Examples
///
/// Reads `IA32_PERF_CAPABILITIES`, unless another module owns it:
///
/// ```
/// use perf::{allocator::Reservation, with_irqs_off};
///
/// fn read_capabilities() -> Result<u64> {
///     let reservation = Reservation::of_groups(c"my_module", ["capabilities"])?;
///     let register = reservation.register(0x345).ok_or(ENOENT)?;
///     Ok(with_irqs_off(|irqs| register.read(irqs)))
/// }
/// ```
pub struct Reservation {
    owner: Owner,
    spans: KVec<Span>,
    legacy: Legacy,
}

impl Reservation {
    /// Claims all of `spans` or nothing. A register that is taken gives `EBUSY`, and one that is
    /// in no group gives `ENOENT`.
    pub fn new(owner: &CStr, spans: KVec<Span>) -> Result<Self> {
        Self::claim(owner, spans, Legacy::Included)
    }

    pub(super) fn claim(owner: &CStr, spans: KVec<Span>, legacy: Legacy) -> Result<Self> {
        static KEYS: AtomicU32 = AtomicU32::new(0);

        // Odd, for owners in C have only a name, and the key zero.
        let key = KEYS.fetch_add(2, Ordering::Relaxed) | 1;
        let owner = Owner {
            name: name(owner.to_bytes())?,
            key,
        };
        claim(owner, &spans, legacy)?;
        Ok(Self {
            owner,
            spans,
            legacy,
        })
    }

    /// Claims whole groups, by name. It is `ENOENT` if none of them exists.
    pub fn of_groups<'a>(owner: &CStr, groups: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        Self::new(owner, spans_of(groups.into_iter().map(str::as_bytes))?)
    }

    /// Access to one of the registers, or `None` if it is not among them.
    pub fn register(&self, address: u32) -> Option<Register<'_>> {
        let is_ours = self
            .spans
            .iter()
            .any(|span| span.registers().contains(&address));
        is_ours.then_some(Register(address, PhantomData))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // Nobody else has our key, so this fails only if the allocator is already gone.
        let _ = release(self.owner, &self.spans, self.legacy);
    }
}

/// A register of a [`Reservation`], for a driver whose registers `hw` does not describe.
#[derive(Clone, Copy)]
pub struct Register<'a>(u32, PhantomData<&'a Reservation>);

impl Register<'_> {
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
        // SAFETY: By this function's contract, what `value` makes the processor do is safe.
        unsafe { wrmsr(self.0, value) }
    }
}
