// SPDX-License-Identifier: GPL-2.0

//! The topdown metrics register, which says what became of the slots in fixed counter 3.

use crate::pmu::{Op, Share};

/// In the order of the register's bytes.
const SHARES: [Share; 8] = [
    Share::Retiring,
    Share::BadSpeculation,
    Share::FrontEnd,
    Share::BackEnd,
    Share::Heavy,
    Share::BadSpeculation,
    Share::FetchLatency,
    Share::BackEnd,
];

/// The slots of each kind.
#[derive(Default)]
pub struct Metrics([u64; 8]);

impl Metrics {
    pub fn observe(&mut self, op: &Op) {
        for (slots, share) in self.0.iter_mut().zip(SHARES) {
            *slots += op.slots(share);
        }
    }

    /// Each kind as a fraction of all `slots`, out of 255.
    pub fn read(&self, slots: u64) -> u64 {
        let fraction = |part: u64| (part * 255 + slots / 2).checked_div(slots).unwrap_or(0);
        u64::from_le_bytes(self.0.map(|part| fraction(part).min(255) as u8))
    }

    pub fn write(&mut self, value: u64, slots: u64) {
        self.0 = value
            .to_le_bytes()
            .map(|byte| slots * u64::from(byte) / 255);
    }
}
