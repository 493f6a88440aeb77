// SPDX-License-Identifier: GPL-2.0

//! What a driver whose counters raise NMIs implements, and one PMU's part in an NMI.

use super::tsc::Stopwatch;
use crate::ffi::bindings;
use crate::pmu::{
    context::{Local, Sampler},
    driver::Pmu,
    stats::Outcome,
};

/// A PMU whose counters raise NMIs.
pub trait NmiSource: Pmu {
    /// Per-CPU buffers for building samples, which the NMI's small stack cannot hold.
    type Scratch: Default + Send;

    /// Serves this CPU's overflows, and returns how many it found.
    ///
    /// It runs on every NMI while the CPU has an event. The wrapper claims any NMI that a halted
    /// counter had already raised.
    fn interrupt(&self, cx: Sampler<'_, Self>, scratch: &mut Self::Scratch) -> u32;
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
        // SAFETY: This is an NMI, `regs` are the interrupted registers, and `scratch` is ours
        // alone. `perf_sample_event_took` was linked before the PMU was registered.
        unsafe {
            let stopwatch = Stopwatch::start();
            let sampler = Sampler::new(self, regs, true);
            let served = self.instance.driver.interrupt(sampler, &mut *scratch);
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
        self.state.late_nmis.take_owed() && self.claim_late_nmi()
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
