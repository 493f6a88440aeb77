// SPDX-License-Identifier: GPL-2.0

//! The folios behind a range of addresses. The kernel moves a folio whole, however it is mapped.

use super::{
    files,
    memory::{HUGE_PAGE, SMALL_PAGE},
    procfs::live_thread,
    space::Region,
};
use procfs::{process::MemoryPageFlags, PhysicalPageFlags};
use std::{fs::File, ops::Range, os::unix::fs::FileExt, sync::LazyLock};

const FRAME_FLAGS: &str = "/proc/kpageflags";

/// As much of a folio as is mapped in one piece.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Folio {
    pub address: u64,
    pub bytes: u64,
    pub is_shared: bool,
    /// Its first page frame, which only root is told.
    pub frame: u64,
}

impl Folio {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.bytes
    }
}

/// Whether we are told the true size of a folio.
pub fn are_visible() -> bool {
    File::open(FRAME_FLAGS).is_ok()
}

/// Those of `region` within `addresses`.
pub fn read(pid: i32, region: &Region, addresses: Range<u64>) -> Vec<Folio> {
    let start = addresses.start.max(region.addresses.start);
    let end = addresses.end.min(region.addresses.end);
    let Ok(pagemap) = File::open(format!("/proc/{}/pagemap", live_thread(pid))) else {
        return Vec::new();
    };
    if region.is_hugetlb() {
        let heads = (start & !(region.page_size - 1)..end).step_by(region.page_size as usize);
        let whole = |address| page(address, *words(&pagemap, address / SMALL_PAGE, 1).first()?);
        let sized = |head| Folio {
            bytes: region.page_size,
            ..head
        };
        return heads.filter_map(whole).map(sized).collect();
    }
    let entries = words(
        &pagemap,
        start / SMALL_PAGE,
        end.saturating_sub(start) / SMALL_PAGE,
    );
    let addresses = (start..).step_by(SMALL_PAGE as usize);
    let pages: Vec<_> = addresses
        .zip(entries)
        .filter_map(|(at, entry)| page(at, entry))
        .collect();
    let flags = File::open(FRAME_FLAGS).ok();
    join(&pages, *LARGEST_UNSEEN, |frame, count| {
        flags
            .as_ref()
            .map_or(Vec::new(), |flags| words(flags, frame, count))
    })
}

fn words(file: &File, first: u64, count: u64) -> Vec<u64> {
    let mut bytes = vec![0; 8 * count as usize];
    let len = file.read_at(&mut bytes, 8 * first).unwrap_or(0);
    let words = bytes[..len].chunks_exact(8).flat_map(<[u8; 8]>::try_from);
    words.map(u64::from_ne_bytes).collect()
}

fn page(address: u64, entry: u64) -> Option<Folio> {
    let entry = MemoryPageFlags::from_bits_retain(entry);
    entry.contains(MemoryPageFlags::PRESENT).then(|| Folio {
        address,
        bytes: SMALL_PAGE,
        is_shared: !entry.contains(MemoryPageFlags::MMAP_EXCLUSIVE),
        frame: entry.get_page_frame_number().0,
    })
}

/// Joins `pages` into folios. Where frames are hidden, each folio is taken to be of `unseen` bytes.
fn join(pages: &[Folio], unseen: u64, flags_of: impl Fn(u64, u64) -> Vec<u64>) -> Vec<Folio> {
    let adjoins = |a: &Folio, b: &Folio| {
        b.address == a.address + SMALL_PAGE && (a.frame == 0 || b.frame == a.frame + 1)
    };
    let mut folios: Vec<Folio> = Vec::new();
    for run in pages.chunk_by(adjoins) {
        let flags = match run {
            [first, _, ..] if first.frame != 0 => flags_of(first.frame, run.len() as u64),
            _ => Vec::new(),
        };
        for (index, page) in run.iter().enumerate() {
            let is_tail = match flags.get(index) {
                Some(flags) => flags & PhysicalPageFlags::COMPOUND_TAIL.bits() != 0,
                None => page.frame == 0 && page.address % unseen != 0,
            };
            match folios.last_mut().filter(|_| is_tail && index > 0) {
                Some(folio) => {
                    folio.bytes += SMALL_PAGE;
                    folio.is_shared |= page.is_shared;
                }
                None => folios.push(*page),
            }
        }
    }
    folios
}

/// The largest folio that the kernel is set to map with small pages.
static LARGEST_UNSEEN: LazyLock<u64> = LazyLock::new(|| {
    let is_enabled = |size: &u64| {
        let path = format!(
            "/sys/kernel/mm/transparent_hugepage/hugepages-{}kB/enabled",
            size >> 10
        );
        files::read::<String>(path).is_some_and(|choice| !choice.contains("[never]"))
    };
    let sizes = (SMALL_PAGE.ilog2()..HUGE_PAGE.ilog2()).map(|shift| 1 << shift);
    sizes.rev().find(is_enabled).unwrap_or(SMALL_PAGE)
});

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes, in pages, of the folios of pages with these frames. An odd frame is a tail.
    fn sizes(frames: &[u64]) -> Vec<u64> {
        let page = |(number, frame): (u64, &u64)| page(number * SMALL_PAGE, (1 << 63) | frame);
        let pages: Vec<_> = (0..).zip(frames).filter_map(page).collect();
        let flags = |first, count| {
            (first..first + count)
                .map(|frame| (frame % 2) << 16)
                .collect()
        };
        let folios = join(&pages, 4 * SMALL_PAGE, flags);
        folios
            .iter()
            .map(|folio| folio.bytes / SMALL_PAGE)
            .collect()
    }

    #[test]
    fn tails_join_the_page_before_them_only_if_their_frames_adjoin() {
        assert_eq!(sizes(&[10, 11, 12, 13, 20, 31, 32]), [2, 2, 1, 1, 1]);
    }

    #[test]
    fn hidden_folios_are_taken_to_be_as_large_as_they_can_be() {
        assert_eq!(sizes(&[0; 6]), [4, 2]);
    }
}
