// SPDX-License-Identifier: GPL-2.0

//! The functions in `struct pmu`, which only convert and forward.
//!
//! Each is unsafe to call except as the perf core calls it: for a registered [`Instance<P>`] and its
//! own events, in the context that the field of the same name promises.

#![allow(clippy::missing_safety_doc)]

use super::{
    context::Local,
    driver::Pmu,
    event::Event,
    instance::Instance,
    open::open,
    schedule::{Counter, Scheduler},
};
use crate::ffi::bindings;
use crate::support::irq::IrqsOff;
use kernel::prelude::*;

pub(crate) fn table<P: Pmu>(hybrid: bool) -> bindings::pmu {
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
        capabilities: if hybrid {
            bindings::PERF_PMU_CAP_EXTENDED_HW_TYPE as c_int
        } else {
            0
        },
        ..Default::default()
    }
}

fn status(result: Result) -> c_int {
    result.map_or_else(Error::to_errno, |()| 0)
}

/// For the callbacks that run with interrupts off and never in an NMI. They do not nest, because
/// no hook can call back into the core.
unsafe fn scheduler<'a, P: Pmu>(pmu: *mut bindings::pmu) -> Scheduler<'a, P> {
    // SAFETY: As above.
    unsafe { Scheduler::new(Local::new(Instance::from_raw(pmu), IrqsOff::new())) }
}

/// For the callbacks that run on the event's CPU with interrupts off.
unsafe fn counter<'a, P: Pmu>(event: *mut bindings::perf_event) -> Option<Counter<'a, P>> {
    // SAFETY: As above.
    unsafe {
        Local::new(Instance::from_raw((*event).pmu), IrqsOff::new()).counter_of(Event::new(event))
    }
}

unsafe extern "C" fn event_init<P: Pmu>(event: *mut bindings::perf_event) -> c_int {
    // SAFETY: The module's rule. The core has pointed the event at the PMU that it is trying.
    status(unsafe { open(Instance::<P>::from_raw((*event).pmu), event) })
}

/// Returns whether to keep the PMU's events off `cpu`.
unsafe extern "C" fn filter<P: Pmu>(pmu: *mut bindings::pmu, cpu: c_int) -> bool {
    // SAFETY: The module's rule.
    !unsafe { Instance::<P>::from_raw(pmu) }
        .supported_cpus
        .has_pmu(cpu)
}

/// The `cpus` file.
pub(crate) unsafe extern "C" fn show_cpus<P: Pmu>(
    device: *mut bindings::device,
    _: *mut bindings::device_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: The module's rule. The data of a PMU's device is the PMU, and `page` is for sysfs.
    unsafe {
        Instance::<P>::from_raw((*device).driver_data.cast())
            .supported_cpus
            .show(page)
    }
}

unsafe extern "C" fn check_period<P: Pmu>(event: *mut bindings::perf_event, period: u64) -> c_int {
    // SAFETY: The module's rule. The driver gets the data alone, so the group does not matter.
    let (instance, event) = unsafe {
        (
            Instance::<P>::from_raw((*event).pmu),
            Event::<P>::new(event),
        )
    };
    status(instance.driver.check_period(&event, period))
}

unsafe extern "C" fn add<P: Pmu>(event: *mut bindings::perf_event, flags: c_int) -> c_int {
    let start = flags as u32 & bindings::PERF_EF_START != 0;
    // SAFETY: The module's rule.
    status(unsafe { scheduler::<P>((*event).pmu).add(Event::new(event), start) })
}

unsafe extern "C" fn del<P: Pmu>(event: *mut bindings::perf_event, _flags: c_int) {
    // SAFETY: The module's rule.
    unsafe { scheduler::<P>((*event).pmu).del(Event::new(event)) }
}

/// Starting always reloads and stopping always updates the count, whatever the flags ask for.
unsafe extern "C" fn start<P: Pmu>(event: *mut bindings::perf_event, _flags: c_int) {
    // SAFETY: The module's rule.
    if let Some(counter) = unsafe { counter::<P>(event) } {
        counter.start();
    }
}

unsafe extern "C" fn stop<P: Pmu>(event: *mut bindings::perf_event, _flags: c_int) {
    // SAFETY: The module's rule.
    if let Some(counter) = unsafe { counter::<P>(event) } {
        counter.stop();
    }
}

unsafe extern "C" fn read<P: Pmu>(event: *mut bindings::perf_event) {
    // SAFETY: The module's rule.
    if let Some(counter) = unsafe { counter::<P>(event) } {
        counter.state().read(&counter);
    }
}

/// `sched_task`, as [`crate::compat::task_switch`] passes it on.
pub(crate) unsafe fn switch_task<P: Pmu>(
    pmu: *mut bindings::pmu,
    task: *mut bindings::task_struct,
    sched_in: bool,
) {
    // SAFETY: The module's rule.
    let (mut scheduler, memory) = unsafe {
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

unsafe extern "C" fn pmu_disable<P: Pmu>(pmu: *mut bindings::pmu) {
    // SAFETY: The module's rule.
    unsafe { scheduler(pmu) }.call(P::pause);
}

unsafe extern "C" fn pmu_enable<P: Pmu>(pmu: *mut bindings::pmu) {
    // SAFETY: The module's rule.
    unsafe { scheduler(pmu) }.call(P::resume);
}
