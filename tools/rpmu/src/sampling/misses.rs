// SPDX-License-Identifier: GPL-2.0

//! Reads L3 misses from the samples of a [`MissEvent`].

use super::{
    event::{Feed, Miss, MissEvent},
    rings::Rings,
};
use hw::{amd::ibs, cpuid::is_kernel_address};
use perf_event::data::{MemLevel, MemLevelNum, Record, Sample};
use std::time::Instant;

// Of the `misc` field in a record's header.
const PERF_RECORD_MISC_CPUMODE_MASK: u32 = 7;
const PERF_RECORD_MISC_USER: u32 = 2;
/// `PERF_MEM_LVLNUM_CXL`, which the crate does not name.
const CXL: MemLevelNum = MemLevelNum(9);

impl Rings<MissEvent> {
    /// Passes on the waiting misses, but for our own, until the `deadline`.
    pub fn drain(&mut self, deadline: Option<Instant>, mut take: impl FnMut(Miss)) {
        let (ourselves, feed, mut foreign) = (std::process::id() as i32, self.event.feed, 0);
        self.drain_records(deadline, |_, record| {
            let mut misses = 0;
            match record.parse_record() {
                Ok(Record::Sample(sample)) if is_of_a_host_program(record.misc()) => {
                    for miss in gathered(&sample).chain(single(&sample, feed)) {
                        misses += 1;
                        if miss.pid <= 0 {
                            foreign += 1;
                        } else if miss.pid != ourselves {
                            take(miss);
                        }
                    }
                }
                _ => {}
            }
            misses
        });
        self.losses.outside_namespace += foreign;
    }
}

/// IBS goes on sampling inside a KVM guest. Such a sample has the number of the monitor's process
/// and an address of the guest's, which means something else in that process.
fn is_of_a_host_program(misc: u16) -> bool {
    u32::from(misc) & PERF_RECORD_MISC_CPUMODE_MASK == PERF_RECORD_MISC_USER
}

fn gathered<'a>(sample: &'a Sample<'_>) -> impl Iterator<Item = Miss> + 'a {
    ibs::Record::all_in(sample.raw().unwrap_or_default()).map(|record| Miss {
        pid: record.pid as i32,
        cpu: sample.cpu().unwrap_or(0),
        address: record.address,
        page_size: (1 << record.page_shift) & !1,
        latency: record.latency.into(),
    })
}

fn single(sample: &Sample<'_>, feed: Feed) -> Option<Miss> {
    // PEBS keeps a load for its latency, and a slow one may have been served by a cache.
    (feed != Feed::Pebs || is_from_memory(sample)?).then_some(())?;
    Some(Miss {
        pid: sample.pid()? as i32,
        cpu: sample.cpu()?,
        address: sample
            .addr()
            .filter(|&address| address != 0 && !is_kernel_address(address))?,
        page_size: sample.data_page_size().unwrap_or(0),
        latency: sample.weight()?,
    })
}

fn is_from_memory(sample: &Sample<'_>) -> Option<bool> {
    let source = sample.data_src()?;
    let levels = MemLevel::LOC_RAM | MemLevel::REM_RAM1 | MemLevel::REM_RAM2;
    let kinds = [MemLevelNum::RAM, MemLevelNum::PMEM, CXL];
    Some(source.mem_lvl().intersects(levels) || kinds.contains(&source.mem_lvl_num()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_user_mode_counts() {
        // Kernel, user, a guest's kernel and a guest's user mode, each with the exact flag.
        let kept = [1, 2, 4, 5].map(|mode| is_of_a_host_program((1 << 14) | mode));
        assert_eq!(kept, [false, true, false, false]);
    }
}
