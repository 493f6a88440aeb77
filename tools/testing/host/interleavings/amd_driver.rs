// SPDX-License-Identifier: GPL-2.0

//! The IBS driver.

#[path = "../../../../drivers/perf/rpmu/amd/ibs/gather.rs"]
mod gather;
#[path = "../../../../drivers/perf/rpmu/amd/ibs/pmu.rs"]
mod pmu;
#[path = "../../../../drivers/perf/rpmu/amd/ibs/refusals.rs"]
mod refusals;

use crate::{
    machine::{Counters, ThisCpu},
    perf_core::Registered,
};
use hw::amd::ibs::{Fetch, Ibs, Op};

pub fn register() -> Vec<Registered> {
    let ibs = Ibs::probe(&ThisCpu).unwrap();
    vec![
        Registered::new(pmu::UnitPmu::<Op>::new(ibs, 0).unwrap(), Counters::IbsOp),
        Registered::new(
            pmu::UnitPmu::<Fetch>::new(ibs, 0).unwrap(),
            Counters::IbsFetch,
        ),
    ]
}
