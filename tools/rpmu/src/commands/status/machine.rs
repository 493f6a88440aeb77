// SPDX-License-Identifier: GPL-2.0

//! The facts about this machine. Gathering them changes nothing.

use super::debugfs::{self, Registers, Statistics};
use crate::{
    format::text::printable,
    system::{cpu::Cpu, events, files, pmu::Pmu, release::KernelSupport},
};
use procfs::{
    process::{self, Process},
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
    /// Whether it is known to lack `CONFIG_KALLSYMS_ALL`, without which rpmu can neither move the
    /// NMI watchdog nor have KVM switch its counters.
    pub hides_variables: bool,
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
    /// The modules that use it.
    pub dependents: Vec<String>,
    /// One for each of those, and for each open event but the NMI watchdog's.
    pub references: usize,
}

/// A process that has events open on the PMUs that rpmu drives, or would drive.
#[derive(Serialize)]
pub struct Holder {
    pub pid: i32,
    pub process: String,
    pub events: usize,
}

impl Machine {
    pub fn examine() -> Self {
        let profiling = CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN;
        let (cpu, pmus) = (Cpu::probe(), Pmu::all());
        let types = pmus.iter().flat_map(|pmu| pmu.types_taken(cpu.is_intel()));
        let types: Vec<_> = types.collect();
        Self {
            cpu,
            kernel: Kernel::examine(),
            module: Module::examine(Path::new("rpmu")),
            pmus,
            registers: debugfs::registers(),
            statistics: debugfs::statistics(),
            open_events: process::all_processes()
                .into_iter()
                .flatten()
                .filter_map(|process| Holder::of(&process.ok()?, &types))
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
            hides_variables: lacks(&"CONFIG_KALLSYMS_ALL"),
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
            dependents: files::names::<String>(Path::new("/sys/module/rpmu/holders"))
                .into_iter()
                .collect(),
            references: files::read("/sys/module/rpmu/refcnt").unwrap_or(0),
            installed: signer.is_some(),
            signed: signer.is_some_and(|output| !output.stdout.trim_ascii().is_empty()),
        }
    }
}

impl Holder {
    fn of(process: &Process, types: &[u32]) -> Option<Self> {
        let (pid, events) = (process.pid, events::count(process, types)?);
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
