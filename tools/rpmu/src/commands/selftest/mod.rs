// SPDX-License-Identifier: GPL-2.0

//! `rpmu selftest`: runs the hardware's tests under both drivers, and writes one report.

mod kernel_log;
mod kselftests;
mod report;
mod scrub;
mod state;
mod timing;

use super::status::{
    machine::{Machine, Module},
    obstacles::{self, Stops},
    words,
};
use crate::system::{cpu::Cpu, files, pmu::Pmu, stop::Stop};
use anyhow::{bail, ensure, Context, Result};
use clap::{Args, ValueHint};
use kernel_log::KernelLog;
use kselftests::{Kselftests, Outcome, Test};
use report::{Report, DRIVERS};
use state::State;
use std::{
    fs::File,
    io::{self, Write},
    path::{self, Path, PathBuf},
    process::ExitCode,
};

#[derive(Args)]
pub struct Options {
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Where to write the report
    #[arg(short, long, value_name = "FILE", default_value = "rpmu-selftest.txt")]
    pub output: PathBuf,
    /// Test this rpmu.ko, and not the installed one
    #[arg(long, value_name = "FILE")]
    pub module: Option<PathBuf>,
    /// Where the kselftests are [default: beside this program's installation]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub kselftests: Option<PathBuf>,
    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT")]
    pub only: Option<String>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "the self-test loads modules: run it as root"
    );
    let mut machine = Machine::examine();
    let was_installed = machine.module.installed;
    let file = options.module.as_deref().map(path::absolute).transpose()?;
    if let Some(file) = &file {
        machine.module = Module::examine(file);
        ensure!(
            machine.module.installed,
            "{} is not a kernel module",
            file.display()
        );
    }
    check_that_it_can_load(&machine)?;

    let kselftests = Kselftests::find(options.kselftests.as_deref())?;
    let mut tests = kselftests.list(&machine.cpu)?;
    if let Some(text) = &options.only {
        tests.retain(|test| test.title().contains(text));
        ensure!(!tests.is_empty(), "no test's name contains '{text}'");
    }
    let mut state = State::note(&machine, file, was_installed);
    announce(&state, tests.len(), &options.output)?;
    ensure!(
        options.yes || agrees()?,
        "nothing was changed; --yes goes ahead without asking"
    );

    let mut trial = Trial {
        report: Report {
            machine: describe(&machine),
            titles: tests.iter().map(Test::title).collect(),
            events: events_to_time(&machine.cpu),
            ..Report::default()
        },
        kselftests,
        tests,
        output: &options.output,
        log: KernelLog::from_now().context("cannot read the kernel's log")?,
        stop: Stop::on_signals()?,
    };
    trial.save()?;
    let mishap = trial.run_both(&mut state).err();
    let unrestored = state
        .restore()
        .into_iter()
        .map(|error| error.context("not restored"));
    trial.report.mishaps = mishap
        .into_iter()
        .chain(unrestored)
        .map(|error| format!("{error:#}"))
        .collect();
    // Unloading can go wrong too.
    trial.report.sides[1].kernel_log.extend(trial.log.take());
    trial.save()?;

    let report = &trial.report;
    let mut out = io::stdout();
    writeln!(out, "\n{}", report.summary())?;
    for mishap in report.mishaps.iter().skip(1) {
        writeln!(out, "Also: {mishap}")?;
    }
    writeln!(out, "The report is in {}.", options.output.display())?;
    Ok(if report.verdict().is_ok() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn check_that_it_can_load(machine: &Machine) -> Result<()> {
    // We see to the first two ourselves, and the events may be closed by then.
    const PASSABLE: [&str; 4] = ["nmi_watchdog", "parameters", "open_events", "not_installed"];

    let mut obstacles = obstacles::of(machine).into_iter();
    if let Some(found) =
        obstacles.find(|found| found.stops == Stops::Loading && !PASSABLE.contains(&found.id))
    {
        bail!("{} {}", found.problem, found.remedy);
    }
    ensure!(
        machine.module.installed,
        "modprobe finds no rpmu: install it, or name an rpmu.ko with --module"
    );
    Ok(())
}

fn announce(state: &State, tests: usize, output: &Path) -> io::Result<()> {
    let steps = [
        state
            .pauses_watchdog
            .then(|| "turn the NMI watchdog off".into()),
        state
            .unloads_kvm
            .then(|| "unload kvm_intel, which no guest is using".into()),
        Some(
            "lift perf's limit on the sample rate, and briefly set perf_event_paranoid to 2".into(),
        ),
        Some(format!(
            "run {tests} tests and time a sample under the built-in driver, then under rpmu"
        )),
        Some("put the modules and the settings back as they are now".into()),
        Some(format!(
            "write {}, without host names or addresses",
            output.display()
        )),
    ];
    let steps = steps
        .into_iter()
        .flatten()
        .map(|step| format!("- {step}"))
        .collect();
    writeln!(io::stdout(), "{}", words::section("This will:", steps))?;
    writeln!(
        io::stdout(),
        "No profiler may run meanwhile. A bug in the driver can take the machine down."
    )
}

fn agrees() -> io::Result<bool> {
    write!(io::stdout(), "Go ahead? [y/N] ")?;
    io::stdout().flush()?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

fn describe(machine: &Machine) -> Vec<String> {
    let mut lines = words::cpu(&machine.cpu);
    let microcode = files::read("/sys/devices/system/cpu/cpu0/microcode/version");
    lines.push(format!(
        "Linux {}; online CPUs: {}; microcode: {}",
        machine.kernel.release,
        files::read_list("/sys/devices/system/cpu/online").map_or(0, |cpus| cpus.len()),
        microcode.unwrap_or(String::from("unknown")),
    ));
    lines
}

/// As `can_record` names them: `:p` is precise, and `:b` has a branch stack.
fn events_to_time(cpu: &Cpu) -> Vec<String> {
    if !cpu.is_intel() {
        return vec!["ibs_op".into(), "ibs_fetch".into()];
    }
    let kinds = |pmu| ["", ":p", ":b"].map(|kind| format!("{pmu}{kind}"));
    cpu.cores.iter().flat_map(|core| kinds(&core.pmu)).collect()
}

struct Trial<'a> {
    kselftests: Kselftests,
    tests: Vec<Test>,
    report: Report,
    output: &'a Path,
    log: KernelLog,
    stop: Stop,
}

impl Trial<'_> {
    fn run_both(&mut self, state: &mut State) -> Result<()> {
        state.prepare()?;
        self.run_side(0)?;
        self.save()?;
        state.load_rpmu()?;
        // modprobe.d may hold parameters, and then we would test the built-in driver twice.
        ensure!(
            Pmu::all().iter().any(Pmu::is_rpmu),
            "rpmu loaded, but took no PMU: look for its options in modprobe.d"
        );
        self.run_side(1)
    }

    /// A terminal that has gone away is no reason to stop here, so progress is allowed to fail.
    fn run_side(&mut self, index: usize) -> Result<()> {
        let progress =
            |text: &str| _ = write!(io::stdout(), "{text}").and_then(|()| io::stdout().flush());
        progress(&format!("\n{:<9}", DRIVERS[index]));
        for test in &self.tests {
            ensure!(!self.stop.requested(), "interrupted");
            let run = self.kselftests.run(test)?;
            progress(match run.outcome {
                Outcome::Passed => ".",
                Outcome::Skipped(_) => "s",
                Outcome::Failed => "F",
            });
            self.report.sides[index].runs.push(run);
            self.report.sides[index].kernel_log.extend(self.log.take());
            if index == 1 {
                self.save()?;
            }
        }
        let side = &mut self.report.sides[index];
        for event in &self.report.events {
            ensure!(!self.stop.requested(), "interrupted");
            side.timings.push(self.kselftests.time_sample(event)?);
        }
        side.kernel_log.extend(self.log.take());
        if index == 1 {
            progress("\n");
        }
        Ok(())
    }

    /// Reaches the disk, so that after a crash the report shows which test was next.
    fn save(&self) -> Result<()> {
        let host = rustix::system::uname();
        let text = scrub::scrub(&self.report.text(), &host.nodename().to_string_lossy());
        let mut file = File::create(self.output)
            .with_context(|| format!("cannot write {}", self.output.display()))?;
        file.write_all(text.as_bytes())
            .context("cannot write the report")?;
        // A pipe cannot be synchronised, and need not be.
        _ = file.sync_all();
        Ok(())
    }
}
