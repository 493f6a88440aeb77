// SPDX-License-Identifier: GPL-2.0

//! One PMU's part in an NMI, including those that come after their counter was stopped.

use crate::{bindings, clock::Stopwatch, stats::Outcome, Local, NmiSource, Sampler};
use core::sync::atomic::{
    AtomicBool, AtomicU64, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};

/// How long after a counter halts its last NMI may still come, in nanoseconds. Hardware takes
/// microseconds; the rest is for a hypervisor that deschedules us.
const LATE_NMI_WINDOW: u64 = 1_000_000_000;

/// Unlike jiffies, this clock goes on during a run of NMIs.
#[inline]
fn now() -> u64 {
    // SAFETY: It is safe in any context.
    unsafe { bindings::sched_clock() }
}

/// Whether one CPU may still get an NMI that has nothing to serve.
#[derive(Default)]
pub(crate) struct LateNmis {
    deadline: AtomicU64,
    /// Whether one is likely enough that the next NMI with no other cause is taken for it.
    is_owed: AtomicBool,
    last_interrupted: AtomicUsize,
}

impl LateNmis {
    pub(crate) fn allow(&self) {
        self.deadline
            .store(now().wrapping_add(LATE_NMI_WINDOW), SeqCst);
    }

    pub(crate) fn owe_one(&self) {
        self.allow();
        self.is_owed.store(true, SeqCst);
    }

    fn are_expected(&self) -> bool {
        now() < self.deadline.load(Relaxed)
    }

    /// Notes that an NMI which interrupted `address` served an overflow.
    ///
    /// If that NMI was the late one, the overflow's own is now surplus, and comes at once. With a
    /// short period it finds the next overflow, and so on: the allowance must last as long.
    #[inline]
    fn served(&self, address: usize) {
        if self.last_interrupted.load(Relaxed) == address && self.are_expected() {
            self.allow();
        }
        self.last_interrupted.store(address, Relaxed);
    }
}

impl<P: NmiSource> Local<'_, P> {
    /// Returns how many causes of an NMI the driver found.
    ///
    /// # Safety
    ///
    /// The caller is this CPU's NMI handler, `regs` are the interrupted registers, and `scratch`
    /// is the caller's alone.
    #[inline(always)]
    pub(crate) unsafe fn serve_nmi(
        self,
        regs: *mut bindings::pt_regs,
        scratch: *mut P::Scratch,
    ) -> u32 {
        // SAFETY: The caller's promise. The calls were linked when the core was made.
        unsafe {
            let stopwatch = Stopwatch::start();
            let sampler = Sampler::new(self, regs, true);
            let served = self.core.driver.interrupt(sampler, &mut *scratch);
            if served != 0 {
                self.state.late_nmis.served((*regs).ip);
                bindings::rpmu_inc_perf_irq_stat();
                // The core lowers the sample rate if we take too much of the CPU.
                bindings::rpmu_perf_sample_event_took(stopwatch.nanoseconds());
            }
            served
        }
    }

    /// Claims an NMI in which no PMU of ours found a cause, if a stopped counter owes one.
    pub(crate) fn claim_owed_nmi(self) -> bool {
        self.state.late_nmis.is_owed.swap(false, SeqCst) && self.claim_late_nmi()
    }

    /// Claims an NMI that nobody recognised, if a counter has lately been stopped.
    pub(crate) fn claim_late_nmi(self) -> bool {
        let is_late = self.state.late_nmis.are_expected();
        if is_late {
            self.state.stats.count(Outcome::Late);
        }
        is_late
    }
}
