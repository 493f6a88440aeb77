// SPDX-License-Identifier: GPL-2.0

//! Writes made-up recordings in each of perf's forms, for tests.

use super::{
    event::{Event, DISABLED, SAMPLE_ID_ALL},
    features::{BUILD_ID, EVENT_DESC},
    stack::Entry,
    stream::{put_record, MAGIC, PIPE_HEADER_SIZE},
};
use crate::sampling::kinds::*;
use bytes::BufMut;
use hw::abi::{branch::select, sample};

const PID: u64 = 7;

pub struct Writer {
    pub events: Vec<Event>,
    pub build_id: Option<(String, [u8; 20])>,
    records: Vec<u8>,
    time: u64,
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn padded(text: &str) -> Vec<u8> {
    let mut bytes = Vec::from(text);
    bytes.resize((text.len() + 1).next_multiple_of(8), 0);
    bytes
}

impl Writer {
    /// A group of generic events, each with its number, on each of `pmus`. All are logged, and all
    /// sample, as perf has it.
    pub fn new(pmus: &[(&str, u64)], group: &[(&str, u64)], period: u64) -> Self {
        let members = pmus
            .iter()
            .flat_map(|pmu| group.iter().enumerate().map(move |member| (pmu, member)));
        let events = (0..)
            .zip(members)
            .map(|(id, ((pmu, number), (place, (name, config))))| Event {
                name: Some(format!("{pmu}/{name}/u")),
                ids: vec![100 + id],
                config: (number << 32) | config,
                period,
                sample_type: sample::IDENTIFIER
                    | sample::TID
                    | sample::TIME
                    | sample::CALLCHAIN
                    | sample::BRANCH_STACK,
                flags: SAMPLE_ID_ALL | if place == 0 { DISABLED } else { 0 },
                branch_sample_type: select::ANY | select::COUNTERS,
                ..Event::default()
            });
        Self {
            events: events.collect(),
            build_id: None,
            records: Vec::new(),
            time: 0,
        }
    }

    pub fn map(&mut self, address: u64, path: &str) {
        let body = [
            words(&[PID, address, 0x1000, 0, 0, 0, 0, 5]),
            padded(path),
            words(&[PID, 0, 100]),
        ];
        put_record(&mut self.records, MMAP2, 2, &body.concat());
    }

    /// `entries` has the oldest first.
    pub fn sample(&mut self, event: usize, entries: &[Entry]) {
        self.time += 1;
        let mut body = vec![
            100 + event as u64,
            PID,
            self.time,
            2,
            0xaa,
            0xbb,
            entries.len() as u64,
        ];
        body.extend(
            entries
                .iter()
                .rev()
                .flat_map(|entry| [entry.from, entry.to, entry.flags]),
        );
        body.extend(entries.iter().rev().map(|entry| entry.counts));
        put_record(&mut self.records, SAMPLE, 2, &words(&body));
        if self.time % 16 == 0 {
            put_record(&mut self.records, FINISHED_ROUND, 0, &[]);
        }
    }

    /// Wraps the records in a Zstandard frame of raw blocks, which cut across them.
    pub fn compress(&mut self) {
        let mut frame = vec![0x28, 0xb5, 0x2f, 0xfd, 0, 0x58];
        for block in std::mem::take(&mut self.records).chunks(5000) {
            frame.put_uint_le((block.len() as u64) << 3, 3);
            frame.put_slice(block);
            put_record(
                &mut self.records,
                COMPRESSED,
                0,
                &std::mem::take(&mut frame),
            );
        }
    }

    fn names(&self) -> Vec<u8> {
        let mut bytes =
            words(&[self.events.len() as u64 | ((self.events[0].attr().len() as u64) << 32)]);
        for event in &self.events {
            let name = padded(event.name.as_deref().unwrap());
            bytes.extend(
                [
                    event.attr(),
                    words(&[1 | ((name.len() as u64) << 32)]),
                    name,
                    words(&event.ids),
                ]
                .concat(),
            );
        }
        bytes
    }

    fn build_ids(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if let Some((path, id)) = &self.build_id {
            put_record(
                &mut bytes,
                HEADER_BUILD_ID,
                2,
                &[&[0; 4], &id[..], &[0; 4], &padded(path)].concat(),
            );
        }
        bytes
    }

    pub fn pipe(&self) -> Vec<u8> {
        let mut bytes = [*MAGIC, PIPE_HEADER_SIZE.to_le_bytes()].concat();
        for event in &self.events {
            put_record(
                &mut bytes,
                HEADER_ATTR,
                0,
                &[event.attr(), words(&event.ids)].concat(),
            );
        }
        put_record(
            &mut bytes,
            HEADER_FEATURE,
            0,
            &[words(&[EVENT_DESC]), self.names()].concat(),
        );
        put_record(&mut bytes, HEADER_TRACING_DATA, 0, &words(&[8]));
        [
            bytes,
            words(&[u64::MAX]),
            self.build_ids(),
            self.records.clone(),
        ]
        .concat()
    }

    pub fn file(&self) -> Vec<u8> {
        const HEADER: u64 = 104;

        let size = |bytes: &[u8]| bytes.len() as u64;
        let ids = words(
            &self
                .events
                .iter()
                .map(|event| event.ids[0])
                .collect::<Vec<_>>(),
        );
        let attrs: Vec<_> = (0..)
            .zip(&self.events)
            .flat_map(|(place, event)| [event.attr(), words(&[HEADER + 8 * place, 8])].concat())
            .collect();
        let (data, build_ids, names) = (
            HEADER + size(&ids) + size(&attrs),
            self.build_ids(),
            self.names(),
        );
        let features = data + size(&self.records) + 32;
        let header = [
            HEADER,
            size(&attrs) / self.events.len() as u64,
            HEADER + size(&ids),
            size(&attrs),
            data,
            size(&self.records),
            0,
            0,
            (1 << BUILD_ID) | (1 << EVENT_DESC),
            0,
            0,
            0,
        ];
        let table = words(&[
            features,
            size(&build_ids),
            features + size(&build_ids),
            size(&names),
        ]);
        [
            MAGIC.into(),
            words(&header),
            ids,
            attrs,
            self.records.clone(),
            table,
            build_ids,
            names,
        ]
        .concat()
    }
}
