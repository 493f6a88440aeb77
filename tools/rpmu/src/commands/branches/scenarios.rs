// SPDX-License-Identifier: GPL-2.0

//! The whole command, on seeded recordings of a made-up program.

use super::{
    annotate, diff, html, llvm,
    load::{self, Loaded},
    report::Report,
    text,
    view::View,
    Options,
};
use crate::recording::{stack::Entry, writer::Writer};
use anyhow::Result;
use clap::{Args, Command, FromArgMatches};
use fastrand::Rng;
use serde_json::Value;
use std::{fs, io::Cursor};
use tempfile::TempDir;

const BASE: u64 = 0x5555_0000;
const PERIOD: u64 = 1009;
const GROUP: [(&str, u64); 3] = [
    ("branch-instructions", 4),
    ("branch-misses", 5),
    ("cache-misses", 3),
];
/// A name that would be markup in a page, and a command to a terminal.
const NAME: &str = "<img src=x>\x1b[2J";

/// ```text
/// 100: js 108    taken at random
/// 102: jz 108    never taken
/// 104: nop; nop; nop; nop
/// 108: jmp 10c   has the cache misses
/// 10c: jmp 100
/// ```
const CODE: [u8; 14] = [
    0x78, 6, 0x74, 4, 0x90, 0x90, 0x90, 0x90, 0xeb, 2, 0xcc, 0xcc, 0xeb, 0xf2,
];

#[derive(Clone, Copy)]
struct Program {
    /// In the block that starts at 0x10c, after the short way there and after the long one.
    miss_chances: [f64; 2],
    /// Whether a misprediction of a taken branch holds up the next block, and not its own.
    pays_later: bool,
}

const USUAL: Program = Program {
    miss_chances: [0.04; 2],
    pays_later: false,
};

impl Program {
    /// A stack whose newest entry is at a random place in the loop.
    fn stack(self, random: &mut Rng) -> Vec<Entry> {
        let mut entries = Vec::new();
        let mut add = |from, to, cycles: u64, is_flagged: bool, counts: [u64; 3]| {
            entries.push(Entry {
                from: BASE + from,
                to: BASE + to,
                flags: (cycles << 4) | u64::from(is_flagged),
                counts: counts[0] | (counts[1] << 2) | (counts[2] << 4),
            });
        };
        for _ in 0..20 {
            let (is_long, is_wrong) = (random.bool(), random.f64() < 0.3);
            let (wrong, later) = (u64::from(is_wrong), u64::from(is_wrong && self.pays_later));
            if is_long {
                add(0x108, 0x10c, 7 + 15 * wrong, false, [3, wrong, 0]);
            } else {
                add(
                    0x100,
                    0x108,
                    1 + 15 * (wrong - later),
                    is_wrong,
                    [1, wrong, 0],
                );
                add(0x108, 0x10c, 1 + 15 * later, false, [1, 0, 0]);
            }
            let miss = u64::from(random.f64() < self.miss_chances[usize::from(is_long)]);
            add(0x10c, 0x100, 1 + 300 * miss, false, [1, 0, miss]);
        }
        entries[random.usize(..8)..][..32].into()
    }
}

struct Rig {
    directory: TempDir,
    writer: Writer,
    random: Rng,
}

impl Rig {
    fn new(pmus: &[(&str, u64)], seed: u64) -> Self {
        let mut rig = Self {
            directory: TempDir::new().unwrap(),
            writer: Writer::new(pmus, &GROUP, PERIOD),
            random: Rng::with_seed(seed),
        };
        fs::write(rig.path(), elf()).unwrap();
        rig.writer.map(BASE, &rig.path());
        rig
    }

    fn of(program: Program, seed: u64, samples: usize) -> Self {
        let mut rig = Self::new(&[("cpu", 0)], seed);
        rig.record(0, program, samples);
        rig
    }

    fn path(&self) -> String {
        self.directory.path().join(NAME).to_str().unwrap().into()
    }

    fn record(&mut self, event: usize, program: Program, samples: usize) {
        for _ in 0..samples {
            self.writer.sample(event, &program.stack(&mut self.random));
        }
    }

    fn report(&self, arguments: &str) -> Value {
        json(&load(&self.writer.file(), arguments).unwrap())
    }
}

/// One segment, with [`CODE`] at 0x100, and one function around that in `.symtab`.
fn elf() -> Vec<u8> {
    let mut bytes = vec![0; 0x300];
    let mut put = |at: usize, words: &[u64]| {
        bytes[at..][..8 * words.len()].copy_from_slice(
            &words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<_>>(),
        )
    };
    put(
        0,
        &[
            0x0001_0102_464c_457f,
            0,
            0x1_003e_0003,
            0,
            0x40,
            0x200,
            0x0038_0040 << 32,
            0x0002_0003_0040_0001,
        ],
    );
    put(0x40, &[0x5_0000_0001, 0, 0, 0, 0x300, 0x300, 0x1000]);
    put(0x198, &[0x0001_0012_0000_0001, 0x100, CODE.len() as u64]);
    put(0x1c0, &[u64::from_le_bytes(*b"\0lap\0\0\0\0")]);
    put(0x240, &[2 << 32, 0, 0, 0x180, 48, 0x1_0000_0002, 8, 24]);
    put(0x280, &[3 << 32, 0, 0, 0x1c0, 8]);
    bytes[0x100..][..CODE.len()].copy_from_slice(&CODE);
    bytes
}

fn load(bytes: &[u8], arguments: &str) -> Result<Loaded> {
    let line = format!("branches -i - {arguments}");
    let matches = Options::augment_args(Command::new("branches"))
        .try_get_matches_from(line.split_whitespace())?;
    load::read_from(Cursor::new(bytes), &Options::from_arg_matches(&matches)?)
}

fn json(loaded: &Loaded) -> Value {
    serde_json::to_value(Report::of(&View::of(loaded), usize::MAX)).unwrap()
}

fn block<'a>(report: &'a Value, start: &str, end: &str) -> &'a Value {
    let mut blocks = report["blocks"].as_array().unwrap().iter();
    blocks
        .find(|block| block["start"] == start && block["end"] == end)
        .unwrap()
}

#[track_caller]
fn assert_near(value: &Value, truth: f64) {
    assert!(
        value
            .as_f64()
            .is_some_and(|value| (value - truth).abs() <= 0.1 * truth),
        "{value} is not {truth}"
    );
}

#[test]
fn a_block_has_its_runs_its_rate_and_the_cost_of_each_event() {
    let mut rig = Rig::of(USUAL, 1, 2000);
    // The samples of a logged event are biased, and must be passed over.
    rig.record(
        2,
        Program {
            miss_chances: [1.0; 2],
            ..USUAL
        },
        500,
    );
    let report = rig.report("--sort cache-misses");
    let first = &report["blocks"][0];
    assert_eq!(
        (&first["symbol"], &first["start"]),
        (&"lap".into(), &"0x10c".into())
    );
    // A lap has three and a half branches.
    let laps = 2000.0 * PERIOD as f64 / 3.5;
    assert_near(&first["runs"], laps);
    assert_near(&first["cycles"], 13.0);
    assert_near(&first["events"]["cache-misses"]["rate"], 0.04);
    assert_near(&first["events"]["cache-misses"]["total"], 0.04 * laps);
    assert_near(&first["events"]["cache-misses"]["cost_cycles"], 300.0);
    assert_eq!(first["events"]["branch-misses"]["cost_cycles"], Value::Null);
    assert_eq!(report["warnings"], Value::Array(Vec::new()));
}

#[test]
fn a_misprediction_is_blamed_on_its_branch_and_costs_the_same_wherever_it_is_paid() {
    for pays_later in [false, true] {
        let report = Rig::of(
            Program {
                pays_later,
                ..USUAL
            },
            2,
            500,
        )
        .report("");
        for (end, is_taken) in [("0x100", true), ("0x108", false)] {
            let block = block(&report, "0x100", end);
            assert_near(&block["events"]["branch-misses"]["cost_cycles"], 15.0);
            let [culprit] = &block["culprits"].as_array().unwrap()[..] else {
                panic!("{block}")
            };
            assert_eq!(
                (&culprit["address"], &culprit["taken"]),
                (&"0x100".into(), &is_taken.into())
            );
            assert_near(&culprit["rate"], 0.3);
        }
    }
}

#[test]
fn a_saturated_rate_is_a_lower_bound_unless_the_code_allows_no_more() {
    let mut rig = Rig::of(USUAL, 3, 100);
    let branches =
        |report: Value| block(&report, "0x100", "0x108")["events"]["branch-instructions"].clone();
    let exact = branches(rig.report(""));
    assert_eq!(
        (
            &exact["saturated"],
            &exact["is_lower_bound"],
            &exact["high"]
        ),
        (&1.0.into(), &false.into(), &3.0.into())
    );
    rig.directory = TempDir::new().unwrap();
    let bound = branches(rig.report(""));
    assert_eq!(
        (&bound["is_lower_bound"], &bound["high"]),
        (&true.into(), &Value::Null)
    );
}

#[test]
fn paths_are_shown_only_where_the_rate_differs() {
    let paths = |miss_chances| {
        let report = Rig::of(
            Program {
                miss_chances,
                ..USUAL
            },
            4,
            1000,
        )
        .report("--paths -e cache-misses");
        report["blocks"][0]["paths"].as_array().unwrap().clone()
    };
    assert_eq!(paths([0.2; 2]).len(), 0);
    let paths = paths([0.4, 0.0]);
    let short = paths
        .iter()
        .find(|path| path["branches"][1]["address"] == "0x100")
        .unwrap();
    assert_eq!(paths.len(), 2);
    assert_near(&short["rate"], 0.4);
}

#[test]
fn a_comparison_marks_a_change_and_not_noise() {
    let changes = |seed, chance| {
        let rigs = [
            Rig::of(USUAL, seed, 300),
            Rig::of(
                Program {
                    miss_chances: [chance; 2],
                    ..USUAL
                },
                seed + 100,
                600,
            ),
        ];
        let [before, after] = rigs
            .each_ref()
            .map(|rig| load(&rig.writer.file(), "").unwrap());
        let lines = diff::lines(&diff::compare(&View::of(&before), &View::of(&after), 10).unwrap());
        let marked = lines
            .into_iter()
            .skip(3)
            .filter(|line| !line.starts_with(' '));
        marked
            .map(|line| {
                line.split_whitespace()
                    .take(2)
                    .collect::<Vec<_>>()
                    .join(" ")
            })
            .collect::<Vec<_>>()
    };
    assert!(
        (0..20)
            .filter(|&seed| !changes(seed, 0.04).is_empty())
            .count()
            <= 1
    );
    assert_eq!(
        [changes(0, 0.08), changes(0, 0.01)],
        [["up cache-misses"], ["down cache-misses"]]
    );
}

#[test]
fn the_pmus_of_a_hybrid_are_merged_unless_asked() {
    let mut rig = Rig::new(&[("cpu_core", 4), ("cpu_atom", 10)], 5);
    rig.record(
        0,
        Program {
            miss_chances: [0.5; 2],
            ..USUAL
        },
        300,
    );
    rig.record(
        3,
        Program {
            miss_chances: [0.1; 2],
            ..USUAL
        },
        300,
    );
    assert_near(
        &rig.report("-s cache-misses")["blocks"][0]["events"]["cache-misses"]["rate"],
        0.3,
    );
    let apart = rig.report("-s cache-misses --by-pmu");
    assert_eq!(
        [&apart["blocks"][0]["pmu"], &apart["blocks"][1]["pmu"]],
        ["cpu_core", "cpu_atom"]
    );
    assert_near(&apart["blocks"][0]["events"]["cache-misses"]["rate"], 0.5);
}

#[test]
fn every_form_of_a_recording_gives_the_same_report() {
    let mut rig = Rig::of(USUAL, 6, 200);
    let expected = rig.report("");
    assert_eq!(json(&load(&rig.writer.pipe(), "").unwrap()), expected);
    rig.writer.compress();
    for bytes in [rig.writer.file(), rig.writer.pipe()] {
        assert_eq!(json(&load(&bytes, "").unwrap()), expected);
    }
}

#[test]
fn a_truncated_recording_gives_what_it_has_and_a_warning() {
    let rig = Rig::of(USUAL, 7, 200);
    for bytes in [rig.writer.file(), rig.writer.pipe()] {
        let report = json(&load(&bytes[..bytes.len() / 2], "").unwrap());
        assert_near(&report["samples"], 100.0);
        assert_eq!(report["events"][0], "branch-misses");
        assert!(
            report["warnings"][0]
                .as_str()
                .unwrap()
                .contains("cut short"),
            "{report}"
        );
    }
}

#[test]
fn a_binary_that_has_changed_names_nothing() {
    let mut rig = Rig::of(USUAL, 8, 200);
    rig.writer.build_id = Some((rig.path(), [1; 20]));
    for bytes in [rig.writer.file(), rig.writer.pipe()] {
        let report = json(&load(&bytes, "").unwrap());
        assert_eq!(report["blocks"][0]["symbol"], Value::Null);
        assert!(
            report["warnings"][0]
                .as_str()
                .unwrap()
                .contains("has changed"),
            "{report}"
        );
    }
}

#[test]
fn a_refusal_names_the_cause() {
    let edited = |edit: fn(&mut Writer)| {
        let mut rig = Rig::of(USUAL, 9, 1);
        edit(&mut rig.writer);
        rig.writer.file()
    };
    for (bytes, arguments, cause) in [
        (Vec::new(), "", "empty"),
        (elf(), "", "did not write it"),
        (edited(|_| ())[..120].into(), "", "header is damaged"),
        (
            edited(|writer| {
                writer
                    .events
                    .iter_mut()
                    .for_each(|event| event.sample_type = 0)
            }),
            "",
            "no branch stacks",
        ),
        (
            edited(|writer| {
                writer
                    .events
                    .iter_mut()
                    .for_each(|event| event.branch_sample_type = 1 << 4)
            }),
            "",
            "leave out some",
        ),
        (
            edited(|_| ()),
            "-e cycles",
            "the events are branch-instructions, ",
        ),
        (edited(|_| ()), "--sort size", "--sort takes"),
    ] {
        let error = format!("{:#}", load(&bytes, arguments).err().unwrap());
        assert!(error.contains(cause), "{error}");
    }
}

/// All that the command can write, but for the JSON.
fn outputs(loaded: &Loaded) -> [String; 5] {
    let view = View::of(loaded);
    let report = Report::of(&view, usize::MAX);
    let listing = annotate::lines(&view, "lap").unwrap_or_default();
    let comparison = diff::compare(&view, &view, 10).map(|comparison| diff::lines(&comparison));
    [
        html::page(&view, &report),
        text::lines(&report).concat(),
        listing.concat(),
        comparison.unwrap_or_default().concat(),
        llvm::profile(&view).unwrap_or_default(),
    ]
}

#[test]
fn names_stay_text() {
    let rig = Rig::of(USUAL, 10, 100);
    let [page, others @ .., _] = outputs(&load(&rig.writer.file(), "").unwrap());
    assert!(
        page.contains(r"&lt;img src=x&gt;\x1b[2J")
            && !page.contains("<img")
            && !page.contains('\x1b')
    );
    for text in others {
        assert!(
            text.contains(r"<img src=x>\x1b[2J") && !text.contains('\x1b'),
            "{text}"
        );
    }
}

fn damage(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..6) {
        // The headers are at the ends, and are a small part of a recording.
        let within = random.usize(..bytes.len().min(700) - 8);
        let at = [
            within,
            bytes.len() - 8 - within,
            random.usize(..bytes.len() - 8),
        ][random.usize(..3)];
        let word = [
            0,
            u64::MAX,
            1 << random.u32(..64),
            random.u64(..100),
            random.u64(..),
        ][random.usize(..5)];
        let size = 1 << random.u32(..4);
        bytes[at & !(size - 1)..][..size].copy_from_slice(&word.to_le_bytes()[..size]);
    }
    bytes.truncate(if random.u8(..8) == 0 {
        random.usize(..bytes.len())
    } else {
        usize::MAX
    });
    bytes
}

/// `FUZZ_CASES` asks for more.
#[test]
fn no_damage_to_a_recording_or_a_binary_makes_it_panic() {
    let cases = std::env::var("FUZZ_CASES").map_or(4000, |cases| cases.parse().unwrap());
    let mut rig = Rig::of(USUAL, 11, 3);
    rig.writer.build_id = Some(("/absent".into(), [1; 20]));
    let mut forms = vec![rig.writer.file(), rig.writer.pipe()];
    rig.writer.compress();
    forms.push(rig.writer.file());
    let is_read = |&seed: &usize| {
        let mut random = Rng::with_seed(seed as u64);
        fs::write(
            rig.path(),
            if seed % 4 == 0 {
                damage(&elf(), &mut random)
            } else {
                elf()
            },
        )
        .unwrap();
        let loaded = load(
            &damage(&forms[seed % forms.len()], &mut random),
            "--paths --by-pmu",
        );
        loaded.is_ok_and(|loaded| {
            outputs(&loaded).iter().all(|text| !text.contains('\x1b')) || panic!("seed {seed}")
        })
    };
    let read = (0..cases).filter(is_read).count();
    assert!(read > cases / 4 && read < cases, "{read}");
}
