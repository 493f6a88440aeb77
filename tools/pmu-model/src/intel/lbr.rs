// SPDX-License-Identifier: GPL-2.0

//! The architectural last branch record, with event logging.

use crate::{
    cpu::block::BranchKind,
    measure::totals::Total,
    pmu::{bit, bits, only, when, Fault, Op},
};
use std::collections::VecDeque;

const CONTROL: u32 = 0x14ce;
const DEPTH: u32 = 0x14cf;

const ENABLE: u64 = bit(0);
const KERNEL: u64 = bit(1);
const USER: u64 = bit(2);
const CALL_STACK: u64 = bit(3);

/// FROM, TO and INFO.
type Entry = [u64; 3];

pub struct Lbr {
    control: u64,
    /// Newest first.
    entries: VecDeque<Entry>,
    /// Since the last entry was made.
    cycles: u64,
    logged: [u64; 4],
}

/// The control bit that selects a kind of branch, and its code in INFO.
fn encoding(kind: BranchKind) -> (u64, u64) {
    match kind {
        BranchKind::Conditional => (bit(16), 0),
        BranchKind::IndirectJump => (bit(18), 1),
        BranchKind::Jump => (bit(17), 2),
        BranchKind::IndirectCall => (bit(20), 3),
        BranchKind::Call => (bit(19), 4),
        BranchKind::Return => (bit(21), 5),
        BranchKind::Far => (bit(22), 8),
    }
}

impl Lbr {
    pub fn new() -> Self {
        Self {
            control: 0,
            entries: [[0; 3]; 32].into(),
            cycles: 0,
            logged: [0; 4],
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.control & ENABLE != 0
    }

    pub fn disable(&mut self) {
        self.control &= !ENABLE;
    }

    fn field(&mut self, msr: u32) -> Result<&mut u64, Fault> {
        let field = [0x15, 0x16, 0x12]
            .iter()
            .position(|&base| base == msr >> 8)
            .ok_or(Fault)?;
        Ok(&mut self.entries.get_mut(msr as usize & 0xff).ok_or(Fault)?[field])
    }

    pub fn read(&mut self, msr: u32) -> Result<u64, Fault> {
        match msr {
            CONTROL => Ok(self.control),
            DEPTH => Ok(self.entries.len() as u64),
            _ => self.field(msr).copied(),
        }
    }

    pub fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        match (msr, value) {
            (CONTROL, _) => self.control = only(bits(0, 3) | bits(16, 22), value)?,
            (DEPTH, 8 | 16 | 32) => {
                self.entries = vec![[0; 3]; value as usize].into();
                self.logged = [0; 4];
                Total::LbrWipes.add(1);
            }
            _ => *self.field(msr)? = value,
        }
        Ok(())
    }

    pub fn words(&self) -> Vec<u64> {
        self.entries.iter().flatten().copied().collect()
    }

    /// Its XSAVE component, unless that is in its initial state.
    pub fn state(&self) -> Option<Vec<u64>> {
        let entries = self.words();
        let is_initial = self.control == 0 && entries.iter().all(|&word| word == 0);
        let controls = [self.control, self.entries.len() as u64, 0, 0, 0];
        (!is_initial).then(|| controls.into_iter().chain(entries).collect())
    }

    pub fn log(&mut self, counter: usize, amount: u64) {
        self.logged[counter] = (self.logged[counter] + amount).min(3);
    }

    fn records(&self, user: bool) -> bool {
        self.control & if user { USER } else { KERNEL } != 0
    }

    pub fn observe(&mut self, op: &Op) {
        self.cycles += op.cycles;
        let Some(branch) = op.branch.filter(|branch| branch.taken) else {
            return;
        };
        let (selected_by, code) = encoding(branch.kind);
        // The privilege level at the target decides; a source at a filtered level is hidden.
        if self.control & selected_by == 0 || !self.records(branch.to_user) {
            return;
        }
        if self.control & CALL_STACK != 0 && branch.kind == BranchKind::Return {
            self.entries.pop_front();
            self.entries.push_back([0; 3]);
            return;
        }
        let from = if self.records(op.user) {
            op.address
        } else {
            u64::MAX
        };
        let counts = std::mem::take(&mut self.logged)
            .iter()
            .rev()
            .fold(0, |all, count| (all << 2) | count);
        let cycles = std::mem::take(&mut self.cycles).min(0xffff);
        let info =
            cycles | (counts << 32) | (code << 56) | bit(60) | when(branch.mispredicted, bit(63));
        self.entries.pop_back();
        self.entries.push_front([from, branch.to, info]);
    }
}
