// SPDX-License-Identifier: GPL-2.0

//! Intel's core PMU: probes it, and registers `cpu`.

mod branches;
mod pmu;

use hw::intel::{lbr, Intel, Unusable, GENERIC};
use kernel::prelude::*;
use perf::{
    cpu::ThisCpu,
    msr::Claim,
    nmi::Dispatcher,
    sysfs::Files,
    takeover::{Builtin, Takeover},
    Description, Registration, TypeNumber,
};
use pmu::CorePmu;

/// Processor trace and the branch trace store share the core PMU's interrupt and status.
const BUILTIN: Builtin = Builtin {
    pmus: &[c"cpu", c"intel_pt", c"intel_bts"],
    nmi_handler: c"PMI",
    if_busy: c"stop perf and any other profiler, turn the NMI watchdog off with 'sysctl kernel.nmi_watchdog=0', then load rpmu again",
};

/// Dropped in this order: our PMU must be gone before the built-in one returns.
pub(crate) struct Driver {
    _cpu: Registration<CorePmu>,
    _takeover: Takeover,
}

fn probe() -> Result<Intel> {
    Intel::probe(&ThisCpu).map_err(|why| {
        match why {
            Unusable::Absent => pr_err!("this CPU shows no PMU: if it is a virtual machine's, run rpmu on the host\n"),
            Unusable::NoLbr => pr_err!("this CPU has no architectural LBR, which rpmu needs: use the kernel's own driver\n"),
            Unusable::UnknownModel(cpu) => pr_err!("rpmu does not support Intel family {:#x} model {:#x}: use the kernel's own driver\n", cpu.family, cpu.model),
        }
        ENODEV
    })
}

fn examine(intel: &mut Intel) -> Result {
    let name = crate::NAME;
    let (capabilities, core, lbr) = (Claim::new(name)?, Claim::new(name)?, Claim::new(name)?);
    perf::with_irqs_off(|irqs| {
        intel.examine(&capabilities.on(irqs), &core.on(irqs), &lbr.on(irqs))
    });
    if !intel.has_counters() {
        pr_err!("the firmware or a hypervisor keeps every counter: look for a monitoring feature in its settings\n");
        return Err(ENODEV);
    }
    Ok(())
}

fn files(intel: &Intel) -> Result<Files> {
    let mut files = crate::common_files()?;
    for (name, bits) in [
        (c"event", "0-7"),
        (c"umask", "8-15"),
        (c"edge", "18"),
        (c"inv", "23"),
        (c"cmask", "24-31"),
    ] {
        files.format(name, fmt!("config:{bits}"))?;
    }
    for (name, bits) in intel.extra_terms() {
        files.format(name, fmt!("config1:{bits}"))?;
    }
    for event in GENERIC.iter().filter(|event| event.is_present(intel)) {
        match event.code.to_le_bytes() {
            [number, 0] => files.event(event.name, fmt!("event={number:#04x}")),
            [number, umask] => {
                files.event(event.name, fmt!("event={number:#04x},umask={umask:#04x}"))
            }
        }?;
    }
    files.cap(c"pmu_name", fmt!("{}", intel.name()))?;
    files.cap(c"max_precise", fmt!("0"))?;
    if let Some(caps) = intel.lbr {
        files.cap(c"branches", fmt!("{}", caps.depth))?;
        if caps.logging != 0 {
            files.cap(c"branch_counter_nr", fmt!("{}", caps.logging.count_ones()))?;
            files.cap(c"branch_counter_width", fmt!("{}", lbr::COUNT_WIDTH))?;
        }
    }
    Ok(files)
}

impl Driver {
    pub(crate) fn new(module: &'static ThisModule) -> Result<Self> {
        let mut intel = probe()?;
        let dispatcher = Dispatcher::new()?;
        let takeover = Takeover::new(&BUILTIN, &dispatcher)?;
        examine(&mut intel)?;
        let description = Description {
            name: c"cpu",
            type_number: TypeNumber::CORE,
            module,
            files: files(&intel)?,
        };
        let cpu = Registration::with_nmi(description, CorePmu::new(intel)?, &dispatcher)?;
        pr_info!("driving the Intel core PMU ({})\n", intel.name());
        Ok(Self {
            _cpu: cpu,
            _takeover: takeover,
        })
    }
}
