// SPDX-License-Identifier: GPL-2.0

//! The general and fixed counters, and their global controls.

use super::{
    caps::Intel,
    config::Config,
    extra_regs::{Choice, Detour},
    pebs::Snapshots,
    regs::{
        event_select, evtsel, fixed_ctr_ctrl, global_bits, global_status, slots, slots_of, Counter,
        IA32_FIXED_CTR_CTRL, IA32_PERF_GLOBAL_CTRL, IA32_PERF_GLOBAL_STATUS,
        IA32_PERF_GLOBAL_STATUS_RESET,
    },
    topdown::{Role, METRICS, SLOTS_COUNTER},
};
use crate::msr::Access;
use core::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Release, SeqCst},
};
use perf_base::{
    bits::when,
    placement::{Slot, Slots},
};

pub use super::regs::CoreMsrs;
#[doc(hidden)]
pub use super::regs::CoreMsrs as Core;

/// The overflows and freezes that await an acknowledgement.
#[derive(Clone, Copy)]
pub struct Status(u64);

impl Status {
    /// The counters that overflowed.
    #[inline]
    pub fn overflowed(self) -> Slots {
        slots_of(self.0)
    }

    /// The counter that overflowed, if that is all that it has to serve and is not fixed counter 3.
    #[inline]
    pub fn lone_overflow(self) -> Option<Slot> {
        let special = global_bits(Slots::only(SLOTS_COUNTER))
            | global_status::PERF_METRICS
            | global_status::ARCH_PEBS_THRESHOLD
            | global_status::OVF_BUF;
        let first = Slot::new(self.overflowed().0.trailing_zeros());
        (self.overflowed() == Slots::only(first) && self.0 & special == 0).then_some(first)
    }

    /// What is in this and not in `other`.
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// How many NMIs it can have caused: none, one, or more.
    #[inline]
    pub fn causes(self) -> u32 {
        let counters = self.overflowed().0;
        let several = counters & counters.wrapping_sub(1) != 0;
        u32::from(counters != 0)
            .wrapping_add(several.into())
            .wrapping_add(self.has_records().into())
    }

    /// The overflows of fixed counter 3 and of the topdown metrics, if it has either.
    #[inline]
    pub fn topdown(self) -> Option<Self> {
        let bits = global_bits(Slots::only(SLOTS_COUNTER)) | global_status::PERF_METRICS;
        (self.0 & bits != 0).then_some(Self(self.0 & bits))
    }

    /// Whether the PEBS buffer, of either kind, has reached its threshold.
    #[inline]
    pub fn has_records(self) -> bool {
        self.0 & (global_status::ARCH_PEBS_THRESHOLD | global_status::OVF_BUF) != 0
    }
}

/// The bits of `slots` in the global control.
#[inline]
pub fn control_bits(slots: Slots) -> u64 {
    global_bits(slots)
}

/// What `rdpmc` takes to read the counter, or the metric, in `slot`.
pub fn rdpmc_index(slot: Slot) -> u32 {
    if METRICS.contains(slot) {
        1 << 29
    } else {
        Counter::of(slot).pmc().index()
    }
}

/// One CPU's counters, with copies of the registers that they share. NMIs use it too.
#[derive(Default)]
pub struct Counters {
    fixed_control: AtomicU64,
    /// The global control that an NMI handler must leave behind.
    global_control: AtomicU64,
    /// The global control as we found it.
    found: AtomicU64,
    precise: AtomicU32,
    /// The counters whose counts are taken from PEBS records.
    pub snapshots: Snapshots,
}

impl Counters {
    /// The counters that have a precise event.
    #[inline]
    pub fn precise(&self) -> Slots {
        Slots(self.precise.load(Acquire))
    }

    /// Changes [`Counters::precise`]. Not for NMIs.
    pub fn set_precise(&self, slot: Slot, is_precise: bool) {
        let others = self.precise().0 & !Slots::only(slot).0;
        let own = if is_precise { Slots::only(slot).0 } else { 0 };
        self.precise.store(others | own, Release);
    }

    /// Takes the global controls over before the CPU's first event, leaving our counters disabled.
    pub fn acquire(&self, registers: &impl Access<CoreMsrs>, intel: &Intel) {
        let found = registers.read(&IA32_PERF_GLOBAL_CTRL);
        self.found.store(found, Release);
        self.global_control.store(found, Release);
        let reserved =
            Slots(slots(0, intel.cpuid.fixed).0 & !intel.slots.0).fold(0, |all, slot| {
                all | fixed_ctr_ctrl::of_counter(slot.index() as u32 & 0xf, fixed_ctr_ctrl::ALL)
            });
        let others = if reserved == 0 {
            0
        } else {
            registers.read(&IA32_FIXED_CTR_CTRL) & reserved
        };
        self.fixed_control.store(others, Release);
        self.enable(registers, intel, Slots(0));
        // An overflow that came with no event left to serve it would keep the LBR frozen.
        self.acknowledge(registers, self.status(registers));
    }

    /// Undoes [`Counters::acquire`] after the CPU's last event.
    pub fn release(&self, registers: &impl Access<CoreMsrs>) {
        self.set_global_control(registers, self.found.load(Acquire));
    }

    #[inline]
    fn set_global_control(&self, registers: &impl Access<CoreMsrs>, value: u64) {
        if self.global_control.swap(value, SeqCst) != value {
            self.resume(registers);
        }
    }

    /// Lets exactly `slots` count, of the counters that are ours.
    #[inline]
    pub fn enable(&self, registers: &impl Access<CoreMsrs>, intel: &Intel, slots: Slots) {
        let metrics = when(intel.has_metrics(), global_status::PERF_METRICS);
        let others = self.found.load(Acquire) & !(global_bits(intel.slots) | metrics);
        let ours = global_bits(slots) | when(slots.contains(SLOTS_COUNTER), metrics);
        self.set_global_control(registers, others | ours);
    }

    /// Runs `work` with every counter held, in any context.
    pub fn hold<R>(&self, registers: &impl Access<CoreMsrs>, work: impl FnOnce() -> R) -> R {
        // The copy does not show that the interrupt handler is holding them already.
        let are_running = registers.read(&IA32_PERF_GLOBAL_CTRL) != 0;
        let before = self.global_control.load(Acquire);
        if are_running {
            // The copy too, or an NMI would let them run early.
            self.set_global_control(registers, 0);
        }
        let result = work();
        if are_running {
            self.set_global_control(registers, before);
        }
        result
    }

    /// Holds every counter for an interrupt handler, which must call [`Counters::resume`].
    #[inline]
    pub fn pause(&self, registers: &impl Access<CoreMsrs>) -> Status {
        registers.write(&IA32_PERF_GLOBAL_CTRL, 0);
        self.status(registers)
    }

    /// Reads the status, apart from the bit that is processor trace's to acknowledge.
    #[inline]
    pub fn status(&self, registers: &impl Access<CoreMsrs>) -> Status {
        Status(registers.read(&IA32_PERF_GLOBAL_STATUS) & !global_status::TRACE_TOPA_PMI)
    }

    /// Clears `status`, which lets a frozen LBR record again.
    #[inline]
    pub fn acknowledge(&self, registers: &impl Access<CoreMsrs>, status: Status) {
        if status.0 != 0 {
            registers.write(&IA32_PERF_GLOBAL_STATUS_RESET, status.0);
        }
    }

    /// Undoes [`Counters::pause`].
    #[inline]
    pub fn resume(&self, registers: &impl Access<CoreMsrs>) {
        registers.write(&IA32_PERF_GLOBAL_CTRL, self.global_control.load(Acquire));
    }

    /// Makes a counter overflow after `hw_period` more events.
    #[inline]
    pub fn load(
        &self,
        registers: &impl Access<CoreMsrs>,
        intel: &Intel,
        slot: Slot,
        hw_period: u64,
    ) {
        registers.write(
            &Counter::of(slot).count(intel.has_v6_msrs(), intel.wide_writes),
            hw_period.wrapping_neg() & intel.count_mask,
        );
    }

    /// The events since [`Counters::load`], if the counter has not reloaded itself. If it has,
    /// add what that took off to `hw_period`.
    #[inline]
    pub fn elapsed(
        &self,
        registers: &impl Access<CoreMsrs>,
        intel: &Intel,
        slot: Slot,
        hw_period: u64,
    ) -> u64 {
        registers
            .count(&Counter::of(slot).pmc())
            .wrapping_add(hw_period)
            & intel.count_mask
    }

    #[doc(hidden)]
    pub fn select(
        &self,
        registers: &impl Access<CoreMsrs>,
        intel: &Intel,
        slot: Slot,
        event: Option<(&Config, Choice)>,
    ) {
        let event = event.map(|(config, choice)| (config, choice.into()));
        self.program(registers, intel, slot, event);
    }

    /// Makes a counter count an event, or with `None`, nothing.
    pub fn program(
        &self,
        registers: &impl Access<CoreMsrs>,
        intel: &Intel,
        slot: Slot,
        event: Option<(&Config, Detour)>,
    ) {
        let value = event.map_or(0, |(config, detour)| {
            let code = config
                .extra
                .and_then(|extra| extra.load(registers, slot, detour))
                .unwrap_or(config.select as u16);
            config.select & !evtsel::CODE | u64::from(code) | evtsel::EN
        });
        match Counter::of(slot) {
            Counter::General(number) => {
                registers.write(&event_select(number, intel.has_v6_msrs()), value)
            }
            Counter::Fixed(number) => {
                let role = event.and_then(|(config, _)| config.topdown);
                let clears = role == Some(Role::Leader { rdpmc_clears: true });
                let bits = when(value & evtsel::OS != 0, fixed_ctr_ctrl::OS)
                    | when(clears, fixed_ctr_ctrl::RDPMC_METRICS_CLEAR)
                    | when(value & evtsel::USR != 0, fixed_ctr_ctrl::USR)
                    | when(value & evtsel::INT != 0, fixed_ctr_ctrl::PMI)
                    | when(
                        value & evtsel::RDPMC_USER_DISABLE != 0,
                        fixed_ctr_ctrl::RDPMC_USER_DISABLE,
                    )
                    | when(
                        value & evtsel::ADAPTIVE_RECORD != 0,
                        fixed_ctr_ctrl::ADAPTIVE_RECORD,
                    );
                self.fixed_control.fetch_and(
                    !fixed_ctr_ctrl::of_counter(number, fixed_ctr_ctrl::ALL),
                    SeqCst,
                );
                self.fixed_control
                    .fetch_or(fixed_ctr_ctrl::of_counter(number, bits), SeqCst);
                self.write_fixed_control(registers);
            }
        }
    }

    /// An NMI may stop another fixed counter after we have read the copy; then we write again.
    fn write_fixed_control(&self, registers: &impl Access<CoreMsrs>) {
        loop {
            let value = self.fixed_control.load(Acquire);
            registers.write(&IA32_FIXED_CTR_CTRL, value);
            if self.fixed_control.load(Acquire) == value {
                return;
            }
        }
    }
}
