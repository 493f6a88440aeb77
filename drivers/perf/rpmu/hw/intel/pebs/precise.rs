// SPDX-License-Identifier: GPL-2.0

//! What a precise event wants of its records, and how one of them becomes a sample.

use super::record::Record;
use crate::{
    cpuid::is_kernel_address,
    intel::{
        caps::Intel,
        models::{data_sources::Detail, microarch::Precision},
        regs::{cfg_c, tsx_info},
    },
};
use core::sync::atomic::Ordering::Relaxed;
use perf_base::{
    abi::{memory, sample, Attr, Rate, Refusal, Registers},
    bits::{bit, when, Field},
};

/// The fields that come from the memory group.
const MEMORY_FIELDS: u64 = sample::ADDR
    | sample::DATA_SRC
    | sample::PHYS_ADDR
    | sample::DATA_PAGE_SIZE
    | sample::WEIGHT
    | sample::WEIGHT_STRUCT;

/// The fields that are still right if a sample is built later, before the next task switch.
const LASTING_FIELDS: u64 = MEMORY_FIELDS & !sample::DATA_PAGE_SIZE
    | sample::ORIGIN
    | sample::BRANCH_STACK
    | sample::TRANSACTION
    | sample::REGS_INTR
    | sample::CODE_PAGE_SIZE;

/// perf's bits for the two halves of each XMM register.
const VECTOR_REGISTERS: u64 = Field::new(63, 32).mask;
/// The registers that a record has: all but the segment selectors.
const RECORDED_REGISTERS: u64 = 0xff_03ff | VECTOR_REGISTERS;

/// What a precise event wants of its records.
#[derive(Clone, Copy, Debug)]
pub struct Precise {
    /// Whether its samples name the instruction itself, and not the next.
    exact: bool,
    user_only: bool,
    /// The groups of fields that its records need, as bits of [`cfg_c`].
    pub(super) groups: u64,
    detail: Detail,
    /// Whether its period is fixed, so that the counter can reload itself.
    pub(crate) reloads: bool,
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
    /// Only a record has the vector registers, for the kernel does not save them on an interrupt.
    pub(crate) fn check_vectors(intel: &Intel, attr: &Attr) -> Result<(), Refusal> {
        let has_vectors = attr.precise_ip != 0 && intel.pebs.is_some_and(|pebs| pebs.has_vectors);
        Refusal::Invalid.when(attr.registers & VECTOR_REGISTERS != 0 && !has_vectors)
    }

    /// Returns `None` if the event is not precise. `code` is `None` if it has further conditions.
    pub(crate) fn new(
        intel: &Intel,
        attr: &Attr,
        code: Option<u16>,
    ) -> Result<Option<Self>, Refusal> {
        if attr.precise_ip == 0 {
            return Ok(None);
        }
        let wants = |fields| attr.sample_type & fields != 0;
        let wants_aborts = intel.cpuid.has_rtm && wants(sample::TRANSACTION);
        let (exact, reloads) = (attr.precise_ip > 1, matches!(attr.rate, Rate::Period(_)));
        let has_snapshots = intel.pebs.is_some_and(|pebs| pebs.has_snapshots);
        let lasting = LASTING_FIELDS
            | when(attr.exclude.kernel, sample::REGS_USER)
            | when(has_snapshots, sample::READ);
        Ok(Some(Self {
            exact,
            user_only: attr.exclude.kernel,
            groups: when(wants(MEMORY_FIELDS), cfg_c::AUX)
                | when(wants_aborts, cfg_c::AUX | cfg_c::GPR)
                | when(attr.registers & VECTOR_REGISTERS != 0, cfg_c::XMM)
                | when(
                    !exact || attr.registers & RECORDED_REGISTERS != 0,
                    cfg_c::GPR,
                )
                | when(wants(sample::BRANCH_STACK), cfg_c::LBR)
                | when(has_snapshots, cfg_c::ALLOW_IN_RECORD)
                | when(has_snapshots && wants(sample::READ), cfg_c::COUNTERS),
            detail: code.map_or(Detail::None, |code| detail(&intel.core.precision, code)),
            reloads,
            batches: reloads
                && !attr.urgent
                && !wants(!lasting)
                && attr.registers & !RECORDED_REGISTERS == 0,
        }))
    }

    /// Whether its samples take their group's counts from its records.
    #[inline]
    pub fn takes_snapshots(&self) -> bool {
        self.groups & cfg_c::COUNTERS != 0
    }

    /// The events that the counter gives itself after each record: `period`, or none.
    #[inline]
    pub fn reload(&self, period: u64) -> u64 {
        // Architectural PEBS has 32 bits for it, with the sign.
        when(self.reloads && period < bit(31), period)
    }

    /// Why the transaction of one of the event's records was aborted, as `PERF_SAMPLE_TRANSACTION`.
    #[inline(always)]
    pub fn transaction(&self, record: &Record<'_>) -> u64 {
        let [.., tsx] = record.memory().unwrap_or_default();
        // An `xabort` sets bit 0 of RAX, and leaves its argument in bits 24 to 31.
        let rax = record
            .registers()
            .map_or(0, |[_, _, rax, ..]| rax.load(Relaxed));
        let is_explicit = tsx & tsx_info::IS_RTM != 0 && rax & 1 != 0;
        tsx_info::CAUSES.get(tsx) | when(is_explicit, Field::new(31, 24).get(rax) << 32)
    }

    /// The instruction after the last one in user mode is the kernel's.
    #[inline(always)]
    fn hides(&self, address: u64) -> bool {
        self.user_only && is_kernel_address(address)
    }

    #[inline(always)]
    fn access(&self, intel: &Intel, record: &Record<'_>) -> Option<memory::Access> {
        let [address, source, latencies, tsx] =
            record.memory().filter(|_| self.groups & cfg_c::AUX != 0)?;
        Some(memory::Access {
            source: intel.core.precision.sources.decode(self.detail, source),
            address: Some(when(!self.hides(address), address)),
            physical: None,
            latency: Some(memory::Latency {
                access: match Field::new(47, 32).get(latencies) {
                    // The weight of an abort is the length of its transaction.
                    0 => tsx_info::CYCLES.get(tsx),
                    cycles => cycles,
                } as u32,
                instruction: latencies as u16,
                retire: record.retire_latency,
            }),
        })
    }

    /// Decodes one of the event's records.
    #[inline(always)]
    pub fn report<'a>(&self, intel: &Intel, record: &Record<'a>) -> Option<Report<'a>> {
        if self.hides(record.ip) {
            return None;
        }
        let next_ip = |[_, next, ..]: &Registers| next.load(Relaxed);
        let registers = record
            .registers()
            .filter(|&registers| self.groups & cfg_c::GPR != 0 && !self.hides(next_ip(registers)));
        let next = registers.filter(|_| !self.exact).map(next_ip);
        Some(Report {
            ip: next.unwrap_or(record.ip),
            exact: next.is_none(),
            registers,
            memory: self.access(intel, record),
        })
    }
}
