// SPDX-License-Identifier: GPL-2.0

//! The IBS driver.

#[path = "../../../../drivers/perf/rpmu/ibs/unit.rs"]
mod unit;

use crate::{
    machine::{Counters, ThisCpu},
    perf_core::Registered,
};
use hw::ibs::{Fetch, Ibs, Op};

pub fn register() -> Vec<Registered> {
    let ibs = Ibs::probe(&ThisCpu).unwrap();
    vec![
        Registered::new(unit::UnitPmu::<Op>::new(ibs, 0).unwrap(), Counters::IbsOp),
        Registered::new(
            unit::UnitPmu::<Fetch>::new(ibs, 0).unwrap(),
            Counters::IbsFetch,
        ),
    ]
}
