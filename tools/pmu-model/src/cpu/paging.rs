// SPDX-License-Identifier: GPL-2.0

//! Which of a program's pages are huge.
//!
//! QEMU does not say, and registers cannot be read during an access. So the guest's page tables are
//! walked as the next block starts, and the very first access to a huge page is taken for small.

const HUGE_SHIFT: u32 = 21;
const ENTRIES: usize = 4096;

const PRESENT: u64 = 1;
const PAGE_SIZE: u64 = 1 << 7;
const FRAME: u64 = 0x000f_ffff_ffff_f000;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// The virtual and the physical address, in huge pages.
    place: (u64, u64),
    is_huge: bool,
    epoch: u64,
}

pub struct HugePages {
    entries: Vec<Entry>,
    /// An entry from an earlier epoch is checked again.
    epoch: u64,
    unchecked: Vec<u64>,
}

fn index_of(address: u64) -> usize {
    (address >> HUGE_SHIFT) as usize % ENTRIES
}

impl Default for HugePages {
    fn default() -> Self {
        Self {
            entries: vec![Entry::default(); ENTRIES],
            epoch: 1,
            unchecked: Vec::new(),
        }
    }
}

impl HugePages {
    pub fn is_huge(&mut self, address: u64, physical: u64) -> bool {
        // Within a huge page the two addresses have the same offset.
        if address >> 63 != 0 || (address ^ physical) % (1 << HUGE_SHIFT) != 0 {
            return false;
        }
        let place = (address >> HUGE_SHIFT, physical >> HUGE_SHIFT);
        let entry = &mut self.entries[index_of(address)];
        if (entry.place, entry.epoch) != (place, self.epoch) {
            *entry = Entry {
                place,
                is_huge: entry.is_huge && entry.place == place,
                epoch: self.epoch,
            };
            self.unchecked.push(address);
        }
        entry.is_huge
    }

    /// The kernel has run, and may have split or joined pages.
    pub fn doubt(&mut self) {
        self.epoch += 1;
    }

    pub fn needs_checking(&self) -> bool {
        !self.unchecked.is_empty()
    }

    /// Walks the four levels of tables at `cr3`, whose words `load` reads.
    pub fn check(&mut self, cr3: u64, mut load: impl FnMut(u64) -> Option<u64>) {
        for address in self.unchecked.drain(..) {
            let mut entry = cr3;
            let is_huge = [39, 30, HUGE_SHIFT].into_iter().find_map(|shift| {
                entry = load((entry & FRAME) + (address >> shift) % 512 * 8).unwrap_or(0);
                (entry & (PRESENT | PAGE_SIZE) != PRESENT).then_some(entry & PRESENT != 0)
            });
            self.entries[index_of(address)].is_huge = is_huge == Some(true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_is_huge_while_its_table_says_so() {
        let (address, physical) = (0x60_1234, 0x80_1234);
        let mut pages = HugePages::default();
        for flags in [PRESENT | PAGE_SIZE, PRESENT] {
            pages.doubt();
            pages.is_huge(address, physical);
            pages.check(0x1000, |at| match at {
                0x1000 | 0x2000 => Some((at + 0x1000) | PRESENT),
                0x3018 => Some(0x80_0000 | flags),
                _ => None,
            });
            assert_eq!(pages.is_huge(address, physical), flags != PRESENT);
            assert!(!pages.needs_checking() && !pages.is_huge(address, physical + 0x1000));
        }
    }
}
