// SPDX-License-Identifier: GPL-2.0

//! The Intel driver.

#[path = "../../../../drivers/perf/rpmu/intel/auto_reload.rs"]
mod auto_reload;
#[path = "../../../../drivers/perf/rpmu/intel/configure.rs"]
mod configure;
#[path = "../../../../drivers/perf/rpmu/intel/interrupt.rs"]
mod interrupt;
#[path = "../../../../drivers/perf/rpmu/intel/lbr.rs"]
mod lbr;
#[path = "../../../../drivers/perf/rpmu/intel/pebs.rs"]
mod pebs;
#[path = "../../../../drivers/perf/rpmu/intel/pmu.rs"]
mod pmu;
#[path = "../../../../drivers/perf/rpmu/intel/precise_sample.rs"]
mod precise_sample;
#[path = "../../../../drivers/perf/rpmu/intel/snapshots.rs"]
mod snapshots;
#[path = "../../../../drivers/perf/rpmu/intel/state.rs"]
mod state;
#[path = "../../../../drivers/perf/rpmu/intel/topdown.rs"]
mod topdown;

use crate::{
    machine::{Counters, ThisCpu},
    msr::Claim,
    perf_core::{irqs_off, Registered},
    NAME,
};
use hw::intel::Intel;

pub fn register() -> Vec<Registered> {
    let mut intel = Intel::probe(&ThisCpu).unwrap();
    intel.examine(
        &Claim::new(NAME).unwrap().on(irqs_off()),
        &Claim::new(NAME).unwrap().on(irqs_off()),
        &Claim::new(NAME).unwrap().on(irqs_off()),
    );
    let driver = state::CorePmu {
        intel,
        xsave: None,
        resources: state::Resources::new(&kernel::ThisModule, crate::CoreTakeover.into(), None)
            .unwrap(),
    };
    vec![Registered::new(driver, Counters::Intel)]
}
