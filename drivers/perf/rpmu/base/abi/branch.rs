// SPDX-License-Identifier: GPL-2.0

//! Branch stacks.

use crate::bits::{bit, when, Field};

/// Bits of `branch_sample_type`.
#[allow(missing_docs)]
pub mod select {
    pub const USER: u64 = 1 << 0;
    pub const KERNEL: u64 = 1 << 1;
    pub const HV: u64 = 1 << 2;
    pub const ANY: u64 = 1 << 3;
    pub const ANY_CALL: u64 = 1 << 4;
    pub const ANY_RETURN: u64 = 1 << 5;
    pub const IND_CALL: u64 = 1 << 6;
    pub const ABORT_TX: u64 = 1 << 7;
    pub const IN_TX: u64 = 1 << 8;
    pub const NO_TX: u64 = 1 << 9;
    pub const COND: u64 = 1 << 10;
    pub const CALL_STACK: u64 = 1 << 11;
    pub const IND_JUMP: u64 = 1 << 12;
    pub const CALL: u64 = 1 << 13;
    pub const COUNTERS: u64 = 1 << 19;
    /// The first bit that nobody has classified.
    pub const MAX: u64 = 1 << 20;
}

/// The generic kind of a branch: `PERF_BR_*`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Type {
    Unknown = 0,
    Conditional = 1,
    Jump = 2,
    IndirectJump = 3,
    Call = 4,
    IndirectCall = 5,
    Return = 6,
    Syscall = 7,
    Sysret = 8,
    ExceptionReturn = 11,
    Interrupt = 12,
}

/// What is known about one branch, beside its addresses.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Flags {
    pub kind: Type,
    pub mispredicted: bool,
    pub in_transaction: bool,
    pub abort: bool,
    pub cycles: u16,
}

/// `struct perf_branch_entry`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Entry {
    pub from: u64,
    pub to: u64,
    pub flags: u64,
}

impl Flags {
    /// Where [`Entry::flags`] has the cycles.
    pub const CYCLES: Field = Field::new(19, 4);

    /// For [`Entry::flags`]. The reserved bits are zero.
    #[inline]
    pub const fn encode(&self) -> u64 {
        (if self.mispredicted { bit(0) } else { bit(1) })
            | when(self.in_transaction, bit(2))
            | when(self.abort, bit(3))
            | Self::CYCLES.put(self.cycles as u64)
            | Field::new(23, 20).put(self.kind as u64)
    }
}

/// The most entries that a [`Stack`] holds.
pub const DEPTH: usize = 32;

/// `struct perf_branch_stack`, newest branch first, followed by a word of counts for each.
#[derive(Default)]
#[repr(C)]
#[allow(missing_docs)]
pub struct Stack {
    pub len: u64,
    pub hardware_index: u64,
    pub entries: [Entry; DEPTH],
    pub counts: [u64; DEPTH],
}
