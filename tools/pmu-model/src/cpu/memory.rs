// SPDX-License-Identifier: GPL-2.0

//! TLBs and three levels of cache, private to one CPU.

use crate::cpu::paging::HugePages;

const LINE_SHIFT: u32 = 6;
const PAGE_SHIFT: u32 = 12;
const HUGE_PAGE_SHIFT: u32 = 21;
const WAYS: usize = 8;

/// Set-associative, evicting the least recently used entry.
struct Cache {
    sets: Vec<[u64; WAYS]>,
}

impl Cache {
    fn with_entries(entries: usize) -> Self {
        Self {
            sets: vec![[u64::MAX; WAYS]; entries / WAYS],
        }
    }

    fn with_kib(kib: usize) -> Self {
        Self::with_entries(kib << 10 >> LINE_SHIFT)
    }

    /// Returns whether `tag` was present. It is afterwards.
    fn touch(&mut self, tag: u64) -> bool {
        let index = tag as usize & (self.sets.len() - 1);
        let mut displaced = tag;
        self.sets[index].iter_mut().any(|way| {
            std::mem::swap(way, &mut displaced);
            displaced == tag
        })
    }
}

/// Where an access found its data.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Level {
    L1,
    L2,
    L3,
    Dram,
    /// Another node's.
    FarDram,
    Io,
}

/// Where an access found its translation.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Tlb {
    L1,
    L2,
    Walk,
}

#[derive(Clone, Copy)]
pub struct Request {
    pub address: u64,
    pub store: bool,
    pub size_shift: u32,
}

impl Request {
    pub fn crosses_lines(&self) -> bool {
        (self.address % (1 << LINE_SHIFT)) + (1 << self.size_shift) > 1 << LINE_SHIFT
    }

    pub fn shares_line_with(&self, other: &Self) -> bool {
        self.store == other.store && (self.address ^ other.address) >> LINE_SHIFT == 0
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub request: Request,
    pub physical: Option<u64>,
    pub level: Level,
    pub tlb: Tlb,
    pub in_huge_page: bool,
}

impl Access {
    /// Cycles beyond an L1 hit.
    pub fn miss_latency(&self) -> u64 {
        match self.level {
            Level::L1 => 0,
            Level::L2 => 12,
            Level::L3 => 45,
            // Varies by line, so that latency filters have something to tell apart.
            Level::Dram => 200 + (self.request.address >> LINE_SHIFT) % 200,
            Level::FarDram => 400 + (self.request.address >> LINE_SHIFT) % 200,
            Level::Io => 600,
        }
    }

    pub fn tlb_latency(&self) -> u64 {
        match self.tlb {
            Tlb::L1 => 0,
            Tlb::L2 => 7,
            Tlb::Walk => 40,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Side {
    Code,
    Data,
}

pub struct Hierarchy {
    pub huge_pages: HugePages,
    l1_tlb: [Cache; 2],
    l2_tlb: Cache,
    l1: [Cache; 2],
    l2: Cache,
    l3: Cache,
    /// The physical address at which the other node's memory begins.
    far_memory: u64,
}

impl Hierarchy {
    pub fn new(far_memory: u64) -> Self {
        Self {
            far_memory,
            huge_pages: HugePages::default(),
            l1_tlb: [Cache::with_entries(64), Cache::with_entries(64)],
            l2_tlb: Cache::with_entries(2048),
            l1: [Cache::with_kib(32), Cache::with_kib(32)],
            l2: Cache::with_kib(512),
            // Small, so that a workload can outgrow it quickly under emulation.
            l3: Cache::with_kib(4096),
        }
    }

    pub fn empty_data_caches(&mut self) {
        for cache in [
            &mut self.l1[Side::Data as usize],
            &mut self.l2,
            &mut self.l3,
        ] {
            cache.sets.fill([u64::MAX; WAYS]);
        }
    }

    /// `physical` is `None` for device memory.
    pub fn access(&mut self, side: Side, request: Request, physical: Option<u64>) -> Access {
        let in_huge_page =
            physical.is_some_and(|physical| self.huge_pages.is_huge(request.address, physical));
        let shift = if in_huge_page {
            HUGE_PAGE_SHIFT
        } else {
            PAGE_SHIFT
        };
        // Mixing in the frame tells address spaces apart without watching CR3.
        let page = (request.address >> shift) ^ (physical.unwrap_or(0) >> shift << 32);
        let tlb = if self.l1_tlb[side as usize].touch(page) {
            Tlb::L1
        } else if self.l2_tlb.touch(page) {
            Tlb::L2
        } else {
            Tlb::Walk
        };
        let level = match physical.map(|address| address >> LINE_SHIFT) {
            None => Level::Io,
            Some(line) if self.l1[side as usize].touch(line) => Level::L1,
            Some(line) if self.l2.touch(line) => Level::L2,
            Some(line) if self.l3.touch(line) => Level::L3,
            Some(line) if line >= self.far_memory >> LINE_SHIFT => Level::FarDram,
            Some(_) => Level::Dram,
        };
        Access {
            request,
            physical,
            level,
            tlb,
            in_huge_page,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_sweep_hits_the_smallest_level_that_holds_it() {
        for (kib, level, tlb) in [
            (16, Level::L1, Tlb::L1),
            (512, Level::L2, Tlb::L2),
            (2048, Level::L3, Tlb::L2),
            (16384, Level::Dram, Tlb::Walk),
        ] {
            let mut memory = Hierarchy::new(u64::MAX);
            let mut load = |address| {
                let request = Request {
                    address,
                    store: false,
                    size_shift: 3,
                };
                memory.access(Side::Data, request, Some(address))
            };
            for address in (0..kib << 10).step_by(64) {
                assert_eq!(load(address).level, Level::Dram);
            }
            let again = load(0);
            assert_eq!((again.level, again.tlb), (level, tlb), "{kib} KiB");
        }
    }
}
