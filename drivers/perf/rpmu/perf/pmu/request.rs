// SPDX-License-Identifier: GPL-2.0

//! A request to open an event, and a driver's answer to it.
//!
//! C header: `include/uapi/linux/perf_event.h`

use super::{driver::Pmu, event::Event};
use crate::compat::versions;
use crate::ffi::bindings;
use core::cell::Cell;
use kernel::prelude::*;
use perf_base::{
    abi::{Attr, Refusal},
    period::Limits,
    placement::Slots,
};

/// The error that the core expects for a refusal.
pub fn errno(refusal: Refusal) -> Error {
    match refusal {
        Refusal::Invalid => EINVAL,
        Refusal::Unsupported => versions::error(bindings::EOPNOTSUPP),
        Refusal::NoData => versions::error(bindings::ENODATA),
        Refusal::NoSuchEvent => ENOENT,
        Refusal::NoRegister => ENXIO,
    }
}

/// Who leads the group that a new event joins.
pub enum Leader<'a, P> {
    /// The new event itself.
    Itself,
    /// An event of this PMU.
    Ours(Event<'a, P>),
    /// An event of another PMU, perhaps a software one.
    Foreign,
}

/// An event that someone wants to open, or that a new task inherits.
pub struct Request<'a, P> {
    /// Its attributes.
    pub attr: Attr,
    /// Its leader.
    pub leader: Leader<'a, P>,
    pub(super) first_member: Option<Event<'a, P>>,
    pub(super) may_see_kernel: Cell<Option<bool>>,
    pub(super) is_for_a_task: bool,
}

impl<'a, P: Pmu> Request<'a, P> {
    /// The members that its group already has on this PMU.
    pub fn members(&self) -> impl Iterator<Item = Event<'a, P>> + Clone {
        // `flat_map` would make symbols whose names are too long for objtool.
        let mut group = self.first_member.map(Event::group);
        core::iter::from_fn(move || group.as_mut()?.next())
    }

    /// Whether the event counts only while one task runs, and not for a whole CPU or a cgroup.
    pub fn is_for_a_task(&self) -> bool {
        self.is_for_a_task
    }

    /// Whether whoever opened the event may learn kernel and physical addresses.
    pub fn may_see_kernel(&self) -> bool {
        let answer = self
            .may_see_kernel
            .get()
            // SAFETY: We are in a task that may sleep.
            .unwrap_or_else(|| unsafe { bindings::rpmu_perf_allow_kernel() } == 0);
        self.may_see_kernel.set(Some(answer));
        answer
    }
}

/// A driver's answer to a [`Request`].
pub struct Accepted<T> {
    /// The driver's data.
    pub data: T,
    /// The counters that can count the event.
    pub slots: Slots,
    /// The hardware periods that those counters can be loaded with.
    pub limits: Limits,
    /// The first period, if not the one asked for. It makes a counting event sample.
    pub period: Option<u64>,
    /// Whether [`Pmu::task_leaving`] and [`Pmu::task_entering`] must run while the event has a
    /// counter.
    pub sees_task_switches: bool,
    /// Whether the tasks that it sees need the PMU's [`TaskMemory`](crate::TaskMemory).
    pub needs_task_memory: bool,
}

impl<T> Accepted<T> {
    /// With the period that was asked for, and nothing special.
    pub fn new(data: T, slots: Slots, limits: Limits) -> Self {
        Self {
            data,
            slots,
            limits,
            period: None,
            sees_task_switches: false,
            needs_task_memory: false,
        }
    }
}
