// SPDX-License-Identifier: GPL-2.0

//! The heat of each page, in a table of bounded size.

use crate::{
    sampling::event::Miss,
    system::memory::{Key, SMALL_PAGE},
};
use std::{collections::BTreeMap, ops::Range};

/// What is left of one sample after ten half-lives.
const COLD: f64 = 1.0 / 1024.0;

#[derive(Default)]
pub struct Page {
    /// Its samples, each counting for less as it ages.
    pub heat: f64,
    /// The part of `heat` that came since we last tried to move it.
    pub unspent_heat: f32,
    /// Until when we leave it alone, in seconds from the start.
    pub rests_until: u32,
    pub samples: u64,
    timed_samples: u64,
    total_latency: u64,
    pub node: Option<u16>,
    size_shift: u8,
    /// Whether we moved it, or in a dry run would have.
    pub promoted: bool,
}

impl Page {
    pub fn size(&self) -> u64 {
        1 << self.size_shift
    }

    pub fn mean_latency(&self) -> Option<u64> {
        self.total_latency.checked_div(self.timed_samples)
    }

    fn absorb(&mut self, part: &Self) {
        self.heat += part.heat;
        self.unspent_heat += part.unspent_heat;
        self.samples += part.samples;
        self.timed_samples += part.timed_samples;
        self.total_latency += part.total_latency;
    }
}

/// No two pages of a process overlap.
pub struct Pages {
    table: BTreeMap<Key, Page>,
    capacity: usize,
    /// How many were forgotten to make room.
    pub evicted: u64,
}

impl Pages {
    pub fn new(capacity: usize) -> Self {
        Self {
            table: BTreeMap::new(),
            capacity,
            evicted: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut Page> {
        self.table.get_mut(&key)
    }

    pub fn within(
        &self,
        pid: i32,
        addresses: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (&Key, &Page)> {
        let key = |address| Key { pid, address };
        self.table.range(key(addresses.start)..key(addresses.end))
    }

    pub fn within_mut(
        &mut self,
        pid: i32,
        addresses: Range<u64>,
    ) -> impl Iterator<Item = &mut Page> {
        let key = |address| Key { pid, address };
        let pages = self
            .table
            .range_mut(key(addresses.start)..key(addresses.end));
        pages.map(|(_, page)| page)
    }

    /// Returns the page's key if it is new.
    pub fn record(&mut self, miss: Miss) -> Option<Key> {
        let known = (self.within(miss.pid, 0..miss.address + 1).next_back())
            .filter(|(key, page)| miss.address - key.address < page.size())
            .map(|(key, page)| (*key, page.size()));
        let size = match miss.page_size {
            size if size.is_power_of_two() => size,
            _ => known.map_or(SMALL_PAGE, |(_, size)| size),
        };
        let key = Key {
            pid: miss.pid,
            address: miss.address & !(size - 1),
        };
        let is_new = known != Some((key, size));
        if is_new {
            // A huge page that was split cannot say which part its heat belongs to.
            if let Some((huge, _)) = known.filter(|&(_, known_size)| known_size > size) {
                self.table.remove(&huge);
            }
            self.insert(key, size);
        }
        self.table.get_mut(&key)?.absorb(&Page {
            heat: 1.0,
            unspent_heat: 1.0,
            samples: 1,
            timed_samples: (miss.latency != 0).into(),
            total_latency: miss.latency,
            ..Page::default()
        });
        is_new.then_some(key)
    }

    /// A huge page takes over the heat of the small ones that it was made from.
    fn insert(&mut self, key: Key, size: u64) {
        let mut page = Page {
            size_shift: size.ilog2() as u8,
            ..Page::default()
        };
        while let Some(part) = self.take_first(key.pid, key.address..key.address + size) {
            page.absorb(&part);
        }
        if self.table.len() >= self.capacity {
            self.evict();
        }
        self.table.insert(key, page);
    }

    fn take_first(&mut self, pid: i32, addresses: Range<u64>) -> Option<Page> {
        let key = *self.within(pid, addresses).next()?.0;
        self.table.remove(&key)
    }

    /// Forgets the coldest quarter, so that the cost is spread over many samples.
    fn evict(&mut self) {
        let count = self.table.len().div_ceil(4);
        let mut heats: Vec<f64> = self.table.values().map(|page| page.heat).collect();
        let (colder, &mut limit, _) = heats.select_nth_unstable_by(count - 1, f64::total_cmp);
        let mut ties = count - colder.iter().filter(|&&heat| heat < limit).count();
        self.table.retain(|_, page| {
            let loses_tie = page.heat == limit && ties > 0;
            ties -= usize::from(loses_tie);
            page.heat >= limit && !loses_tie
        });
        self.evicted += count as u64;
    }

    pub fn forget_process(&mut self, pid: i32) {
        while self.take_first(pid, 0..u64::MAX).is_some() {}
    }

    pub fn cool(&mut self, half_lives: f64) {
        let factor = (-half_lives).exp2();
        self.table.retain(|_, page| {
            page.heat *= factor;
            page.unspent_heat *= factor as f32;
            page.heat >= COLD
        });
    }

    /// The `count` hottest, hottest first.
    pub fn hottest(&self, count: usize) -> Vec<(&Key, &Page)> {
        let order =
            |a: &(&Key, &Page), b: &(&Key, &Page)| b.1.heat.total_cmp(&a.1.heat).then(a.0.cmp(b.0));
        let mut ranking: Vec<_> = self.table.iter().collect();
        if count < ranking.len() {
            ranking.select_nth_unstable_by(count, order);
            ranking.truncate(count);
        }
        ranking.sort_unstable_by(order);
        ranking
    }
}

#[cfg(test)]
impl Pages {
    /// Records `samples` misses of process 1 in the page at `address`, which is on node 1.
    pub fn touch(&mut self, address: u64, page_size: u64, samples: usize) {
        for _ in 0..samples {
            if let Some(key) = self.record(Miss {
                pid: 1,
                address,
                page_size,
                ..Miss::default()
            }) {
                self.get_mut(key).unwrap().node = Some(1);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{system::memory::HUGE_PAGE, tiering::ranking::limits::Limits};
    use procfs::process::Process;
    use std::{env, process::Command};

    fn ranking(pages: &Pages) -> Vec<(u64, u64, f64)> {
        let ranking = pages.hottest(usize::MAX).into_iter();
        ranking
            .map(|(key, page)| (key.address, page.size(), page.heat))
            .collect()
    }

    #[test]
    fn new_heat_overtakes_old_and_the_cold_are_forgotten() {
        let mut pages = Pages::new(10);
        pages.touch(0x1008, SMALL_PAGE, 8);
        pages.cool(2.0);
        pages.touch(0x2ff8, SMALL_PAGE, 3);
        assert_eq!(
            ranking(&pages),
            [(0x2000, SMALL_PAGE, 3.0), (0x1000, SMALL_PAGE, 2.0)]
        );
        pages.cool(12.0);
        assert_eq!(pages.len(), 0);
    }

    #[test]
    fn stores_do_not_lower_the_mean_latency() {
        let mut pages = Pages::new(10);
        for (latency, mean) in [
            (0, None),
            (200, Some(200)),
            (400, Some(300)),
            (0, Some(300)),
        ] {
            pages.record(Miss {
                pid: 1,
                address: 0x1000,
                page_size: SMALL_PAGE,
                latency,
                cpu: 0,
            });
            assert_eq!(pages.hottest(1)[0].1.mean_latency(), mean);
        }
    }

    #[test]
    fn pages_follow_a_collapse_and_a_split() {
        let mut pages = Pages::new(10);
        pages.touch(HUGE_PAGE, SMALL_PAGE, 1);
        pages.touch(HUGE_PAGE + 0x5000, SMALL_PAGE, 2);
        pages.touch(HUGE_PAGE + 0x9000, HUGE_PAGE, 1);
        pages.touch(HUGE_PAGE + 0x7000, 0, 1);
        assert_eq!(ranking(&pages), [(HUGE_PAGE, HUGE_PAGE, 5.0)]);
        pages.touch(HUGE_PAGE + 0x3000, SMALL_PAGE, 1);
        assert_eq!(ranking(&pages), [(HUGE_PAGE + 0x3000, SMALL_PAGE, 1.0)]);
    }

    #[test]
    fn hot_pages_survive_a_flood_of_cold_ones() {
        for seed in 0..4 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut pages = Pages::new(500);
            for _ in 0..20_000 {
                let number = if random.u8(..4) == 0 {
                    random.u64(..50)
                } else {
                    random.u64(50..1 << 30)
                };
                pages.touch(number * SMALL_PAGE, SMALL_PAGE, 1);
                assert!(pages.len() <= 500);
            }
            assert!(pages.evicted > 10_000);
            let is_hot = |(key, _): &(&Key, &Page)| key.address < 50 * SMALL_PAGE;
            assert!(pages.hottest(50).iter().all(is_hot), "seed {seed}");
        }
    }

    #[test]
    fn a_million_pages_leave_half_the_memory_for_the_rest() {
        const MEMORY: u64 = 64 << 20;
        // Other tests would share this process's peak, so it runs again alone.
        if env::var_os("RPMU_ALONE").is_none() {
            let alone = Command::new(env::current_exe().unwrap())
                .arg("a_million_pages")
                .env("RPMU_ALONE", "1")
                .output()
                .unwrap();
            let said = String::from_utf8_lossy(&alone.stdout);
            return assert!(
                said.contains("ok. 1 passed"),
                "{}",
                said.replace("test ", "")
            );
        }
        let peak = || Process::myself().unwrap().status().unwrap().vmhwm.unwrap() << 10;
        let before = peak();
        let mut pages = Pages::new(Limits::within(MEMORY).unwrap().pages);
        // Rising addresses leave a B-tree at its emptiest.
        (0..1 << 20).for_each(|number| pages.touch(number * SMALL_PAGE, SMALL_PAGE, 1));
        assert!(pages.hottest(usize::MAX).len() > 100_000);
        assert!(peak() - before <= MEMORY / 2, "{} bytes", peak() - before);
    }
}
