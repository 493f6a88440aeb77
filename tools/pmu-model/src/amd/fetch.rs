// SPDX-License-Identifier: GPL-2.0

//! IBS fetch: tags one instruction fetch each period. A block of code is one fetch.

use super::part::{Cap, Part};
use crate::{
    cpu::memory::{Access, Level, Tlb},
    pmu::{bit, bits, only, when, Fault},
};

const CURRENT_COUNT: u64 = bits(16, 31);
const ENABLE: u64 = bit(48);
const VALID: u64 = bit(49);
const RANDOMISE: u64 = bit(57);
const L3_MISS_ONLY: u64 = bit(59);
const SETTINGS: u64 = bits(0, 15) | ENABLE | RANDOMISE | L3_MISS_ONLY;

const DISABLE: u64 = bit(0);
const EXCLUDE_HIGH_HALF: u64 = bit(5);
const EXCLUDE_LOW_HALF: u64 = bit(6);

pub struct FetchUnit {
    part: Part,
    control: u64,
    control2: u64,
    count: u64,
    linear: u64,
    physical: u64,
    tlb_latency: u64,
    random: fastrand::Rng,
}

impl FetchUnit {
    pub fn new(part: Part, seed: u64) -> Self {
        let random = fastrand::Rng::with_seed(!seed);
        Self {
            part,
            control: 0,
            control2: 0,
            count: 0,
            linear: 0,
            physical: 0,
            tlb_latency: 0,
            random,
        }
    }

    fn control2_bits(&self) -> u64 {
        when(self.part.has(Cap::Disable), DISABLE)
            | when(self.part.has(Cap::FetchLatency), bits(1, 4))
            | when(
                self.part.has(Cap::AddressFilter),
                EXCLUDE_LOW_HALF | EXCLUDE_HIGH_HALF,
            )
    }

    fn period(&self) -> u64 {
        (self.control & bits(0, 15)) << 4
    }

    /// Up to family 18h, the count is reloaded only as the unit is switched on.
    fn keeps_count_while_enabled(&self) -> bool {
        0xf + ((self.part.signature >> 20) & 0xff) <= 0x18
    }

    pub fn is_counting(&self) -> bool {
        self.control & (ENABLE | VALID) == ENABLE
            && self.control2 & DISABLE == 0
            && self.period() != 0
    }

    pub fn read(&self, msr: u32) -> Result<u64, Fault> {
        Ok(match msr {
            _ if !self.part.has(Cap::Fetch) => return Err(Fault),
            0xc001_1030 => self.control | (self.count >> 4 << 16),
            0xc001_1031 => self.linear,
            0xc001_1032 => self.physical,
            0xc001_103c if self.part.has(Cap::ExtendedFetch) => self.tlb_latency,
            0xc001_103f if self.control2_bits() != 0 => self.control2,
            _ => return Err(Fault),
        })
    }

    pub fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault> {
        self.read(msr)?;
        if msr == 0xc001_103f {
            self.control2 = only(self.control2_bits(), value)?;
            return Ok(());
        }
        only(
            bits(0, 58) | when(self.part.has(Cap::Zen4), bits(59, 61)),
            value,
        )?;
        if !self.keeps_count_while_enabled() || !self.control & value & ENABLE != 0 {
            self.count = (value & CURRENT_COUNT) >> 16 << 4;
        }
        if value & RANDOMISE != 0 {
            self.count |= self.random.u64(0..16);
        }
        self.control = value & !CURRENT_COUNT;
        Ok(())
    }

    pub fn set_valid(&mut self) {
        self.control |= VALID;
    }

    /// Returns whether `fetch` became a sample.
    pub fn observe(&mut self, fetch: &Access) -> bool {
        if !self.is_counting() {
            return false;
        }
        self.count += 1;
        if self.count < self.period() {
            return false;
        }
        let latency = 4 + fetch.miss_latency() + fetch.tlb_latency();
        let excluded_half = if fetch.request.address >> 63 == 0 {
            EXCLUDE_LOW_HALF
        } else {
            EXCLUDE_HIGH_HALF
        };
        if self.control & L3_MISS_ONLY != 0 && fetch.level <= Level::L3
            || self.control2 & excluded_half != 0
            || latency < ((self.control2 >> 1) & 0xf) * 128
        {
            self.count = self.random.u64(1..=15);
            return false;
        }
        let zen4_misses =
            when(fetch.level > Level::L1, bit(60)) | when(fetch.level > Level::L3, bit(61));
        self.control = self.control & SETTINGS
            | (latency << 32)
            | VALID
            | bit(50)
            | when(fetch.level > Level::L1, bit(51))
            | bit(52)
            | when(fetch.tlb > Tlb::L1, bit(55))
            | when(fetch.tlb > Tlb::L2, bit(56))
            | when(fetch.level > Level::L2, bit(58))
            | when(self.part.has(Cap::Zen4), zen4_misses);
        self.count = self.period();
        self.linear = fetch.request.address;
        self.physical = fetch.physical.unwrap_or(0);
        self.tlb_latency = fetch.tlb_latency();
        true
    }
}
