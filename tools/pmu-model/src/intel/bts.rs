// SPDX-License-Identifier: GPL-2.0

//! The branch trace store, which writes a record of each taken branch into the debug store.

use crate::pmu::{bit, bits, when, Machine, Op};

/// Its bits of DEBUGCTL.
pub const CONTROL_BITS: u64 = bits(6, 10);
const ENABLE: u64 = bits(6, 7);
const INTERRUPT: u64 = bit(8);
const SKIP_KERNEL: u64 = bit(9);
const SKIP_USER: u64 = bit(10);
const RECORD_BYTES: u64 = 24;

/// The records that are yet to be stored.
#[derive(Default)]
pub struct Bts(Vec<[u64; 3]>);

pub fn is_enabled(control: u64) -> bool {
    control & ENABLE == ENABLE
}

impl Bts {
    pub fn observe(&mut self, op: &Op, control: u64) {
        let Some(branch) = op.branch.filter(|branch| branch.taken) else {
            return;
        };
        let skip = if branch.to_user {
            SKIP_USER
        } else {
            SKIP_KERNEL
        };
        if is_enabled(control) && control & skip == 0 {
            let flags = when(!branch.mispredicted, bit(4));
            self.0.push([op.address, branch.to, flags]);
        }
    }

    /// Returns whether to interrupt. No status bit tells of that.
    pub fn store(&mut self, control: u64, debug_store: u64, machine: &mut dyn Machine) -> bool {
        let mut interrupt = false;
        for record in self.0.drain(..) {
            let [base, mut index, end, threshold] =
                [0, 8, 16, 24].map(|offset| machine.load(debug_store + offset));
            if index + RECORD_BYTES > end && control & INTERRUPT == 0 {
                index = base;
            }
            if index + RECORD_BYTES <= end {
                machine.store(index, &record);
                machine.store(debug_store + 8, &[index + RECORD_BYTES]);
                interrupt |= (index + 1..=index + RECORD_BYTES).contains(&threshold);
            }
        }
        interrupt
    }
}
