// SPDX-License-Identifier: GPL-2.0

//! Translates perf's branch filters into what the hardware records and what software then keeps.

use crate::{cpuid::is_kernel_address, intel::regs::lbr_ctl::*};
use perf_base::{
    abi::{
        branch::{select, Type},
        Refusal,
    },
    bits::{bit, when, Field},
};

// What a filter can reject an entry for. These leave room for the flags below them.
pub(super) const fn kind(kind: Type) -> u64 {
    bit(kind as u32) << 32
}
pub(super) const ABORTS: u64 = bit(48);
pub(super) const KINDS: u64 = Field::new(48, 32).mask;
/// Of a transaction.
pub(super) const INSIDE: u64 = bit(49);
pub(super) const OUTSIDE: u64 = bit(50);
/// The hardware says only that it was a far branch.
pub(super) const NEEDS_OPCODE: u64 = bit(51);

/// For each of perf's filters, what the hardware must record and what we then keep.
pub(super) const FILTERS: [(u64, u64, u64); 9] = [
    (
        select::ANY,
        COND | NEAR_REL_JMP
            | NEAR_IND_JMP
            | NEAR_REL_CALL
            | NEAR_IND_CALL
            | NEAR_RET
            | OTHER_BRANCH,
        KINDS,
    ),
    (
        select::ANY_CALL,
        NEAR_REL_CALL | NEAR_IND_CALL | OTHER_BRANCH,
        kind(Type::Call)
            | kind(Type::IndirectCall)
            | kind(Type::Syscall)
            | kind(Type::Interrupt)
            | kind(Type::Unknown),
    ),
    (
        select::ANY_RETURN,
        NEAR_RET | OTHER_BRANCH,
        kind(Type::Return) | kind(Type::Sysret) | kind(Type::ExceptionReturn),
    ),
    (select::IND_CALL, NEAR_IND_CALL, kind(Type::IndirectCall)),
    (select::ABORT_TX, 0, ABORTS),
    (select::COND, COND, kind(Type::Conditional)),
    (select::IND_JUMP, NEAR_IND_JMP, kind(Type::IndirectJump)),
    (select::CALL, NEAR_REL_CALL, kind(Type::Call)),
    (
        select::CALL_STACK,
        CALL_STACK | NEAR_REL_CALL | NEAR_IND_CALL | NEAR_RET,
        kind(Type::Call) | kind(Type::IndirectCall) | kind(Type::Return),
    ),
];

/// The branches that one event wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filter {
    /// The value of `IA32_LBR_CTL`.
    pub(super) control: u64,
    /// What software drops of the branches that the hardware then records.
    pub(super) rejected: u64,
}

impl Filter {
    /// Translates `branch_sample_type`.
    pub fn new(wanted: u64) -> Result<Self, Refusal> {
        let has = |bits| wanted & bits != 0;
        let kinds =
            select::ANY | select::ANY_CALL | select::ANY_RETURN | select::IND_CALL | select::COND;
        let transactions = select::ABORT_TX | select::IN_TX | select::NO_TX;
        Refusal::Invalid.when(has(select::CALL_STACK) && has(kinds | transactions))?;
        let either = !has(select::IN_TX | select::NO_TX);
        let mut filter = Self {
            control: LBR_EN | when(has(select::USER), USR) | when(has(select::KERNEL), OS),
            rejected: KINDS
                | NEEDS_OPCODE
                | when(!either && !has(select::NO_TX), OUTSIDE)
                | when(!either && !has(select::IN_TX), INSIDE),
        };
        for (selector, record, keep) in FILTERS {
            filter.control |= when(has(selector), record);
            filter.rejected &= !when(has(selector), keep);
        }
        Ok(filter)
    }

    /// Whether a return takes its call off the LBR, which then holds the task's call stack.
    #[inline]
    pub fn is_call_stack(&self) -> bool {
        self.control & CALL_STACK != 0
    }

    pub(crate) fn control(&self) -> u64 {
        self.control
    }

    /// An event that may not see the kernel must not see where a return to user mode came from.
    #[inline]
    pub(super) fn allows_addresses(&self, from: u64, to: u64) -> bool {
        let level = if is_kernel_address(to) { OS } else { USR };
        self.control & level != 0 && (self.control & OS != 0 || !is_kernel_address(from))
    }
}
