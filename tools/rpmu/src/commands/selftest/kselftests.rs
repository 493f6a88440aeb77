// SPDX-License-Identifier: GPL-2.0

//! Lists and runs the kselftests of the hardware, one test at a time.

use super::timing::Timing;
use crate::system::{cpu::Cpu, files};
use anyhow::{ensure, Context, Result};
use std::{
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Output},
};

/// A test that fails this often in a row is not the victim of noise.
const TRIES: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    Skipped(String),
    Failed,
}

pub struct Run {
    pub outcome: Outcome,
    /// What each try that failed said.
    pub failures: Vec<String>,
}

pub struct Test {
    program: &'static str,
    /// As the harness knows it: fixture, variant and test.
    name: String,
    /// The Intel PMU to point it at.
    core: Option<String>,
}

impl Test {
    pub fn title(&self) -> String {
        self.core
            .as_ref()
            .map_or(self.name.clone(), |core| format!("{core}: {}", self.name))
    }
}

pub struct Kselftests(PathBuf);

impl Kselftests {
    pub fn find(given: Option<&Path>) -> Result<Self> {
        let directory = (given
            .map(PathBuf::from)
            .or_else(|| files::installed("kselftests")))
        .context("the kselftests are not installed: name their directory with --kselftests")?;
        ensure!(
            directory.join("can_record").exists(),
            "{} does not hold rpmu's kselftests",
            directory.display()
        );
        Ok(Self(directory))
    }

    /// Those that suit `cpu`. A hybrid has them once for each kind of core.
    pub fn list(&self, cpu: &Cpu) -> Result<Vec<Test>> {
        let (programs, cores): (&[_], Vec<_>) = if cpu.is_intel() {
            let cores = cpu.cores.iter().map(|core| Some(core.pmu.clone()));
            (
                &[
                    "counters_test",
                    "lbr_test",
                    "branch_counters_test",
                    "pebs_test",
                    "sampling_test",
                ],
                cores.collect(),
            )
        } else {
            (&["ibs_test", "sampling_test"], vec![None])
        };
        let mut tests = Vec::new();
        for core in cores {
            for program in programs {
                let listing = self.execute(program, &["-l"], None)?.stderr;
                let names = parse_listing(&String::from_utf8_lossy(&listing));
                ensure!(!names.is_empty(), "{program} lists no tests");
                let suits = |name: &String| {
                    name.split('.')
                        .rev()
                        .skip(1)
                        .any(|part| part.starts_with("ibs"))
                        != cpu.is_intel()
                };
                tests.extend(names.into_iter().filter(suits).map(|name| Test {
                    program,
                    name,
                    core: core.clone(),
                }));
            }
        }
        Ok(tests)
    }

    pub fn run(&self, test: &Test) -> Result<Run> {
        let mut run = Run {
            outcome: Outcome::Failed,
            failures: Vec::new(),
        };
        while run.outcome == Outcome::Failed && run.failures.len() < TRIES {
            let output = self.execute(test.program, &["-r", &test.name], test.core.as_deref())?;
            let said =
                String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
            run.outcome = parse_outcome(&said, output.status.success());
            if run.outcome == Outcome::Failed {
                run.failures.push(said);
            }
        }
        Ok(run)
    }

    /// The time that a sample of `event` takes, if it can be had.
    pub fn time_sample(&self, event: &str) -> Result<Option<Timing>> {
        let output = self.execute("can_record", &[event, "--time"], None)?;
        let rounds = String::from_utf8_lossy(&output.stdout)
            .lines()
            .filter_map(|line| line.parse().ok())
            .collect();
        Ok(Timing::of(rounds).filter(|_| output.status.success()))
    }

    /// Ctrl-C does not reach the program, which could leave a setting changed or an event open.
    /// The harness has its own time limit.
    fn execute(&self, program: &str, arguments: &[&str], core: Option<&str>) -> Result<Output> {
        let path = self.0.join(program);
        Command::new(&path)
            .args(arguments)
            .env("ALLOW_NOISE", "1")
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .env_remove("CORE_PMU")
            .envs(core.map(|core| ("CORE_PMU", core)))
            .process_group(0)
            .output()
            .with_context(|| format!("cannot run {}", path.display()))
    }
}

/// The harness lists a fixture's variants and its tests in two columns, side by side.
fn parse_listing(listing: &str) -> Vec<String> {
    const TEST_COLUMN: usize = 47;

    let mut names = Vec::new();
    let lines: Vec<_> = listing
        .lines()
        .filter(|line| !line.starts_with('#'))
        .collect();
    for fixture in lines.split(|line| line.starts_with('-')) {
        let (left, right): (Vec<_>, Vec<_>) = fixture
            .iter()
            .filter_map(|line| line.split_at_checked(TEST_COLUMN))
            .unzip();
        let mut words = left.iter().flat_map(|text| text.split_whitespace());
        let Some(name) = words.next() else { continue };
        let mut prefixes: Vec<_> = words.map(|variant| format!("{name}.{variant}")).collect();
        if prefixes.is_empty() {
            prefixes.push(name.into());
        }
        for prefix in prefixes {
            names.extend(
                right
                    .iter()
                    .filter(|test| !test.is_empty())
                    .map(|test| format!("{prefix}.{test}")),
            );
        }
    }
    names
}

fn parse_outcome(said: &str, succeeded: bool) -> Outcome {
    match said
        .lines()
        .find(|line| line.starts_with("ok "))
        .filter(|_| succeeded)
    {
        None => Outcome::Failed,
        Some(line) => line
            .split_once("# SKIP")
            .map_or(Outcome::Passed, |(_, why)| {
                Outcome::Skipped(why.trim().into())
            }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_variant_has_every_test_of_its_fixture() {
        let row = |fixture, variant, test| format!("{fixture:<20} {variant:<25} {test}\n");
        let listing = row("# FIXTURE", "VARIANT", "TEST")
            + &row("pmu", "op", "counts")
            + &row("", "fetch", "")
            + "-----\n"
            + &row("lbr", "", "one")
            + &row("", "", "two");
        assert_eq!(
            parse_listing(&listing),
            ["pmu.op.counts", "pmu.fetch.counts", "lbr.one", "lbr.two"]
        );
    }

    #[test]
    fn only_an_ok_line_and_a_clean_exit_make_a_pass() {
        assert_eq!(parse_outcome("1..1\nok 1 a.b\n", true), Outcome::Passed);
        assert_eq!(
            parse_outcome("ok 1 a.b # SKIP needs Zen 5\n", true),
            Outcome::Skipped("needs Zen 5".into())
        );
        for (said, succeeded) in [
            ("not ok 1 a.b\n", true),
            ("1..0\n", true),
            ("ok 1 a.b\n", false),
        ] {
            assert_eq!(parse_outcome(said, succeeded), Outcome::Failed, "{said}");
        }
    }
}
