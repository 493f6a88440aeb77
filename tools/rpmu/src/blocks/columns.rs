// SPDX-License-Identifier: GPL-2.0

//! Chooses whose samples to read, and which events to report.

use crate::recording::{
    event::{Event, Meaning},
    stack::MOST_LOGGED,
};
use anyhow::{ensure, Result};
use hw::abi::{branch::select, sample};
use std::collections::BTreeMap;

/// An event that is reported. A hybrid's PMUs share one if they give it the same name.
pub struct Column {
    pub name: String,
    pub meaning: Meaning,
}

/// The event whose samples are read on one PMU.
pub struct Sampler {
    pub number: usize,
    pub event: Event,
    pub pmu: String,
    /// The column of each logged member of its group.
    pub logged: Vec<usize>,
    /// The place among those of the event itself.
    pub own_place: Option<usize>,
    pub meaning: Meaning,
}

#[derive(Default)]
pub struct Columns {
    pub all: Vec<Column>,
    pub samplers: Vec<Sampler>,
    /// The one that counts the flags of taken branches, if some PMU logs no mispredictions.
    pub flagged: Option<usize>,
    pub notes: Vec<String>,
}

impl Columns {
    pub fn of(events: &[Event]) -> Result<Self> {
        let has_stacks =
            |event: &Event| event.period != 0 && event.sample_type & sample::BRANCH_STACK != 0;
        ensure!(
            events.iter().any(has_stacks),
            "it has no branch stacks: record with 'perf record -j any,counter'"
        );
        let mut best = BTreeMap::new();
        let mut first = 0;
        for group in events.chunk_by(|_, next| !next.is_leader()) {
            let logs = group.iter().any(Event::is_logged);
            let has_every_branch = |event: &Event| {
                event.branch_sample_type & (select::ANY | select::CALL_STACK) == select::ANY
            };
            for (number, event) in (first..)
                .zip(group)
                .filter(|(_, event)| has_stacks(event) && has_every_branch(event))
            {
                let rank = (!logs, event.meaning(), number);
                let (known, its_group) = best.entry(event.pmu()).or_insert((rank, (first, group)));
                if rank < *known {
                    (*known, *its_group) = (rank, (first, group));
                }
            }
            first += group.len();
        }
        ensure!(
            !best.is_empty(),
            "its branch stacks leave out some branches: record with 'perf record -j any,counter'"
        );

        let mut columns = Self::default();
        for ((_, meaning, number), (first, group)) in best.into_values() {
            let logged = || {
                (first..)
                    .zip(group)
                    .filter(|(_, member)| member.is_logged())
                    .take(MOST_LOGGED)
            };
            let sampler = Sampler {
                number,
                event: events[number].clone(),
                pmu: events[number].parsed_name().pmu.unwrap_or("cpu".into()),
                logged: logged()
                    .map(|(_, member)| columns.add(member.parsed_name().event, member.meaning()))
                    .collect(),
                own_place: logged().position(|(member, _)| member == number),
                meaning,
            };
            columns.samplers.push(sampler);
        }
        let logs_mispredictions = |sampler: &Sampler| {
            sampler
                .logged
                .iter()
                .any(|&column| columns.all[column].meaning == Meaning::Mispredictions)
        };
        if !columns.samplers.iter().all(logs_mispredictions) {
            columns.flagged =
                Some(columns.add("taken-branch-misses".into(), Meaning::TakenMispredictions));
        }
        columns.add_notes(events);
        Ok(columns)
    }

    fn add(&mut self, name: String, meaning: Meaning) -> usize {
        self.find(&name).unwrap_or_else(|| {
            self.all.push(Column { name, meaning });
            self.all.len() - 1
        })
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.all
            .iter()
            .position(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// The first event that is not there only to take samples.
    pub fn main(&self) -> usize {
        self.all
            .iter()
            .position(|column| column.meaning > Meaning::Cycles)
            .unwrap_or(0)
    }

    /// The column with the most of the mispredictions.
    pub fn mispredictions(&self) -> Option<usize> {
        self.all
            .iter()
            .position(|column| column.meaning == Meaning::Mispredictions)
            .or(self.flagged)
    }

    fn add_notes(&mut self, events: &[Event]) {
        let mut notes = Vec::new();
        for sampler in &self.samplers {
            if sampler.logged.is_empty() {
                notes.push(format!("The stacks of {} have no branch counters, so they give only runs, cycles and the mispredictions of taken branches.", sampler.pmu.escape_default()));
            }
            if sampler.meaning >= Meaning::Cycles {
                notes.push(format!("The samples were taken on {}, which favours the runs that have more of it: lead the group with branch-instructions.", sampler.event.parsed_name().event));
            }
        }
        let logged = events
            .iter()
            .filter(|event| event.is_logged())
            .map(|event| event.parsed_name().event);
        let unread = logged.filter(|name| self.find(name).is_none());
        notes.extend(
            unread.map(|name| format!("{name} is left out: only one group is read on each PMU.")),
        );
        notes.dedup();
        self.notes = notes;
    }
}
