// SPDX-License-Identifier: GPL-2.0

//! What `perf record` wrote, to a file or to a pipe. No length in it is trusted.

use super::{
    event::Event,
    features::{self, BUILD_ID, EVENT_DESC},
    stream::{is_side_band, put_record, Feed, MAGIC, PIPE_HEADER_SIZE, RECORD_HEADER_SIZE},
};
use crate::{format::progress::Progress, sampling::kinds::*};
use anyhow::{ensure, Context, Result};
use bytes::Buf;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

const FILE_HEADER_SIZE: usize = 104;
/// The offset and the size of a part of the file.
const SECTION_SIZE: usize = 16;
const LARGEST_SECTION: u64 = 32 << 20;
const MOST_EVENTS: usize = 1024;
/// How much is read at a time.
const BATCH: usize = 256 << 10;
/// Two rounds of records are held to be sorted, so one is cut short after this much.
const LARGEST_ROUND: usize = 32 << 20;
const USUAL_COMPRESSION: usize = 32;
const DAMAGED_HEADER: &str = "its header is damaged or cut short";

pub struct PerfData<R> {
    pub events: Vec<Event>,
    /// Whether it ends before it should.
    pub is_cut_short: bool,
    input: io::Take<BufReader<R>>,
    /// Whether the size of its data is known.
    is_sized: bool,
    /// Records that were read with the header.
    early: Vec<u8>,
    round: usize,
    progress: Progress,
}

impl<R: Read + Seek> PerfData<R> {
    /// `input` need not be able to seek if perf wrote it as a pipe.
    pub fn open(input: R) -> Result<Self> {
        let mut data = Self {
            events: Vec::new(),
            is_cut_short: false,
            input: BufReader::with_capacity(BATCH, input).take(u64::MAX),
            is_sized: false,
            early: Vec::new(),
            round: 0,
            progress: Progress::new("reading", None),
        };
        let mut start = Vec::new();
        data.append(&mut start, PIPE_HEADER_SIZE)?;
        ensure!(!start.is_empty(), "it is empty");
        let mut size = start
            .strip_prefix(MAGIC)
            .context("perf record did not write it on x86")?;
        if size.try_get_u64_le().context(DAMAGED_HEADER)? == PIPE_HEADER_SIZE {
            data.read_preamble()?;
        } else {
            data.read_header()?;
        }
        ensure!(
            (1..=MOST_EVENTS).contains(&data.events.len()),
            DAMAGED_HEADER
        );
        Ok(data)
    }

    /// Returns whether there were so many.
    fn append(&mut self, bytes: &mut Vec<u8>, count: u64) -> io::Result<bool> {
        Ok((&mut self.input).take(count).read_to_end(bytes)? as u64 == count)
    }

    fn read_at(&mut self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        self.input.get_mut().seek(SeekFrom::Start(offset)).ok()?;
        (size <= LARGEST_SECTION && self.append(&mut bytes, size).ok()?).then_some(bytes)
    }

    /// The part of the file that `section` points to.
    fn follow(&mut self, mut section: &[u8]) -> Option<Vec<u8>> {
        self.read_at(
            section.try_get_u64_le().ok()?,
            section.try_get_u64_le().ok()?,
        )
    }

    fn read_header(&mut self) -> Result<()> {
        let length = self.input.get_mut().seek(SeekFrom::End(0));
        let length =
            length.context("only what 'perf record -o -' writes can be read from a pipe")?;
        let header = self
            .read_at(0, FILE_HEADER_SIZE as u64)
            .context(DAMAGED_HEADER)?;
        let word = |number: usize| (&header[8 * number..]).get_u64_le();
        let (attr_size, offset, size, features) = (word(2), word(5), word(6), word(9));

        let attrs = self
            .follow(&header[24..])
            .filter(|_| attr_size > SECTION_SIZE as u64)
            .context(DAMAGED_HEADER)?;
        let mut ids_read = 0;
        for attr in attrs.chunks_exact(attr_size as usize).take(MOST_EVENTS + 1) {
            let (mut event, _) = Event::parse(attr).context(DAMAGED_HEADER)?;
            let ids = self
                .follow(&attr[attr.len() - SECTION_SIZE..])
                .context(DAMAGED_HEADER)?;
            ids_read += ids.len() as u64;
            ensure!(ids_read <= LARGEST_SECTION, DAMAGED_HEADER);
            event.ids = words(&ids);
            self.events.push(event);
        }

        // A perf that was killed has written neither the size of its data nor the features.
        self.is_sized = size != 0 && offset.checked_add(size).is_some_and(|end| end <= length);
        self.is_cut_short = !self.is_sized;
        for feature in [BUILD_ID, EVENT_DESC] {
            if self.is_sized && (features >> feature) & 1 != 0 {
                let place = u64::from((features & ((1 << feature) - 1)).count_ones());
                let section = self.read_at(
                    offset + size + place * SECTION_SIZE as u64,
                    SECTION_SIZE as u64,
                );
                let bytes = section.and_then(|section| self.follow(&section));
                self.is_cut_short |= bytes
                    .and_then(|bytes| self.learn(feature, &bytes))
                    .is_none();
            }
        }
        self.input
            .get_mut()
            .seek(SeekFrom::Start(offset.min(length)))?;
        self.input
            .set_limit(if self.is_sized { size } else { u64::MAX });
        self.progress = Progress::new("reading", Some(length));
        Ok(())
    }

    fn learn(&mut self, feature: u64, mut bytes: &[u8]) -> Option<()> {
        if feature == EVENT_DESC {
            for (event, name) in self.events.iter_mut().zip(features::event_names(bytes)?) {
                event.name = Some(name);
            }
        }
        // These are records, but for their type.
        while feature == BUILD_ID && !bytes.is_empty() {
            let (_, misc, size) = header_of(bytes)?;
            put_record(
                &mut self.early,
                HEADER_BUILD_ID,
                misc,
                bytes.get(RECORD_HEADER_SIZE..size)?,
            );
            bytes = &bytes[size..];
        }
        Some(())
    }

    fn read_preamble(&mut self) -> Result<()> {
        let mut record = Vec::new();
        while let Some(kind) = self
            .next_record(&mut record)?
            .filter(|_| self.events.len() <= MOST_EVENTS)
        {
            let mut body = &record[RECORD_HEADER_SIZE..];
            if kind == HEADER_ATTR {
                let (event, ids) = Event::parse(body).context(DAMAGED_HEADER)?;
                self.events.push(Event {
                    ids: words(ids),
                    ..event
                });
            } else if kind == HEADER_FEATURE {
                body.try_get_u64_le()
                    .ok()
                    .and_then(|feature| self.learn(feature, body));
            } else if is_needed(kind) {
                self.early.append(&mut record);
                break;
            }
            record.clear();
        }
        Ok(())
    }

    /// Appends one record, and returns its type.
    fn next_record(&mut self, records: &mut Vec<u8>) -> io::Result<Option<u32>> {
        let start = records.len();
        self.append(records, RECORD_HEADER_SIZE as u64)?;
        match header_of(&records[start..]) {
            Some((kind, _, size))
                if size >= RECORD_HEADER_SIZE
                    && self.append(records, (size - RECORD_HEADER_SIZE) as u64)? =>
            {
                let mut body = &records[start + RECORD_HEADER_SIZE..];
                let trailing = match kind {
                    AUXTRACE => body.try_get_u64_le().unwrap_or(0),
                    HEADER_TRACING_DATA => body
                        .try_get_u32_le()
                        .map_or(0, u64::from)
                        .next_multiple_of(8),
                    _ => 0,
                };
                if trailing > 0 {
                    io::copy(&mut (&mut self.input).take(trailing), &mut io::sink())?;
                }
                Ok(Some(kind))
            }
            _ => {
                self.is_cut_short |= records.len() > start;
                records.truncate(start);
                self.input.set_limit(0);
                Ok(None)
            }
        }
    }
}

impl<R: Read + Seek> Feed for PerfData<R> {
    fn fill(&mut self, records: &mut Vec<u8>) -> Result<bool> {
        records.append(&mut self.early);
        self.progress.advance(BATCH as u64);
        while records.len() < BATCH {
            let start = records.len();
            let Some(kind) = self.next_record(records)? else {
                self.progress.finish();
                return Ok(false);
            };
            match kind {
                FINISHED_ROUND => self.round = 0,
                COMPRESSED | COMPRESSED2 => {
                    self.round += USUAL_COMPRESSION * (records.len() - start)
                }
                _ if is_needed(kind) => self.round += records.len() - start,
                _ => records.truncate(start),
            }
            if self.round > LARGEST_ROUND {
                put_record(records, FINISHED_ROUND, 0, &[]);
                self.round = 0;
            }
        }
        Ok(true)
    }
}

fn is_needed(kind: u32) -> bool {
    is_side_band(kind)
        || matches!(
            kind,
            SAMPLE | HEADER_BUILD_ID | FINISHED_ROUND | COMPRESSED | COMPRESSED2
        )
}

/// The type, the `misc` field and the size of a record.
fn header_of(mut bytes: &[u8]) -> Option<(u32, u16, usize)> {
    Some((
        bytes.try_get_u32_le().ok()?,
        bytes.try_get_u16_le().ok()?,
        bytes.try_get_u16_le().ok()?.into(),
    ))
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes
        .chunks_exact(8)
        .map(|mut word| word.get_u64_le())
        .collect()
}
