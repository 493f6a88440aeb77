// SPDX-License-Identifier: GPL-2.0

//! One open event, and the records in its ring buffer.

use super::event::{Feed, Miss};
use hw::{amd::ibs, cpuid::is_kernel_address};
use perf_event::{
    data::{MemLevel, MemLevelNum, Record, Sample},
    Counter, Sampler,
};
use std::time::{Duration, Instant};

// Of the `misc` field in a record's header.
const PERF_RECORD_MISC_CPUMODE_MASK: u32 = 7;
const PERF_RECORD_MISC_USER: u32 = 2;
/// `PERF_MEM_LVLNUM_CXL`, which the crate does not name.
const CXL: MemLevelNum = MemLevelNum(9);

pub enum News {
    Miss(Miss),
    /// A miss of a process outside our PID namespace.
    Foreign,
    /// A process and its new thread, which may be its first.
    Fork(i32, i32),
    Throttle,
}

/// What the kernel has counted for an event.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub events: u64,
    pub lost: u64,
    pub enabled: Duration,
    pub running: Duration,
}

pub struct Ring {
    pub sampler: Sampler,
    pub bytes: usize,
    _leader: Option<Counter>,
    counts: Counts,
    /// The samples that have been read, and the misses that were in them.
    samples: u64,
    misses: u64,
}

impl Ring {
    pub fn new(sampler: Sampler, leader: Option<Counter>, bytes: usize) -> Self {
        Self {
            sampler,
            bytes,
            _leader: leader,
            counts: Counts::default(),
            samples: 0,
            misses: 0,
        }
    }

    /// Reads no more than the ring holds, so that one which keeps filling cannot keep us here.
    pub fn drain(&mut self, feed: Feed, deadline: Option<Instant>, mut take: impl FnMut(News)) {
        let mut left = self.bytes;
        while left > 0 && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let Some(record) = self.sampler.next_record() else {
                return;
            };
            left = left.saturating_sub(record.len());
            let parsed = record.parse_record();
            match parsed {
                Ok(Record::Sample(sample)) if is_of_a_host_program(record.misc()) => {
                    self.samples += 1;
                    for miss in gathered(&sample).chain(single(&sample, feed)) {
                        self.misses += 1;
                        take(if miss.pid > 0 {
                            News::Miss(miss)
                        } else {
                            News::Foreign
                        });
                    }
                }
                Ok(Record::Fork(fork)) => take(News::Fork(fork.pid as i32, fork.tid as i32)),
                Ok(Record::Throttle(_)) => take(News::Throttle),
                _ => {}
            }
        }
    }

    /// What has been counted since the last call.
    pub fn new_counts(&mut self) -> Counts {
        let Ok(read) = self.sampler.read_full() else {
            return Counts::default();
        };
        let now = Counts {
            events: read.count(),
            lost: read.lost().unwrap_or(0),
            enabled: read.time_enabled().unwrap_or_default(),
            running: read.time_running().unwrap_or_default(),
        };
        let before = std::mem::replace(&mut self.counts, now);
        let lost = now.lost.saturating_sub(before.lost);
        Counts {
            events: now.events.saturating_sub(before.events),
            // The kernel counts a lost batch as one, so each is taken to be of the usual size.
            lost: lost.max(lost * self.misses / self.samples.max(1)),
            enabled: now.enabled.saturating_sub(before.enabled),
            running: now.running.saturating_sub(before.running),
        }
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
