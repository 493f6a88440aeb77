// SPDX-License-Identifier: GPL-2.0

//! Processor trace, as far as its output and its interrupt go. Each branch makes a byte of padding.

use crate::pmu::{bit, bits, only, Fault, Machine, Op};

const OUTPUT_BASE: u32 = 0x560;
const OUTPUT_PLACE: u32 = 0x561;
const CONTROL: u32 = 0x570;
const STATUS: u32 = 0x571;

const ENABLE: u64 = bit(0);
const KERNEL: u64 = bit(2);
const USER: u64 = bit(3);
/// Those, the table of outputs, time stamps, uncompressed returns, and branches.
const CONTROL_BITS: u64 = ENABLE | KERNEL | USER | bit(8) | bits(10, 11) | bit(13);
const STOPPED: u64 = bit(5);

// An entry of the table of outputs.
const END: u64 = bit(0);
const INTERRUPT: u64 = bit(2);
const STOP: u64 = bit(4);

/// Leaf 0x14: a table of outputs, which may have many entries.
pub const CAPABILITIES: [u32; 4] = [0, 0, 0b11, 0];

#[derive(Default)]
pub struct Pt {
    control: u64,
    status: u64,
    table: u64,
    entry: u64,
    offset: u64,
    unwritten: u64,
}

impl Pt {
    pub fn has(msr: u32) -> bool {
        matches!(msr, OUTPUT_BASE | OUTPUT_PLACE | CONTROL | STATUS)
    }

    pub fn read(&self, msr: u32) -> u64 {
        match msr {
            OUTPUT_BASE => self.table,
            OUTPUT_PLACE => 0x7f | (self.entry << 7) | (self.offset << 32),
            CONTROL => self.control,
            _ => self.status,
        }
    }

    /// While it traces, all that may change is whether it does.
    pub fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        let is_locked = self.control & ENABLE != 0;
        match msr {
            CONTROL if !is_locked || value & ENABLE == 0 || value == self.control => {
                self.control = only(CONTROL_BITS, value)?;
            }
            _ if is_locked => return Err(Fault),
            OUTPUT_BASE => self.table = only(bits(12, 51), value)?,
            OUTPUT_PLACE => (self.entry, self.offset) = ((value & bits(7, 31)) >> 7, value >> 32),
            _ => self.status = value & STOPPED,
        }
        Ok(())
    }

    pub fn is_tracing(&self) -> bool {
        self.control & ENABLE != 0 && self.status & STOPPED == 0
    }

    pub fn observe(&mut self, op: &Op) {
        let is_traced = self.control & if op.user { USER } else { KERNEL } != 0;
        self.unwritten += u64::from(is_traced && op.branch.is_some() && self.is_tracing());
    }

    /// Returns whether to interrupt.
    pub fn store(&mut self, machine: &mut dyn Machine) -> bool {
        let mut interrupt = false;
        while self.unwritten != 0 && self.is_tracing() {
            let entry = machine.load_physical(self.table + 8 * self.entry);
            if entry & END != 0 {
                (self.table, self.entry) = (entry & bits(12, 51), 0);
                continue;
            }
            // Padding is zeros, which the kernel's pages already hold.
            let room = (4096 << ((entry >> 6) & 0xf)) - self.offset;
            let bytes = self.unwritten.min(room);
            self.unwritten -= bytes;
            self.offset += bytes;
            if bytes == room {
                interrupt |= entry & INTERRUPT != 0;
                if entry & STOP != 0 {
                    self.status |= STOPPED;
                } else {
                    (self.entry, self.offset) = (self.entry + 1, 0);
                }
            }
        }
        self.unwritten = 0;
        interrupt
    }
}
