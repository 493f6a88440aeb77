// SPDX-License-Identifier: GPL-2.0

//! The functions in `struct pmu`. They only convert their arguments, and pass the call on.
//!
//! The perf core calls `add`, `del`, `pmu_disable`, `pmu_enable` and `sched_task` with interrupts
//! off and never in an NMI. It can also call `start`, `stop` and `read` in an NMI.
//!
//! C header: `include/linux/perf_event.h`

use super::{
    context::Local,
    driver::Pmu,
    event::Event,
    instance::Instance,
    open::open,
    schedule::{Counter, Scheduler},
    user_access::UserAccess,
};
use crate::compat::task_switch::Task;
use crate::ffi::bindings;
use crate::support::irq::IrqsOff;
use kernel::prelude::*;

pub(crate) fn table<P: Pmu>(hybrid: bool, user_access: Option<UserAccess>) -> bindings::pmu {
    let when = |condition, capability| if condition { capability as c_int } else { 0 };
    // The core takes both of these or neither.
    let pauses = P::HAS_PAUSE || P::HAS_RESUME;
    bindings::pmu {
        task_ctx_nr: bindings::perf_hw_context,
        event_init: Some(event_init::<P>),
        check_period: Some(check_period::<P>),
        add: Some(add::<P>),
        del: Some(del::<P>),
        start: Some(start::<P>),
        stop: Some(stop::<P>),
        read: Some(read::<P>),
        pmu_disable: pauses.then_some(pmu_disable::<P>),
        pmu_enable: pauses.then_some(pmu_enable::<P>),
        filter: hybrid.then_some(filter::<P>),
        event_mapped: user_access.map(|access| access.mapped),
        event_unmapped: user_access.map(|access| access.unmapped),
        event_idx: Some(event_idx::<P>),
        capabilities: when(hybrid, bindings::PERF_PMU_CAP_EXTENDED_HW_TYPE)
            | when(
                P::SAMPLES_VECTOR_REGISTERS,
                bindings::PERF_PMU_CAP_EXTENDED_REGS,
            ),
        ..Default::default()
    }
}

fn status(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}

/// # Safety
///
/// For `'a`, `pmu` is part of a live `Instance<P>`, interrupts are off, this is not an NMI, and
/// this CPU has no other `Scheduler` for the PMU.
unsafe fn scheduler<'a, P: Pmu>(pmu: *mut bindings::pmu) -> Scheduler<'a, P> {
    // SAFETY: By this function's contract, `pmu` is part of a live `Instance<P>`, interrupts are
    // off, this is no NMI, and this CPU has no other scheduler for the PMU.
    unsafe { Scheduler::new(Local::new(Instance::from_raw(pmu), IrqsOff::new())) }
}

/// Returns `None` if the event has no counter at this moment.
///
/// # Safety
///
/// For `'a`, `event` is a live event of an `Instance<P>`, and this is its CPU, with interrupts off.
unsafe fn counter<'a, P: Pmu>(event: *mut bindings::perf_event) -> Option<Counter<'a, P>> {
    // SAFETY: By this function's contract, the event is alive, its PMU is an `Instance<P>`, and
    // interrupts are off. Its group changes only on this CPU.
    unsafe {
        Local::new(Instance::from_raw((*event).pmu), IrqsOff::new()).counter_of(Event::new(event))
    }
}

/// # Safety
///
/// Only the perf core calls this, as `event_init` of the PMU in an `Instance<P>`.
unsafe extern "C" fn event_init<P: Pmu>(event: *mut bindings::perf_event) -> c_int {
    // SAFETY: This is `event_init`, and the core has set `event.pmu` to the PMU that it is trying,
    // which is an `Instance<P>`.
    status(unsafe { open(Instance::<P>::from_raw((*event).pmu), event) })
}

/// Returns whether to keep the PMU's events off `cpu`.
///
/// # Safety
///
/// Only the perf core calls this, as `filter` of the PMU in an `Instance<P>`.
unsafe extern "C" fn filter<P: Pmu>(pmu: *mut bindings::pmu, cpu: c_int) -> bool {
    // SAFETY: `table::<P>` is used only for the PMU in an `Instance<P>`, which outlives its
    // registration.
    !unsafe { Instance::<P>::from_raw(pmu) }
        .supported_cpus
        .has_pmu(cpu)
}

/// The `cpus` file.
///
/// # Safety
///
/// Only sysfs calls this, for a file of the device of the PMU in an `Instance<P>`.
pub(crate) unsafe extern "C" fn show_cpus<P: Pmu>(
    device: *mut bindings::device,
    _: *mut bindings::device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: The data of a PMU's device is the PMU, which is part of an `Instance<P>`. `page`
    // comes from sysfs.
    unsafe {
        Instance::<P>::from_raw((*device).driver_data.cast())
            .supported_cpus
            .show(page)
    }
}

/// # Safety
///
/// Only the perf core calls this, as `check_period` of the PMU in an `Instance<P>`.
unsafe extern "C" fn check_period<P: Pmu>(event: *mut bindings::perf_event, period: u64) -> c_int {
    // SAFETY: The event is open, so it and its `Instance<P>` are alive. The driver gets only the
    // event's data, so changes to its group do not matter.
    let (instance, event) = unsafe {
        (
            Instance::<P>::from_raw((*event).pmu),
            Event::<P>::new(event),
        )
    };
    status(instance.driver.check_period(&event, period))
}

/// # Safety
///
/// Only the perf core calls this, as `add` of the PMU in an `Instance<P>`.
unsafe extern "C" fn add<P: Pmu>(event: *mut bindings::perf_event, flags: c_int) -> c_int {
    let start = flags as u32 & bindings::PERF_EF_START != 0;
    // SAFETY: The core calls `add` for a registered PMU, with interrupts off and not in an NMI. It
    // does not nest these callbacks, for no hook can schedule events. It calls `del` before it
    // frees the event.
    status(unsafe { scheduler::<P>((*event).pmu).add(Event::new(event), start) })
}

/// # Safety
///
/// Only the perf core calls this, as `del` of the PMU in an `Instance<P>`.
unsafe extern "C" fn del<P: Pmu>(event: *mut bindings::perf_event, _flags: c_int) {
    // SAFETY: The core calls `del` for a registered PMU, with interrupts off and not in an NMI. It
    // does not nest these callbacks, for no hook can schedule events.
    unsafe { scheduler::<P>((*event).pmu).del(Event::new(event)) }
}

/// Starting always reloads and stopping always updates the count, whatever the flags ask for.
///
/// # Safety
///
/// Only the perf core calls this, as `start` of the PMU in an `Instance<P>`.
unsafe extern "C" fn start<P: Pmu>(event: *mut bindings::perf_event, _flags: c_int) {
    // SAFETY: The core calls `start` for a live event of this PMU, on the event's CPU with
    // interrupts off.
    if let Some(counter) = unsafe { counter::<P>(event) } {
        counter.start();
    }
}

/// # Safety
///
/// Only the perf core calls this, as `stop` of the PMU in an `Instance<P>`.
unsafe extern "C" fn stop<P: Pmu>(event: *mut bindings::perf_event, _flags: c_int) {
    // SAFETY: The core calls `stop` for a live event of this PMU, on the event's CPU with
    // interrupts off.
    if let Some(counter) = unsafe { counter::<P>(event) } {
        counter.stop();
    }
}

/// # Safety
///
/// Only the perf core calls this, as `read` of the PMU in an `Instance<P>`.
unsafe extern "C" fn read<P: Pmu>(event: *mut bindings::perf_event) {
    // SAFETY: The core calls `read` for a live event of this PMU, on the event's CPU with
    // interrupts off.
    if let Some(counter) = unsafe { counter::<P>(event) } {
        counter.read();
    }
}

/// Returns one more than the index by which user space reads the event's counter, or zero.
///
/// # Safety
///
/// Only the perf core calls this, as `event_idx` of the PMU in an `Instance<P>`.
unsafe extern "C" fn event_idx<P: Pmu>(event: *mut bindings::perf_event) -> c_int {
    // SAFETY: The event is open, so it and its `Instance<P>` are alive. The driver gets only the
    // event's data, so changes to its group do not matter.
    let (instance, event) = unsafe {
        (
            Instance::<P>::from_raw((*event).pmu),
            Event::<P>::new(event),
        )
    };
    let (private, driver) = (event.private(), &instance.driver);
    let is_readable = |_: &_| private.is_user_readable && private.state.is_running();
    let slot = event.slot().filter(is_readable);
    let Some(counter) = slot.and_then(|slot| driver.user_counter(&event, slot)) else {
        return 0;
    };
    // The core reads this next, and at no other time.
    event.set_counted_value(
        counter
            .counted_value
            .unwrap_or(private.state.counted_value()),
    );
    counter.index.wrapping_add(1) as c_int
}

/// `sched_task`, as [`crate::compat::task_switch`] passes it on.
///
/// # Safety
///
/// The caller is the `sched_task` callback of `pmu`, which is part of an `Instance<P>`.
pub(crate) unsafe fn switch_task<P: Pmu>(pmu: *mut bindings::pmu, task: Task, sched_in: bool) {
    // SAFETY: The core calls `sched_task` for a registered PMU, with interrupts off and not in an
    // NMI. It does not nest these callbacks, for no hook can schedule events. This CPU is switching
    // `task` in or out. The hook cannot keep the words, and the loan lasts until we return.
    let (mut scheduler, (memory, _loan)) = unsafe {
        let memory = Instance::<P>::from_raw(pmu).task_memory.as_ref();
        (
            scheduler::<P>(pmu),
            memory.map(|memory| memory.of(task)).unwrap_or_default(),
        )
    };
    let hook = if sched_in {
        P::task_entering
    } else {
        P::task_leaving
    };
    scheduler.call(|driver, cx| hook(driver, cx, memory));
}

/// # Safety
///
/// Only the perf core calls this, as `pmu_disable` of the PMU in an `Instance<P>`.
unsafe extern "C" fn pmu_disable<P: Pmu>(pmu: *mut bindings::pmu) {
    // SAFETY: The core calls `pmu_disable` for a registered PMU, with interrupts off and not in an
    // NMI. It does not nest these callbacks, for no hook can schedule events.
    unsafe { scheduler(pmu) }.call(P::pause);
}

/// # Safety
///
/// Only the perf core calls this, as `pmu_enable` of the PMU in an `Instance<P>`.
unsafe extern "C" fn pmu_enable<P: Pmu>(pmu: *mut bindings::pmu) {
    // SAFETY: The core calls `pmu_enable` for a registered PMU, with interrupts off and not in an
    // NMI. It does not nest these callbacks, for no hook can schedule events.
    unsafe { scheduler(pmu) }.call(P::resume);
}
