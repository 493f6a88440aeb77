// SPDX-License-Identifier: GPL-2.0

//! A small branch predictor: 2-bit counters, last targets and a return stack.

use crate::cpu::block::BranchKind;

const ENTRIES: usize = 4096;
const RETURNS: usize = 32;

pub struct Predictor {
    confidence: Vec<u8>,
    targets: Vec<u64>,
    returns: [u64; RETURNS],
    top: usize,
}

impl Predictor {
    pub fn new() -> Self {
        Self {
            confidence: vec![1; ENTRIES],
            targets: vec![0; ENTRIES],
            returns: [0; RETURNS],
            top: 0,
        }
    }

    /// Learns that the branch which ends at `next` went to `to`; returns whether that surprised it.
    pub fn mispredicts(&mut self, kind: BranchKind, next: u64, to: u64) -> bool {
        let index = next as usize % ENTRIES;
        if matches!(kind, BranchKind::Call | BranchKind::IndirectCall) {
            self.top = (self.top + 1) % RETURNS;
            self.returns[self.top] = next;
        }
        match kind {
            BranchKind::Conditional => {
                let (taken, was) = (to != next, self.confidence[index]);
                self.confidence[index] = if taken {
                    (was + 1).min(3)
                } else {
                    was.saturating_sub(1)
                };
                taken != (was >= 2)
            }
            BranchKind::IndirectJump | BranchKind::IndirectCall => {
                std::mem::replace(&mut self.targets[index], to) != to
            }
            BranchKind::Return => {
                let expected = self.returns[self.top];
                self.top = (self.top + RETURNS - 1) % RETURNS;
                expected != to
            }
            BranchKind::Jump | BranchKind::Call | BranchKind::Far => false,
        }
    }
}
