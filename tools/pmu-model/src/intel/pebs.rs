// SPDX-License-Identifier: GPL-2.0

//! Precise event-based sampling: adaptive records in the debug store, or architectural ones.
//!
//! A record is captured as its instruction retires, and stored at the end of the block.

use super::{
    counters::FIRST_FIXED,
    part::{Core, Part},
};
use crate::{
    hostility::spoil_record,
    pmu::{bit, bits, only, when, Fault, Machine, Op},
};

const ENABLE: u32 = 0x3f1;
const DATA_CONFIG: u32 = 0x3f2;
const BASE: u32 = 0x3f4;
const INDEX: u32 = 0x3f5;
const DEBUG_STORE: u32 = 0x600;

// `DATA_CONFIG`.
const MEMORY: u64 = bit(0);
const REGISTERS: u64 = bit(1);
const VECTORS: u64 = bit(2);
const BRANCHES: u64 = bit(3);
const COUNTERS: u64 = bit(4);

// A counter's own configuration, and the header of an architectural record.
pub const CONFIG_BITS: u64 =
    bits(0, 31) | bits(35, 37) | bits(40, 41) | bits(49, 50) | bits(61, 63);
const ARCH_VISIBLE: u64 = bit(35);
const ARCH_COUNTERS: u64 = bits(36, 37);
const ARCH_BRANCHES: u64 = bits(40, 41);
const ARCH_VECTORS: u64 = bit(49);
const ARCH_REGISTERS: u64 = bit(61);
const ARCH_MEMORY: u64 = bit(62);
pub const ARCH_ENABLE: u64 = bit(63);

// `INDEX`.
const OFFSET: u64 = bits(4, 26);
const FULL: u64 = bit(31);
const THRESHOLD_ENABLE: u64 = bit(32);

/// The latency of a load that hits the L1 cache.
pub const HIT_CYCLES: u64 = 4;

/// What an instruction leaves for its record.
pub struct Capture {
    /// The counters that it is a record of.
    pub counters: u64,
    ip: u64,
    next_ip: u64,
    cycles: u64,
    /// The address, the source, the latencies, and why a transaction was aborted.
    memory: [u64; 4],
    /// FROM, TO and INFO of each entry.
    branches: Vec<u64>,
    /// Every counter, numbered as in the global registers.
    counts: [u64; 64],
}

impl Capture {
    pub fn new(
        (part, core): (&Part, &Core),
        op: &Op,
        counters: u64,
        branches: Vec<u64>,
        counts: [u64; 64],
    ) -> Self {
        let memory = op.load.or(op.store).map_or([0; 4], |access| {
            let address = access.request.address;
            let source = if part.sweeps_sources {
                (address >> 6) & bits(0, 14)
            } else {
                core.design.data_source(access, op.locked)
            };
            let latency = HIT_CYCLES + access.miss_latency();
            let abort = when(part.sweeps_sources && part.has_tsx, (source & 0xff) << 32);
            [
                address,
                source,
                (latency << 32) | (HIT_CYCLES + op.cycles),
                abort,
            ]
        });
        Self {
            counters,
            ip: op.address,
            next_ip: op.branch.map_or(op.address + op.len, |branch| branch.to),
            cycles: op.cycles.min(0xffff),
            memory,
            branches,
            counts,
        }
    }

    fn registers(&self, machine: &mut dyn Machine) -> [u64; 18] {
        let mut registers = machine.registers();
        registers[1] = self.next_ip;
        registers
    }

    fn snapshot(&self, counters: u64) -> impl Iterator<Item = u64> + '_ {
        [counters, 0]
            .into_iter()
            .chain(each(counters).map(|index| self.counts[index]))
    }
}

/// What storing a record came to.
pub struct Stored {
    /// For each counter that overflowed, the value that it starts again from.
    pub reloads: Vec<(usize, u64)>,
    pub interrupt: bool,
}

#[derive(Default)]
pub struct Pebs {
    pub enabled: u64,
    data_config: u64,
    pub debug_store: u64,
    base: u64,
    index: u64,
}

fn each(counters: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |index| (counters >> index) & 1 != 0)
}

impl Pebs {
    pub fn has(msr: u32) -> bool {
        matches!(msr, ENABLE | DATA_CONFIG | BASE | INDEX | DEBUG_STORE)
    }

    /// A register, with the bits that it defines.
    fn register(&mut self, part: &Part, msr: u32, present: u64) -> Result<(&mut u64, u64), Fault> {
        let snapshots = when(part.pebs_format == 6, COUNTERS | bits(32, 55));
        Ok(match (msr, part.has_architectural_pebs()) {
            (DEBUG_STORE, _) => (&mut self.debug_store, u64::MAX),
            (ENABLE, false) => (&mut self.enabled, present),
            (DATA_CONFIG, false) => (&mut self.data_config, bits(0, 3) | bits(24, 28) | snapshots),
            (BASE, true) => (&mut self.base, bits(0, 3) | bits(12, 51)),
            (INDEX, true) => (&mut self.index, OFFSET | bits(31, 32) | bits(36, 58)),
            _ => return Err(Fault),
        })
    }

    pub fn read(&mut self, part: &Part, msr: u32) -> Result<u64, Fault> {
        Ok(*self.register(part, msr, 0)?.0)
    }

    pub fn write(&mut self, part: &Part, msr: u32, value: u64, present: u64) -> Result<(), Fault> {
        let (register, defined) = self.register(part, msr, present)?;
        *register = only(defined, value)?;
        Ok(())
    }

    /// `adaptive` has the counters that ask for more than the basic group.
    pub fn store_adaptive(
        &self,
        part: &Part,
        capture: &Capture,
        adaptive: u64,
        machine: &mut dyn Machine,
    ) -> Stored {
        let config = when(capture.counters & adaptive != 0, self.data_config);
        let mut record = vec![0, capture.ip, capture.counters, machine.tsc()];
        if config & MEMORY != 0 {
            record.extend(capture.memory);
        }
        if config & REGISTERS != 0 {
            record.extend(capture.registers(machine));
        }
        if config & VECTORS != 0 {
            record.extend(machine.vectors());
        }
        if config & BRANCHES != 0 {
            let entries = ((config >> 24) & 0xff) as usize + 1;
            let words = capture.branches.iter().copied().chain(std::iter::repeat(0));
            record.extend(words.take(3 * entries));
        }
        if config & COUNTERS != 0 {
            record.extend(capture.snapshot(((config >> 32) & 0xffff) | (config >> 48 << 32)));
        }
        let size = 8 * record.len() as u64;
        let retire = when(part.has_retire_latency, capture.cycles);
        record[0] = config & bits(0, 31) | (retire << 32) | (size << 48);
        spoil_record(&mut record);

        let field = |number: usize| self.debug_store + 8 * number as u64;
        let [index, end, threshold] = [5, 6, 7].map(|number| machine.load(field(number)));
        let fits = index + size <= end;
        if fits {
            machine.store(index, &record);
            machine.store(field(5), &[index + size]);
        }
        let first_fixed = if part.pebs_format == 4 { 8 } else { 32 };
        let reload = |counter: usize| {
            let place = counter
                .checked_sub(FIRST_FIXED)
                .map_or(counter, |fixed| first_fixed + fixed);
            (counter, machine.load(field(8 + place)))
        };
        Stored {
            reloads: each(capture.counters).map(reload).collect(),
            interrupt: fits && index + size >= threshold,
        }
    }

    /// `configs` has each counter's own configuration.
    pub fn store_architectural(
        &mut self,
        capture: &Capture,
        configs: &[u64; 64],
        machine: &mut dyn Machine,
    ) -> Stored {
        let config = each(capture.counters).fold(0, |all, counter| all | configs[counter]);
        let retire = capture.cycles | bit(16);
        let mut record = vec![
            0,
            0,
            capture.ip,
            capture.counters,
            machine.tsc(),
            retire,
            0,
            0,
        ];
        if config & ARCH_MEMORY != 0 {
            let [address, source, latencies, abort] = capture.memory;
            record.extend([address, 0, 0, 0, 0, source, latencies, abort]);
        }
        if config & ARCH_REGISTERS != 0 {
            record.extend(capture.registers(machine).into_iter().chain([0, 0]));
        }
        if config & ARCH_VECTORS != 0 {
            record.extend([0, 0].into_iter().chain(machine.vectors()));
        }
        if config & ARCH_BRANCHES != 0 {
            let depth = capture.branches.len() / 3;
            let entries = [0, 8, 16, depth][(config >> 40) as usize & 3];
            let words = capture.branches.iter().copied().chain(std::iter::repeat(0));
            record.extend([0, 0, depth as u64, 0, 0, 0]);
            record.extend(words.take(3 * entries));
        }
        if config & ARCH_COUNTERS != 0 {
            let kinds = when(config & bit(36) != 0, bits(0, 31))
                | when(config & bit(37) != 0, bits(32, 63));
            let visible = each(kinds).filter(|&counter| configs[counter] & ARCH_VISIBLE != 0);
            record.extend(capture.snapshot(visible.fold(0, |all, counter| all | (1 << counter))));
        }
        let size = 8 * record.len().next_multiple_of(2) as u64;
        let groups = ARCH_COUNTERS | ARCH_BRANCHES | ARCH_VECTORS | bits(61, 63);
        record[0] = size | bit(30) | config & groups;
        spoil_record(&mut record);

        let offset = self.index & OFFSET;
        if offset + size <= 4096 << (self.base & 0xf) {
            machine.store_physical((self.base & !0xfff) + offset, &record);
            self.index += size;
        } else {
            self.index |= FULL;
        }
        // The reload value has 32 bits, and zero means none.
        let reload = |counter: usize| (counter, configs[counter] as i32 as u64);
        Stored {
            reloads: each(capture.counters).map(reload).collect(),
            interrupt: self.index & THRESHOLD_ENABLE != 0
                && self.index & OFFSET >= self.index >> 36 << 4,
        }
    }
}
