// SPDX-License-Identifier: GPL-2.0

//! Keeps QEMU from running a breakpoint that the guest has removed.
//!
//! Linux patches live code by way of `int3`. QEMU drops the translations of a page just before it
//! stores to it, so another vCPU can translate the old byte in between and keep that for good. The
//! guest then dies with "Oops: int3".

use super::{sys, Guest};
use std::ffi::c_uint;

const INT3: u8 = 0xcc;

/// A translated block of the kernel's that ends with `int3`.
struct Breakpoint {
    block: u64,
    address: u64,
    translate_afresh: fn(),
}

/// If the last instruction of `block` is a breakpoint, has the block check on entry that it is
/// still there.
///
/// # Safety
///
/// The caller is the callback that translates `block`, and has registered nothing on it yet.
pub unsafe fn guard(block: sys::Handle, translate_afresh: fn()) {
    let mut opcode = 0;
    // SAFETY: The block is valid and not empty, and `opcode` has room for the one byte.
    let (start, address) = unsafe {
        let last = sys::qemu_plugin_tb_get_insn(block, sys::qemu_plugin_tb_n_insns(block) - 1);
        sys::qemu_plugin_insn_data(last, &mut opcode, 1);
        (
            sys::qemu_plugin_tb_vaddr(block),
            sys::qemu_plugin_insn_vaddr(last),
        )
    };
    // Only the kernel's code runs at just one address, so only there can it be read back.
    if opcode != INT3 || start >> 63 == 0 {
        return;
    }
    let breakpoint = Box::into_raw(Box::new(Breakpoint {
        block: start,
        address,
        translate_afresh,
    }));
    // SAFETY: The block is valid, and the hook gets the `Breakpoint` that it expects.
    unsafe {
        sys::qemu_plugin_register_vcpu_tb_exec_cb(
            block,
            on_entry,
            sys::RW_REGS_PC,
            breakpoint.cast(),
        );
    }
}

unsafe extern "C" fn on_entry(_: c_uint, data: sys::Data) {
    // SAFETY: `guard` passed a leaked `Breakpoint`.
    let breakpoint = unsafe { &*data.cast::<Breakpoint>() };
    // SAFETY: This is a vCPU's callback.
    let word = unsafe { Guest::with(|guest| guest.peek(breakpoint.address & !7)) };
    if word.is_some_and(|[word]| word.to_le_bytes()[breakpoint.address as usize % 8] != INT3) {
        // Storing the byte again would drop just this block, but could undo the guest's next patch.
        (breakpoint.translate_afresh)();
        // SAFETY: This callback may set the PC. That leaves by `longjmp`, and no destructor is
        // pending in this frame.
        unsafe { sys::qemu_plugin_set_pc(breakpoint.block) }
    }
}
