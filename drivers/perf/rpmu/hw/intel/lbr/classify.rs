// SPDX-License-Identifier: GPL-2.0

//! Tells apart the branches that the LBR lumps together as "other".

use crate::cpuid::is_kernel_address;
use perf_base::abi::branch::Type;

/// The longest instruction.
const MAX_LEN: u64 = 15;

fn is_prefix(byte: u8) -> bool {
    matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3)
}

/// Classifies a far branch by the instruction at `from`, which `code` reads a byte at a time.
///
/// Software interrupts have no generic type, and are [`Type::Unknown`].
#[inline(always)]
pub(super) fn classify(from: u64, to: u64, code: &impl Fn(u64) -> Option<u8>) -> Option<Type> {
    let byte = |index: u64| code(from.wrapping_add(index));
    let (mut start, mut has_repeat_prefix) = (0, false);
    while let Some(prefix) = byte(start).filter(|&byte| start < MAX_LEN && is_prefix(byte)) {
        has_repeat_prefix |= matches!(prefix, 0xf2 | 0xf3);
        start = start.wrapping_add(1);
    }
    let opcode = |index: u64| byte(start.wrapping_add(index));
    let explicit = match (opcode(0)?, opcode(1)) {
        (0x0f, Some(0x05 | 0x34)) => return Some(Type::Syscall),
        (0xcc..=0xce, _) => return Some(Type::Unknown),
        (0x0f, Some(0x07 | 0x35)) => Some(Type::Sysret),
        // FRED's ERETS and ERETU are CLAC with a repeat prefix.
        (0x0f, Some(0x01)) if has_repeat_prefix && opcode(2) == Some(0xca) => {
            Some(Type::ExceptionReturn)
        }
        (0xcf, _) => Some(Type::ExceptionReturn),
        (0xca | 0xcb, _) => Some(Type::Return),
        (0xff, Some(modrm)) if (modrm >> 3) & 7 == 3 => Some(Type::IndirectCall),
        (0xff, Some(modrm)) if (modrm >> 3) & 7 == 5 => Some(Type::IndirectJump),
        _ => None,
    };
    // Anything else was merely the next instruction when an interrupt or a fault came.
    let enters_kernel = is_kernel_address(to) && !is_kernel_address(from);
    explicit
        .filter(|_| !enters_kernel)
        .or(is_kernel_address(to).then_some(Type::Interrupt))
}
