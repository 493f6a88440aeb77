// SPDX-License-Identifier: GPL-2.0

//! Measures NMI handlers, from entry to `iret`.

use crate::{
    cpu::block::{Block, Kind},
    measure::totals::Total,
};

/// The cost so far of the NMI being handled.
#[derive(Default)]
pub struct NmiCost {
    /// Exceptions within the handler that have not yet returned.
    pub nested: u32,
    pub register_accesses: u64,
    instructions: u64,
}

impl NmiCost {
    /// Counts a block that is about to run. Returns whether it ends the NMI.
    pub fn add(&mut self, block: &Block) -> bool {
        self.instructions += block.insns.len() as u64;
        if !block.ends_with(Kind::Iret) {
            return false;
        }
        if self.nested > 0 {
            self.nested -= 1;
            return false;
        }
        Total::Nmis.add(1);
        Total::InstructionsInNmi.add(self.instructions);
        Total::RegisterAccessesInNmi.add(self.register_accesses);
        true
    }
}
