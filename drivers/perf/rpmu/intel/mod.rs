// SPDX-License-Identifier: GPL-2.0

//! Intel's core PMU: probes it, and registers a PMU for each kind of core.

mod interrupt;
mod lbr;
mod pebs;
mod pmu;
mod state;

use hw::intel::{
    lbr::{COUNT_WIDTH, SAVED_WORDS},
    Intel, Unusable,
};
use kernel::prelude::*;
use perf::{
    cpu::{with_core_types, Cpu},
    msr::Claim,
    sysfs::Files,
    takeover::{Builtin, Takeover},
    xsave::LbrXsave,
    Description, Registration, TaskMemory, TypeNumber,
};
use state::{CorePmu, Resources};

/// Processor trace and the branch trace store share the core PMU's interrupt and status.
const BUILTIN: Builtin = Builtin {
    pmus: &[c"cpu", c"cpu_core", c"cpu_atom", c"cpu_lowpower", c"intel_pt", c"intel_bts"],
    nmi_handler: c"PMI",
    if_busy: c"stop perf and any other profiler, turn the NMI watchdog off with 'sysctl kernel.nmi_watchdog=0', then load rpmu again",
};

/// Dropped in this order: our PMUs must be gone before the built-in ones return.
pub(crate) struct Driver {
    _pmus: KVec<Registration<CorePmu>>,
    _takeover: Takeover,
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

fn examine(cpu: &Cpu<'_>) -> Result<Intel> {
    let mut intel = probe(cpu)?;
    let name = crate::NAME;
    let (capabilities, core, lbr) = (Claim::new(name)?, Claim::new(name)?, Claim::new(name)?);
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
    for (name, bits) in intel.extra_terms() {
        files.format(name, fmt!("config1:{bits}"))?;
    }
    for (name, code, terms) in intel.events() {
        match code.to_le_bytes() {
            [number, 0] => files.event(name, fmt!("event={number:#04x}")),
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

impl Driver {
    pub(crate) fn new(module: &'static ThisModule) -> Result<Self> {
        // CPUID alone first, so that a CPU which we cannot drive keeps its PMU undisturbed.
        let name =
            with_core_types(|cpus| cpus.iter().try_fold("", |_, cpu| Ok(probe(cpu)?.name())))?;
        let takeover = Takeover::new(&BUILTIN)?;
        let mut cores = KVec::<Intel>::new();
        with_core_types(|cpus| {
            for cpu in cpus {
                add_new_kind(&mut cores, examine(cpu)?)?;
            }
            // A kind of core that is offline gets its PMU now, as under the built-in driver.
            if let Some((cpu, &first)) = cpus.first().zip(cores.first()) {
                for intel in first.presume_kinds(cpu) {
                    add_new_kind(&mut cores, intel)?;
                }
            }
            Ok(())
        })?;

        let resources = Resources::new(module)?;
        let call_stacks = TaskMemory::new(c"rpmu_call_stack", SAVED_WORDS as u16)?;
        let mut pmus = KVec::new();
        for intel in cores {
            let description = Description {
                type_number: if [c"cpu", c"cpu_core"].contains(&intel.pmu) {
                    TypeNumber::CORE
                } else {
                    takeover.type_number(intel.pmu)
                },
                hybrid: intel.is_hybrid(),
                task_memory: Some(call_stacks.clone()),
                ..Description::new(intel.pmu, module, files(&intel)?)
            };
            let pmu = CorePmu {
                intel,
                xsave: intel.lbr.and_then(|lbr| LbrXsave::probe(lbr.depth)),
                resources: resources.clone(),
            };
            pmus.push(Registration::with_nmi(description, pmu)?, GFP_KERNEL)?;
        }
        pr_info!("driving the Intel core PMU ({name})\n");
        Ok(Self {
            _pmus: pmus,
            _takeover: takeover,
        })
    }
}
