// SPDX-License-Identifier: GPL-2.0

//! Unregisters a built-in PMU only if it has no event, on a kernel whose core cannot refuse.
//!
//! Before Linux 6.16, `perf_pmu_unregister()` frees a PMU's contexts under whatever uses them. A
//! search for events is not enough, for an event that `event_init` has accepted is in no list for a
//! while, and its task may sleep. So we:
//!
//! 1. put a gate in place of `event_init`, at which new events wait;
//! 2. wait until every task that was in `perf_event_open()` has left it, or is at the gate;
//! 3. search, wait for every task that the kernel had preempted, and search again;
//! 4. let the waiting events through if we found one, and otherwise unregister.
//!
//! A refused takeover thus only delays an event. A task that forks needs no step of its own, for
//! the event that it inherits from is found.
//!
//! C header: `include/linux/perf_event.h`

use crate::ffi::bindings;
use crate::pmu::type_numbers;
use crate::support::{global::Global, sleep::nap};
use core::{
    ptr,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};
use kernel::prelude::*;

type EventInit = Option<unsafe extern "C" fn(*mut bindings::perf_event) -> c_int>;

/// A task that takes more naps than this to open an event counts as a user of the PMU.
const PATIENCE: u32 = 2000;

/// What the gate does with an event.
#[derive(Clone, Copy)]
enum Verdict {
    Undecided,
    Pass(EventInit),
    Refuse,
}

/// The gate, which one PMU at a time can have.
struct Gate {
    verdict: Verdict,
    /// The tasks that wait for the verdict.
    waiting: KVec<bindings::pid_t>,
}

static GATE: Global<Option<Gate>> = Global::new(None);
/// The tasks that are in [`event_init`].
static CALLERS: AtomicUsize = AtomicUsize::new(0);

/// # Safety
///
/// Only the perf core calls this, as `event_init` of the PMU that has the gate.
unsafe extern "C" fn event_init(event: *mut bindings::perf_event) -> c_int {
    CALLERS.fetch_add(1, SeqCst);
    // SAFETY: `event_init` runs in a task.
    let pid = unsafe { bindings::rpmu_current_pid() };
    // If there is no memory to say that we wait, the takeover runs out of patience and is refused.
    GATE.with(|gate| gate.as_mut().map(|gate| gate.waiting.push(pid, GFP_KERNEL)));
    let status = loop {
        match GATE.with(|gate| gate.as_ref().map(|gate| gate.verdict)) {
            Some(Verdict::Undecided) => nap(),
            // SAFETY: It is the PMU's own `event_init`, and this is the call that the core made.
            Some(Verdict::Pass(Some(own))) => break unsafe { own(event) },
            _ => break ENOENT.to_errno(),
        }
    };
    CALLERS.fetch_sub(1, SeqCst);
    status
}

/// Returns whether every event that was past the gate has reached its context, or has failed.
fn wait_for_half_open_events() -> bool {
    extern "C" fn nothing(_: *mut c_void) {}

    let mut cleared = 0;
    for _ in 0..PATIENCE {
        // The interrupt is a barrier for the gate and the numbers of system calls. It also makes a
        // task that is back in user space forget its last call.
        // SAFETY: The function does nothing, and interrupts are on.
        unsafe { bindings::rpmu_on_each_cpu(Some(nothing), ptr::null_mut()) };
        loop {
            // SAFETY: It takes any number.
            let pid = unsafe { bindings::rpmu_next_task_opening_an_event(cleared) };
            if pid == 0 {
                return true;
            }
            if !GATE.with(|gate| gate.iter().any(|gate| gate.waiting.contains(&pid))) {
                // A task before this one that starts a call now will meet the gate.
                cleared = pid.saturating_sub(1);
                break;
            }
            cleared = pid;
        }
        nap();
    }
    false
}

/// # Safety
///
/// `pmu` is registered, and has the gate.
unsafe fn is_idle(pmu: *mut bindings::pmu) -> bool {
    // SAFETY: The PMU is registered.
    let is_unused = || unsafe { !bindings::rpmu_pmu_has_events(pmu) };
    if !wait_for_half_open_events() || !is_unused() {
        return false;
    }
    // The task that frees an event reads its context once more after it has left it, and one that
    // opens an event from within the kernel makes no system call.
    // SAFETY: This is a task that may sleep.
    unsafe { bindings::rpmu_synchronize_rcu_tasks() };
    is_unused()
}

fn decide(verdict: Verdict) {
    GATE.with(|gate| gate.as_mut().map(|gate| gate.verdict = verdict));
}

/// Waits until no task is in the gate's code, once the PMU has its own `event_init` back.
fn drain() {
    // SAFETY: This is a task that may sleep.
    let wait_for_preempted_tasks = || unsafe { bindings::rpmu_synchronize_rcu_tasks() };
    // Before and after the count, a task in the gate does not sleep.
    wait_for_preempted_tasks();
    while CALLERS.load(SeqCst) != 0 {
        nap();
    }
    wait_for_preempted_tasks();
}

/// Fails with `EBUSY`, and changes nothing, if the PMU has an event.
///
/// # Safety
///
/// `pmu` is registered and is never freed, and nothing else unregisters it meanwhile.
pub(super) unsafe fn unregister_if_idle(pmu: *mut bindings::pmu) -> Result {
    // SAFETY: The PMU is registered.
    if unsafe { bindings::rpmu_pmu_has_events(pmu) } {
        return Err(EBUSY);
    }
    let take = |gate: &mut Option<Gate>| {
        let was_free = gate.is_none();
        gate.get_or_insert(Gate {
            verdict: Verdict::Undecided,
            waiting: KVec::new(),
        });
        was_free
    };
    while !GATE.with(take) {
        nap();
    }

    // SAFETY: The PMU is never freed, and the core reads the hook once for each use.
    let (hook, own) = unsafe {
        let hook = &raw mut (*pmu).event_init;
        let own = hook.read();
        hook.write_volatile(Some(event_init));
        (hook, own)
    };
    // SAFETY: The PMU is registered, and has the gate.
    let result = if unsafe { is_idle(pmu) } {
        decide(Verdict::Refuse);
        // SAFETY: The PMU has no event, and can get none. Unregistering waits for every call of
        // `event_init`, after which nothing reads the hook.
        unsafe {
            let result = type_numbers::unregister(pmu);
            hook.write(own);
            result
        }
    } else {
        // SAFETY: The PMU is never freed, and the core reads the hook once for each use.
        unsafe { hook.write_volatile(own) };
        decide(Verdict::Pass(own));
        drain();
        Err(EBUSY)
    };
    GATE.with(|gate| *gate = None);
    result
}
