// SPDX-License-Identifier: GPL-2.0

//! Turns an event's attributes into register values and constraints.

use super::{
    counters::{self, select},
    events::{GENERIC, GENERIC_IDS},
    extra::{Choice, Extra},
    lbr::Filter,
    models::CacheEvent,
    Intel,
};
use crate::{
    abi::{branch, sample, Attr, Kind, Rate, Refusal},
    bits::when,
    placement::Slots,
};

/// For an event of which we know nothing.
const DEFAULT_RATE: u64 = 250_000;
const CACHE_RATE: u64 = 25_000_000;

/// Everything about an event that is fixed once it is open.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// A general counter's select register, less the enable bit.
    pub(super) select: u64,
    pub(super) extra: Option<Extra>,
    /// The counters that can count it.
    pub slots: Slots,
    /// What it wants the LBR to record, if it turns the LBR on.
    pub filter: Option<Filter>,
    /// Whether its samples have a branch stack.
    pub reports_branches: bool,
    /// Where frequency mode sets out from.
    pub first_period: Option<u64>,
}

/// What an event is, however it was named.
struct Meaning {
    /// Its bits of the select register.
    event: u64,
    /// The value of its extra register, if it has one.
    parameter: u64,
    /// A guess at how many happen in a second.
    rate: u64,
}

fn cache_event(intel: &Intel, config: u64) -> Result<Meaning, Refusal> {
    let [cache, operation, result, ..] = config.to_le_bytes().map(usize::from);
    let outcomes = intel
        .model
        .caches
        .get(cache)
        .and_then(|cache| cache.chunks(2).nth(operation));
    match outcomes.and_then(|outcomes| outcomes.get(result)) {
        Some(&CacheEvent::Code(code, parameter)) => Ok(Meaning {
            event: code.into(),
            parameter,
            rate: CACHE_RATE,
        }),
        Some(CacheEvent::Absent) => Err(Refusal::NoSuchEvent),
        Some(CacheEvent::Meaningless) | None => Err(Refusal::Invalid),
    }
}

fn resolve(intel: &Intel, attr: &Attr) -> Result<Meaning, Refusal> {
    match attr.kind {
        Kind::Raw => {
            let unsupported =
                select::ANY_THREAD | when(intel.cpuid.has_rtm, select::IN_TRANSACTION);
            Refusal::Invalid.when(attr.config & unsupported != 0)?;
            Ok(Meaning {
                event: attr.config & select::USER_BITS,
                parameter: attr.config1,
                rate: DEFAULT_RATE,
            })
        }
        Kind::Hardware => {
            Refusal::Invalid.when(attr.config >= GENERIC_IDS)?;
            let generic = GENERIC
                .iter()
                .find(|event| event.id == attr.config && event.is_present(intel));
            let generic = generic.ok_or(Refusal::NoSuchEvent)?;
            Ok(Meaning {
                event: generic.code.into(),
                parameter: 0,
                rate: generic.rate,
            })
        }
        Kind::Cache => cache_event(intel, attr.config),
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
        let Meaning {
            event,
            parameter,
            rate,
        } = resolve(intel, attr)?;
        let extra = Extra::new(intel, event as u16, parameter)?;

        // KVM switches only the built-in driver's counters as it enters a guest.
        let exclude = attr.exclude;
        Refusal::Invalid
            .when(exclude.host || exclude.idle || exclude.guest && intel.cpuid.has_vmx)?;

        let is_plain = event & !select::CODE == 0;
        let fixed = intel.model.fixed_counter(event as u16).filter(|_| is_plain);
        // Codes with event number zero are names for the fixed counters, not real events.
        let general = if fixed.is_some() && event as u8 == 0 {
            0
        } else {
            intel.model.general_counters(event as u16)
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
            extra,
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

    /// Whether it can join `others` on a CPU, which has one LBR and few extra registers.
    pub fn fits_beside<'a, I: Iterator<Item = &'a Self>>(&self, others: impl Fn() -> I) -> bool {
        let agrees = |ours: Filter| {
            others()
                .filter_map(|other| other.filter)
                .all(|theirs| theirs.control() == ours.control())
        };
        self.filter.is_none_or(agrees)
            && self
                .extra
                .is_none_or(|extra| extra.fits_beside(others().filter_map(|other| other.extra)))
    }

    /// Chooses its extra register, given the choices of the events that it fits beside.
    pub fn choose<'a>(&self, others: impl Iterator<Item = (&'a Self, Choice)>) -> Choice {
        let others = others.filter_map(|(other, choice)| Some((other.extra?, choice)));
        self.extra
            .map_or(Choice::default(), |extra| extra.choose(others))
    }
}
