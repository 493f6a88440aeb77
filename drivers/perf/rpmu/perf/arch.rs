// SPDX-License-Identifier: GPL-2.0

//! What the generic wrapper needs to know about the architecture, here x86-64.
//!
//! C headers: `arch/x86/include/asm/percpu.h` and `arch/x86/include/asm/ptrace.h`.

use crate::ffi::bindings;
use core::{
    arch::{asm, x86_64::__cpuid_count},
    sync::atomic::Ordering::Relaxed,
};
use kernel::prelude::*;
use perf_base::abi::{branch::DEPTH, Registers};

/// The alignment of a task's `perf_ctx_data`. The built-in driver uses `xsaves` on it.
pub(crate) const TASK_DATA_ALIGNMENT: usize = 64;

/// The bits of `sample_regs_intr` that ask for vector registers. The core looks for those through a
/// pointer that follows the `pt_regs` which it is given.
pub(crate) const VECTOR_REGISTERS: u64 = u64::MAX << 32;

/// The bytes at the start of a task's `perf_ctx_data` that a built-in driver may write to.
///
/// A task has one such object for all PMUs, from the cache of whichever asked first. The built-in
/// Intel driver saves the LBR in it without checking whose it is. That takes a cache line of its
/// own fields and an XSAVE area, which grows with the LBR's size in CPUID.
pub(crate) fn task_data_of_builtin_drivers() -> usize {
    const USUAL_LBR: usize =
        size_of::<bindings::arch_lbr_state>() + DEPTH * size_of::<bindings::lbr_entry>();

    #[allow(unused_unsafe)]
    // SAFETY: Every x86-64 processor has CPUID.
    let cpuid = |leaf, subleaf| unsafe { __cpuid_count(leaf, subleaf) }.eax as usize;
    let lbr = if cpuid(0, 0) >= 0xd {
        cpuid(0xd, bindings::XFEATURE_LBR)
    } else {
        0
    };
    let area = lbr
        .max(USUAL_LBR)
        .saturating_add(size_of::<bindings::xregs_state>());
    area.saturating_add(2 * TASK_DATA_ALIGNMENT - 1) & !(TASK_DATA_ALIGNMENT - 1)
}

/// The kernel's `this_cpu_ptr()`. The result is another CPU's copy if the task then migrates.
#[inline(always)]
pub(crate) fn this_cpu_ptr<T>(base: *mut T) -> *mut T {
    let mut address = base as usize;
    // SAFETY: The instruction only reads `this_cpu_off`, which exists in every CPU's GS segment.
    unsafe {
        asm!("add %gs:{offset}(%rip), {address}", offset = sym bindings::this_cpu_off, address = inout(reg) address, options(att_syntax, nostack, readonly));
    }
    address as *mut T
}

/// Whether `address` is in the kernel's half of the address space.
#[inline]
pub(crate) fn is_kernel_address(address: u64) -> bool {
    address >> 63 != 0
}

/// Whether `address` is part of the kernel's own image, and not of a module.
pub(crate) fn is_in_kernel_image(address: usize) -> bool {
    // SAFETY: Both helpers only return a constant.
    unsafe { bindings::rpmu_start_kernel_map()..bindings::rpmu_modules_vaddr() }.contains(&address)
}

/// Whether `regs` are those of user code.
#[inline]
pub(crate) fn user_mode(regs: &bindings::pt_regs) -> bool {
    // SAFETY: Every view of this union is an integer, for which any bits are valid.
    unsafe { regs.__bindgen_anon_1.cs & 3 != 0 }
}

/// Whether `regs` are those of user code whose addresses need no segment's base.
#[inline]
pub(crate) fn is_flat_user_mode(regs: &bindings::pt_regs) -> bool {
    // SAFETY: Every view of this union is an integer, for which any bits are valid.
    unsafe { regs.__bindgen_anon_1.cs == bindings::__USER_CS as u16 }
}

/// The address of the instruction that `regs` are at.
#[inline]
pub(crate) fn instruction_pointer(regs: &bindings::pt_regs) -> u64 {
    regs.ip as u64
}

/// Makes `regs` describe the instruction at `ip`. The core takes a record's privilege level and its
/// `PERF_RECORD_MISC_EXACT_IP` flag from them.
///
/// `registers` are RFLAGS, RIP, and then the general registers in the order of their encoding.
#[inline(always)]
pub(crate) fn set_ip(
    regs: &mut bindings::pt_regs,
    ip: u64,
    exact: bool,
    registers: Option<&Registers>,
) {
    const EXACT: usize = bindings::PERF_EFLAGS_EXACT as usize;

    if let Some([flags, _, general @ ..]) = registers {
        let mut values = general.iter().map(|value| value.load(Relaxed) as usize);
        let mut next = || values.next().unwrap_or(0);
        regs.flags = flags.load(Relaxed) as usize;
        (regs.ax, regs.cx, regs.dx, regs.bx) = (next(), next(), next(), next());
        (regs.sp, regs.bp, regs.si, regs.di) = (next(), next(), next(), next());
        (regs.r8, regs.r9, regs.r10, regs.r11) = (next(), next(), next(), next());
        (regs.r12, regs.r13, regs.r14, regs.r15) = (next(), next(), next(), next());
    }
    let segment = if is_kernel_address(ip) {
        bindings::__KERNEL_CS
    } else {
        bindings::__USER_CS
    };
    regs.ip = ip as usize;
    regs.__bindgen_anon_1.cs = segment as u16;
    regs.flags = regs.flags & !EXACT | if exact { EXACT } else { 0 };
}

/// Reads a byte of the current task's or the kernel's code, if it is mapped. Safe in an NMI.
#[inline]
pub(crate) fn read_code(address: u64) -> Option<u8> {
    let mut byte = 0u8;
    let (to, from) = ((&raw mut byte).cast(), address as *const c_void);
    let copied = if is_kernel_address(address) {
        // SAFETY: Both helpers only return a constant.
        let code = unsafe { bindings::rpmu_start_kernel_map()..bindings::rpmu_modules_end() };
        if !code.contains(&(address as c_ulong)) {
            return None;
        }
        // SAFETY: `to` has room for the byte, and the copy survives a fault. Only the kernel's
        // image and modules are mapped in this range, so the read cannot reach a device.
        unsafe { bindings::copy_from_kernel_nofault(to, from, 1) == 0 }
    } else {
        // SAFETY: `to` has room for the byte. The copy checks the address, and survives a fault.
        unsafe { bindings::copy_from_user_nmi(to, from, 1) == 0 }
    };
    copied.then_some(byte)
}
