// SPDX-License-Identifier: GPL-2.0

//! Puts records in the order of their times, unpacks them, and finds the event of each sample.
//!
//! `linux-perf-data` does that. It is always given a pipe, since that is the one form in which it
//! reads to the end of a truncated recording, and only the records that we need.

use super::{
    event::{Event, SAMPLE_ID_ALL},
    features::{self, LONGEST_BUILD_ID},
};
use crate::sampling::kinds::*;
use anyhow::{Context, Error, Result};
use bytes::BufMut;
use linux_perf_data::{
    linux_perf_event_reader::{CpuMode, EventRecord, Mmap2FileId, RawEventRecord},
    PerfFileReader, PerfFileRecord,
};
use std::io::{self, Cursor, Read};

pub const MAGIC: &[u8; 8] = b"PERFILE2";
pub const PIPE_HEADER_SIZE: u64 = 16;
pub const RECORD_HEADER_SIZE: usize = 8;
/// An event's ids are spread over records of at most so many.
const IDS_TO_A_RECORD: usize = 8000;
/// `PERF_RECORD_MISC_MMAP_BUILD_ID`, and where the length of that id then is.
const HAS_BUILD_ID: u16 = 1 << 14;
const BUILD_ID_SIZE_AT: usize = 32;

/// Where records come from.
pub trait Feed {
    /// Puts the next bytes into `records`, which is empty. Returns whether there may be more.
    fn fill(&mut self, records: &mut Vec<u8>) -> Result<bool>;
}

/// Executable memory. The kernel's has the process -1.
#[derive(Default)]
pub struct Map {
    pub pid: i32,
    pub address: u64,
    pub length: u64,
    pub offset: u64,
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
}

pub enum Record<'a> {
    /// The number of its event, and its body.
    Sample(usize, &'a [u8]),
    Map(Map),
    /// A path and its build id.
    BuildId(&'a [u8], &'a [u8]),
    Fork {
        child: i32,
        parent: i32,
    },
    Exec(i32),
    Exit(i32),
    Lost(u64),
    Throttle,
    Damaged,
}

pub fn put_record(records: &mut Vec<u8>, kind: u32, misc: u16, body: &[u8]) {
    records.put_u32_le(kind);
    records.put_u16_le(misc);
    records.put_u16_le((RECORD_HEADER_SIZE + body.len()) as u16);
    records.put_slice(body);
}

struct Pipe<'a, F> {
    feed: &'a mut F,
    waiting: Cursor<Vec<u8>>,
    has_more: bool,
    error: Option<Error>,
}

impl<F: Feed> Read for Pipe<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.has_more && self.waiting.position() == self.waiting.get_ref().len() as u64 {
            self.waiting.set_position(0);
            self.waiting.get_mut().clear();
            let filled = self.feed.fill(self.waiting.get_mut());
            self.has_more = filled.unwrap_or_else(|error| {
                self.error = Some(error);
                false
            });
        }
        self.waiting.read(buffer)
    }
}

/// The start of a pipe, and the number of the event in each of its records.
fn preamble(events: &[Event]) -> (Vec<u8>, Vec<usize>) {
    let (mut bytes, mut numbers) = (
        [*MAGIC, PIPE_HEADER_SIZE.to_le_bytes()].concat(),
        Vec::new(),
    );
    for (number, event) in events.iter().enumerate() {
        // The crate refuses values that it does not know, so it is told only where ids and times are.
        let bare = Event {
            sample_type: event.sample_type,
            flags: event.flags & SAMPLE_ID_ALL,
            ..Event::default()
        };
        for ids in event.ids.chunks(IDS_TO_A_RECORD).chain([&[][..]]) {
            let mut body = bare.attr();
            ids.iter().for_each(|&id| body.put_u64_le(id));
            put_record(&mut bytes, HEADER_ATTR, 0, &body);
            numbers.push(number);
        }
    }
    // The crate passes on whichever record ends the preamble as it is, even a compressed one.
    put_record(&mut bytes, FINISHED_ROUND, 0, &[]);
    (bytes, numbers)
}

pub fn replay(
    events: &[Event],
    feed: &mut impl Feed,
    mut take: impl FnMut(Record<'_>),
) -> Result<()> {
    let (start, numbers) = preamble(events);
    let mut pipe = Pipe {
        feed,
        waiting: Cursor::new(start),
        has_more: true,
        error: None,
    };
    let PerfFileReader {
        mut perf_file,
        mut record_iter,
    } = PerfFileReader::parse_pipe(&mut pipe).context("its events cannot be told apart")?;
    while let Some(next) = record_iter.next_record(&mut perf_file).transpose() {
        match next {
            Ok(PerfFileRecord::EventRecord { attr_index, record })
                if record.record_type.0 == SAMPLE =>
            {
                // A guest's addresses would be taken for the monitor's.
                if !matches!(
                    CpuMode::from_misc(record.misc),
                    CpuMode::GuestKernel | CpuMode::GuestUser
                ) {
                    take(Record::Sample(numbers[attr_index], &record.data.as_slice()));
                }
            }
            Ok(PerfFileRecord::EventRecord { record, .. }) => {
                side_band(&record).into_iter().for_each(&mut take)
            }
            Ok(PerfFileRecord::UserRecord(record))
                if record.record_type.record_type().0 == HEADER_BUILD_ID =>
            {
                let body = record.data.as_slice();
                take(
                    features::build_id(record.misc, &body)
                        .map_or(Record::Damaged, |(path, id)| Record::BuildId(path, id)),
                );
            }
            Ok(PerfFileRecord::UserRecord(_)) => {}
            Err(_) => take(Record::Damaged),
        }
    }
    pipe.error.map_or(Ok(()), Err)
}

pub fn is_side_band(kind: u32) -> bool {
    matches!(kind, MMAP | MMAP2 | COMM | FORK | EXIT | LOST | THROTTLE)
}

fn side_band(record: &RawEventRecord<'_>) -> Option<Record<'static>> {
    is_side_band(record.record_type.0).then_some(())?;
    // The crate asserts this.
    let is_too_long = || {
        record
            .data
            .as_slice()
            .get(BUILD_ID_SIZE_AT)
            .is_some_and(|&size| usize::from(size) > LONGEST_BUILD_ID)
    };
    if record.record_type.0 == MMAP2 && record.misc & HAS_BUILD_ID != 0 && is_too_long() {
        return Some(Record::Damaged);
    }
    match record.parse() {
        Ok(EventRecord::Mmap(map)) if map.is_executable => Some(Record::Map(Map {
            pid: map.pid,
            address: map.address,
            length: map.length,
            offset: map.page_offset,
            path: map.path.as_slice().into(),
            build_id: Vec::new(),
        })),
        // perf gives the kernel's mappings no protection.
        Ok(EventRecord::Mmap2(map))
            if map.pid == -1 || map.protection & libc::PROT_EXEC as u32 != 0 =>
        {
            Some(Record::Map(Map {
                pid: map.pid,
                address: map.address,
                length: map.length,
                offset: map.page_offset,
                path: map.path.as_slice().into(),
                build_id: match map.file_id {
                    Mmap2FileId::BuildId(id) => id,
                    Mmap2FileId::InodeAndVersion(_) => Vec::new(),
                },
            }))
        }
        Ok(EventRecord::Comm(comm)) if comm.is_execve => Some(Record::Exec(comm.pid)),
        Ok(EventRecord::Fork(fork)) if fork.pid != fork.ppid => Some(Record::Fork {
            child: fork.pid,
            parent: fork.ppid,
        }),
        Ok(EventRecord::Exit(exit)) if exit.pid == exit.tid => Some(Record::Exit(exit.pid)),
        Ok(EventRecord::Lost(lost)) => Some(Record::Lost(lost.count)),
        Ok(EventRecord::Throttle(_)) => Some(Record::Throttle),
        Ok(_) => None,
        Err(_) => Some(Record::Damaged),
    }
}
