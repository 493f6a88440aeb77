// SPDX-License-Identifier: GPL-2.0

//! Makes a profile, by recording or from a file, and notes what its reader should know.

use super::{options::Options, view::Choice};
use crate::{
    binaries::search::Search,
    blocks::{
        columns::Columns,
        profile::{Profile, Settings},
    },
    format::text::{complain, printable_path},
    recording::{
        event::Event,
        file::PerfData,
        live::{events_of, Live},
        stream::replay,
    },
    sampling::{branch_event::BranchEvent, names::Name, target::Scope},
    system::files,
};
use anyhow::{ensure, Context, Result};
use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, IsTerminal, Read, Seek},
    os::fd::AsFd,
    path::Path,
};

const USUAL_EVENTS: &str = "branch-misses,cache-misses";
const FEW_SAMPLES: u64 = 100;
/// A fault is noted if it touches this share of the runs.
const NOTABLE: f64 = 0.01;

pub struct Loaded {
    pub profile: Profile,
    pub choice: Choice,
    pub notes: Vec<String>,
    /// For us to exit with.
    pub status: u8,
}

impl Loaded {
    fn new(events: &[Event], options: &Options, is_live: bool) -> Result<Self> {
        let columns = Columns::of(events)?;
        let (choice, notes) = (
            Choice::of(&columns, options, is_live)?,
            columns.notes.clone(),
        );
        let search = Search {
            symfs: options.symfs.clone(),
            is_live,
        };
        let profile = Profile::new(
            columns,
            search,
            Settings {
                by_pmu: options.by_pmu,
                paths: options.paths,
            },
        );
        Ok(Self {
            profile,
            choice,
            notes,
            status: 0,
        })
    }

    fn note_faults(&mut self) {
        let (faults, samples) = (self.profile.faults, self.profile.samples);
        let notes = [
            (samples < FEW_SAMPLES, format!("There are only {samples} samples: record for longer, or with a shorter period.")),
            (faults.lost > 0, format!("{} records were lost, so runs and totals are too low: record with a longer period.", faults.lost)),
            (faults.throttled > 0, format!("The kernel paused the sampling {} times, so runs and totals are too low: record with a longer period.", faults.throttled)),
            (faults.damaged > 0, format!("{} damaged records were left out.", faults.damaged)),
            (faults.unmapped as f64 > NOTABLE * faults.seen as f64, format!("{}% of the runs are in no known mapping, and were left out.", 100 * faults.unmapped / faults.seen.max(1))),
            (self.profile.paths.is_full(), "There were too many paths, and the later ones were left out.".into()),
        ];
        self.notes.extend(
            notes
                .into_iter()
                .filter_map(|(holds, note)| holds.then_some(note)),
        );

        // For each binary: its runs, and those that its code does not allow.
        let mut runs = BTreeMap::<u32, (f64, f64)>::new();
        for block in &self.profile.blocks {
            let (all, impossible) = runs.entry(block.binary).or_default();
            *all += block.runs;
            *impossible += if block.shape.is_none() {
                block.runs
            } else {
                0.0
            };
        }
        let least = NOTABLE * runs.values().map(|(all, _)| all).sum::<f64>();
        for (&number, &(all, impossible)) in runs.iter().filter(|(_, (all, _))| *all > least) {
            let binary = self.profile.binary(number);
            let is_doubtful =
                binary.build_id.is_empty() && binary.is_readable() && 4.0 * impossible > all;
            let doubt = is_doubtful.then(|| {
                format!(
                    "{} does not fit its branches, and may have changed since the recording.",
                    binary.name()
                )
            });
            self.notes.extend(binary.complaint().or(doubt));
        }
    }

    fn warn(&self, source: &str) {
        self.notes
            .iter()
            .for_each(|note| complain(format_args!("warning: {source}{note}")));
    }
}

pub fn read(path: &Path, options: &Options) -> Result<Loaded> {
    let name = printable_path(path);
    let loaded = read_file(path, options).with_context(|| format!("cannot read {name}"))?;
    loaded.warn(&if options.diff.is_empty() {
        String::new()
    } else {
        name + ": "
    });
    Ok(loaded)
}

fn read_file(path: &Path, options: &Options) -> Result<Loaded> {
    let file = match path.to_str() {
        Some("-") => io::stdin().as_fd().try_clone_to_owned()?.into(),
        _ => File::open(path)?,
    };
    ensure!(!file.is_terminal(), "it is a terminal");
    ensure!(!file.metadata()?.is_dir(), "it is a directory: 'perf inject -i DIRECTORY -o FILE' joins what 'perf record --threads' wrote");
    files::allow_many();
    read_from(file, options)
}

pub fn read_from(input: impl Read + Seek, options: &Options) -> Result<Loaded> {
    let mut data = PerfData::open(input)?;
    let events = data.events.clone();
    let mut loaded = Loaded::new(&events, options, false)?;
    replay(&events, &mut data, |record| loaded.profile.take(record))?;
    if data.is_cut_short {
        loaded
            .notes
            .push("The recording is cut short or damaged; this is what could be read.".into());
    }
    loaded.note_faults();
    Ok(loaded)
}

pub fn record(options: &Options) -> Result<Loaded> {
    let usual = [USUAL_EVENTS.into()];
    let names = Name::parse_lists(if options.events.is_empty() {
        &usual
    } else {
        &options.events
    })?;
    let event = BranchEvent::new(&names, options.period)?;
    let events = events_of(&event);
    let mut loaded = Loaded::new(&events, options, true)?;
    loaded.notes.splice(..0, event.notes.clone());

    let mut live = Live::start(
        Scope::of(options.pid.as_ref(), &options.command, options.json),
        &event,
        options.duration,
    )?;
    live.run(&events, |record| loaded.profile.take(record))?;
    let losses = live.losses();
    loaded.notes.extend(losses.cause());
    if losses.unwatched_threads > 0 {
        loaded.notes.push(format!(
            "{} threads were not watched: -a watches them all.",
            losses.unwatched_threads
        ));
    }
    (loaded.status, loaded.profile.faults.lost) = (live.status, losses.lost);
    drop(live);
    loaded.note_faults();
    loaded.warn("");
    Ok(loaded)
}
