// SPDX-License-Identifier: GPL-2.0

//! AMD IBS: probes it, and registers `ibs_op` and `ibs_fetch`.

mod gather;
mod pmu;
mod refusals;

use hw::amd::ibs::{self, Fetch, Ibs, Op, Unit, Unusable};
use kernel::prelude::*;
use perf::{
    cpu::ThisCpu,
    msr::Claim,
    takeover::{Builtin, Takeover},
    Description, Registration,
};
use pmu::UnitPmu;

const BUILTIN: Builtin = Builtin {
    pmus: &[Op::NAME, Fetch::NAME],
    nmi_handler: c"perf_ibs",
    if_busy: c"stop perf and any other profiler, then load rpmu again",
};

/// Dropped in this order: our PMUs must be gone before the built-in ones return.
pub(crate) struct Driver {
    _op: Option<Registration<UnitPmu<Op>>>,
    _fetch: Option<Registration<UnitPmu<Fetch>>>,
    _takeover: Takeover,
}

fn probe() -> Result<Ibs> {
    Ibs::probe(&ThisCpu).map_err(|why| {
        match why {
            Unusable::Absent => pr_err!("this CPU has no IBS: rpmu needs AMD Zen 2 or later, outside a virtual machine\n"),
            Unusable::Hidden => pr_err!("this CPU has IBS, but it is switched off: enable IBS in the firmware's settings\n"),
            Unusable::TooOld(family) => pr_err!("IBS of family {family:x}h is older than Zen, and has errata that rpmu does not handle: use the kernel's own driver\n"),
        }
        ENODEV
    })
}

fn lvt_offset() -> Result<u8> {
    let control = Claim::<ibs::Control>::new(crate::NAME)?;
    perf::with_irqs_off(|irqs| ibs::lvt_offset(&control.on(irqs))).ok_or_else(|| {
        pr_err!("the firmware has given IBS no interrupt: update the firmware\n");
        EINVAL
    })
}

/// What both units are registered with.
struct Setup<'a> {
    module: &'static ThisModule,
    ibs: Ibs,
    lvt_offset: u8,
    takeover: &'a Takeover,
}

impl Setup<'_> {
    /// Returns `None` if the processor lacks the unit.
    fn register<U: Unit>(&self) -> Result<Option<Registration<UnitPmu<U>>>> {
        let caps = self.ibs.caps;
        if !caps.has(U::PRESENT) {
            return Ok(None);
        }
        let registers = Claim::<U>::new(crate::NAME)?;
        if let Some(address) =
            perf::with_irqs_off(|irqs| ibs::faulty_register(&registers.on(irqs), caps))
        {
            return Err(crate::faulty_register(address));
        }
        drop(registers);

        let mut files = crate::common_files()?;
        for file in U::FORMAT.iter().filter(|file| caps.has(file.needs)) {
            files.format(file.name, fmt!("{}", file.text))?;
        }
        for file in U::EVENTS.iter().filter(|file| caps.has(file.needs)) {
            files.event(file.name, fmt!("{}", file.text))?;
        }
        for file in U::CAPS.iter().filter(|file| caps.has(file.needs)) {
            files.cap(file.name, fmt!("{}", file.text))?;
        }
        let description = Description {
            type_number: self.takeover.type_number(U::NAME),
            ..Description::new(U::NAME, self.module, files)
        };
        let pmu = UnitPmu::new(self.ibs, self.lvt_offset)?;
        Registration::with_nmi_and_timer(description, pmu).map(Some)
    }
}

impl Driver {
    pub(crate) fn new(module: &'static ThisModule) -> Result<Self> {
        let ibs = probe()?;
        let lvt_offset = lvt_offset()?;
        let takeover = Takeover::new(&BUILTIN)?;
        let setup = Setup {
            module,
            ibs,
            lvt_offset,
            takeover: &takeover,
        };
        // The units share one interrupt. The first to be registered finds it as it was, and so
        // must be the last to go.
        let fetch = setup.register()?;
        let op = setup.register()?;
        pr_info!("driving AMD IBS (capabilities {:#x})\n", ibs.caps.0);
        Ok(Self {
            _op: op,
            _fetch: fetch,
            _takeover: takeover,
        })
    }
}
