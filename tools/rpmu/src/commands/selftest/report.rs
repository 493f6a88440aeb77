// SPDX-License-Identifier: GPL-2.0

//! Compares the two drivers' results, and puts them into words.

use super::{
    kernel_log::is_trouble,
    kselftests::{Outcome, Run},
    timing::{self, Timing},
};
use crate::commands::status::words::section;

pub const DRIVERS: [&str; 2] = ["built-in", "rpmu"];
const LINES_OF_A_FAILURE: usize = 12;

/// What happened under one driver, in the order of the tests and the events.
#[derive(Default)]
pub struct Side {
    pub runs: Vec<Run>,
    pub timings: Vec<Option<Timing>>,
    pub kernel_log: Vec<String>,
}

#[derive(Default)]
pub struct Report {
    pub machine: Vec<String>,
    pub titles: Vec<String>,
    pub events: Vec<String>,
    /// In the order of [`DRIVERS`].
    pub sides: [Side; 2],
    /// Whatever kept the run from finishing, or the machine from being restored.
    pub mishaps: Vec<String>,
}

impl Side {
    fn count(&self, wanted: impl Fn(&Outcome) -> bool) -> usize {
        self.runs.iter().filter(|run| wanted(&run.outcome)).count()
    }

    fn totals(&self) -> String {
        let retried = self
            .runs
            .iter()
            .filter(|run| run.outcome == Outcome::Passed && !run.failures.is_empty());
        format!(
            "{} passed ({} at a later try), {} failed, {} skipped",
            self.count(|outcome| *outcome == Outcome::Passed),
            retried.count(),
            self.count(|outcome| *outcome == Outcome::Failed),
            self.count(|outcome| matches!(outcome, Outcome::Skipped(_))),
        )
    }
}

impl Report {
    /// `Err` unless rpmu passed.
    pub fn verdict(&self) -> Result<String, String> {
        let [builtin, rpmu] = &self.sides;
        let failed = |run: &Run| run.outcome == Outcome::Failed;
        let pairs = builtin.runs.iter().zip(&rpmu.runs);
        let ours = pairs
            .filter(|(theirs, ours)| failed(ours) && !failed(theirs))
            .count();
        let all = rpmu.count(|outcome| *outcome == Outcome::Failed);
        if rpmu.kernel_log.iter().any(|line| is_trouble(line)) {
            Err("FAIL: the kernel reported a fault under rpmu.".into())
        } else if ours > 0 {
            Err(format!(
                "FAIL: {ours} of the tests failed under rpmu alone."
            ))
        } else if let Some(mishap) = self.mishaps.first() {
            Err(format!("INCOMPLETE: {mishap}"))
        } else if rpmu.runs.len() < self.titles.len() {
            Err("INCOMPLETE: the run ended early; the machine may have stopped.".into())
        } else if all > 0 {
            Err(format!("INCONCLUSIVE: {all} of the tests failed under both drivers, so may not suit this CPU."))
        } else if rpmu.count(|outcome| *outcome == Outcome::Passed) == 0 {
            Err("INCONCLUSIVE: every test was skipped.".into())
        } else {
            Ok("PASS: rpmu failed no test.".into())
        }
    }

    pub fn summary(&self) -> String {
        let totals = DRIVERS
            .iter()
            .zip(&self.sides)
            .map(|(driver, side)| format!("{driver:<9} {}", side.totals()));
        let verdict = self.verdict().unwrap_or_else(|verdict| verdict);
        [
            section("Tests", totals.collect()),
            section("Time for each sample", self.times()),
            verdict,
        ]
        .join("\n\n")
    }

    pub fn text(&self) -> String {
        let mut sections = vec![
            format!("rpmu selftest {}", env!("CARGO_PKG_VERSION")),
            section("Machine", self.machine.clone()),
            self.summary(),
        ];
        let mut add = |title: String, lines: Vec<String>| {
            if !lines.is_empty() {
                sections.push(section(&title, lines));
            }
        };
        add("Mishaps".into(), self.mishaps.clone());
        add("Each test: built-in, rpmu".into(), self.each_test());
        for (driver, side) in DRIVERS.iter().zip(&self.sides) {
            for (title, run) in self.titles.iter().zip(&side.runs) {
                add(
                    format!("What {title} said ({driver})"),
                    run.failures
                        .iter()
                        .flat_map(|said| complaints(said))
                        .collect(),
                );
            }
            add(format!("Kernel log ({driver})"), side.kernel_log.clone());
        }
        sections.join("\n\n") + "\n"
    }

    fn times(&self) -> Vec<String> {
        let timings = |index| {
            self.sides
                .each_ref()
                .map(|side| side.timings.get(index).copied().flatten())
        };
        let rows = self
            .events
            .iter()
            .enumerate()
            .map(|(index, event)| (&**event, timings(index)));
        timing::table(DRIVERS, rows)
    }

    fn each_test(&self) -> Vec<String> {
        let row = |(index, title)| {
            let runs = self.sides.each_ref().map(|side| side.runs.get(index));
            let [builtin, rpmu] = runs.map(|run: Option<&Run>| match run {
                None => "-",
                Some(Run {
                    outcome: Outcome::Passed,
                    failures,
                }) if failures.is_empty() => "pass",
                Some(Run {
                    outcome: Outcome::Passed,
                    ..
                }) => "retry",
                Some(Run {
                    outcome: Outcome::Skipped(_),
                    ..
                }) => "skip",
                Some(Run {
                    outcome: Outcome::Failed,
                    ..
                }) => "FAIL",
            });
            let why = runs.iter().flatten().find_map(|run| match &run.outcome {
                Outcome::Skipped(why) => Some(format!(" ({why})")),
                _ => None,
            });
            format!("{builtin:<5} {rpmu:<5} {title}{}", why.unwrap_or_default())
        };
        self.titles.iter().enumerate().map(row).collect()
    }
}

/// What a failed try said, without the harness's framing.
fn complaints(said: &str) -> impl Iterator<Item = String> + '_ {
    const FRAMING: [&str; 8] = [
        "TAP ",
        "1..",
        "Starting ",
        "RUN ",
        "FAIL ",
        "FAILED:",
        "Totals:",
        "not ok ",
    ];

    said.lines()
        .map(|line| line.trim_start_matches(['#', ' ']))
        .filter(|line| !FRAMING.iter().any(|start| line.starts_with(start)))
        .take(LINES_OF_A_FAILURE)
        .map(String::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One letter for each test under each driver: pass, fail or skip.
    fn report(builtin: &str, rpmu: &str) -> Report {
        let run = |letter| match letter {
            'p' => Run {
                outcome: Outcome::Passed,
                failures: vec![],
            },
            'f' => Run {
                outcome: Outcome::Failed,
                failures: vec!["1..1\n# a.c:7: Expected 1\n".into()],
            },
            _ => Run {
                outcome: Outcome::Skipped("needs Zen 5".into()),
                failures: vec![],
            },
        };
        Report {
            titles: (0..builtin.len())
                .map(|number| format!("test{number}"))
                .collect(),
            sides: [builtin, rpmu].map(|letters| Side {
                runs: letters.chars().map(run).collect(),
                ..Side::default()
            }),
            ..Report::default()
        }
    }

    #[test]
    fn the_verdict_blames_rpmu_only_where_the_drivers_differ() {
        for (builtin, rpmu, word) in [
            ("ps", "pp", "PASS"),
            ("pf", "pp", "PASS"),
            ("pp", "pf", "FAIL"),
            ("ps", "pf", "FAIL"),
            ("pf", "pf", "INCONCLUSIVE"),
            ("ss", "ss", "INCONCLUSIVE"),
            ("pp", "p", "INCOMPLETE"),
        ] {
            let verdict = report(builtin, rpmu).verdict();
            assert_eq!(verdict.is_ok(), word == "PASS");
            assert!(
                verdict.unwrap_or_else(|text| text).starts_with(word),
                "{builtin} {rpmu}"
            );
        }
    }

    #[test]
    fn a_kernel_warning_or_a_mishap_spoils_a_pass() {
        let (mut warned, mut unrestored) = (report("p", "p"), report("p", "p"));
        warned.sides[1].kernel_log.push("WARNING: CPU: 0".into());
        unrestored.mishaps.push("not restored".into());
        assert!(warned.verdict().is_err() && unrestored.verdict().is_err());
    }

    #[test]
    fn the_text_has_the_reasons_and_the_ratio() {
        let mut report = report("ps", "fs");
        report.events = vec!["ibs_op".into()];
        report.sides[0].timings = vec![Timing::of(vec![2000.0])];
        report.sides[1].timings = vec![Timing::of(vec![1500.0])];
        let text = report.text();
        for part in [
            "pass  FAIL  test0\n",
            "test1 (needs Zen 5)",
            "(rpmu)\n  a.c:7: Expected 1\n",
            "1500 +- 0 ns   0.75",
        ] {
            assert!(text.contains(part), "{part} is not in {text}");
        }
    }
}
