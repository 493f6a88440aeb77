// SPDX-License-Identifier: GPL-2.0

//! Events that take a parameter in a second register: offcore responses, latency thresholds and
//! front-end conditions. Events on one CPU share such a register if their values agree.

use super::{counters::Core, Intel};
use crate::msr::{Access, Msr};
use perf_base::abi::Refusal;

/// An event code, and the register that it obeys.
#[derive(Debug, PartialEq)]
pub(super) struct Register {
    pub(super) code: u16,
    pub(super) address: u32,
    pub(super) bits: u64,
}

/// Codes that compete for one register, or two codes for one event with a register each.
pub(super) type Pool = &'static [Register];

/// An event's need for an extra register.
#[derive(Clone, Copy, Debug)]
pub(super) struct Extra {
    pool: Pool,
    asked: &'static Register,
    /// The same event under the other code, if that register takes the value.
    spare: Option<&'static Register>,
    value: u64,
}

/// Which register serves an event while it is on a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Choice {
    /// Whether it is not the one that the event's code names.
    pub spare: bool,
}

/// Whether the registers of each pool answer, as a bitmap. A hypervisor may lack them.
pub(super) fn responding(registers: &impl Access<Core>, pools: &[Pool]) -> u32 {
    let responds = |pool: &Pool| {
        pool.iter().all(|register| {
            registers
                .try_read(&Msr::read_only(register.address))
                .is_some()
        })
    };
    pools
        .iter()
        .rev()
        .fold(0, |all, pool| (all << 1) | u32::from(responds(pool)))
}

impl Extra {
    /// Returns `None` if `code` needs no extra register.
    pub(super) fn new(intel: &Intel, code: u16, value: u64) -> Result<Option<Self>, Refusal> {
        for (number, &pool) in (0..).zip(intel.core.pools) {
            if let Some(asked) = pool.iter().find(|register| register.code == code) {
                Refusal::Invalid.when(value & !asked.bits != 0)?;
                Refusal::NoRegister.when(intel.responding_pools.wrapping_shr(number) & 1 == 0)?;
                let spare = pool
                    .iter()
                    .find(|other| other.address != asked.address && value & !other.bits == 0);
                return Ok(Some(Self {
                    pool,
                    asked,
                    spare,
                    value,
                }));
            }
        }
        Ok(None)
    }

    fn register(&self, choice: Choice) -> &'static Register {
        self.spare.filter(|_| choice.spare).unwrap_or(self.asked)
    }

    /// Whether [`Extra::choose`] will succeed beside `others`, whatever they have chosen.
    pub(super) fn fits_beside(&self, others: impl Iterator<Item = Self>) -> bool {
        let mut rival = None;
        others
            .filter(|other| other.pool == self.pool && other.value != self.value)
            .all(|other| {
                self.spare.is_some()
                    && other.spare.is_some()
                    && *rival.get_or_insert(other.value) == other.value
            })
    }

    /// Takes the register that already has our value, or else one that is free.
    pub(super) fn choose(&self, others: impl Iterator<Item = (Self, Choice)>) -> Choice {
        let mut choice = Choice::default();
        for (other, theirs) in others.filter(|(other, _)| other.pool == self.pool) {
            let has_ours = other.register(theirs).address == self.asked.address;
            choice.spare = has_ours != (other.value == self.value);
        }
        choice
    }

    /// Programs the register, and returns the code that obeys it.
    pub(super) fn load(&self, registers: &impl Access<Core>, choice: Choice) -> u16 {
        let register = self.register(choice);
        registers.write(&Msr::new(register.address), self.value);
        register.code
    }
}
