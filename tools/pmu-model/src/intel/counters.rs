// SPDX-License-Identifier: GPL-2.0

//! The general and fixed counters, and the controls that enable them.

use super::{
    part::{Core, Design, Part},
    pebs,
    topdown::Metrics,
};
use crate::pmu::{bit, bits, only, when, Fault, Op, Share, Signal};
use std::collections::BTreeMap;

const USER: u64 = bit(16);
const KERNEL: u64 = bit(17);
const INTERRUPT: u64 = bit(20);
const ENABLE: u64 = bit(22);
const IN_TRANSACTION: u64 = bit(32);
/// Only one counter can take back what an aborted transaction counted.
const CHECKPOINTED: (usize, u64) = (2, bit(33));
const ADAPTIVE: u64 = bit(34);
const LOG: u64 = bit(35);
const HIDDEN: u64 = bit(37);
/// The same for fixed counter 0, in their control.
const FIXED_HIDDEN: u64 = bit(33);
const SELECT_BITS: u64 = bits(0, 20) | bits(22, 31) | ADAPTIVE;
/// Equality, and the second unit mask.
const VERSION_6_BITS: u64 = bit(36) | bits(40, 47);
const COUNT_BITS: u64 = bits(0, 47);
/// Precise distribution needs this many events to prepare for the overflow.
const DISTRIBUTION_LEAD: u64 = 128;

/// Counters are numbered as in the global registers.
pub const FIRST_FIXED: usize = 32;
const SLOTS: usize = FIRST_FIXED + 3;
// In the index of `rdpmc`.
const FIXED: u32 = 1 << 30;
const METRICS_INDEX: u32 = 1 << 29;
const METRICS_MSR: u32 = 0x329;
/// In the global registers.
const METRICS: u64 = bit(48);
/// In the fixed counters' control.
const CLEAR_METRICS: u64 = bit(14);
const FIXED_SIGNALS: [Signal; 7] = [
    Signal::Instructions,
    Signal::Cycles,
    Signal::Cycles,
    Signal::Slots(Share::All),
    Signal::Slots(Share::BadSpeculation),
    Signal::Slots(Share::FrontEnd),
    Signal::Slots(Share::Retiring),
];

/// Any other event is legal and never happens. Edge, invert and the counter mask do nothing.
fn plain_signal(code: u16) -> Option<Signal> {
    Some(match code {
        0x003c | 0x013c => Signal::Cycles,
        0x00c0 => Signal::Instructions,
        0x00c4 => Signal::Branches,
        0x11c4 => Signal::ConditionalBranches,
        0x00c5 => Signal::BranchMisses,
        0x4f2e => Signal::CacheReferences,
        0x412e => Signal::CacheMisses,
        0x81d0 => Signal::Loads,
        0x82d0 => Signal::Stores,
        0x0072 | 0x02c2 => Signal::Slots(Share::Retiring),
        0x0073 => Signal::Slots(Share::BadSpeculation),
        0x0071 | 0x019c => Signal::Slots(Share::FrontEnd),
        0x0074 | 0x02a4 => Signal::Slots(Share::BackEnd),
        _ => return None,
    })
}

/// Demand reads: with any response, or with one that names its suppliers.
fn response_signal(design: Design, value: u64) -> Option<Signal> {
    let any_response = bit(if design.is_off_module() { 62 } else { 16 });
    let reads = if design == Design::ArcticWolf { 9 } else { 1 };
    match value & !bits(0, 15) {
        _ if value & bits(0, 15) != reads => None,
        0 => None,
        responses if responses == any_response => Some(Signal::CacheReferences),
        _ => Some(Signal::CacheMisses),
    }
}

struct Enabled {
    index: usize,
    signal: Signal,
    interrupt: bool,
    log: bool,
    /// Intel's tables give precise offcore events only counter 0.
    can_record: bool,
}

#[derive(Default)]
pub struct Overflow {
    pub counters: u64,
    /// Those among them that ask for an interrupt.
    pub interrupting: u64,
    /// Those among them that auto counter reload has restarted for it, and that set no status.
    pub self_reloaded: u64,
    /// The precise counters whose record is of this instruction.
    pub recorded: u64,
}

/// How far a precise counter is from its next record.
#[derive(Clone, Copy, Default)]
enum Assist {
    /// It has yet to overflow, and its record will then come late.
    #[default]
    Skidding,
    /// It has yet to overflow, and its record will be of that very event.
    Distributed,
    /// It has overflowed, and counts on for so many events.
    Armed(u64),
    /// Its record is yet to be stored, and was captured at this count.
    Captured(u64),
}

impl Assist {
    /// Follows `events` that have left the counter at `count`. Returns whether a record is due.
    fn advance(&mut self, events: u64, overflowed: bool, count: u64, skid: u64) -> bool {
        let (left, recorded_at) = match *self {
            Self::Distributed if overflowed => (0, 0),
            Self::Skidding if overflowed => (skid.saturating_sub(count), skid),
            Self::Armed(left) => (left.saturating_sub(events), skid),
            _ => return false,
        };
        *self = match left {
            0 => Self::Captured(recorded_at),
            _ => Self::Armed(left),
        };
        left == 0
    }
}

pub struct Counters {
    part: Part,
    core: Core,
    pub count: [u64; 64],
    /// The configuration of architectural PEBS, and the value for auto counter reload.
    pub config: [u64; 64],
    /// For auto counter reload: the counters whose overflow reloads each one.
    reloaded_by: [u64; 64],
    assists: [Assist; 64],
    select: [u64; FIRST_FIXED],
    extra: BTreeMap<u32, u64>,
    metrics: Metrics,
    fixed_control: u64,
    global_control: u64,
    /// What counts in kernel mode and in user mode, worked out from the controls above.
    enabled: [Vec<Enabled>; 2],
}

impl Counters {
    pub fn new(part: Part, core: Core) -> Self {
        let extra = core.design.extra_registers();
        Self {
            part,
            core,
            count: [0; 64],
            config: [0; 64],
            reloaded_by: [0; 64],
            assists: [Assist::Skidding; 64],
            select: [0; FIRST_FIXED],
            extra: extra.iter().map(|&msr| (msr, 0)).collect(),
            metrics: Metrics::default(),
            fixed_control: 0,
            global_control: core.counters[0].into(),
            enabled: Default::default(),
        }
    }

    pub fn present(&self) -> u64 {
        let [general, fixed] = self.core.counters.map(u64::from);
        general | (fixed << FIRST_FIXED)
    }

    /// The counters and the metrics, as the global registers have them.
    pub fn global_bits(&self) -> u64 {
        self.present() | when(self.core.design.has_metrics(), METRICS)
    }

    fn general(&self, number: u32) -> Result<usize, Fault> {
        (number < 32 && self.present() & bit(number) != 0)
            .then_some(number as usize)
            .ok_or(Fault)
    }

    fn fixed(&self, number: u32) -> Result<usize, Fault> {
        (number < 16 && self.present() & bit(32 + number) != 0)
            .then_some(FIRST_FIXED + number as usize)
            .ok_or(Fault)
    }

    /// The counters whose records have more than the basic group.
    pub fn adaptive(&self) -> u64 {
        let general = (0..32).map(|i| when(self.select[i as usize] & ADAPTIVE != 0, bit(i)));
        let fixed = (0..8).map(|i| when(self.fixed_control & bit(32 + 4 * i) != 0, bit(32 + i)));
        general.chain(fixed).sum()
    }

    /// The counters that make architectural PEBS records.
    pub fn recording(&self) -> u64 {
        (0..64)
            .map(|i| when(self.config[i as usize] & pebs::ARCH_ENABLE != 0, bit(i)))
            .sum()
    }

    /// Overwrites a counter with `value`, as of the instruction that its record describes.
    pub fn reload(&mut self, index: usize, value: u64) {
        let since = match self.assists[index] {
            // Auto counter reload may have taken it back since.
            Assist::Captured(at) if self.count[index] <= COUNT_BITS / 2 => {
                self.count[index].saturating_sub(at)
            }
            _ => 0,
        };
        self.count[index] = value & COUNT_BITS;
        self.restart_assist(index);
        self.count[index] = (self.count[index] + since).min(COUNT_BITS);
    }

    fn restart_assist(&mut self, index: usize) {
        let has_lead = self.count[index] <= COUNT_BITS + 1 - DISTRIBUTION_LEAD;
        self.assists[index] = match (self.core.design.distributed() >> index) & 1 {
            1 if has_lead => Assist::Distributed,
            _ => Assist::Skidding,
        };
    }

    /// The counters that have auto counter reload, numbered as in the global registers.
    fn reloading(&self) -> u64 {
        let [general, fixed] = self.core.auto_reload.map(u64::from);
        general | (fixed << FIRST_FIXED)
    }

    fn reload_partners(&mut self, overflow: &mut Overflow) {
        for index in 0..64 {
            let causes = self.reloaded_by[index] & overflow.counters;
            if causes != 0 {
                self.count[index] = self.config[index] & bits(0, 31) | bits(32, 47);
                overflow.self_reloaded |= causes & (1 << index);
            }
        }
    }

    fn select_register(&mut self, number: u32) -> Result<(&mut u64, u64), Fault> {
        let index = self.general(number)?;
        let can_log = (self.part.logging_counters >> index) & 1 != 0;
        let optional = when(can_log, LOG) | when(self.part.is_version_6(), VERSION_6_BITS);
        let transactions = IN_TRANSACTION | when(index == CHECKPOINTED.0, CHECKPOINTED.1);
        let optional = optional
            | when(self.part.has_tsx, transactions)
            | when(self.part.can_hide_counters, HIDDEN);
        Ok((&mut self.select[index], SELECT_BITS | optional))
    }

    /// Version 6 gives each counter four registers in a row.
    fn version_6_register(&mut self, msr: u32) -> Result<(&mut u64, u64), Fault> {
        let (number, is_fixed) = ((msr & 0x7f) / 4, msr >= 0x1980);
        let index = if is_fixed {
            self.fixed(number)?
        } else {
            self.general(number)?
        };
        let reloading = self.reloading();
        let can_reload = (reloading >> index) & 1 != 0;
        match msr % 4 {
            0 => Ok((&mut self.count[index], COUNT_BITS)),
            1 if !is_fixed => self.select_register(number),
            2 if can_reload => Ok((&mut self.reloaded_by[index], reloading)),
            3 if self.part.has_architectural_pebs() => {
                Ok((&mut self.config[index], pebs::CONFIG_BITS))
            }
            3 if can_reload => Ok((&mut self.config[index], bits(0, 31))),
            _ => Err(Fault),
        }
    }

    /// A register, with the bits that it defines.
    fn register(&mut self, msr: u32) -> Result<(&mut u64, u64), Fault> {
        // The older addresses reach the first eight general and four fixed counters.
        Ok(match msr {
            0xc1..=0xc8 => (&mut self.count[self.general(msr - 0xc1)?], COUNT_BITS),
            0x4c1..=0x4c8 => (&mut self.count[self.general(msr - 0x4c1)?], COUNT_BITS),
            0x309..=0x30c => (&mut self.count[self.fixed(msr - 0x309)?], COUNT_BITS),
            0x186..=0x18d => self.select_register(msr - 0x186)?,
            0x1900..=0x19ff if self.part.is_version_6() => self.version_6_register(msr)?,
            0x38d => {
                let first = 0x1_0000_000b | when(self.part.can_hide_counters, FIXED_HIDDEN);
                let field = |i| when(self.fixed(i).is_ok(), first << (4 * i));
                let clear = when(self.core.design.can_clear_metrics(), CLEAR_METRICS);
                let defined = (0..8).map(field).sum::<u64>() | clear;
                (&mut self.fixed_control, defined)
            }
            0x38f => {
                let defined = self.global_bits();
                (&mut self.global_control, defined)
            }
            _ => (self.extra.get_mut(&msr).ok_or(Fault)?, u64::MAX),
        })
    }

    pub fn read(&mut self, msr: u32) -> Result<u64, Fault> {
        if msr == METRICS_MSR && self.core.design.has_metrics() {
            return Ok(self.metrics.read(self.count[SLOTS]));
        }
        Ok(*self.register(msr)?.0)
    }

    pub fn write(&mut self, msr: u32, mut value: u64) -> Result<(), Fault> {
        if msr == METRICS_MSR && self.core.design.has_metrics() {
            self.metrics.write(value, self.count[SLOTS]);
            return Ok(());
        }
        if (0xc1..=0xcc).contains(&msr) {
            // The legacy addresses take 32 bits and extend the sign.
            value = value as i32 as u64 & COUNT_BITS;
        }
        let (register, defined) = self.register(msr)?;
        *register = only(defined, value)?;
        let written: *const u64 = register;
        if let Some(index) = self
            .count
            .iter()
            .position(|count| std::ptr::eq(count, written))
        {
            self.restart_assist(index);
        }
        self.enabled = [self.enabled_at(KERNEL), self.enabled_at(USER)];
        Ok(())
    }

    /// What a general counter counts. On the wrong counter an event counts nothing.
    fn signal(&self, index: usize) -> Option<Signal> {
        let code = self.select[index] as u16;
        let slow_loads = Some(Signal::LoadsSlowerThan(
            self.extra[&0x3f6].saturating_sub(pebs::HIT_CYCLES),
        ));
        let (design, big) = (self.core.design, !self.core.design.is_atom());
        if let Some(register) = design.response_register(code, index) {
            return response_signal(design, self.extra[&register]);
        }
        match (design, code) {
            (_, 0x81d0 | 0x82d0) if big && index > 3 => None,
            (Design::GoldenCove, 0x01cd) => slow_loads.filter(|_| index > 0),
            (_, 0x01cd) if big => slow_loads.filter(|_| index > 1),
            (_, 0x02cd) if big => Some(Signal::Stores).filter(|_| index < 2),
            (_, 0x05d0) if !big => slow_loads,
            (_, 0x06d0) if !big => Some(Signal::Stores),
            _ => plain_signal(code),
        }
    }

    fn enabled_at(&self, privilege: u64) -> Vec<Enabled> {
        let general = (0..FIRST_FIXED).filter_map(|index| {
            let select = self.select[index];
            let signal = self.signal(index).filter(|_| {
                select & (ENABLE | IN_TRANSACTION) == ENABLE && select & privilege != 0
            })?;
            let design = self.core.design;
            let is_offcore =
                !design.is_off_module() && design.response_register(select as u16, index).is_some();
            Some(Enabled {
                can_record: !is_offcore || index == 0,
                index,
                signal,
                interrupt: select & INTERRUPT != 0,
                log: select & LOG != 0,
            })
        });
        let fixed = FIXED_SIGNALS
            .iter()
            .enumerate()
            .filter_map(|(number, &signal)| {
                let control = self.fixed_control >> (4 * number);
                let counter = Enabled {
                    index: FIRST_FIXED + number,
                    signal,
                    interrupt: control & 8 != 0,
                    log: false,
                    can_record: true,
                };
                (control & if privilege == USER { 2 } else { 1 } != 0).then_some(counter)
            });
        general
            .chain(fixed)
            .filter(|counter| (self.global_control >> counter.index) & 1 != 0)
            .collect()
    }

    pub fn rdpmc(&mut self, index: u32) -> Result<u64, Fault> {
        if index == METRICS_INDEX {
            let metrics = self.read(METRICS_MSR)?;
            if self.fixed_control & CLEAR_METRICS != 0 {
                (self.count[SLOTS], self.metrics) = Default::default();
            }
            return Ok(metrics);
        }
        let index = if index & FIXED != 0 {
            self.fixed(index & !FIXED)
        } else {
            self.general(index)
        };
        Ok(self.count[index?])
    }

    /// `index` is one that `rdpmc` has accepted.
    pub fn hides_from_users(&self, index: u32) -> bool {
        match index {
            METRICS_INDEX => false,
            FIXED.. => self.fixed_control & (FIXED_HIDDEN << (4 * (index - FIXED))) != 0,
            _ => self.select[index as usize] & HIDDEN != 0,
        }
    }

    pub fn is_counting(&self) -> bool {
        self.enabled.iter().any(|counters| !counters.is_empty())
    }

    /// Counts `op`, telling `log` what each logging counter saw. The `precise` counters make records.
    pub fn observe(&mut self, op: &Op, precise: u64, mut log: impl FnMut(usize, u64)) -> Overflow {
        let mut overflow = Overflow::default();
        for counter in &self.enabled[usize::from(op.user)] {
            let amount = op.count(counter.signal);
            if counter.log {
                log(counter.index, amount);
            }
            if counter.index == SLOTS && self.global_control & METRICS != 0 {
                self.metrics.observe(op);
            }
            let count = &mut self.count[counter.index];
            *count += amount;
            let overflowed = *count > COUNT_BITS;
            if overflowed {
                *count &= COUNT_BITS;
                overflow.counters |= 1 << counter.index;
                overflow.interrupting |= u64::from(counter.interrupt) << counter.index;
            }
            if (precise >> counter.index) & 1 != 0 && counter.can_record {
                let assist = &mut self.assists[counter.index];
                let is_due = assist.advance(amount, overflowed, *count, self.part.pebs_skid);
                overflow.recorded |= u64::from(is_due) << counter.index;
            }
        }
        if overflow.counters & self.reloading() != 0 {
            self.reload_partners(&mut overflow);
        }
        overflow
    }
}
