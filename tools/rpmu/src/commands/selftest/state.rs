// SPDX-License-Identifier: GPL-2.0

//! What the self-test changes on the machine, and how it is put back.

use crate::{commands::status::machine::Machine, system::files};
use anyhow::{ensure, Context, Result};
use std::{
    ffi::OsStr, fs, os::unix::process::CommandExt, path::PathBuf, process::Command, thread::sleep,
    time::Duration,
};

const WATCHDOG: &str = "nmi_watchdog";
const PARANOIA: &str = "perf_event_paranoid";
const MAX_RATE: &str = "perf_event_max_sample_rate";
const MAX_PERCENT: &str = "perf_cpu_time_max_percent";

/// The machine as we found it. Dropping this restores it, even after a panic.
pub struct State {
    /// The module under test, if it is not the installed one.
    file: Option<PathBuf>,
    /// If rpmu was loaded, the parameters that load it as it was.
    parameters: Option<&'static [&'static str]>,
    was_installed: bool,
    sysctls: Vec<(&'static str, i64)>,
    had_msr: bool,
    pub pauses_watchdog: bool,
    pub unloads_kvm: bool,
    changed: bool,
}

impl State {
    pub fn note(machine: &Machine, file: Option<PathBuf>, was_installed: bool) -> Self {
        let parameters: &[_] = if machine.rpmu_drives() {
            &[]
        } else {
            &["ibs=0", "intel=0"]
        };
        let kvm_is_idle = files::read("/sys/module/kvm_intel/refcnt") == Some(0);
        Self {
            file,
            parameters: machine.module.loaded.then_some(parameters),
            was_installed,
            sysctls: [WATCHDOG, PARANOIA, MAX_RATE, MAX_PERCENT]
                .into_iter()
                .filter_map(|name| Some((name, files::sysctl(name)?)))
                .collect(),
            had_msr: files::module_is_loaded("msr"),
            pauses_watchdog: machine.kernel.nmi_watchdog,
            unloads_kvm: machine.kernel.hides_variables
                && machine.cpu.has_debug_store_pebs()
                && kvm_is_idle,
            changed: false,
        }
    }

    /// Leaves the built-in driver in charge, with nothing to hinder the tests.
    pub fn prepare(&mut self) -> Result<()> {
        self.changed = true;
        if self.pauses_watchdog {
            set(WATCHDOG, 0)?;
        }
        unload("rpmu").context("stop perf and whatever else uses rpmu, and try again")?;
        if self.unloads_kvm {
            unload("kvm_intel")?;
        }
        // The tests sample fast, and count on every sample.
        set_sample_rate(1_000_000, 0)
    }

    pub fn load_rpmu(&self) -> Result<()> {
        match &self.file {
            Some(file) => kmod("insmod", &[file]),
            None => kmod("modprobe", &["rpmu"]),
        }
        .context("rpmu did not load: see 'rpmu status' and dmesg")
    }

    /// Puts back all that it can, and returns what it could not.
    pub fn restore(&mut self) -> Vec<anyhow::Error> {
        if !std::mem::take(&mut self.changed) {
            return Vec::new();
        }
        let old = |name| {
            self.sysctls
                .iter()
                .find(|(saved, _)| *saved == name)
                .map(|&(_, value)| value)
        };
        // The watchdog is last, for it might keep either driver from giving way.
        let steps = [
            Some(self.restore_rpmu()),
            self.unloads_kvm.then(|| kmod("modprobe", &["kvm_intel"])),
            (!self.had_msr).then(|| unload("msr")),
            old(MAX_RATE)
                .zip(old(MAX_PERCENT))
                .map(|(rate, percent)| set_sample_rate(rate, percent)),
            old(PARANOIA).map(|level| set(PARANOIA, level)),
            old(WATCHDOG)
                .filter(|_| self.pauses_watchdog)
                .map(|on| set(WATCHDOG, on)),
        ];
        steps
            .into_iter()
            .flatten()
            .filter_map(Result::err)
            .collect()
    }

    fn restore_rpmu(&self) -> Result<()> {
        let Some(parameters) = self.parameters else {
            return unload("rpmu");
        };
        let file = self.file.as_ref();
        if files::module_is_loaded("rpmu") && parameters.is_empty() && file.is_none() {
            return Ok(());
        }
        unload("rpmu")?;
        let (program, module) = match file.filter(|_| !self.was_installed) {
            Some(file) => ("insmod", file.as_os_str()),
            None => ("modprobe", OsStr::new("rpmu")),
        };
        let arguments: Vec<_> = [module]
            .into_iter()
            .chain(parameters.iter().map(OsStr::new))
            .collect();
        kmod(program, &arguments)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        for error in self.restore() {
            crate::format::text::complain(format_args!("not restored: {error:#}"));
        }
    }
}

fn set(name: &str, value: i64) -> Result<()> {
    fs::write(format!("/proc/sys/kernel/{name}"), value.to_string())
        .with_context(|| format!("cannot set kernel.{name} to {value}"))
}

/// The kernel takes a new rate only while its own tuning of it is on.
fn set_sample_rate(rate: i64, percent: i64) -> Result<()> {
    set(MAX_PERCENT, 25)?;
    set(MAX_RATE, rate).and(set(MAX_PERCENT, percent))
}

/// The events of a test that was killed take a moment to go.
fn unload(module: &str) -> Result<()> {
    if !files::module_is_loaded(module) {
        return Ok(());
    }
    for _ in 0..20 {
        if files::read(format!("/sys/module/{module}/refcnt")) == Some(0) {
            break;
        }
        sleep(Duration::from_millis(100));
    }
    kmod("rmmod", &[module])
}

fn kmod(program: &str, arguments: &[impl AsRef<OsStr>]) -> Result<()> {
    // In its own group, Ctrl-C cannot cut it short.
    let output = Command::new(files::kmod(program))
        .args(arguments)
        .process_group(0)
        .output()
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(())
}
