// SPDX-License-Identifier: GPL-2.0

//! Finds the code by which the guest's kernel enters and leaves its exception handlers.

use crate::qemu::{Guest, Register::Rip};
use std::sync::OnceLock;

/// The interrupt descriptor table, which Linux maps at a fixed address.
const IDT: u64 = 0xffff_fe00_0000_0000;
pub const DEBUG_VECTOR: u64 = 1;
pub const NMI_VECTOR: u64 = 2;
pub const BREAKPOINT_VECTOR: u64 = 3;

pub fn handler_of(guest: &mut Guest, vector: u64) -> Option<u64> {
    let [low, high] = guest.peek(IDT + 16 * vector)?;
    Some(low & 0xffff | (low >> 48 << 16) | (high << 32))
}

/// A plugin cannot change the privilege level, but the kernel's entry code has this instruction
/// soon after the handlers of exceptions.
pub fn find_iretq(guest: &mut Guest) -> u64 {
    const IRETQ: u16 = 0xcf48;
    static FOUND: OnceLock<u64> = OnceLock::new();

    *FOUND.get_or_init(|| {
        let handler = guest.get(Rip);
        let is_iretq =
            |&address: &u64| guest.peek(address).expect("code").map(|word| word as u16) == [IRETQ];
        (handler..).find(is_iretq).expect("an iretq")
    })
}
