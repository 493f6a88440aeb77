// SPDX-License-Identifier: GPL-2.0

//! The general and fixed counters, and their global controls.
//!
//! Slots 0 to 15 are the general counters, and slots 16 to 31 the fixed ones.

use super::{pebs::Format, Choice, Config, Intel};
use crate::{
    catalog::LEGACY_COUNTERS,
    msr::{set, Access, Msr, Pmc},
};
use core::sync::atomic::{
    AtomicU32, AtomicU64,
    Ordering::{Acquire, Release, SeqCst},
};
use perf_base::{
    bits::{bit, when},
    placement::{Slot, Slots},
};

set! {
    /// The counters and all that controls them.
    Core: GeneralCounters, FixedCounters, GlobalControl, Pebs, Offcore
}

const FIXED_CONTROL: Msr<Core> = Msr::new(0x38d);
const GLOBAL_STATUS: Msr<Core> = Msr::new(0x38e);
const GLOBAL_CONTROL: Msr<Core> = Msr::new(0x38f);
const GLOBAL_STATUS_RESET: Msr<Core> = Msr::new(0x390);

/// Bits of a general counter's select register.
pub(super) mod select {
    use perf_base::bits::{bit, Field};

    pub(crate) const CODE: u64 = Field::new(15, 0).mask;
    pub(crate) const USER: u64 = bit(16);
    pub(crate) const KERNEL: u64 = bit(17);
    const EDGE: u64 = bit(18);
    pub(crate) const INTERRUPT: u64 = bit(20);
    pub(crate) const ANY_THREAD: u64 = bit(21);
    pub(crate) const ENABLE: u64 = bit(22);
    const INVERT: u64 = bit(23);
    const COUNTER_MASK: u64 = Field::new(31, 24).mask;
    pub(crate) const IN_TRANSACTION: u64 = Field::new(33, 32).mask;
    pub(crate) const ADAPTIVE: u64 = bit(34);
    pub(crate) const LOG: u64 = bit(35);
    pub(crate) const EQUAL: u64 = bit(36);
    pub(crate) const SECOND_UMASK: u64 = Field::new(47, 40).mask;
    /// What `config` may set.
    pub(crate) const USER_BITS: u64 = CODE | EDGE | INVERT | COUNTER_MASK;
}

/// The slots of the counters in two bitmaps.
#[inline]
pub(super) fn slots(general: u32, fixed: u32) -> Slots {
    Slots(general & 0xffff | (fixed << 16))
}

/// The slots' bits in the global registers.
#[inline]
pub(super) fn global_bits(slots: Slots) -> u64 {
    u64::from(slots.0 & 0xffff) | (u64::from(slots.0 >> 16) << 32)
}

/// The reverse of [`global_bits`].
#[inline]
pub(super) fn slots_of(global: u64) -> Slots {
    slots(global as u32, (global >> 32) as u32)
}

pub(super) enum Counter {
    General(u32),
    Fixed(u32),
}

impl Counter {
    #[inline]
    pub(super) fn of(slot: Slot) -> Self {
        match slot.index() as u32 {
            number @ 0..16 => Self::General(number),
            number => Self::Fixed(number & 0xf),
        }
    }

    /// Version 6 gives each counter four registers in a row.
    #[inline]
    fn row(&self, column: u32) -> Msr<Core> {
        Msr::new(match *self {
            Self::General(number) => 0x1900 | (number << 2) | column,
            Self::Fixed(number) => 0x1980 | (number << 2) | column,
        })
    }

    #[inline]
    fn count(&self, intel: &Intel) -> Msr<Core> {
        match *self {
            _ if intel.has_rows() => self.row(0),
            Self::General(number) if intel.wide_writes => legacy(0x4c1, number),
            Self::General(number) => legacy(0xc1, number),
            // The control register has room for eight, and other registers follow them.
            Self::Fixed(number) => Msr::new((number & 7).wrapping_add(0x309)),
        }
    }

    /// `IA32_PMC_*_CFG_B`: the counters whose overflow reloads this one.
    #[inline]
    pub(super) fn reloaded_by(&self) -> Msr<Core> {
        self.row(2)
    }

    /// Its configuration for architectural PEBS. Where records go is not decided here.
    #[inline]
    pub(super) fn pebs_config(&self) -> Msr<Core> {
        self.row(3)
    }
}

/// Only so many general counters have such an address; beyond them lie unrelated registers.
#[inline]
fn legacy(first: u32, number: u32) -> Msr<Core> {
    Msr::new(number.min(LEGACY_COUNTERS - 1).wrapping_add(first))
}

#[inline]
fn select_register(intel: &Intel, number: u32) -> Msr<Core> {
    if intel.has_rows() {
        Counter::General(number).row(1)
    } else {
        legacy(0x186, number)
    }
}

/// Fixed counter 0's bits of the control register, which has room for eight counters.
const FIXED_BITS: u64 = 0xf_0000_000f;

#[inline]
fn fixed_field(number: u32, bits: u64) -> u64 {
    bits.wrapping_shl(number << 2)
}

/// The counters that answer, and are not being used by firmware.
pub(super) fn idle(registers: &impl Access<Core>, intel: &Intel) -> Slots {
    let is_idle = |&slot: &Slot| match Counter::of(slot) {
        Counter::General(LEGACY_COUNTERS..) if !intel.has_rows() => false,
        Counter::General(number) => registers
            .try_read(&select_register(intel, number))
            .is_some_and(|value| value & select::ENABLE == 0),
        Counter::Fixed(8..) => false,
        Counter::Fixed(number) => registers
            .try_read(&FIXED_CONTROL)
            .is_some_and(|value| value & fixed_field(number, 0b11) == 0),
    };
    intel.slots.filter(is_idle).collect()
}

/// Finds a register that is not as CPUID promises, among those of `intel`'s idle counters.
pub(super) fn faulty_register(registers: &impl Access<Core>, intel: &Intel) -> Option<u32> {
    let logging = u64::from(intel.lbr.map_or(0, |lbr| lbr.logging));
    let own = |slot| {
        let counter = Counter::of(slot);
        let select = match counter {
            Counter::General(number) => Some((
                select_register(intel, number),
                intel.cpuid.optional_bits | when(logging & bit(number) != 0, select::LOG),
            )),
            Counter::Fixed(_) => None,
        };
        let has_config = intel
            .pebs
            .is_some_and(|pebs| pebs.format == Format::Architectural);
        [(counter.count(intel), intel.count_mask())]
            .into_iter()
            .chain(select)
            .chain(has_config.then(|| (counter.pebs_config(), 0)))
    };
    let shared = [FIXED_CONTROL, GLOBAL_STATUS, GLOBAL_CONTROL].map(|msr| (msr, 0));
    let faulty = shared
        .into_iter()
        .chain(intel.slots.flat_map(own))
        .find(|(msr, bits)| !registers.responds(msr, *bits));
    let reset = (!registers.try_write(&GLOBAL_STATUS_RESET, 0)).then_some(GLOBAL_STATUS_RESET);
    faulty
        .map(|(msr, _)| msr)
        .or(reset)
        .map(|msr| msr.address())
}

/// The overflows and freezes that await an acknowledgement.
#[derive(Clone, Copy)]
pub struct Status(u64);

impl Status {
    /// The counters that overflowed.
    #[inline]
    pub fn overflowed(self) -> Slots {
        slots_of(self.0)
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

    /// Whether the PEBS buffer, of either kind, has reached its threshold.
    #[inline]
    pub fn has_records(self) -> bool {
        self.0 & (bit(54) | bit(62)) != 0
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

    /// Takes charge before the CPU's first event, leaving our counters disabled.
    pub fn acquire(&self, registers: &impl Access<Core>, intel: &Intel) {
        let found = registers.read(&GLOBAL_CONTROL);
        self.found.store(found, Release);
        self.global_control.store(found, Release);
        let reserved = Slots(slots(0, intel.cpuid.fixed).0 & !intel.slots.0)
            .fold(0, |all, slot| {
                all | fixed_field(slot.index() as u32 & 0xf, FIXED_BITS)
            });
        let others = if reserved == 0 {
            0
        } else {
            registers.read(&FIXED_CONTROL) & reserved
        };
        self.fixed_control.store(others, Release);
        self.enable(registers, intel, Slots(0));
        // An overflow that came with no event left to serve it would keep the LBR frozen.
        self.acknowledge(registers, self.status(registers));
    }

    /// Undoes [`Counters::acquire`] after the CPU's last event.
    pub fn release(&self, registers: &impl Access<Core>) {
        self.set_global_control(registers, self.found.load(Acquire));
    }

    #[inline]
    fn set_global_control(&self, registers: &impl Access<Core>, value: u64) {
        if self.global_control.swap(value, SeqCst) != value {
            self.resume(registers);
        }
    }

    /// Lets exactly `slots` count, of the counters that are ours.
    #[inline]
    pub fn enable(&self, registers: &impl Access<Core>, intel: &Intel, slots: Slots) {
        let others = self.found.load(Acquire) & !global_bits(intel.slots);
        self.set_global_control(registers, others | global_bits(slots));
    }

    /// Holds every counter for an interrupt handler, which must call [`Counters::resume`].
    #[inline]
    pub fn pause(&self, registers: &impl Access<Core>) -> Status {
        registers.write(&GLOBAL_CONTROL, 0);
        self.status(registers)
    }

    /// Reads the status.
    #[inline]
    pub fn status(&self, registers: &impl Access<Core>) -> Status {
        Status(registers.read(&GLOBAL_STATUS))
    }

    /// Clears `status`, which thaws the LBR.
    #[inline]
    pub fn acknowledge(&self, registers: &impl Access<Core>, status: Status) {
        if status.0 != 0 {
            registers.write(&GLOBAL_STATUS_RESET, status.0);
        }
    }

    /// Undoes [`Counters::pause`].
    #[inline]
    pub fn resume(&self, registers: &impl Access<Core>) {
        registers.write(&GLOBAL_CONTROL, self.global_control.load(Acquire));
    }

    /// Makes a counter overflow after `piece` more events.
    #[inline]
    pub fn load(&self, registers: &impl Access<Core>, intel: &Intel, slot: Slot, piece: u64) {
        registers.write(
            &Counter::of(slot).count(intel),
            piece.wrapping_neg() & intel.count_mask(),
        );
    }

    /// The events since [`Counters::load`], if the counter has not reloaded itself. If it has,
    /// add what that took off to `piece`.
    #[inline]
    pub fn elapsed(
        &self,
        registers: &impl Access<Core>,
        intel: &Intel,
        slot: Slot,
        piece: u64,
    ) -> u64 {
        let index = match Counter::of(slot) {
            Counter::General(number) => number,
            Counter::Fixed(number) => (1 << 30) | number,
        };
        registers.count(&Pmc::new(index)).wrapping_add(piece) & intel.count_mask()
    }

    /// Makes a counter count an event, or with `None`, nothing.
    pub fn select(
        &self,
        registers: &impl Access<Core>,
        intel: &Intel,
        slot: Slot,
        event: Option<(&Config, Choice)>,
    ) {
        let value = event.map_or(0, |(config, choice)| {
            let code = config
                .extra
                .map_or(config.select as u16, |extra| extra.load(registers, choice));
            config.select & !select::CODE | u64::from(code) | select::ENABLE
        });
        match Counter::of(slot) {
            Counter::General(number) => registers.write(&select_register(intel, number), value),
            Counter::Fixed(number) => {
                let bits = when(value & select::KERNEL != 0, bit(0))
                    | when(value & select::USER != 0, bit(1))
                    | when(value & select::INTERRUPT != 0, bit(3))
                    | when(value & select::ADAPTIVE != 0, bit(32));
                self.fixed_control
                    .fetch_and(!fixed_field(number, FIXED_BITS), SeqCst);
                self.fixed_control
                    .fetch_or(fixed_field(number, bits), SeqCst);
                self.write_fixed_control(registers);
            }
        }
    }

    /// An NMI may stop another fixed counter after we have read the copy; then we write again.
    fn write_fixed_control(&self, registers: &impl Access<Core>) {
        loop {
            let value = self.fixed_control.load(Acquire);
            registers.write(&FIXED_CONTROL, value);
            if self.fixed_control.load(Acquire) == value {
                return;
            }
        }
    }
}

impl Intel {
    /// Reduces a difference of counts to their width. Returns `None` if it is negative.
    #[inline]
    pub fn forward_distance(&self, difference: u64) -> Option<u64> {
        Some(difference & self.count_mask()).filter(|&events| events <= self.count_mask() >> 1)
    }

    #[inline]
    fn has_rows(&self) -> bool {
        self.cpuid.version >= 6
    }

    #[inline]
    pub(super) fn count_mask(&self) -> u64 {
        bit(self.cpuid.width).wrapping_sub(1)
    }
}
