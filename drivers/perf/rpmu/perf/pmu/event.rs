// SPDX-License-Identifier: GPL-2.0

//! Events, as drivers see them.
//!
//! The core writes to a `struct perf_event` at any time, so we never hold a reference to one.
//!
//! C header: `include/linux/perf_event.h`

use super::{driver::Pmu, task_memory::ForEveryTask};
use crate::ffi::bindings;
use core::{
    iter,
    marker::PhantomData,
    ops::Deref,
    ptr::NonNull,
    sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed},
};
use kernel::container_of;
use perf_base::{
    period::{Limits, Period},
    placement::{Slot, Slots},
    state::CounterState,
};

/// What `pmu_private` points to. NMIs write to it, so it shares no cache line with another event.
#[repr(align(64))]
pub(crate) struct Private<T> {
    pub(crate) data: T,
    pub(crate) state: CounterState,
    /// The counter that it is on, as a set of at most one.
    pub(crate) placed: AtomicU32,
    /// The counters that can count it.
    pub(crate) allowed: Slots,
    pub(crate) limits: Limits,
    pub(crate) sampling: bool,
    /// Whether the core adjusts its period to reach a frequency.
    pub(crate) tuned: bool,
    pub(crate) sees_task_switches: bool,
    /// Whether user space may read its counter.
    pub(crate) is_user_readable: bool,
    /// Whether it is the NMI watchdog's, and so has no reference to the PMU's module.
    pub(crate) is_watchdogs: bool,
    /// What events that inherit from this one must know.
    pub(crate) origin: Origin,
    pub(crate) _task_memory: ForEveryTask,
}

/// What was true as an event was opened, and cannot be told from its attributes later.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub(crate) may_see_kernel: Option<bool>,
    pub(crate) opened_without_period: bool,
}

/// One of `P`'s events. It dereferences to the driver's data.
///
/// # Invariants
///
/// For `'a`, `raw` is an event that a PMU of type `P` has initialised, and its group's members
/// stay alive. Its group does not change, other than in code that we have interrupted.
pub struct Event<'a, P> {
    raw: NonNull<bindings::perf_event>,
    lifetime: PhantomData<&'a P>,
}

impl<P> Clone for Event<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Event<'_, P> {}

impl<'a, P: Pmu> Event<'a, P> {
    /// # Safety
    ///
    /// The caller upholds the type's invariant.
    #[inline]
    pub(crate) unsafe fn new(raw: *mut bindings::perf_event) -> Self {
        Self {
            // SAFETY: An event is not null.
            raw: unsafe { NonNull::new_unchecked(raw) },
            lifetime: PhantomData,
        }
    }

    /// Yields the members of `leader`'s group that belong to `pmu`, in the group's order.
    ///
    /// # Safety
    ///
    /// `pmu` is of type `P`, and the group is stable for `'a` as the type's invariant requires.
    #[inline]
    pub(crate) unsafe fn members(
        leader: *mut bindings::perf_event,
        pmu: *mut bindings::pmu,
    ) -> impl Iterator<Item = Self> + Clone {
        let next = move |&member: &*mut bindings::perf_event| {
            // SAFETY: The leader's link is the head of the list, and siblings hang on by theirs.
            // One that is being detached points to itself.
            let next = unsafe {
                let link = (&raw const (*member).sibling_list.next).read_volatile();
                container_of!(link, bindings::perf_event, sibling_list)
            };
            (next != leader && next != member).then_some(next)
        };
        iter::successors(Some(leader), next)
            // SAFETY: The group's members are alive, and those whose PMU is `pmu` were initialised
            // by a `P`.
            .filter_map(move |member| unsafe { ((*member).pmu == pmu).then(|| Self::new(member)) })
    }

    #[inline]
    pub(crate) fn as_raw(self) -> *mut bindings::perf_event {
        self.raw.as_ptr()
    }

    #[inline]
    pub(crate) fn private(self) -> &'a Private<P::Event> {
        // SAFETY: By the type's invariant `event_init` has set it, and `destroy` has not run.
        unsafe { &*(*self.as_raw()).pmu_private.cast() }
    }

    /// The driver's data, for as long as the event is borrowed.
    #[inline]
    pub fn data(self) -> &'a P::Event {
        &self.private().data
    }

    /// The counter that it is on. A member of a running group has none while it is disabled.
    #[inline]
    pub fn slot(self) -> Option<Slot> {
        Slots(self.private().placed.load(Relaxed)).next()
    }

    /// The members of its group that are on this PMU, itself included, in the group's order.
    #[inline]
    pub fn group(self) -> impl Iterator<Item = Self> + Clone {
        // SAFETY: The event and its leader are alive, its PMU is a `P`, and by the type's invariant
        // its group does not change.
        unsafe { Self::members((*self.as_raw()).group_leader, (*self.as_raw()).pmu) }
    }

    /// Whether its group has a member of another PMU, perhaps a software one.
    pub fn has_foreign_members(self) -> bool {
        // SAFETY: The event and its leader are alive, and by the type's invariant its group does
        // not change.
        let siblings = unsafe { (*(*self.as_raw()).group_leader).nr_siblings };
        self.group().count() <= siblings as usize
    }

    /// Whether the user has switched it off, or it has failed.
    pub(crate) fn is_disabled(self) -> bool {
        // SAFETY: By the type's invariant the event is alive. The core may change its state.
        let state = unsafe { (&raw const (*self.as_raw()).state).read_volatile() };
        state <= bindings::PERF_EVENT_STATE_OFF
    }

    #[inline]
    pub(crate) fn add_to_count(self, events: u64) {
        // SAFETY: The event is alive. `count` is a `local64_t`, an aligned word that the core also
        // updates atomically.
        unsafe { AtomicU64::from_ptr((&raw mut (*self.as_raw()).count).cast()) }
            .fetch_add(events, Relaxed);
    }

    /// `hw.sample_period`, `hw.last_period` and `hw.period_left`.
    #[inline]
    fn period_fields(self) -> [&'a AtomicU64; 3] {
        // SAFETY: The event is alive. The three fields are aligned words, and a hardware event uses
        // this view of their union.
        unsafe {
            let hw = &raw mut (*self.as_raw()).hw;
            let sampling = &raw mut (*hw).__bindgen_anon_2.__bindgen_anon_1;
            [
                AtomicU64::from_ptr(&raw mut (*hw).sample_period),
                AtomicU64::from_ptr(&raw mut (*sampling).last_period),
                AtomicU64::from_ptr((&raw mut (*sampling).period_left).cast()),
            ]
        }
    }

    #[inline]
    pub(crate) fn period(self) -> Period {
        let [length, current, left] = self.period_fields();
        Period {
            length: length.load(Relaxed),
            current: current.load(Relaxed),
            left: left.load(Relaxed) as i64,
            tuned: self.private().tuned,
        }
    }

    #[inline]
    pub(crate) fn set_period(self, period: Period) {
        let [length, current, left] = self.period_fields();
        length.store(period.length, Relaxed);
        current.store(period.current, Relaxed);
        left.store(period.left as u64, Relaxed);
    }

    /// Sets `hw.prev_count`, from which the core works out the offset in the first page.
    pub(crate) fn set_counted_value(self, value: u64) {
        // SAFETY: The event is alive. The field is a `local64_t`, which is an aligned word.
        unsafe { AtomicU64::from_ptr((&raw mut (*self.as_raw()).hw.prev_count).cast()) }
            .store(value, Relaxed);
    }

    /// Refreshes the count and times in the first page of the ring buffer.
    #[inline]
    pub(crate) fn update_user_page(self) {
        // SAFETY: The event is alive, and the function may be called in an NMI.
        unsafe { bindings::perf_event_update_userpage(self.as_raw()) };
    }
}

impl<P: Pmu> Deref for Event<'_, P> {
    type Target = P::Event;

    #[inline]
    fn deref(&self) -> &P::Event {
        self.data()
    }
}

/// An event that has a counter on this CPU. It dereferences to the driver's data.
pub struct Active<'a, P> {
    event: Event<'a, P>,
    slot: Slot,
}

impl<P> Clone for Active<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Active<'_, P> {}

impl<'a, P: Pmu> Active<'a, P> {
    /// # Safety
    ///
    /// As for [`Event::new`], and the event is scheduled on this CPU.
    #[inline]
    pub(crate) unsafe fn new(raw: *mut bindings::perf_event, slot: Slot) -> Self {
        Self {
            // SAFETY: This function's contract includes that of `Event::new`.
            event: unsafe { Event::new(raw) },
            slot,
        }
    }

    /// The same event, without the proof that it is scheduled on this CPU.
    #[inline]
    pub fn event(self) -> Event<'a, P> {
        self.event
    }

    /// Its counter.
    #[inline]
    pub fn slot(self) -> Slot {
        self.slot
    }

    /// Whether it is counting, rather than stopped or in the middle of a change.
    #[inline]
    pub fn is_running(self) -> bool {
        self.event.private().state.is_running()
    }

    /// Whether it has stopped, and nothing is starting it. Its count is then up to date.
    #[inline]
    pub fn is_stopped(self) -> bool {
        self.event.private().state.is_stopped()
    }

    /// The events from one sample to the next. The core changes it only to restart the event, or
    /// to tune its frequency.
    #[inline]
    pub fn period(self) -> u64 {
        self.event.period().length
    }

    /// What its counter was last programmed with.
    #[inline]
    pub fn hw_period(self) -> u64 {
        self.event.private().state.hw_period()
    }

    /// Adds to its count directly, for hardware that does not count towards a period. The driver's
    /// [`Pmu::halt`] and [`Pmu::peek`] must leave those events out.
    pub fn add_to_count(self, events: u64) {
        self.event.add_to_count(events);
        self.event.update_user_page();
    }

    #[doc(hidden)]
    #[inline]
    pub fn piece(self) -> u64 {
        self.hw_period()
    }
}

impl<P: Pmu> Deref for Active<'_, P> {
    type Target = P::Event;

    #[inline]
    fn deref(&self) -> &P::Event {
        self.event.data()
    }
}
