// SPDX-License-Identifier: GPL-2.0

//! The open events and their ring buffers: one for each CPU, or for each thread.

use super::{
    event::{explain, MissEvent, Sampled},
    kinds,
    ring::Ring,
};
use crate::system::{cgroup::Cgroup, events, files, memory::SMALL_PAGE, pmu::Pmu};
use anyhow::{anyhow, Context, Error, Result};
use perf_event::{data, events::Software, Builder, Counter, ReadFormat, Record};
use rustix::{io::Errno, process::Resource};
use serde::Serialize;
use std::{
    collections::{BTreeMap, BTreeSet},
    io, mem,
    time::{Duration, Instant},
};

const PAGE: usize = SMALL_PAGE as usize;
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
    /// Samples of processes outside our PID namespace.
    pub outside_namespace: u64,
    /// The share of the time for which other events had the hardware.
    pub displaced_percent: u32,
}

impl Losses {
    /// Why there are fewer samples than the period should give, if we know.
    pub fn cause(&self) -> Option<String> {
        let Self {
            displaced_percent,
            outside_namespace,
            ..
        } = self;
        // Scheduling alone accounts for a few percent.
        if *displaced_percent >= 10 {
            return Some(format!("Another profiler had the hardware for {displaced_percent}% of the time: 'rpmu status' names it."));
        }
        (*outside_namespace > 0).then(|| format!("{outside_namespace} samples were of processes outside this PID namespace, and were left out."))
    }
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Place {
    /// A CPU, and which of the cgroups if there are any.
    Cpu(u32, usize),
    Thread(i32),
}

enum Failure {
    Open(io::Error),
    Map(io::Error),
}

impl Failure {
    /// The event needs at most the paranoia `allowed`.
    fn explain(self, allowed: i32) -> Error {
        match self {
            Self::Open(error) => explain(error, allowed),
            Self::Map(error) => anyhow!("cannot map a ring buffer: raise 'ulimit -l' ({error})"),
        }
    }

    fn is(&self, errno: Errno) -> bool {
        matches!(self, Self::Open(error) if Errno::from_io_error(error) == Some(errno))
    }
}

pub struct Rings<E = MissEvent> {
    pub event: E,
    /// By their place and the number of their source.
    rings: BTreeMap<(Place, usize), Ring>,
    /// An event on each CPU, with the time that it had last run for. When a CPU goes offline its
    /// events end for good, and only their clocks show it.
    sentinels: BTreeMap<u32, (Counter, Option<Duration>)>,
    /// What is left for more rings.
    room: usize,
    /// How many of our events a task has, of which one runs at a time.
    events_to_a_task: u32,
    enabled: Duration,
    running: Duration,
    pub losses: Losses,
    /// How often the hardware has sampled, whether or not the sample was kept.
    pub overflows: f64,
    /// The threads that have been started, each after its process.
    pub forks: Vec<(i32, i32)>,
}

impl<E: Sampled> Rings<E> {
    /// Opens nothing yet. The rings will take at most `room` bytes.
    pub fn new(event: &E, room: usize) -> Self {
        Self {
            event: event.clone(),
            rings: BTreeMap::new(),
            sentinels: BTreeMap::new(),
            room,
            events_to_a_task: 1,
            enabled: Duration::ZERO,
            running: Duration::ZERO,
            losses: Losses::default(),
            overflows: 0.0,
            forks: Vec::new(),
        }
    }

    fn open<'a>(
        &mut self,
        key @ (_, source): (Place, usize),
        bytes: usize,
        aim: impl Fn(&mut Builder<'a>),
    ) -> Result<(), Failure> {
        let (counter, rest_of_group) = self.event.open(source, aim).map_err(Failure::Open)?;
        let bytes = bytes.min(E::LARGEST_RING);
        let sampler = counter.sampled(bytes).map_err(Failure::Map)?;
        self.room = self.room.saturating_sub(bytes + PAGE);
        self.rings
            .insert(key, Ring::new(sampler, rest_of_group, bytes));
        Ok(())
    }

    fn close(&mut self, is_gone: impl Fn(Place) -> bool) {
        for (key, mut ring) in mem::take(&mut self.rings) {
            if is_gone(key.0) {
                self.count(&mut ring);
                self.room += ring.bytes + PAGE;
            } else {
                self.rings.insert(key, ring);
            }
        }
    }

    /// Watches the programs that we start from now on. Our own copy of the event stays off.
    pub fn watch_children(&mut self) -> Result<()> {
        // A task's event can be opened for a CPU that is offline, and outlives its hotplug.
        let cpus = list_cpus("present")?;
        let bytes = size_for_each(self.room, cpus.len())?;
        self.events_to_a_task = cpus.len() as u32;
        for cpu in cpus {
            let aim = |builder: &mut Builder<'_>| {
                builder
                    .inherit(true)
                    .enable_on_exec(true)
                    .one_cpu(cpu as usize);
            };
            let Some(source) = self.source_for(cpu) else {
                continue;
            };
            let opened = self.open((Place::Cpu(cpu, 0), source), bytes, aim);
            opened.map_err(|failure| failure.explain(OWN_TASKS))?;
        }
        Ok(())
    }

    /// Watches each online CPU that is not watched: all that runs there, or else `cgroups`. Drain
    /// the rings first.
    pub fn follow_cpus(&mut self, cgroups: &[Cgroup]) -> Result<()> {
        let mut ended = Vec::new();
        self.sentinels.retain(|&cpu, (sentinel, before)| {
            let now = sentinel
                .read_full()
                .ok()
                .and_then(|counts| counts.time_enabled());
            ended.extend((now == *before).then_some(cpu));
            mem::replace(before, now) != now
        });
        self.close(|place| matches!(place, Place::Cpu(cpu, _) if ended.contains(&cpu)));

        let unwatched = list_cpus("present")?
            .len()
            .saturating_sub(self.sentinels.len());
        let mut new = list_cpus("online")?;
        new.retain(|cpu| !self.sentinels.contains_key(cpu));
        if new.is_empty() {
            return Ok(());
        }
        let bytes = size_for_each(self.room, unwatched * cgroups.len().max(1))?;
        for cpu in new {
            match self.watch_cpu(cpu, cgroups, bytes) {
                // It has gone offline again.
                Err(failure) if failure.is(Errno::NODEV) && !self.rings.is_empty() => {}
                result => result.map_err(|failure| failure.explain(WHOLE_CPUS))?,
            }
        }
        Ok(())
    }

    fn source_for(&self, cpu: u32) -> Option<usize> {
        let is_here = |name| Pmu::cpus(name).is_none_or(|cpus| cpus.contains(&cpu));
        self.event.pmus().position(is_here)
    }

    fn watch_cpu(&mut self, cpu: u32, cgroups: &[Cgroup], bytes: usize) -> Result<(), Failure> {
        let mut sentinel = Builder::new(Software::DUMMY);
        sentinel.any_pid().one_cpu(cpu as usize).enabled(true);
        let sentinel = sentinel.read_format(ReadFormat::TOTAL_TIME_ENABLED).build();
        self.sentinels
            .insert(cpu, (sentinel.map_err(Failure::Open)?, None));

        let Some(source) = self.source_for(cpu) else {
            return Ok(());
        };
        for number in 0..cgroups.len().max(1) {
            let cgroup = cgroups.get(number);
            if cgroup.is_some_and(|cgroup| !cgroup.exists()) {
                continue;
            }
            self.open((Place::Cpu(cpu, number), source), bytes, |builder| {
                builder.any_pid().one_cpu(cpu as usize).enabled(true);
                if let Some(cgroup) = cgroup {
                    builder.observe_cgroup(&cgroup.directory);
                }
            })?;
        }
        Ok(())
    }

    /// Watches `threads`, which are in order, and no others. Drain the rings first.
    pub fn follow_threads(&mut self, threads: &[i32]) -> Result<()> {
        self.close(
            |place| matches!(place, Place::Thread(id) if threads.binary_search(&id).is_err()),
        );
        self.add_threads(threads)
    }

    /// It fails only if no thread has ever been watched.
    pub fn add_threads(&mut self, threads: &[i32]) -> Result<()> {
        let is_first = self.enabled.is_zero() && self.rings.is_empty();
        let sources = self.event.pmus().count();
        self.events_to_a_task = sources as u32;
        let files = rustix::process::getrlimit(Resource::Nofile)
            .current
            .unwrap_or(u64::MAX);
        let mut new: Vec<_> = threads
            .iter()
            .flat_map(|&id| (0..sources).map(move |n| (id, n)))
            .collect();
        new.retain(|&(thread, source)| !self.rings.contains_key(&(Place::Thread(thread), source)));
        // Most of the room is kept for threads to come.
        let bytes = ring_size(self.room / 8 / new.len().max(1)).unwrap_or(PAGE);
        let (mut unwatched, mut failure) = (BTreeSet::new(), None);
        for (thread, source) in new {
            if self.room < bytes + PAGE
                || E::LARGEST_GROUP * self.rings.len() as u64 + SPARE_FILES >= files
            {
                unwatched.insert(thread);
                continue;
            }
            let aim = |builder: &mut Builder<'_>| {
                _ = builder.observe_pid(thread).task(true).enabled(true)
            };
            match self.open((Place::Thread(thread), source), bytes, aim) {
                Err(why) if !why.is(Errno::SRCH) => {
                    unwatched.insert(thread);
                    failure = Some(why.explain(OWN_TASKS));
                }
                _ => {}
            }
        }
        if is_first && self.rings.is_empty() && !unwatched.is_empty() {
            return Err(failure.unwrap_or(anyhow!("cannot open an event: raise 'ulimit -n'")));
        }
        self.losses.unwatched_threads = self.losses.unwatched_threads.max(unwatched.len());
        Ok(())
    }

    /// Passes on the waiting records, each with the number of its source, until the `deadline`.
    /// `take` returns how many overflows a sample stands for.
    pub fn drain_records(
        &mut self,
        deadline: Option<Instant>,
        mut take: impl FnMut(usize, &Record<'_>) -> u64,
    ) {
        for (&(_, source), ring) in &mut self.rings {
            ring.drain(deadline, |record| {
                self.losses.throttled += u64::from(record.ty() == kinds::THROTTLE);
                if record.ty() == kinds::FORK {
                    if let Ok(data::Record::Fork(fork)) = record.parse_record() {
                        self.forks.push((fork.pid as i32, fork.tid as i32));
                    }
                }
                take(source, record)
            });
        }
    }

    fn count(&mut self, ring: &mut Ring) {
        let counts = ring.new_counts();
        self.overflows += counts.events as f64 / self.event.period() as f64;
        self.losses.lost += counts.lost;
        self.enabled += counts.enabled / self.events_to_a_task;
        self.running += counts.running;
    }

    /// Brings [`Rings::losses`] and [`Rings::overflows`] up to date.
    pub fn take_stock(&mut self) {
        let mut rings = mem::take(&mut self.rings);
        rings.values_mut().for_each(|ring| self.count(ring));
        self.rings = rings;
        let displaced = self.enabled.saturating_sub(self.running);
        self.losses.displaced_percent =
            (100.0 * displaced.div_duration_f64(self.enabled)).round() as u32;
    }

    /// Ends the sampling. That also flushes what the driver has kept.
    pub fn disable(&mut self) {
        for ring in self.rings.values_mut() {
            _ = ring.sampler.disable();
        }
    }
}

impl Rings<MissEvent> {
    /// Take stock first, so that what has been counted is put down to the old period.
    pub fn set_period(&mut self, period: u64) -> Result<()> {
        self.event.period = period;
        let mut rings = self.rings.values();
        let result = rings.try_for_each(|ring| events::set_period(&ring.sampler, period));
        result.context("cannot change the period")
    }
}

pub fn list_cpus(state: &str) -> Result<Vec<u32>> {
    files::read_list(format!("/sys/devices/system/cpu/{state}"))
        .context("cannot list the CPUs: mount /sys")
}

fn size_for_each(room: usize, rings: usize) -> Result<usize> {
    ring_size(room / rings.max(1))
        .with_context(|| format!("too little memory for {rings} ring buffers: raise --memory"))
}

/// The largest ring that fits in `room` with its header page.
fn ring_size(room: usize) -> Option<usize> {
    let bytes = 1 << room.checked_sub(PAGE)?.checked_ilog2()?;
    (bytes >= PAGE).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_and_its_header_fit_their_room() {
        let sizes = [0, 2 * PAGE - 1, 2 * PAGE, 8 * PAGE, 1 << 30].map(ring_size);
        assert_eq!(
            sizes,
            [None, None, Some(PAGE), Some(4 * PAGE), Some(1 << 29)]
        );
    }
}
