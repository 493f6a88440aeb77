// SPDX-License-Identifier: GPL-2.0

//! AMD IBS: probes it, and registers `ibs_op` and `ibs_fetch`, or `ibs_mprof`.

mod gather;
mod pmu;
mod refusals;

use hw::amd::ibs::{self, Fetch, Ibs, MemoryProfiler, Op, Unit, Unusable};
use kernel::prelude::*;
use perf::{
    cpu::ThisCpu,
    msr::{Claim, Registers},
    takeover::{Builtin, Takeover},
    Description, Registration, TypeNumber,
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

/// `read` finds one of the offsets that the control register has.
fn lvt_offset(read: fn(&Registers<'_, ibs::Control>) -> Option<u8>) -> Result<u8> {
    let control = Claim::<ibs::Control>::new(crate::NAME)?;
    perf::with_irqs_off(|irqs| read(&control.on(irqs))).ok_or_else(|| {
        pr_err!("the firmware has given IBS no interrupt: update the firmware\n");
        EINVAL
    })
}

/// What a unit is registered with.
struct Setup {
    module: &'static ThisModule,
    ibs: Ibs,
    lvt_offset: u8,
}

impl Setup {
    /// Returns `None` if the processor lacks the unit.
    fn register<U: Unit>(
        &self,
        type_number: TypeNumber,
    ) -> Result<Option<Registration<UnitPmu<U>>>> {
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
            type_number,
            ..Description::new(U::NAME, self.module, files)
        };
        let pmu = UnitPmu::new(self.ibs, self.lvt_offset)?;
        Registration::with_nmi_and_timer(description, pmu).map(Some)
    }
}

impl Driver {
    pub(crate) fn new(module: &'static ThisModule) -> Result<Self> {
        let ibs = probe()?;
        let lvt_offset = lvt_offset(|control| ibs::lvt_offset(control))?;
        let takeover = Takeover::new(&BUILTIN)?;
        let setup = Setup {
            module,
            ibs,
            lvt_offset,
        };
        // The units share one interrupt. The first to be registered finds it as it was, and so
        // must be the last to go.
        let fetch = setup.register(takeover.type_number(Fetch::NAME))?;
        let op = setup.register(takeover.type_number(Op::NAME))?;
        pr_info!("driving AMD IBS (capabilities {:#x})\n", ibs.caps.0);
        Ok(Self {
            _op: op,
            _fetch: fetch,
            _takeover: takeover,
        })
    }
}

/// The memory profiler, which has no built-in driver to set aside.
pub(crate) struct Profiler {
    _pmu: Option<Registration<UnitPmu<MemoryProfiler>>>,
}

impl Profiler {
    /// A processor without one is no error, so that a whole fleet can have the same parameters.
    pub(crate) fn new(module: &'static ThisModule) -> Result<Self> {
        let ibs = Ibs::probe(&ThisCpu).ok();
        let Some(ibs) = ibs.filter(|ibs| MemoryProfiler::exists(ibs.caps)) else {
            pr_warn!("memory_profiler does nothing here: it needs AMD Zen 6 with IBS\n");
            return Ok(Self { _pmu: None });
        };
        let setup = Setup {
            module,
            ibs,
            lvt_offset: lvt_offset(|control| MemoryProfiler::lvt_offset(control))?,
        };
        let pmu = setup.register(TypeNumber::ANY)?;
        pr_info!("driving the IBS memory profiler, which rpmu knows only from AMD's patches\n");
        Ok(Self { _pmu: pmu })
    }
}
