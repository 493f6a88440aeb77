// SPDX-License-Identifier: GPL-2.0

//! Records from the kernel, in the form of a recording.

use super::{
    event::{Event, DISABLED, SAMPLE_ID_ALL},
    stream::{put_record, replay, Feed, Record},
};
use crate::{
    format::progress::Progress,
    sampling::{
        branch_event::{BranchEvent, SAMPLE_TYPE},
        event::Sampled,
        kinds::{FINISHED_ROUND, SAMPLE},
        rings::{list_cpus, Losses, Rings},
        target::{Scope, Target},
    },
    system::{memory::SMALL_PAGE, stop::Stop},
};
use anyhow::Result;
use std::{
    panic::resume_unwind,
    sync::mpsc::{sync_channel, Receiver},
    thread::{self, sleep},
    time::{Duration, Instant},
};

/// How often the rings are emptied. At the usual period, a busy CPU fills one in 50 ms.
const TICK: Duration = Duration::from_millis(10);
/// The rings may take as much as they would on so many CPUs, for the sake of many threads.
const FEWEST_CPUS: usize = 8;

/// What may wait while a binary is being read: so many pieces, of at most this size.
const PIECES: usize = 1024;
const PIECE: usize = 64 << 10;

pub struct Live {
    /// For us to exit with.
    pub status: u8,
    target: Target,
    rings: Rings<BranchEvent>,
    stop: Stop,
    deadline: Option<Instant>,
    progress: Option<Progress>,
}

/// The events of `groups`. Each leader's id is the number of its group.
pub fn events_of(groups: &BranchEvent) -> Vec<Event> {
    let members = (0..)
        .zip(&groups.groups)
        .flat_map(|(id, (_, group))| group.iter().enumerate().map(move |member| (id, member)));
    let events = members.map(|(id, (place, member))| {
        let is_leader = u64::from(place == 0);
        Event {
            name: Some(member.name.clone()),
            ids: (place == 0).then_some(id).into_iter().collect(),
            type_number: member.type_number,
            config: member.config[0],
            period: is_leader * groups.period,
            sample_type: SAMPLE_TYPE,
            read_format: 0,
            flags: SAMPLE_ID_ALL | (is_leader * DISABLED),
            branch_sample_type: member.branch_sample_type,
        }
    });
    events.collect()
}

impl Live {
    pub fn start(
        scope: Scope<'_>,
        event: &BranchEvent,
        duration: Option<Duration>,
    ) -> Result<Self> {
        // A command may be using the terminal.
        let progress = (!matches!(scope, Scope::Command { .. }))
            .then(|| Progress::new("recording until Ctrl-C", None));
        let stop = Stop::on_signals()?;
        let room = list_cpus("present")?.len().max(FEWEST_CPUS)
            * (BranchEvent::LARGEST_RING + SMALL_PAGE as usize);
        let (target, rings) = Target::watch(scope, event, room)?;
        Ok(Self {
            status: 0,
            target,
            rings,
            stop,
            deadline: duration.map(|duration| Instant::now() + duration),
            progress,
        })
    }

    /// Records to the end. The rings have a thread of their own, since `take` can be slow.
    pub fn run(&mut self, events: &[Event], take: impl FnMut(Record<'_>)) -> Result<()> {
        let (sender, mut receiver) = sync_channel(PIECES);
        thread::scope(|scope| {
            let reader = scope.spawn(move || loop {
                let mut records = Vec::new();
                let goes_on = self.step(&mut records)?;
                if !records
                    .chunks(PIECE)
                    .all(|piece| sender.send(piece.into()).is_ok())
                    || !goes_on
                {
                    return Ok(());
                }
            });
            let replayed = replay(events, &mut receiver, take);
            drop(receiver);
            reader
                .join()
                .unwrap_or_else(|panic| resume_unwind(panic))
                .and(replayed)
        })
    }

    pub fn losses(&mut self) -> Losses {
        self.rings.take_stock();
        self.rings.losses
    }

    fn collect(&mut self, records: &mut Vec<u8>) {
        let (ourselves, start) = (std::process::id().to_le_bytes(), records.len());
        self.rings.drain_records(None, |source, record| {
            let (mut body, is_sample) = (record.to_vec(), record.ty() == SAMPLE);
            // Rings come and go, so each record's own id gives way to its group's.
            let id = if is_sample {
                body.first_chunk_mut()
            } else {
                body.last_chunk_mut()
            };
            id.into_iter()
                .for_each(|id| *id = (source as u64).to_le_bytes());
            if !is_sample || body.get(8..12) != Some(&ourselves) {
                put_record(records, record.ty(), record.misc(), &body);
            }
            is_sample.into()
        });
        if let Some(progress) = &mut self.progress {
            progress.advance((records.len() - start) as u64);
        }
        put_record(records, FINISHED_ROUND, 0, &[]);
    }

    /// Returns whether the recording goes on.
    fn step(&mut self, records: &mut Vec<u8>) -> Result<bool> {
        sleep(TICK);
        self.collect(records);
        self.target.follow(&mut self.rings)?;
        let signalled = self
            .stop
            .signal()
            .map(|signal| self.target.status_after(signal));
        let is_due = self
            .deadline
            .is_some_and(|deadline| Instant::now() >= deadline);
        if self.target.ended().is_some() {
            // Its last records may tell of a child that goes on.
            self.collect(records);
            self.target.follow(&mut self.rings)?;
        }
        let Some(status) = self.target.ended().or(signalled).or(is_due.then_some(0)) else {
            return Ok(true);
        };
        self.rings.disable();
        self.collect(records);
        (self.status, self.progress) = (status, None);
        Ok(false)
    }
}

impl Feed for Receiver<Vec<u8>> {
    fn fill(&mut self, records: &mut Vec<u8>) -> Result<bool> {
        Ok(self.recv().map(|piece| *records = piece).is_ok())
    }
}
