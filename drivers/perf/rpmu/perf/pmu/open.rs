// SPDX-License-Identifier: GPL-2.0

//! Opens and destroys events: the PMU's `event_init` callback, and the event's `destroy`.
//!
//! C header: `include/linux/perf_event.h`

use super::{
    driver::Pmu,
    event::{Event, Origin, Private},
    instance::Instance,
    request::{Accepted, Leader, Request},
    watchdog,
};
use crate::arch;
use crate::ffi::bindings;
use core::{cell::Cell, sync::atomic::AtomicU32};
use kernel::prelude::*;
use perf_base::{
    abi::{sample, Attr, Exclude, Kind, Rate},
    period::Period,
    placement::{Placement, Slot, Slots},
    state::CounterState,
};

/// The times that the core puts beside the counts in a sample, as they are when it is delivered.
const TIMES: u64 =
    (bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING) as u64;

/// Returns `None` if the event is for another PMU: the core also offers us those.
fn describe(attr: &bindings::perf_event_attr, pmu_type: u32, hybrid: bool) -> Option<Attr> {
    let is_core = hybrid || pmu_type == bindings::PERF_TYPE_RAW;
    let kind = match attr.type_ {
        wanted if wanted == pmu_type => Kind::Raw,
        bindings::PERF_TYPE_HARDWARE if is_core => Kind::Hardware,
        bindings::PERF_TYPE_HW_CACHE if is_core => Kind::Cache,
        _ => return None,
    };
    // SAFETY: Every view of these unions is a plain number.
    let (rate, wakeup, config1, config2) = unsafe {
        (
            attr.__bindgen_anon_1.sample_period,
            attr.__bindgen_anon_2.wakeup_events,
            attr.__bindgen_anon_3.config1,
            attr.__bindgen_anon_4.config2,
        )
    };
    let if_wanted = |field, value| {
        if attr.sample_type & field != 0 {
            value
        } else {
            0
        }
    };
    Some(Attr {
        kind,
        config: attr.config,
        config1,
        config2,
        config3: attr.config3,
        rate: match rate {
            _ if attr.freq() != 0 => Rate::Frequency(rate),
            0 => Rate::Never,
            _ => Rate::Period(rate),
        },
        sample_type: attr.sample_type,
        branch_sample_type: attr.branch_sample_type,
        precise_ip: attr.precise_ip() as u8,
        exclude: Exclude {
            user: attr.exclude_user() != 0,
            kernel: attr.exclude_kernel() != 0,
            hv: attr.exclude_hv() != 0,
            idle: attr.exclude_idle() != 0,
            host: attr.exclude_host() != 0,
            guest: attr.exclude_guest() != 0,
        },
        registers: if_wanted(sample::REGS_USER, attr.sample_regs_user)
            | if_wanted(sample::REGS_INTR, attr.sample_regs_intr),
        urgent: wakeup != 0 && attr.watermark() == 0
            || attr.sigtrap() != 0
            // SAFETY: The helper only reads the attributes.
            || unsafe { bindings::rpmu_has_aux_action(attr) }
            || if_wanted(sample::TIME, attr.use_clockid()) != 0
            || if_wanted(sample::READ, attr.read_format & TIMES) != 0,
    })
}

/// Whether the newcomer and the members of its group that run could all be on an idle CPU.
fn fits<P: Pmu>(
    driver: &P,
    request: &Request<'_, P>,
    new: &Accepted<P::Event>,
    leader: *mut bindings::perf_event,
) -> bool {
    // A closure would put a long type into a symbol's name, which is too much for objtool.
    fn relocate(_: Slot, _: Slot) {}

    // A disabled member takes no counter. The leader is disabled until the whole group starts.
    let runs = |member: &Event<'_, P>| member.as_raw() == leader || !member.is_disabled();
    let running = || request.members().filter(runs);
    let mut placement = Placement::default();
    let mut place = |event, own: Slots| {
        let members = request.members().map(|member| member.data());
        let members = &mut Iterator::chain(members, [&new.data]);
        let slots = Slots(own.0 & driver.slots_in_group(event, members).0);
        placement.add(slots, relocate).is_some()
    };
    place(&new.data, new.slots)
        && running().all(|member| place(member.data(), member.private().allowed))
        && driver.fits_beside(&new.data, || running().map(|member| member.data()))
}

/// Validates `raw` and attaches our data to it. On failure nothing has changed.
///
/// # Safety
///
/// The caller is `event_init` for `raw`, whose PMU is `core`'s.
pub(crate) unsafe fn open<P: Pmu>(
    instance: &Instance<P>,
    raw: *mut bindings::perf_event,
) -> Result {
    // SAFETY: `raw` is valid, and during `event_init` nothing else can reach it.
    let (attr, pmu, leader, parent) =
        unsafe { ((*raw).attr, (*raw).pmu, (*raw).group_leader, (*raw).parent) };
    // SAFETY: `raw` is valid. Its PMU is registered, so `type` and `filter` no longer change.
    let (cpu, pmu_type, hybrid) = unsafe { ((*raw).cpu, (*pmu).type_, (*pmu).filter.is_some()) };
    let wants_user_vectors = attr.sample_regs_user & arch::VECTOR_REGISTERS != 0;
    let mut attr = describe(&attr, pmu_type as u32, hybrid)
        .filter(|_| !hybrid || cpu < 0 || instance.is_on(cpu))
        .ok_or(ENOENT)?;
    // The core would look for them beyond the end of the task's saved registers.
    if wants_user_vectors && P::SAMPLES_VECTOR_REGISTERS {
        return Err(EINVAL);
    }
    // SAFETY: The core holds the lock of the leader's context, and keeps a parent alive.
    let (first_member, ours_leads, inherited) = unsafe {
        let inherits = !parent.is_null() && (*parent).pmu == pmu;
        (
            (leader != raw)
                .then(|| Event::<P>::members(leader, pmu).next())
                .flatten(),
            (leader != raw && (*leader).pmu == pmu).then(|| Event::new(leader)),
            inherits.then(|| Event::<P>::new(parent).private().origin),
        )
    };

    // An inherited event is validated in the task that forks, which may have other credentials, and
    // with a period that we may have filled in. So it takes from its parent the answer to
    // `perf_allow_kernel()`, and whether the original `sample_period` was zero.
    let asked = attr.rate;
    let opened_without_period =
        inherited.map_or(asked == Rate::Never, |origin| origin.opened_without_period);
    if opened_without_period {
        attr.rate = Rate::Never;
    }
    let request = Request {
        attr,
        leader: match ours_leads {
            Some(leader) => Leader::Ours(leader),
            None if leader == raw => Leader::Itself,
            None => Leader::Foreign,
        },
        first_member,
        // SAFETY: Nothing else can reach the event yet.
        is_for_a_task: unsafe { (*raw).attach_state } & bindings::PERF_ATTACH_TASK != 0,
        may_see_kernel: Cell::new(inherited.and_then(|origin| origin.may_see_kernel)),
    };
    let accepted = instance.driver.init(&request)?;
    if !fits(&instance.driver, &request, &accepted, leader) {
        return Err(EINVAL);
    }

    let task_memory = match &instance.task_memory {
        Some(memory) if accepted.needs_task_memory && !request.is_for_a_task => {
            memory.for_every_task()?
        }
        _ => None,
    };

    let period = match asked {
        Rate::Period(period) if opened_without_period => Some(period),
        Rate::Period(period) => accepted.period.or(Some(period)),
        Rate::Frequency(1..) => accepted.period.or(Some(accepted.limits.min)),
        Rate::Frequency(0) => None,
        Rate::Never => accepted.period,
    };
    let length = period
        .unwrap_or(accepted.limits.max)
        .clamp(1, i64::MAX as u64);
    let tuned = matches!(asked, Rate::Frequency(1..));
    let is_user_readable = match instance.user_access {
        Some(access) if period.is_none() => access.is_allowed()?,
        _ => false,
    };
    // SAFETY: `raw` is valid.
    let is_watchdogs = unsafe { watchdog::owns(raw) };
    let needs_its_leader = instance.driver.needs_its_leader(&accepted.data);
    let private = Private {
        data: accepted.data,
        state: CounterState::default(),
        placed: AtomicU32::new(0),
        allowed: accepted.slots,
        limits: accepted.limits,
        sampling: period.is_some(),
        tuned,
        sees_task_switches: accepted.sees_task_switches,
        is_user_readable,
        is_watchdogs,
        origin: Origin {
            may_see_kernel: request.may_see_kernel.get(),
            opened_without_period,
        },
        _task_memory: task_memory,
    };
    let private = KBox::new(private, GFP_KERNEL)?;
    // SAFETY: The core has taken a reference to the PMU's module for this call.
    unsafe { instance.events.add((*pmu).module, is_watchdogs) }?;

    // SAFETY: Nothing else can reach the event yet, and nothing fails from here on.
    unsafe {
        (*raw).pmu_private = KBox::into_raw(private).cast();
        (*raw).destroy = Some(destroy::<P>);
        if asked == Rate::Never && period.is_some() {
            (*raw).attr.__bindgen_anon_1.sample_period = length;
        }
        if accepted.sees_task_switches {
            (*raw).attach_state |= bindings::PERF_ATTACH_SCHED_CB;
        }
        if needs_its_leader {
            (*raw).event_caps |= bindings::RPMU_EV_CAP_SIBLING as c_int;
        }
        if is_user_readable {
            bindings::rpmu_allow_user_read(raw);
        }
        if accepted.needs_task_memory {
            (*raw).attach_state |= bindings::PERF_ATTACH_TASK_DATA;
        }
        Event::<P>::new(raw).set_period(Period {
            length,
            current: length,
            left: length as i64,
            tuned,
        });
    }
    Ok(())
}

/// # Safety
///
/// The core calls this once, for an event that [`open`] accepted and nothing uses any more.
unsafe extern "C" fn destroy<P: Pmu>(raw: *mut bindings::perf_event) {
    // SAFETY: `open` set `pmu_private` from a box of this type, and the core destroys an event only
    // once.
    let private = unsafe { KBox::<Private<P::Event>>::from_raw((*raw).pmu_private.cast()) };
    let is_watchdogs = private.is_watchdogs;
    drop(private);
    // SAFETY: The core destroys an event before it lets go of the event's PMU, and `open` has
    // counted it with these arguments.
    unsafe {
        let pmu = (*raw).pmu;
        Instance::<P>::from_raw(pmu)
            .events
            .remove((*pmu).module, is_watchdogs);
    }
}
