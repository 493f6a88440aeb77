// SPDX-License-Identifier: GPL-2.0

//! The guest's memory, registers and time stamp counter, for PEBS and the traces.

use crate::{
    pmu::Machine,
    qemu::{Guest, Register::*},
};
use std::time::Instant;

/// A plugin cannot read the time stamp counter, so this extrapolates the guest's own readings.
#[derive(Default)]
pub struct Clock {
    first: Option<(Instant, u64)>,
    latest: Option<(Instant, u64)>,
}

impl Clock {
    pub fn observe(&mut self, tsc: u64) {
        self.latest = Some((Instant::now(), tsc));
        self.first = self.first.filter(|first| first.1 <= tsc).or(self.latest);
    }

    fn now(&self) -> u64 {
        self.first.zip(self.latest).map_or(0, |(first, latest)| {
            let rate = (latest.1 - first.1) as f64 / (latest.0 - first.0).as_secs_f64();
            latest.1 + (rate * latest.0.elapsed().as_secs_f64()) as u64
        })
    }
}

pub struct Surroundings<'a> {
    pub guest: &'a mut Guest,
    pub clock: &'a Clock,
}

fn unmapped(address: u64) -> ! {
    eprintln!("pmu-model: a record or a trace faults at {address:#x}");
    std::process::abort()
}

impl Machine for Surroundings<'_> {
    fn load(&mut self, address: u64) -> u64 {
        let [word] = self
            .guest
            .peek(address)
            .unwrap_or_else(|| unmapped(address));
        word
    }

    fn load_physical(&mut self, address: u64) -> u64 {
        let word = self.guest.peek_physical(address);
        word.unwrap_or_else(|| unmapped(address))
    }

    fn store(&mut self, address: u64, words: &[u64]) {
        if !self.guest.poke(address, words) {
            unmapped(address);
        }
    }

    fn store_physical(&mut self, address: u64, words: &[u64]) {
        if !self.guest.poke_physical(address, words) {
            unmapped(address);
        }
    }

    fn registers(&mut self) -> [u64; 18] {
        [
            Flags, Rip, Rax, Rcx, Rdx, Rbx, Rsp, Rbp, Rsi, Rdi, R8, R9, R10, R11, R12, R13, R14,
            R15,
        ]
        .map(|register| self.guest.get(register))
    }

    fn vectors(&mut self) -> [u64; 32] {
        std::array::from_fn(|half| self.guest.vector(half / 2)[half % 2])
    }

    fn tsc(&mut self) -> u64 {
        self.clock.now()
    }
}
