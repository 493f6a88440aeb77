// SPDX-License-Identifier: GPL-2.0

//! Turns an event's attributes into register values and constraints.

use super::{
    auto_reload,
    caps::{Format, Intel},
    extra_regs::{Choice, Detour, Extra},
    lbr::Filter,
    models::{
        caches::CacheEvent,
        events::{GENERIC, GENERIC_IDS},
        microarch::constrain,
    },
    pebs::Precise,
    regs::{self, evtsel},
    topdown::Role,
};
use perf_base::{
    abi::{branch, sample, Attr, Kind, Rate, Refusal},
    bits::{bit, when},
    period::Limits,
    placement::Slots,
};

/// For an event of which we know nothing.
const DEFAULT_RATE: u64 = 250_000;
const CACHE_RATE: u64 = 25_000_000;
/// The shortest period with precise distribution.
const DISTRIBUTED_PERIOD: u64 = 128;
/// An LBR entry has room for the counts of so many events.
const MAX_LOGGED: usize = 4;
/// An interrupt aborts a transaction, which takes a checkpointed counter back to before its
/// overflow. With a shorter period than this, a program might never get on.
const CHECKPOINTED_PERIOD: u64 = 0x7fff_ffff;
/// The one general counter that can be checkpointed, as a bitmap.
const CHECKPOINTED_COUNTER: u32 = 1 << 2;
const INSTRUCTIONS: u16 = 0x00c0;

/// Everything about an event that is fixed once it is open.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// A general counter's select register, less the enable bit.
    pub(super) select: u64,
    pub(super) extra: Option<Extra>,
    /// The counters that can count it. There may be none.
    pub slots: Slots,
    /// The periods that they can count it for.
    pub limits: Limits,
    /// What it wants of PEBS.
    pub precise: Option<Precise>,
    /// Whether it asks for a call stack, even if it leaves the LBR to its leader.
    call_stack: bool,
    /// The code of an event that must be in its group.
    helper: Option<u16>,
    /// What it wants the LBR to record, if it turns the LBR on.
    pub filter: Option<Filter>,
    /// Whether its samples have a branch stack.
    pub reports_branches: bool,
    /// Where frequency mode sets out from.
    pub first_period: Option<u64>,
    /// Its part in a topdown group. Such an event has no period, and `topdown` reads it.
    pub topdown: Option<Role>,
    /// Its place in its group, as the bit that it has in an `acr_mask`.
    place: u64,
    /// The places of the members whose overflow reloads its counter.
    reloaded_by: u64,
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
        .core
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
            Refusal::Invalid.when(attr.config & evtsel::ANY_THREAD != 0)?;
            let optional = intel.cpuid.optional_bits | when(intel.cpuid.has_rtm, evtsel::TSX);
            Ok(Meaning {
                event: attr.config & (evtsel::USER_BITS | optional),
                parameter: attr.config1,
                rate: DEFAULT_RATE,
            })
        }
        Kind::Hardware => {
            Refusal::Invalid.when(attr.config >= GENERIC_IDS)?;
            let generic = GENERIC.iter().find(|event| {
                event.id == attr.config && event.is_present(intel.cpuid.absent_events)
            });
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

/// The counters that can count `event`, with the precision that `attr` asks for.
fn allowed_slots(intel: &Intel, attr: &Attr, event: u64, logged: bool) -> Slots {
    let (core, code, is_plain) = (intel.core, event as u16, event & !evtsel::CODE == 0);
    let fixed = core.fixed_counter(code).filter(|_| is_plain);
    let mut fixed = fixed.map_or(0, |number| 1u32.wrapping_shl(number));
    // Codes with event number zero are names for the fixed counters, not real events.
    let mut general = if fixed != 0 && code as u8 == 0 {
        0
    } else {
        constrain(core.constraints, code).unwrap_or(u32::MAX)
    };

    if event & evtsel::IN_TXCP != 0 {
        general &= CHECKPOINTED_COUNTER;
    }

    let mut usable = intel.slots.0;
    if let Some(pebs) = intel.pebs.filter(|_| attr.precise_ip != 0) {
        let precision = &core.precision;
        let is_instructions = is_plain && code == INSTRUCTIONS;
        usable &= pebs.counters.0;
        if let Some(only) = constrain(precision.constraints, code).filter(|_| is_plain) {
            (general, fixed) = (only, 0);
        }
        if attr.precise_ip == 3 {
            usable &= pebs.distributed.0;
            fixed = is_instructions.into();
            let must_be_fixed = is_instructions && precision.prefers_fixed && !logged;
            general &= when(!must_be_fixed, precision.distributed.into()) as u32;
        }
        let is_weighed = attr.sample_type & (sample::WEIGHT | sample::WEIGHT_STRUCT) != 0;
        if is_instructions && is_weighed && precision.untimed_instructions {
            (general, fixed) = (general & 0xfe, 0);
        }
    }
    if logged {
        usable &= regs::slots(intel.lbr.map_or(0, |lbr| lbr.logging), 0).0;
    }
    Slots(regs::slots(general, fixed).0 & usable)
}

impl Config {
    /// Validates `attr`, for the event on its own.
    ///
    /// The counters cannot tell the host from a guest, or the idle task from another. It is the caller
    /// that must enable a counter only on the side that its event asks for.
    pub fn new(intel: &Intel, attr: &Attr) -> Result<Self, Refusal> {
        Refusal::Unsupported.when(attr.precise_ip > intel.max_precise())?;
        Refusal::Invalid.when(attr.precise_ip != 0 && !attr.is_sampling())?;
        let mut limits = intel.limits();
        if attr.precise_ip == 3 {
            limits.min = DISTRIBUTED_PERIOD;
            Refusal::Invalid.when(matches!(attr.rate, Rate::Period(..DISTRIBUTED_PERIOD)))?;
        }
        Precise::check_vectors(intel, attr)?;
        let Meaning {
            event,
            parameter,
            rate,
        } = resolve(intel, attr)?;
        let topdown = Role::of(intel, attr)?;
        let extra = Extra::new(intel, event as u16, parameter)?;
        let reloaded_by = intel.auto_reload_mask(attr).or(Err(Refusal::Invalid))?;
        let precise = Precise::new(intel, attr, u16::try_from(event).ok())?;
        limits.repeats = precise.is_some_and(|precise| precise.reloads);
        let adaptive = precise.is_some()
            && intel
                .pebs
                .is_some_and(|pebs| pebs.format != Format::Architectural);

        let exclude = attr.exclude;
        let logged = attr.branch_sample_type & branch::select::COUNTERS != 0;
        let can_log = intel.lbr.is_some_and(|lbr| lbr.logging != 0);
        Refusal::Invalid.when(logged && (!can_log || attr.config & !evtsel::CODE != 0))?;

        let call_stack = attr.branch_sample_type & branch::select::CALL_STACK != 0;
        let filter = uses_lbr(attr)
            .then(|| Filter::new(attr.branch_sample_type))
            .transpose()?;
        let is_offered = intel.lbr.is_some_and(|lbr| lbr.call_stack || !call_stack);
        Refusal::Unsupported.when(filter.is_some() && !is_offered)?;

        Refusal::Unsupported.when(event & evtsel::TSX != 0 && precise.is_some())?;
        let is_frequent = matches!(
            attr.rate,
            Rate::Period(1..CHECKPOINTED_PERIOD) | Rate::Frequency(1..)
        );
        Refusal::Unsupported.when(event & evtsel::IN_TXCP != 0 && is_frequent)?;

        let precision = &intel.core.precision;
        let is_mem_loads = attr.kind == Kind::Raw && event as u16 == precision.timed[0];
        let mut slots = allowed_slots(intel, attr, event, logged);
        if reloaded_by != 0 {
            slots.0 &= intel.auto_reload.reloaded.0;
        }
        if precise.is_some()
            && precision.offcore_needs_first
            && extra.is_some_and(|extra| extra.is_offcore())
        {
            slots.0 &= 1;
        }
        Ok(Self {
            select: event
                | when(precise.is_none(), evtsel::INT)
                | when(adaptive, evtsel::ADAPTIVE_RECORD)
                | when(!exclude.user, evtsel::USR)
                | when(!exclude.kernel, evtsel::OS)
                | when(logged, evtsel::EN_LBR_LOG),
            extra,
            slots: match topdown {
                Some(Role::Metric(place)) if !logged => Slots::only(place),
                Some(Role::Metric(_)) => Slots(0),
                _ => slots,
            },
            topdown,
            place: 0,
            reloaded_by,
            limits,
            precise,
            call_stack,
            helper: precision
                .load_helper
                .filter(|_| is_mem_loads && attr.sample_type & sample::DATA_SRC != 0),
            filter,
            reports_branches: attr.sample_type & sample::BRANCH_STACK != 0,
            first_period: match attr.rate {
                Rate::Frequency(hertz) => rate.checked_div(hertz),
                _ => None,
            },
        })
    }

    /// Says that it comes after so many members of its group.
    pub fn set_place(&mut self, place: usize) {
        self.place = when(place < 64, bit(place as u32));
        // A counter that reloads itself sets no status, so its interrupt would have no cause.
        self.select &= !when(self.is_reloaded_by(self), evtsel::INT);
    }

    /// Makes its counter read as zero in user mode, if [`Intel::can_hide_counters`].
    pub fn hide(&mut self) {
        self.select |= evtsel::RDPMC_USER_DISABLE;
    }

    /// Whether [`Config::hide`] was called.
    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.select & evtsel::RDPMC_USER_DISABLE != 0
    }

    /// Whether it has an `acr_mask`.
    #[inline]
    pub fn is_reloaded(&self) -> bool {
        self.reloaded_by != 0
    }

    /// Whether that names `member`, which is of its group.
    pub fn is_reloaded_by(&self, member: &Self) -> bool {
        self.reloaded_by & member.place != 0
    }

    /// The counters that leave it able to reload those of `members` that ask for that.
    pub fn slots_among<'a>(
        &self,
        intel: &Intel,
        mut members: impl Iterator<Item = &'a Self>,
    ) -> Slots {
        let causes = intel.auto_reload.causes;
        if causes.0 != 0 && members.any(|member| member.is_reloaded_by(self)) {
            causes
        } else {
            Slots(u32::MAX)
        }
    }

    /// Whether it is a precise offcore event, which has only counter 0.
    pub fn is_precise_offcore(&self) -> bool {
        self.precise.is_some()
            && self.slots.0 == 1
            && self.extra.is_some_and(|extra| extra.is_offcore())
    }

    /// Whether its occurrences are logged in the LBR's entries.
    #[inline]
    pub fn is_logged(&self) -> bool {
        self.select & evtsel::EN_LBR_LOG != 0
    }

    /// Whether an aborted transaction takes back what it counted, and with that an overflow.
    pub fn is_checkpointed(&self) -> bool {
        self.select & evtsel::IN_TXCP != 0
    }

    /// Validates a period that is given later.
    pub fn check_period(&self, period: u64) -> Result<(), Refusal> {
        Refusal::Invalid.when(self.is_checkpointed() && period < CHECKPOINTED_PERIOD)?;
        Refusal::Invalid.when(self.is_reloaded() && period > auto_reload::LONGEST_PERIOD)?;
        Refusal::Invalid.when(self.limits.min == DISTRIBUTED_PERIOD && period < DISTRIBUTED_PERIOD)
    }

    /// Validates the event as it joins `members`. `leader` is `None` if that is another PMU's.
    pub fn check_group<'a, I: Iterator<Item = &'a Self>>(
        &self,
        leader: Option<&Self>,
        members: impl Fn() -> I,
    ) -> Result<(), Refusal> {
        if let Some(Role::Metric(_)) = self.topdown {
            let role = leader.and_then(|leader| leader.topdown);
            Refusal::Invalid.when(!matches!(role, Some(Role::Leader { .. })))?;
        }
        if self.is_logged() {
            Refusal::Invalid.when(leader.is_none_or(|leader| leader.filter.is_none()))?;
            let logged = members().filter(|member| member.is_logged()).count();
            Refusal::Invalid.when(logged >= MAX_LOGGED)?;
            Refusal::Invalid.when(self.call_stack || members().any(|member| member.call_stack))?;
        }
        let is_missing = |code| !members().any(|member| member.select as u16 == code);
        Refusal::NoData.when(self.helper.is_some_and(is_missing))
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
    pub fn detour<'a>(&self, others: impl Iterator<Item = (&'a Self, Detour)>) -> Detour {
        let others = others.filter_map(|(other, detour)| Some((other.extra?, detour)));
        self.extra
            .map_or(Detour::default(), |extra| extra.choose(others))
    }

    #[doc(hidden)]
    pub fn choose<'a>(&self, others: impl Iterator<Item = (&'a Self, Choice)>) -> Choice {
        let detour = self.detour(others.map(|(other, choice)| (other, choice.into())));
        Choice {
            spare: detour.0 != 0,
        }
    }
}
