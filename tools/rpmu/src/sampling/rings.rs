// SPDX-License-Identifier: GPL-2.0

//! The open events and their ring buffers: one for each CPU, or for each thread.

use super::event::{explain, Miss, MissEvent};
use crate::system::{files, memory::SMALL_PAGE};
use anyhow::{ensure, Context, Result};
use hw::cpuid::is_kernel_address;
use perf_event::{data::Record, Builder, Sampler};
use rustix::{io::Errno, process::Resource};
use serde::Serialize;
use std::collections::BTreeMap;

const PAGE: usize = SMALL_PAGE as usize;
const LARGEST_RING: usize = 256 << 10;
const SAMPLE_BYTES: usize = 40;
// Of the `misc` field in a record's header.
const PERF_RECORD_MISC_CPUMODE_MASK: u32 = 7;
const PERF_RECORD_MISC_USER: u32 = 2;
/// Descriptors that are kept for reading `/proc`.
const SPARE_FILES: u64 = 32;

// The highest `perf_event_paranoid` that lets an ordinary user do each.
const WHOLE_CPUS: i32 = 0;
const OWN_TASKS: i32 = 2;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Losses {
    /// Samples that found their ring full.
    pub lost: u64,
    /// How often the kernel paused an event for interrupting too much.
    pub throttled: u64,
    /// The most threads that had no ring at one time.
    pub unwatched_threads: usize,
}

struct Ring {
    sampler: Sampler,
    bytes: usize,
    lost: u64,
}

pub struct Rings {
    /// By CPU or thread.
    rings: BTreeMap<i32, Ring>,
    builder: Builder<'static>,
    /// What is left for more rings.
    room: usize,
    pub losses: Losses,
}

impl Rings {
    fn new(event: &MissEvent, room: usize) -> Self {
        Self {
            rings: BTreeMap::new(),
            builder: event.builder(),
            room,
            losses: Losses::default(),
        }
    }

    pub fn of_all_processes(event: &MissEvent, room: usize) -> Result<Self> {
        allow_many_files();
        let mut rings = Self::new(event, room);
        rings.builder.any_pid().enabled(true);
        rings.on_each_cpu(WHOLE_CPUS)
    }

    /// Watches the programs that we start from now on. Our own copy of the event stays off.
    pub fn of_children(event: &MissEvent, room: usize) -> Result<Self> {
        let mut rings = Self::new(event, room);
        rings.builder.inherit(true).enable_on_exec(true);
        rings.on_each_cpu(OWN_TASKS)
    }

    pub fn of_process(event: &MissEvent, room: usize, pid: i32) -> Result<Self> {
        allow_many_files();
        let mut rings = Self::new(event, room);
        rings.builder.enabled(true);
        rings.follow_threads(pid).map(|()| rings)
    }

    fn on_each_cpu(mut self, paranoia: i32) -> Result<Self> {
        let cpus = files::read_list("/sys/devices/system/cpu/online")
            .context("cannot list the CPUs: mount /sys")?;
        let bytes = ring_size(self.room / cpus.len()).with_context(|| {
            format!("too little memory for {} CPUs: raise --memory", cpus.len())
        })?;
        for cpu in cpus {
            let counter = self
                .builder
                .one_cpu(cpu as usize)
                .build()
                .map_err(|error| explain(error, paranoia))?;
            let sampler = counter
                .sampled(bytes)
                .context("cannot map a ring buffer: raise 'ulimit -l', or lower --memory")?;
            self.rings.insert(
                cpu as i32,
                Ring {
                    sampler,
                    bytes,
                    lost: 0,
                },
            );
        }
        Ok(self)
    }

    /// Opens rings for new threads, and closes those of threads that are gone. Drain them first.
    pub fn follow_threads(&mut self, pid: i32) -> Result<()> {
        let threads: Vec<i32> = files::names(format!("/proc/{pid}/task"));
        let is_gone = |thread: &&i32| threads.binary_search(thread).is_err();
        for thread in self
            .rings
            .keys()
            .filter(is_gone)
            .copied()
            .collect::<Vec<_>>()
        {
            self.room += self
                .rings
                .remove(&thread)
                .map_or(0, |ring| ring.bytes + PAGE);
        }

        let most = rustix::process::getrlimit(Resource::Nofile)
            .current
            .unwrap_or(u64::MAX);
        let new: Vec<_> = threads
            .into_iter()
            .filter(|thread| !self.rings.contains_key(thread))
            .collect();
        // Most of the room is kept for threads to come.
        let bytes = ring_size(self.room / 8 / new.len().max(1)).unwrap_or(PAGE);
        let mut unwatched = 0;
        for thread in new {
            if self.room < bytes + PAGE || self.rings.len() as u64 + SPARE_FILES >= most {
                unwatched += 1;
                continue;
            }
            let counter = match self.builder.observe_pid(thread).build() {
                Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => continue,
                Err(error) if self.rings.is_empty() => return Err(explain(error, OWN_TASKS)),
                counter => counter,
            };
            match counter.and_then(|counter| counter.sampled(bytes)) {
                Ok(sampler) => {
                    self.room -= bytes + PAGE;
                    self.rings.insert(
                        thread,
                        Ring {
                            sampler,
                            bytes,
                            lost: 0,
                        },
                    );
                }
                Err(_) => unwatched += 1,
            }
        }
        ensure!(
            unwatched == 0 || !self.rings.is_empty(),
            "cannot map a ring buffer: raise 'ulimit -l' and 'ulimit -n'"
        );
        self.losses.unwatched_threads = self.losses.unwatched_threads.max(unwatched);
        Ok(())
    }

    pub fn drain(&mut self, mut take: impl FnMut(Miss)) {
        for ring in self.rings.values_mut() {
            // No more than it holds, so that a ring which keeps filling cannot keep us here.
            let most = ring.bytes / SAMPLE_BYTES;
            let mut records = 0;
            while let Some(record) = ring.sampler.next_record() {
                match record.parse_record() {
                    Ok(Record::Sample(sample)) if is_of_a_host_program(record.misc()) => {
                        miss_of(&sample).into_iter().for_each(&mut take)
                    }
                    Ok(Record::Throttle(_)) => self.losses.throttled += 1,
                    _ => {}
                }
                records += 1;
                if records > most {
                    break;
                }
            }
            // A record of the loss would come only with the next sample, if there is one.
            if records > most / 2 {
                let lost = ring
                    .sampler
                    .read_full()
                    .ok()
                    .and_then(|counts| counts.lost());
                let lost = lost.unwrap_or(ring.lost);
                self.losses.lost += lost.saturating_sub(ring.lost);
                ring.lost = lost;
            }
        }
    }
}

/// IBS goes on sampling inside a KVM guest. Such a sample has the number of the monitor's process
/// and an address of the guest's, which means something else in that process.
fn is_of_a_host_program(misc: u16) -> bool {
    u32::from(misc) & PERF_RECORD_MISC_CPUMODE_MASK == PERF_RECORD_MISC_USER
}

fn miss_of(sample: &perf_event::data::Sample<'_>) -> Option<Miss> {
    Some(Miss {
        // A process outside our namespace has the number 0.
        pid: i32::try_from(sample.pid()?).ok().filter(|&pid| pid > 0)?,
        address: sample
            .addr()
            .filter(|&address| address != 0 && !is_kernel_address(address))?,
        page_size: sample.data_page_size()?,
        latency: sample.weight()?,
    })
}

/// The largest ring that fits in `room` with its header page.
fn ring_size(room: usize) -> Option<usize> {
    let bytes = 1 << room.checked_sub(PAGE)?.checked_ilog2()?;
    (bytes >= PAGE).then_some(LARGEST_RING.min(bytes))
}

fn allow_many_files() {
    let mut limit = rustix::process::getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    _ = rustix::process::setrlimit(Resource::Nofile, limit);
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

    #[test]
    fn a_ring_and_its_header_fit_their_room() {
        let sizes = [0, 2 * PAGE - 1, 2 * PAGE, 8 * PAGE, 1 << 30].map(ring_size);
        assert_eq!(
            sizes,
            [None, None, Some(PAGE), Some(4 * PAGE), Some(LARGEST_RING)]
        );
    }
}
