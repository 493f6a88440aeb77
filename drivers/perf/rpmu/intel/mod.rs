// SPDX-License-Identifier: GPL-2.0

//! Intel's core PMU: probes it, and registers a PMU for each kind of core.

mod auto_reload;
mod configure;
mod interrupt;
mod lbr;
mod pebs;
mod pmu;
mod precise_sample;
mod snapshots;
mod state;
mod topdown;

use hw::intel::{
    lbr::{COUNT_WIDTH, SAVED_WORDS},
    Intel, Unusable,
};
use kernel::{prelude::*, sync::Arc};
use perf::{
    cpu::{with_core_types, Cpu},
    msr::Claim,
    sysfs::Files,
    xsave::LbrXsave,
    BranchSnapshots, CoreTakeover, Description, Registration, TaskMemory, TypeNumber,
    WatchdogPause,
};
use state::{CorePmu, Resources};

const IF_BUSY: &CStr = c"stop perf and any other profiler, then load rpmu again";
const IF_WATCHDOG_STAYS: &CStr = c"stop perf and any other profiler, turn the NMI watchdog off with 'sysctl kernel.nmi_watchdog=0', then load rpmu again";

/// The built-in PMUs return when the last of these has gone.
pub(crate) struct Driver {
    pmus: KVec<Registration<CorePmu>>,
}

fn probe(cpu: &Cpu<'_>) -> Result<Intel> {
    Intel::probe(cpu).map_err(|why| {
        match why {
            Unusable::Absent => pr_err!("this CPU shows no PMU: if it is a virtual machine's, run rpmu on the host\n"),
            Unusable::NoLbr => pr_err!("this CPU has no architectural LBR, which rpmu needs: use the kernel's own driver\n"),
            Unusable::UnknownModel(cpu) => pr_err!("rpmu does not support Intel family {:#x} model {:#x}: use the kernel's own driver\n", cpu.family, cpu.model),
        }
        ENODEV
    })
}

fn examine(cpu: &Cpu<'_>, takeover: &Arc<CoreTakeover>) -> Result<Intel> {
    let mut intel = probe(cpu)?;
    let name = crate::NAME;
    let (capabilities, lbr) = (Claim::new(name)?, Claim::new(name)?);
    let core = CoreTakeover::claim_counters(takeover, name)?;
    let mut faulty = None;
    cpu.run(|irqs| {
        intel.examine(&capabilities.on(irqs), &core.on(irqs), &lbr.on(irqs));
        faulty = intel.faulty_register(&core.on(irqs));
    });
    if let Some(address) = faulty {
        return Err(crate::faulty_register(address));
    }
    if !intel.has_counters() {
        pr_err!("the firmware or a hypervisor keeps every counter: look for a monitoring feature in its settings\n");
        return Err(ENODEV);
    }
    if intel.lbr.is_none() {
        pr_warn!("the LBR's registers fault, so there are no branch stacks: if this is a virtual machine, run rpmu on the host\n");
    }
    Ok(intel)
}

fn add_new_kind(cores: &mut KVec<Intel>, intel: Intel) -> Result {
    if cores.iter().all(|other| other.pmu != intel.pmu) {
        cores.push(intel, GFP_KERNEL)?;
    }
    Ok(())
}

fn files(intel: &Intel) -> Result<Files> {
    let mut files = crate::common_files()?;
    for (name, bits) in intel.terms() {
        files.format(name, fmt!("config:{bits}"))?;
    }
    for (name, bits) in [intel.extra_terms(), intel.metrics_term().as_slice()]
        .into_iter()
        .flatten()
    {
        files.format(name, fmt!("config1:{bits}"))?;
    }
    if let Some((name, bits)) = intel.auto_reload_term() {
        files.format(name, fmt!("config2:{bits}"))?;
    }
    for (name, code, terms) in intel.events() {
        match code.to_le_bytes() {
            [number, 0] => files.event(name, fmt!("event={number:#04x}{terms}")),
            [number, umask] => {
                files.event(name, fmt!("event={number:#04x},umask={umask:#04x}{terms}"))
            }
        }?;
    }
    files.cap(c"pmu_name", fmt!("{}", intel.name()))?;
    files.cap(c"max_precise", fmt!("{}", intel.max_precise()))?;
    if let Some(caps) = intel.lbr {
        files.cap(c"branches", fmt!("{}", caps.depth))?;
        if caps.logging != 0 {
            files.cap(c"branch_counter_nr", fmt!("{}", caps.logging.count_ones()))?;
            files.cap(c"branch_counter_width", fmt!("{}", COUNT_WIDTH))?;
        }
    }
    Ok(files)
}

/// Every kind of core in a processor has the same LBR.
fn branch_snapshots(cores: &[Intel]) -> Option<BranchSnapshots> {
    let lbr = cores.first()?.lbr?;
    let snapshots = BranchSnapshots::new(lbr, LbrXsave::probe(lbr.depth));
    snapshots
        .inspect_err(|error| pr_warn!("bpf_get_branch_snapshot() will give stale branches, and disturb recordings: ftrace cannot divert it ({error:?})\n"))
        .ok()
}

impl Driver {
    pub(crate) fn new(module: &'static ThisModule) -> Result<Self> {
        // CPUID alone first, so that a CPU which we cannot drive keeps its PMU undisturbed.
        let name =
            with_core_types(|cpus| cpus.iter().try_fold("", |_, cpu| Ok(probe(cpu)?.name())))?;
        // Dropped last, so the watchdog goes to whichever driver then has the PMU.
        let watchdog = WatchdogPause::new();
        let advice = watchdog.as_ref().map_or(IF_WATCHDOG_STAYS, |_| IF_BUSY);
        let takeover = CoreTakeover::new(advice)?;
        let mut cores = KVec::<Intel>::new();
        with_core_types(|cpus| {
            for cpu in cpus {
                add_new_kind(&mut cores, examine(cpu, &takeover)?)?;
            }
            // A kind of core that is offline gets its PMU now, as under the built-in driver.
            if let Some((cpu, &first)) = cpus.first().zip(cores.first()) {
                for intel in first.presume_kinds(cpu) {
                    add_new_kind(&mut cores, intel)?;
                }
            }
            Ok(())
        })?;

        let resources = Resources::new(module, takeover.clone(), branch_snapshots(&cores))?;
        let call_stacks = TaskMemory::new(c"rpmu_call_stack", SAVED_WORDS as u16)?;
        let mut pmus = KVec::new();
        for intel in cores {
            let mut files = files(&intel)?;
            takeover.add_settings(&mut files)?;
            let description = Description {
                type_number: if [c"cpu", c"cpu_core"].contains(&intel.pmu) {
                    TypeNumber::CORE
                } else {
                    takeover.type_number(intel.pmu)
                },
                hybrid: intel.is_hybrid(),
                task_memory: Some(call_stacks.clone()),
                ..Description::new(intel.pmu, module, files)
            };
            let pmu = CorePmu {
                intel,
                xsave: intel.lbr.and_then(|lbr| LbrXsave::probe(lbr.depth)),
                resources: resources.clone(),
            };
            pmus.push(Registration::with_nmi(description, pmu)?, GFP_KERNEL)?;
        }
        pr_info!(
            "driving the Intel core PMU ({name}), without aux-output or PEBS inside KVM guests\n"
        );
        Ok(Self { pmus })
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _watchdog = WatchdogPause::new();
        self.pmus.truncate(0);
    }
}
