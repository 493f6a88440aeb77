// SPDX-License-Identifier: GPL-2.0

//! Precise events, whose counters store a record instead of interrupting.
//!
//! Where the records go is a matter of memory safety, and so is left to `perf::pebs`.

use super::{
    cores::Precision,
    counters::{self, Core, Counter},
    record::Record,
    sources::Detail,
    Enumeration, Intel,
};
use crate::{
    cpu::{is_kernel_address, Leaf},
    msr::{Access, Msr},
};
use core::sync::atomic::Ordering::Relaxed;
use perf_base::{
    abi::{memory, sample, Attr, Rate, Refusal, Registers},
    bits::{bit, when, Field},
    placement::{Slot, Slots},
};

/// How records are laid out, and asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// In the debug store, with one choice of groups for all counters.
    Adaptive {
        /// Where the fixed counters come among the reload values.
        first_fixed: u32,
        /// Whether a record says how long its instruction took to retire.
        has_retire_latency: bool,
    },
    /// In physical memory, with a choice of groups for each counter.
    Architectural,
}

/// What PEBS a core has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Caps {
    /// Its kind.
    pub format: Format,
    /// The counters that can store records.
    pub(super) counters: Slots,
    /// Those of them that CPUID allows for `:ppp`.
    pub(super) distributed: Slots,
}

// A counter's configuration for architectural PEBS.
const RELOAD: u64 = Field::new(31, 0).mask;
const BRANCHES: u64 = Field::new(41, 40).mask;
const REGISTERS: u64 = bit(61);
const MEMORY: u64 = bit(62);
const ENABLE: u64 = bit(63);

impl Caps {
    /// Reads subleaves 4 and 5 of leaf 0x23.
    pub(super) fn architectural((groups, counters): (Leaf, Leaf)) -> Option<Self> {
        const NEEDED: u64 = BRANCHES | REGISTERS | MEMORY;

        ((u64::from(groups.ebx) << 32) & NEEDED == NEEDED).then_some(Self {
            format: Format::Architectural,
            counters: counters::slots(counters.eax, counters.ecx),
            distributed: counters::slots(counters.ebx, counters.edx),
        })
    }

    /// A hypervisor may pass the capabilities through without the registers.
    pub(super) fn examine(
        cpuid: &Enumeration,
        capabilities: u64,
        registers: &impl Access<Core>,
    ) -> Option<Self> {
        let responds = |address| registers.try_read(&Msr::read_only(address)).is_some();
        let is_baseline = cpuid.has_debug_store && capabilities & bit(14) != 0;
        match Field::new(11, 8).get(capabilities) {
            format @ 4..=6 if is_baseline && responds(0x3f2) => Some(Self {
                format: Format::Adaptive {
                    first_fixed: if format == 4 { 8 } else { 32 },
                    has_retire_latency: capabilities & bit(17) != 0,
                },
                counters: Slots(u32::MAX),
                distributed: Slots(u32::MAX),
            }),
            15 => cpuid.pebs.filter(|_| cpuid.version >= 6 && responds(0x3f5)),
            _ => None,
        }
    }
}

/// The fields that come from the memory group.
const MEMORY_FIELDS: u64 = sample::ADDR
    | sample::DATA_SRC
    | sample::PHYS_ADDR
    | sample::DATA_PAGE_SIZE
    | sample::WEIGHT
    | sample::WEIGHT_STRUCT;

/// The fields that are still right if a sample is built later, before the next task switch.
const LASTING_FIELDS: u64 = MEMORY_FIELDS & !sample::DATA_PAGE_SIZE
    | sample::IP
    | sample::TID
    | sample::TIME
    | sample::ID
    | sample::CPU
    | sample::PERIOD
    | sample::STREAM_ID
    | sample::IDENTIFIER
    | sample::BRANCH_STACK
    | sample::TRANSACTION
    | sample::REGS_INTR
    | sample::CODE_PAGE_SIZE;

/// The registers that a record has: all but the segment selectors.
const RECORDED_REGISTERS: u64 = 0xff_03ff;

/// What a precise event wants of its records.
#[derive(Clone, Copy, Debug)]
pub struct Precise {
    /// Whether its samples name the instruction itself, and not the next.
    exact: bool,
    user_only: bool,
    /// As in a counter's configuration.
    groups: u64,
    detail: Detail,
    /// Whether its period is fixed, so that the counter can reload itself.
    pub(super) reloads: bool,
    /// Whether its records can wait in the buffer.
    pub batches: bool,
}

/// The parts of a sample that a record gives, apart from its branches.
pub struct Report<'a> {
    /// The instruction.
    pub ip: u64,
    /// Whether that is the one that caused the event.
    pub exact: bool,
    /// The registers after it.
    pub registers: Option<&'a Registers>,
    /// Its memory access.
    pub memory: Option<memory::Access>,
}

fn detail(precision: &Precision, code: u16) -> Detail {
    let [loads, stores] = precision.timed;
    match code.to_le_bytes() {
        _ if code == loads => Detail::TimedLoads,
        _ if code == stores => Detail::TimedStores,
        _ if !precision.tells_accesses => Detail::None,
        [0xd0, 0x11 | 0x21 | 0x41 | 0x81] | [0xd1..=0xd4, _] => Detail::Loads,
        [0xd0, 0x12 | 0x42 | 0x82] => Detail::Stores,
        _ => Detail::None,
    }
}

impl Precise {
    /// Returns `None` if the event is not precise. `code` is `None` if it has further conditions.
    pub(super) fn new(
        intel: &Intel,
        attr: &Attr,
        code: Option<u16>,
    ) -> Result<Option<Self>, Refusal> {
        if attr.precise_ip == 0 {
            return Ok(None);
        }
        let wants = |fields| attr.sample_type & fields != 0;
        Refusal::Unsupported.when(intel.cpuid.has_rtm && wants(sample::TRANSACTION))?;
        let (exact, reloads) = (attr.precise_ip > 1, matches!(attr.rate, Rate::Period(_)));
        let lasting = LASTING_FIELDS | when(attr.exclude.kernel, sample::REGS_USER);
        Ok(Some(Self {
            exact,
            user_only: attr.exclude.kernel,
            groups: when(wants(MEMORY_FIELDS), MEMORY)
                | when(
                    !exact || attr.registers & RECORDED_REGISTERS != 0,
                    REGISTERS,
                )
                | when(wants(sample::BRANCH_STACK), BRANCHES),
            detail: code.map_or(Detail::None, |code| detail(&intel.core.precision, code)),
            reloads,
            batches: reloads
                && !attr.urgent
                && !wants(!lasting)
                && attr.registers & !RECORDED_REGISTERS == 0,
        }))
    }

    /// The events that the counter gives itself after each record: `period`, or none.
    #[inline]
    pub fn reload(&self, period: u64) -> u64 {
        // Architectural PEBS has 32 bits for it, with the sign.
        when(self.reloads && period < bit(31), period)
    }

    /// Decodes one of the event's records.
    #[inline(always)]
    pub fn report<'a>(&self, intel: &Intel, record: &Record<'a>) -> Option<Report<'a>> {
        let next_ip = |[_, next, ..]: &Registers| next.load(Relaxed);
        // The instruction after the last one in user mode is the kernel's.
        let is_hidden = |address| self.user_only && is_kernel_address(address);
        let registers = record
            .registers()
            .filter(|&registers| self.groups & REGISTERS != 0 && !is_hidden(next_ip(registers)));
        let next = registers.filter(|_| !self.exact).map(next_ip);
        let access = |[address, source, latencies]: [u64; 3]| memory::Access {
            source: intel.core.precision.sources.decode(self.detail, source),
            address: Some(when(!is_hidden(address), address)),
            physical: None,
            latency: Some(memory::Latency {
                access: Field::new(47, 32).get(latencies) as u32,
                instruction: latencies as u16,
                retire: record.retire_latency,
            }),
        };
        (!is_hidden(record.ip)).then(|| Report {
            ip: next.unwrap_or(record.ip),
            exact: next.is_none(),
            registers,
            memory: record
                .memory()
                .filter(|_| self.groups & MEMORY != 0)
                .map(access),
        })
    }
}

/// What a CPU's precise events need of its buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Demand {
    /// `PEBS_ENABLE`.
    pub counters: u64,
    /// `PEBS_DATA_CFG`.
    pub groups: u64,
    /// Whether each record must raise an interrupt.
    pub urgent: bool,
}

impl Demand {
    /// Adds an event, with its current period.
    pub fn add(&mut self, intel: &Intel, slot: Slot, event: &Precise, period: u64) {
        let has = |group| event.groups & group != 0;
        let last_entry = intel.lbr.map(|lbr| u64::from(lbr.depth.wrapping_sub(1)));
        let branches = last_entry.map_or(0, |last| bit(3) | Field::new(31, 24).put(last));
        self.counters |= counters::global_bits(Slots::only(slot));
        self.groups |= when(has(MEMORY), bit(0))
            | when(has(REGISTERS), bit(1))
            | when(has(BRANCHES), branches);
        self.urgent |= !event.batches || event.reload(period) == 0;
    }
}

/// For adaptive PEBS: the place of a counter's reload value in the debug store, and that value.
pub fn stored_reload(intel: &Intel, slot: Slot, reload: u64) -> Option<(usize, u64)> {
    let Format::Adaptive { first_fixed, .. } = intel.pebs?.format else {
        return None;
    };
    let place = match Counter::of(slot) {
        Counter::General(number) => number,
        Counter::Fixed(number) => number.wrapping_add(first_fixed),
    };
    Some((place as usize, reload.wrapping_neg() & intel.count_mask()))
}

/// For architectural PEBS: a counter's configuration, which we must hand back as we found it.
#[derive(Clone, Copy, Default)]
pub struct Found(u64);

impl Found {
    /// Stops the counter from storing records, as its last user may have left it doing.
    pub fn take(registers: &impl Access<Core>, slot: Slot) -> Self {
        let register = Counter::of(slot).pebs_config();
        let found = registers.read(&register);
        if found != 0 {
            registers.write(&register, 0);
        }
        Self(found)
    }

    /// Undoes [`Found::take`], and [`configure`] if the event was precise.
    pub fn restore(self, registers: &impl Access<Core>, slot: Slot, was_precise: bool) {
        if was_precise || self.0 != 0 {
            registers.write(&Counter::of(slot).pebs_config(), self.0);
        }
    }
}

/// For architectural PEBS: has a halted counter store `event`'s records.
pub fn configure(registers: &impl Access<Core>, slot: Slot, event: &Precise, reload: u64) {
    let value = ENABLE | event.groups | reload.wrapping_neg() & RELOAD;
    registers.write(&Counter::of(slot).pebs_config(), value);
}
