// SPDX-License-Identifier: GPL-2.0

//! Turns an event's attributes into register values and constraints.

use super::{
    counters::{self, select},
    events::{self, GENERIC, GENERIC_IDS},
    lbr::Filter,
    Intel,
};
use crate::{
    abi::{branch, sample, Attr, Kind, Rate, Refusal},
    bits::when,
    placement::Slots,
};

/// For an event of which we know nothing.
const DEFAULT_RATE: u64 = 250_000;

/// Everything about an event that is fixed once it is open.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// A general counter's select register, less the enable bit.
    pub(super) select: u64,
    /// The counters that can count it.
    pub slots: Slots,
    /// What it wants the LBR to record, if it turns the LBR on.
    pub filter: Option<Filter>,
    /// Whether its samples have a branch stack.
    pub reports_branches: bool,
    /// Where frequency mode sets out from.
    pub first_period: Option<u64>,
}

/// The event's bits of the select register, and a guess at its rate.
fn resolve(intel: &Intel, attr: &Attr) -> Result<(u64, u64), Refusal> {
    match attr.kind {
        Kind::Raw => {
            Refusal::Invalid.when(attr.config & select::ANY_THREAD != 0)?;
            Refusal::Unsupported.when(
                intel
                    .model
                    .need_extra_register
                    .contains(&(attr.config as u16)),
            )?;
            Ok((attr.config & select::USER_BITS, DEFAULT_RATE))
        }
        Kind::Hardware => {
            Refusal::Invalid.when(attr.config >= GENERIC_IDS)?;
            let generic = GENERIC
                .iter()
                .find(|event| event.id == attr.config && event.is_present(intel));
            generic
                .map(|event| (event.code.into(), event.rate))
                .ok_or(Refusal::NoSuchEvent)
        }
        Kind::Cache => Err(Refusal::NoSuchEvent),
    }
}

/// Whether the event turns the LBR on, rather than relying on its leader to.
fn uses_lbr(attr: &Attr) -> bool {
    use branch::select::*;

    let only_read_by_leader = !attr.is_sampling() && attr.sample_type & sample::READ != 0;
    let only_logged = attr.branch_sample_type & !(USER | KERNEL | HV) == COUNTERS;
    attr.branch_sample_type != 0 && !only_read_by_leader && !only_logged
}

impl Config {
    /// Validates `attr`, for the event on its own.
    pub fn new(intel: &Intel, attr: &Attr) -> Result<Self, Refusal> {
        Refusal::Unsupported.when(attr.precise_ip != 0)?;
        let (event, rate) = resolve(intel, attr)?;

        // KVM switches only the built-in driver's counters as it enters a guest.
        let exclude = attr.exclude;
        Refusal::Invalid
            .when(exclude.host || exclude.idle || exclude.guest && intel.cpuid.has_vmx)?;

        let is_plain = event & !select::CODE == 0;
        let fixed = events::fixed_counter(event as u16).filter(|_| is_plain);
        // Codes with event number zero are names for the fixed counters, not real events.
        let general = if fixed.is_some() && event as u8 == 0 {
            0
        } else {
            u32::MAX
        };
        let mut slots =
            counters::slots(general, fixed.map_or(0, |number| 1u32.wrapping_shl(number)));
        slots.0 &= intel.slots.0;

        let logged = attr.branch_sample_type & branch::select::COUNTERS != 0;
        if logged {
            Refusal::Invalid.when(attr.config & !select::CODE != 0)?;
            slots.0 &= counters::slots(intel.lbr.map_or(0, |lbr| lbr.logging), 0).0;
        }
        Refusal::Invalid.when(slots.0 == 0)?;

        let filter = uses_lbr(attr)
            .then(|| Filter::new(attr.branch_sample_type))
            .transpose()?;
        Refusal::Unsupported.when(filter.is_some() && intel.lbr.is_none())?;

        Ok(Self {
            select: event
                | select::INTERRUPT
                | when(!exclude.user, select::USER)
                | when(!exclude.kernel, select::KERNEL)
                | when(logged, select::LOG),
            slots,
            filter,
            reports_branches: attr.sample_type & sample::BRANCH_STACK != 0,
            first_period: match attr.rate {
                Rate::Frequency(hertz) => rate.checked_div(hertz),
                _ => None,
            },
        })
    }

    /// Whether its occurrences are logged in the LBR's entries.
    #[inline]
    pub fn is_logged(&self) -> bool {
        self.select & select::LOG != 0
    }

    /// Validates the event under `leader`, which is `None` if that is another PMU's.
    pub fn check_leader(&self, leader: Option<&Self>) -> Result<(), Refusal> {
        Refusal::Invalid
            .when(self.is_logged() && leader.is_none_or(|leader| leader.filter.is_none()))
    }

    /// Whether both can be on one CPU at once, which has only one LBR.
    pub fn is_compatible(&self, other: &Self) -> bool {
        self.filter
            .zip(other.filter)
            .is_none_or(|(ours, theirs)| ours.control() == theirs.control())
    }
}
