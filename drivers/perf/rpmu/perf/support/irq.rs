// SPDX-License-Identifier: GPL-2.0

//! Proof that interrupts are off.
//!
//! C header: `include/linux/irqflags.h`

use crate::arch;
use crate::ffi::bindings;
use core::marker::PhantomData;

/// Interrupts are off, so the code stays on this CPU. NMIs can still come.
#[derive(Clone, Copy)]
pub struct IrqsOff<'a>(PhantomData<(&'a (), *mut ())>);

impl IrqsOff<'_> {
    /// # Safety
    ///
    /// Interrupts stay off for the token's lifetime.
    #[inline]
    pub(crate) unsafe fn new() -> Self {
        Self(PhantomData)
    }

    /// Reads a byte of the current task's or the kernel's code, if it is mapped.
    pub fn read_code(self, address: u64) -> Option<u8> {
        arch::read_code(address)
    }
}

/// Runs `work` on whichever CPU this is, with interrupts off.
pub fn with_irqs_off<R>(work: impl FnOnce(IrqsOff<'_>) -> R) -> R {
    // SAFETY: The calls are balanced, and the token cannot escape `work`. They nest with the guards
    // of `kernel::interrupt`, so dropping one of those within `work` leaves interrupts off.
    unsafe {
        let flags = bindings::rpmu_local_interrupt_disable();
        let result = work(IrqsOff::new());
        bindings::rpmu_local_interrupt_enable(flags);
        result
    }
}
