// SPDX-License-Identifier: GPL-2.0

//! The facts about this machine. Gathering them changes nothing.

use super::debugfs::{self, Registers, Statistics};
use crate::{
    format::text::printable,
    system::{cpu::Cpu, files, pmu::Pmu, release::KernelSupport},
};
use procfs::{
    process::{self, FDInfo, FDTarget, Process},
    CpuInfo, Current,
};
use rustix::thread::{capabilities, CapabilitySet};
use serde::Serialize;
use std::{fs, path::Path, process::Command};

#[derive(Default, Serialize)]
pub struct Machine {
    pub cpu: Cpu,
    pub kernel: Kernel,
    pub module: Module,
    pub pmus: Vec<Pmu>,
    /// These two are `None` without the module, or without the right to read debugfs.
    pub registers: Option<Vec<Registers>>,
    pub statistics: Option<Statistics>,
    pub open_events: Vec<Holder>,
    /// Whether we may profile whatever `perf_event_paranoid` says.
    pub privileged: bool,
}

#[derive(Default, Serialize)]
pub struct Kernel {
    pub release: String,
    pub support: KernelSupport,
    /// The options that rpmu needs and the kernel's configuration lacks, if that can be read.
    pub missing_options: Vec<&'static str>,
    pub lockdown: Option<String>,
    pub enforces_signatures: bool,
    pub modules_disabled: bool,
    pub nmi_watchdog: bool,
    pub perf_event_paranoid: Option<i32>,
    pub kvm_intel: bool,
    pub page_table_isolation: bool,
}

#[derive(Default, Serialize)]
pub struct Module {
    pub loaded: bool,
    /// Whether `modprobe` would find it.
    pub installed: bool,
    pub signed: bool,
}

/// A process that has perf events open. The kernel does not say of which PMUs.
#[derive(Serialize)]
pub struct Holder {
    pub pid: i32,
    pub process: String,
    pub events: usize,
}

impl Machine {
    pub fn examine() -> Self {
        let profiling = CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN;
        Self {
            cpu: Cpu::probe(),
            kernel: Kernel::examine(),
            module: Module::examine(Path::new("rpmu")),
            pmus: Pmu::all(),
            registers: debugfs::registers(),
            statistics: debugfs::statistics(),
            open_events: process::all_processes()
                .into_iter()
                .flatten()
                .filter_map(|process| Holder::of(&process.ok()?))
                .collect(),
            privileged: capabilities(None).is_ok_and(|sets| sets.effective.intersects(profiling)),
        }
    }

    pub fn rpmu_drives(&self) -> bool {
        self.pmus.iter().any(Pmu::is_rpmu)
    }

    /// The registers that another module has claimed.
    pub fn foreign_registers(&self) -> impl Iterator<Item = &Registers> {
        let all = self.registers.iter().flatten();
        all.filter(|row| row.owner.as_ref().is_some_and(|owner| owner != "rpmu"))
    }
}

impl Kernel {
    fn examine() -> Self {
        let release = printable(rustix::system::uname().release().to_bytes());
        let config = [
            format!("/boot/config-{release}"),
            format!("/lib/modules/{release}/config"),
        ]
        .into_iter()
        .find_map(files::read::<String>);
        let lacks = |option: &&str| {
            config
                .as_ref()
                .is_some_and(|config| !config.contains(&format!("\n{option}=y")))
        };
        let cpuinfo = CpuInfo::current().ok();
        let flags = cpuinfo.as_ref().and_then(|cpuinfo| cpuinfo.flags(0));
        Self {
            missing_options: ["CONFIG_PERF_EVENTS", "CONFIG_KPROBES"]
                .into_iter()
                .filter(lacks)
                .collect(),
            support: KernelSupport::of(&release),
            release,
            lockdown: lockdown(),
            enforces_signatures: files::read("/sys/module/module/parameters/sig_enforce")
                == Some('Y'),
            modules_disabled: files::sysctl("modules_disabled") == Some(1),
            nmi_watchdog: files::sysctl("nmi_watchdog") == Some(1),
            perf_event_paranoid: files::sysctl("perf_event_paranoid"),
            kvm_intel: Path::new("/sys/module/kvm_intel").exists(),
            page_table_isolation: flags.is_some_and(|flags| flags.contains(&"pti")),
        }
    }
}

/// Without securityfs, only a level from the command line can be seen.
fn lockdown() -> Option<String> {
    if let Some(levels) = files::read::<String>("/sys/kernel/security/lockdown") {
        return levels.split(['[', ']']).nth(1).map(String::from);
    }
    procfs::cmdline()
        .ok()?
        .iter()
        .find_map(|word| word.strip_prefix("lockdown="))
        .map(String::from)
}

impl Module {
    /// `module` is a name, or the path of a file.
    pub fn examine(module: &Path) -> Self {
        let signer = Command::new(files::kmod("modinfo"))
            .args(["-F", "signer"])
            .arg(module)
            .output();
        let signer = signer.ok().filter(|output| output.status.success());
        Self {
            loaded: files::module_is_loaded("rpmu"),
            installed: signer.is_some(),
            signed: signer.is_some_and(|output| !output.stdout.trim_ascii().is_empty()),
        }
    }
}

impl Holder {
    fn of(process: &Process) -> Option<Self> {
        let is_event = |file: &FDInfo| matches!(&file.target, FDTarget::AnonInode(kind) if kind == "[perf_event]");
        let (pid, events) = (
            process.pid,
            process.fd().ok()?.flatten().filter(is_event).count(),
        );
        if events == 0 {
            return None;
        }
        let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
        Some(Self {
            pid,
            process: printable(name.trim_ascii_end()),
            events,
        })
    }
}
