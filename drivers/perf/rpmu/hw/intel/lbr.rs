// SPDX-License-Identifier: GPL-2.0

//! The architectural last branch record, and the counts that it logs.

mod report;

pub use super::order::Order;
pub(super) use report::Stored;
pub use report::{report, Entries};

use super::LbrCaps;
use crate::{
    cpu::is_kernel_address,
    msr::{set, Access, Flag, Msr},
};
use perf_base::{
    abi::{
        branch::{select, Type, DEPTH},
        Refusal,
    },
    bits::{bit, when, Field},
};

set! {
    /// The LBR's entries and controls.
    Lbr: Lbr
}

const FREEZE_ON_PMI: Flag<Lbr> = Flag::new(0x1d9, bit(11));
const CONTROL: Msr<Lbr> = Msr::new(0x14ce);
const DEPTH_REGISTER: Msr<Lbr> = Msr::new(0x14cf);
const FROM: u32 = 0x1500;
const TO: u32 = 0x1600;
const INFO: u32 = 0x1200;

// `CONTROL`.
const ENABLE: u64 = bit(0);
const KERNEL: u64 = bit(1);
const USER: u64 = bit(2);
const CALL_STACK: u64 = bit(3);
const CONDITIONAL: u64 = bit(16);
const JUMP: u64 = bit(17);
const INDIRECT_JUMP: u64 = bit(18);
const CALL: u64 = bit(19);
const INDIRECT_CALL: u64 = bit(20);
const RETURN: u64 = bit(21);
const FAR: u64 = bit(22);

/// The bits in each logged count.
pub const COUNT_WIDTH: u32 = 2;

// What a filter can reject an entry for. These leave room for the flags below them.
const fn kind(kind: Type) -> u64 {
    bit(kind as u32) << 32
}
const ABORTS: u64 = bit(48);
const KINDS: u64 = Field::new(48, 32).mask;
/// Of a transaction.
const INSIDE: u64 = bit(49);
const OUTSIDE: u64 = bit(50);
/// The hardware says only that it was a far branch.
const NEEDS_OPCODE: u64 = bit(51);

/// For each of perf's filters, what the hardware must record and what we then keep.
const FILTERS: [(u64, u64, u64); 9] = [
    (
        select::ANY,
        CONDITIONAL | JUMP | INDIRECT_JUMP | CALL | INDIRECT_CALL | RETURN | FAR,
        KINDS,
    ),
    (
        select::ANY_CALL,
        CALL | INDIRECT_CALL | FAR,
        kind(Type::Call)
            | kind(Type::IndirectCall)
            | kind(Type::Syscall)
            | kind(Type::Interrupt)
            | kind(Type::Unknown),
    ),
    (
        select::ANY_RETURN,
        RETURN | FAR,
        kind(Type::Return) | kind(Type::Sysret) | kind(Type::ExceptionReturn),
    ),
    (select::IND_CALL, INDIRECT_CALL, kind(Type::IndirectCall)),
    (select::ABORT_TX, 0, ABORTS),
    (select::COND, CONDITIONAL, kind(Type::Conditional)),
    (select::IND_JUMP, INDIRECT_JUMP, kind(Type::IndirectJump)),
    (select::CALL, CALL, kind(Type::Call)),
    (
        select::CALL_STACK,
        CALL_STACK | CALL | INDIRECT_CALL | RETURN,
        kind(Type::Call) | kind(Type::IndirectCall) | kind(Type::Return),
    ),
];

/// The branches that one event wants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Filter {
    control: u64,
    rejected: u64,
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
            control: ENABLE | when(has(select::USER), USER) | when(has(select::KERNEL), KERNEL),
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

    pub(super) fn control(&self) -> u64 {
        self.control
    }

    /// An event that may not see the kernel must not see where a return to user mode came from.
    #[inline]
    fn allows_addresses(&self, from: u64, to: u64) -> bool {
        let level = if is_kernel_address(to) { KERNEL } else { USER };
        self.control & level != 0 && (self.control & KERNEL != 0 || !is_kernel_address(from))
    }
}

pub(super) fn responds(registers: &impl Access<Lbr>, caps: &LbrCaps) -> bool {
    let controls = FILTERS.iter().fold(0, |all, (_, record, _)| all | record);
    // The depth is a public field, so it is not trusted to stay within the LBR's registers.
    let last = |base: u32| Msr::read_only(base | (caps.depth.wrapping_sub(1) % DEPTH as u32));
    registers.try_write(&DEPTH_REGISTER, caps.depth.into())
        && registers.responds(&CONTROL, controls & !when(!caps.call_stack, CALL_STACK))
        && [
            last(FROM),
            last(TO),
            last(INFO),
            Msr::read_only(FREEZE_ON_PMI.address()),
        ]
        .iter()
        .all(|msr| registers.responds(msr, 0))
}

/// Erases every entry.
pub fn wipe(registers: &impl Access<Lbr>, caps: &LbrCaps) {
    registers.write(&DEPTH_REGISTER, caps.depth.into());
}

/// Proof that the LBR is recording, with what it takes to leave the registers as we found them.
pub struct Recording {
    froze_before: bool,
}

impl Recording {
    /// Turns the LBR on. A counter's interrupt freezes it, unless a call stack would lose returns.
    pub fn start(registers: &impl Access<Lbr>, filter: &Filter) -> Self {
        let froze_before = registers.replace(&FREEZE_ON_PMI, !filter.is_call_stack());
        let recording = Self { froze_before };
        recording.renew(registers, filter);
        recording
    }

    /// Turns it on again, for the processor clears the enable bit at each debug exception.
    #[inline]
    pub fn renew(&self, registers: &impl Access<Lbr>, filter: &Filter) {
        registers.write(&CONTROL, filter.control);
    }

    /// Turns it off.
    pub fn stop(self, registers: &impl Access<Lbr>) {
        registers.write(&CONTROL, 0);
        registers.replace(&FREEZE_ON_PMI, self.froze_before);
    }
}

/// The entries of an LBR that is frozen or off.
#[inline(always)]
pub fn entries<'a>(registers: &'a impl Access<Lbr>, caps: &LbrCaps) -> impl Entries + 'a {
    let depth = (caps.depth as usize).min(DEPTH);
    move |index| {
        let read = |base: u32| registers.read(&Msr::new(base.wrapping_add(index as u32)));
        match (index < depth).then(|| read(FROM)) {
            None | Some(0) => [0; 3],
            Some(from) => [from, read(TO), read(INFO)],
        }
    }
}

/// The words that [`save`] needs. Zeros are an empty LBR.
pub const SAVED_WORDS: usize = 3 * DEPTH;

/// Copies the entries of an LBR that is frozen or off.
pub fn save(registers: &impl Access<Lbr>, caps: &LbrCaps, words: &mut [u64]) {
    let entries = entries(registers, caps);
    forget(words);
    for (index, place) in words.chunks_exact_mut(3).enumerate() {
        let entry @ [from, _, _] = entries.entry(index);
        place
            .iter_mut()
            .zip(entry)
            .for_each(|(word, value)| *word = value);
        if from == 0 {
            break;
        }
    }
}

/// The entries that [`save`] copied.
#[inline]
pub fn saved(words: &[u64]) -> impl Entries + '_ {
    Stored(words, |word: &u64| *word)
}

/// Replaces the entries of an LBR that is off, and uses the copy up.
pub fn restore(registers: &impl Access<Lbr>, caps: &LbrCaps, words: &mut [u64]) {
    wipe(registers, caps);
    let entries = (0..DEPTH)
        .map(|index| saved(words).entry(index))
        .take_while(|&[from, _, _]| from != 0);
    for (index, entry) in (0..caps.depth).zip(entries) {
        for (base, value) in [FROM, TO, INFO].into_iter().zip(entry) {
            registers.write(&Msr::new(base | index), value);
        }
    }
    forget(words);
}

/// Makes a copy that of an empty LBR. Its first and last entries decide that.
#[inline]
pub fn forget(words: &mut [u64]) {
    if let [first, .., last, _, _] = words {
        (*first, *last) = (0, 0);
    }
}
