// SPDX-License-Identifier: GPL-2.0

//! One open event, and the records in its ring buffer.

use super::kinds::SAMPLE;
use perf_event::{Counter, Record, Sampler};
use std::time::{Duration, Instant};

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
    _rest_of_group: Vec<Counter>,
    counts: Counts,
    /// The samples that have been read, and the overflows that they stood for.
    samples: u64,
    overflows: u64,
}

impl Ring {
    pub fn new(sampler: Sampler, rest_of_group: Vec<Counter>, bytes: usize) -> Self {
        Self {
            sampler,
            bytes,
            _rest_of_group: rest_of_group,
            counts: Counts::default(),
            samples: 0,
            overflows: 0,
        }
    }

    /// Reads no more than the ring holds, so that one which keeps filling cannot keep us here.
    /// `take` returns how many overflows a sample stands for.
    pub fn drain(&mut self, deadline: Option<Instant>, mut take: impl FnMut(&Record<'_>) -> u64) {
        let mut left = self.bytes;
        while left > 0 && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let Some(record) = self.sampler.next_record() else {
                return;
            };
            left = left.saturating_sub(record.len());
            self.samples += u64::from(record.ty() == SAMPLE);
            self.overflows += take(&record);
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
            lost: lost.max(lost * self.overflows / self.samples.max(1)),
            enabled: now.enabled.saturating_sub(before.enabled),
            running: now.running.saturating_sub(before.running),
        }
    }
}
