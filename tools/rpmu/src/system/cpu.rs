// SPDX-License-Identifier: GPL-2.0

//! What the processor offers, by the same probing as the module's.

use crate::format::text::printable;
use hw::{
    amd::ibs::{self, Cap, Caps, Ibs},
    cpuid::{Cpuid, Leaf, Vendor},
    intel::{self, Enumeration, Intel},
};
use rustix::thread::{sched_getaffinity, sched_setaffinity, CpuSet};
use serde::Serialize;

struct ThisCpu;

impl Cpuid for ThisCpu {
    fn query(&self, leaf: u32, subleaf: u32) -> Leaf {
        let raw_cpuid::CpuIdResult { eax, ebx, ecx, edx } = raw_cpuid::cpuid!(leaf, subleaf);
        Leaf { eax, ebx, ecx, edx }
    }
}

/// Whether the module would drive this processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Support {
    #[default]
    Supported,
    /// CPUID shows no IBS, or no Intel PMU.
    Absent,
    HiddenByFirmware,
    /// Too old, too new, or of another vendor.
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Pebs {
    /// Adaptive PEBS, on every processor that the module drives.
    DebugStore,
    Architectural,
}

/// One kind of Intel core.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Core {
    pub pmu: String,
    pub general_counters: u32,
    pub fixed_counters: u32,
    pub lbr_depth: Option<u32>,
    pub branch_counters: u32,
    pub pebs: Option<Pebs>,
}

#[derive(Default, Serialize)]
pub struct Cpu {
    pub name: String,
    pub vendor: &'static str,
    pub family: u32,
    pub model: u32,
    pub virtual_machine: bool,
    pub support: Support,
    pub ibs_features: Vec<&'static str>,
    pub cores: Vec<Core>,
}

const IBS_FEATURES: [(Cap, &str); 10] = [
    (Cap::Op, "op sampling"),
    (Cap::Fetch, "fetch sampling"),
    (Cap::CountOps, "counting by operation"),
    (Cap::BranchTarget, "branch targets"),
    (Cap::Zen4, "L3 miss filter"),
    (Cap::LoadLatency, "load latency filter"),
    (Cap::FetchLatency, "fetch latency filter"),
    (Cap::PrivilegeFilter, "privilege filter"),
    (Cap::StreamingStore, "streaming store filter"),
    (Cap::MemoryProfiler, "memory profiler"),
];

impl Cpu {
    pub fn probe() -> Self {
        let signature = ThisCpu.signature();
        let mut cpu = Self {
            name: brand(),
            family: signature.family,
            model: signature.model,
            virtual_machine: ThisCpu.leaf(1, 0).ecx >> 31 != 0,
            ..Self::default()
        };
        match ThisCpu.vendor() {
            Vendor::Amd => cpu.probe_amd(),
            Vendor::Intel => on_each_cpu(|| cpu.probe_intel_core()),
            Vendor::Other => (cpu.vendor, cpu.support) = ("other", Support::Unsupported),
        }
        cpu
    }

    pub fn is_intel(&self) -> bool {
        self.vendor == "Intel"
    }

    /// Whether its precise events are of the kind that must be kept out of KVM guests.
    pub fn has_debug_store_pebs(&self) -> bool {
        self.cores
            .iter()
            .any(|core| core.pebs == Some(Pebs::DebugStore))
    }

    fn probe_amd(&mut self) {
        self.vendor = "AMD";
        self.support = match Ibs::probe(&ThisCpu) {
            Ok(_) => Support::Supported,
            Err(ibs::Unusable::Absent) => Support::Absent,
            Err(ibs::Unusable::Hidden) => Support::HiddenByFirmware,
            Err(ibs::Unusable::TooOld(_)) => Support::Unsupported,
        };
        let caps = Caps::read(&ThisCpu).unwrap_or(Caps(0));
        let offered = IBS_FEATURES.iter().filter(|(cap, _)| caps.has(*cap));
        self.ibs_features = offered.map(|(_, name)| *name).collect();
    }

    fn probe_intel_core(&mut self) {
        self.vendor = "Intel";
        let pmu = match Intel::probe(&ThisCpu) {
            Ok(intel) => intel.pmu.to_string_lossy(),
            Err(intel::Unusable::Absent) => return self.support = Support::Absent,
            Err(_) => {
                self.support = Support::Unsupported;
                "cpu".into()
            }
        };
        let leaves = Enumeration::read(&ThisCpu);
        let core = Core {
            pmu: pmu.into(),
            general_counters: leaves.general.count_ones(),
            fixed_counters: leaves.fixed.count_ones(),
            lbr_depth: leaves.lbr.map(|lbr| lbr.depth),
            branch_counters: leaves.lbr.map_or(0, |lbr| lbr.logging.count_ones()),
            pebs: (leaves.pebs.map(|_| Pebs::Architectural))
                .or(leaves.has_debug_store.then_some(Pebs::DebugStore)),
        };
        if !self.cores.contains(&core) {
            self.cores.push(core);
        }
    }
}

fn brand() -> String {
    let bytes: Vec<u8> = (0x8000_0002..=0x8000_0004)
        .map(|leaf| ThisCpu.leaf(leaf, 0))
        .flat_map(|leaf| [leaf.eax, leaf.ebx, leaf.ecx, leaf.edx])
        .flat_map(u32::to_le_bytes)
        .take_while(|&byte| byte != 0)
        .collect();
    printable(bytes.trim_ascii())
}

/// The cores of a hybrid differ, so `visit` runs on each CPU that we may use.
fn on_each_cpu(mut visit: impl FnMut()) {
    let Ok(original) = sched_getaffinity(None) else {
        return visit();
    };
    let mut visited = false;
    for cpu in 0..CpuSet::MAX_CPU {
        let mut only = CpuSet::new();
        only.set(cpu);
        if sched_setaffinity(None, &only).is_ok() {
            visit();
            visited = true;
        }
    }
    _ = sched_setaffinity(None, &original);
    if !visited {
        visit();
    }
}
