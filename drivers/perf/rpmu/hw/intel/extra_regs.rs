// SPDX-License-Identifier: GPL-2.0

//! Events that take a parameter in a second register: offcore and off-module responses, latency
//! thresholds and front-end conditions. Events on one CPU share such a register if their values
//! agree.

use super::{
    caps::Intel,
    models::microarch::{ExtraReg, ExtraRegs},
    regs::{CoreMsrs, MSR_OFFCORE_RSP_0, MSR_OMR_0},
};
use crate::msr::{Access, Msr};
use perf_base::{abi::Refusal, placement::Slot};

/// The most registers that can serve one event.
const MOST_REGISTERS: usize = 4;

/// An event's need for an extra register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extra {
    candidates: ExtraRegs,
    /// The place among those of the one that the event's code names.
    primary: u8,
    /// Whether each of the others is another register, and can take the value under another code.
    can_move: bool,
    /// Whether its counter decides its register, so that it competes for nothing else.
    follows_counter: bool,
    value: u64,
}

/// Which register serves an event while it is on a CPU. Zero is the one that its code names; the
/// places of the two in their set differ in these bits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Detour(pub u8);

/// A [`Detour`] within a pair of registers.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Choice {
    pub spare: bool,
}

impl From<Choice> for Detour {
    fn from(choice: Choice) -> Self {
        Self(choice.spare.into())
    }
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
            let mut places = (0..).zip(candidates);
            if let Some((primary, named)) = places.find(|(_, register)| register.code == code) {
                Refusal::Invalid.when(value & !named.bits != 0)?;
                Refusal::NoRegister
                    .when(intel.responding_extra_regs.wrapping_shr(number) & 1 == 0)?;
                let is_elsewhere = |other: &ExtraReg| other.address != named.address;
                let mut this = Self {
                    candidates,
                    primary,
                    can_move: candidates.iter().any(is_elsewhere)
                        && candidates.iter().all(|other| value & !other.bits == 0),
                    follows_counter: false,
                    value,
                };
                this.follows_counter =
                    intel.core.ties_responses_to_counters && this.pool() == Some(MSR_OMR_0);
                return Ok(Some(this));
            }
        }
        Ok(None)
    }

    /// The first of the registers that it competes for.
    fn pool(&self) -> Option<u32> {
        self.candidates.first().map(|register| register.address)
    }

    pub(super) fn is_offcore(&self) -> bool {
        self.pool() == Some(MSR_OFFCORE_RSP_0)
    }

    fn competes_with(&self, other: &Self) -> bool {
        !self.follows_counter && self.pool() == other.pool()
    }

    fn place(&self, detour: Detour) -> u8 {
        self.primary ^ if self.can_move { detour.0 } else { 0 }
    }

    /// Whether [`Extra::choose`] will succeed beside `others`, whatever they have chosen.
    pub(super) fn fits_beside(&self, others: impl Iterator<Item = Self>) -> bool {
        let mut values = [None; MOST_REGISTERS];
        let mut finds_room = |value| {
            let mut registers = values.iter_mut().take(self.candidates.len());
            registers.any(|held| *held.get_or_insert(value) == value)
        };
        finds_room(self.value)
            && others
                .filter(|other| self.competes_with(other) && other.value != self.value)
                .all(|other| self.can_move && other.can_move && finds_room(other.value))
    }

    /// Takes the register that already has our value, or else one that is free.
    pub(super) fn choose(&self, others: impl Iterator<Item = (Self, Detour)>) -> Detour {
        let mut taken = 0u8;
        for (other, theirs) in others.filter(|(other, _)| self.competes_with(other)) {
            let detour = other.place(theirs) ^ self.primary;
            if other.value == self.value {
                return Detour(detour);
            }
            taken |= 1u8.wrapping_shl(detour.into());
        }
        Detour(taken.trailing_ones() as u8)
    }

    /// Programs the register for the counter in `slot`, and returns the code that obeys it.
    pub(super) fn load(
        &self,
        registers: &impl Access<CoreMsrs>,
        slot: Slot,
        detour: Detour,
    ) -> Option<u16> {
        let register = self.candidates.get(if self.follows_counter {
            slot.index()
        } else {
            self.place(detour).into()
        })?;
        registers.write(&Msr::new(register.address), self.value);
        Some(register.code)
    }
}
