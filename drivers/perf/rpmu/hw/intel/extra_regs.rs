// SPDX-License-Identifier: GPL-2.0

//! Events that take a parameter in a second register: offcore responses, latency thresholds and
//! front-end conditions. Events on one CPU share such a register if their values agree.

use super::{
    caps::Intel,
    models::microarch::{ExtraReg, ExtraRegs},
    regs::CoreMsrs,
};
use crate::msr::{Access, Msr};
use perf_base::abi::Refusal;

/// An event's need for an extra register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extra {
    candidates: ExtraRegs,
    primary: &'static ExtraReg,
    /// The other register of a pair, which the same event uses under another code. It is `None` if
    /// there is none, or it cannot take the value.
    alternate: Option<&'static ExtraReg>,
    value: u64,
}

/// Which register serves an event while it is on a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Choice {
    /// Whether it is not the one that the event's code names.
    pub spare: bool,
}

/// Whether each set of extra registers answers, as a bitmap. A hypervisor may lack them.
pub(super) fn responding(registers: &impl Access<CoreMsrs>, extra_regs: &[ExtraRegs]) -> u32 {
    let responds = |candidates: &ExtraRegs| {
        candidates.iter().all(|register| {
            registers
                .try_read(&Msr::read_only(register.address))
                .is_some()
        })
    };
    extra_regs.iter().rev().fold(0, |all, candidates| {
        (all << 1) | u32::from(responds(candidates))
    })
}

impl Extra {
    /// Returns `None` if `code` needs no extra register.
    pub(super) fn new(intel: &Intel, code: u16, value: u64) -> Result<Option<Self>, Refusal> {
        for (number, &candidates) in (0..).zip(intel.core.extra_regs) {
            if let Some(primary) = candidates.iter().find(|register| register.code == code) {
                Refusal::Invalid.when(value & !primary.bits != 0)?;
                Refusal::NoRegister
                    .when(intel.responding_extra_regs.wrapping_shr(number) & 1 == 0)?;
                let alternate = candidates
                    .iter()
                    .find(|other| other.address != primary.address && value & !other.bits == 0);
                return Ok(Some(Self {
                    candidates,
                    primary,
                    alternate,
                    value,
                }));
            }
        }
        Ok(None)
    }

    fn register(&self, choice: Choice) -> &'static ExtraReg {
        self.alternate
            .filter(|_| choice.spare)
            .unwrap_or(self.primary)
    }

    /// Whether [`Extra::choose`] will succeed beside `others`, whatever they have chosen.
    pub(super) fn fits_beside(&self, others: impl Iterator<Item = Self>) -> bool {
        let mut rival = None;
        others
            .filter(|other| other.candidates == self.candidates && other.value != self.value)
            .all(|other| {
                self.alternate.is_some()
                    && other.alternate.is_some()
                    && *rival.get_or_insert(other.value) == other.value
            })
    }

    /// Takes the register that already has our value, or else one that is free.
    pub(super) fn choose(&self, others: impl Iterator<Item = (Self, Choice)>) -> Choice {
        let mut choice = Choice::default();
        for (other, theirs) in others.filter(|(other, _)| other.candidates == self.candidates) {
            let has_ours = other.register(theirs).address == self.primary.address;
            choice.spare = has_ours != (other.value == self.value);
        }
        choice
    }

    /// Programs the register, and returns the code that obeys it.
    pub(super) fn load(&self, registers: &impl Access<CoreMsrs>, choice: Choice) -> u16 {
        let register = self.register(choice);
        registers.write(&Msr::new(register.address), self.value);
        register.code
    }
}
