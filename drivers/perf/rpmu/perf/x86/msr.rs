// SPDX-License-Identifier: GPL-2.0

//! The instructions that read and write registers, in line.
//!
//! C header: `arch/x86/include/asm/msr.h`

use crate::ffi::bindings;
use core::arch::asm;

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
    // SAFETY: By this function's contract, the effect of the write is safe. The exception table
    // recovers from a fault.
    unsafe {
        recoverable!("wrmsr", EX_TYPE_WRMSR, in("ecx") address, in("rax") value, in("rdx") value >> 32)
    };
}

#[inline(always)]
pub(crate) fn rdpmc(index: u32) -> u64 {
    let (low, high): (u64, u64);
    // SAFETY: Reading a counter touches no memory. If it does not exist, the kernel warns and the
    // result is zero.
    unsafe {
        recoverable!("rdpmc", EX_TYPE_RDMSR, in("ecx") index, out("rax") low, out("rdx") high)
    };
    (high << 32) | low
}
