// SPDX-License-Identifier: GPL-2.0

//! Starts, stops, reads and writes the LBR's registers.

use super::{
    filter::{Filter, FILTERS},
    report::{Entries, Stored},
};
use crate::{
    intel::{
        caps::LbrCaps,
        regs::{
            lbr_ctl::CALL_STACK, Lbr, FREEZE_LBRS_ON_PMI, IA32_DEBUGCTL, IA32_LBR_0_FROM_IP,
            IA32_LBR_0_INFO, IA32_LBR_0_TO_IP, IA32_LBR_CTL, IA32_LBR_DEPTH,
        },
    },
    msr::{Access, Msr},
};
use perf_base::{abi::branch::DEPTH, bits::when};

/// Whether the registers are as `caps` promises.
pub(crate) fn responds(registers: &impl Access<Lbr>, caps: &LbrCaps) -> bool {
    let controls = FILTERS.iter().fold(0, |all, (_, record, _)| all | record);
    // The depth is a public field, so it is not trusted to stay within the LBR's registers.
    let last =
        |base: u32| Msr::read_only(base | (caps.depth.wrapping_sub(1) as usize % DEPTH) as u32);
    registers.try_write(&IA32_LBR_DEPTH, caps.depth.into())
        && registers.responds(
            &IA32_LBR_CTL,
            controls & !when(!caps.call_stack, CALL_STACK),
        )
        && [
            last(IA32_LBR_0_FROM_IP),
            last(IA32_LBR_0_TO_IP),
            last(IA32_LBR_0_INFO),
            IA32_DEBUGCTL,
        ]
        .iter()
        .all(|msr| registers.responds(msr, 0))
}

/// Erases every entry.
pub fn wipe(registers: &impl Access<Lbr>, caps: &LbrCaps) {
    registers.write(&IA32_LBR_DEPTH, caps.depth.into());
}

/// Proof that the LBR is recording, with what it takes to leave the registers as we found them.
pub struct Recording {
    froze_before: bool,
}

impl Recording {
    /// Turns the LBR on. A counter's interrupt freezes it, unless a call stack would lose returns.
    pub fn start(registers: &impl Access<Lbr>, filter: &Filter) -> Self {
        let froze_before = registers.replace(&FREEZE_LBRS_ON_PMI, !filter.is_call_stack());
        let recording = Self { froze_before };
        recording.renew(registers, filter);
        recording
    }

    /// Turns it on again, for the processor clears the enable bit at each debug exception.
    #[inline]
    pub fn renew(&self, registers: &impl Access<Lbr>, filter: &Filter) {
        registers.write(&IA32_LBR_CTL, filter.control);
    }

    /// Turns it off.
    pub fn stop(self, registers: &impl Access<Lbr>) {
        registers.write(&IA32_LBR_CTL, 0);
        registers.replace(&FREEZE_LBRS_ON_PMI, self.froze_before);
    }
}

/// Runs `work` with the LBR off, and then has it record for `filter` again.
#[inline(always)]
pub fn hold<R>(registers: &impl Access<Lbr>, filter: &Filter, work: impl FnOnce() -> R) -> R {
    registers.write(&IA32_LBR_CTL, 0);
    let result = work();
    registers.write(&IA32_LBR_CTL, filter.control);
    result
}

/// The entries of an LBR that is frozen or off.
#[inline(always)]
pub fn entries<'a>(registers: &'a impl Access<Lbr>, caps: &LbrCaps) -> impl Entries + 'a {
    let depth = (caps.depth as usize).min(DEPTH);
    move |index| {
        let read = |base: u32| registers.read(&Msr::new(base.wrapping_add(index as u32)));
        match (index < depth).then(|| read(IA32_LBR_0_FROM_IP)) {
            None | Some(0) => [0; 3],
            Some(from) => [from, read(IA32_LBR_0_TO_IP), read(IA32_LBR_0_INFO)],
        }
    }
}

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
        for (base, value) in [IA32_LBR_0_FROM_IP, IA32_LBR_0_TO_IP, IA32_LBR_0_INFO]
            .into_iter()
            .zip(entry)
        {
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
