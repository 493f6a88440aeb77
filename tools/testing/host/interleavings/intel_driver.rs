// SPDX-License-Identifier: GPL-2.0

//! The Intel driver.

#[path = "../../../../drivers/perf/rpmu/intel/branches.rs"]
mod branches;
#[path = "../../../../drivers/perf/rpmu/intel/pmu.rs"]
mod pmu;
#[path = "../../../../drivers/perf/rpmu/intel/precise.rs"]
mod precise;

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
    let driver = pmu::CorePmu {
        intel,
        xsave: None,
        resources: pmu::Resources::new(&kernel::ThisModule).unwrap(),
    };
    vec![Registered::new(driver, Counters::Intel)]
}
