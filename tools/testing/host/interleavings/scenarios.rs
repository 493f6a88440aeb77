// SPDX-License-Identifier: GPL-2.0

//! The hardware, events and operations that are tried.

use crate::{
    bindings::*,
    machine::Work,
    trial::{Nmi, Trial},
};
use pmu_model::options::Options;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Add,
    /// With no other event on the CPU.
    AddFirst,
    Del,
    DelLast,
    /// With the PMU running, as from another PMU's interrupt.
    Start,
    Stop,
    Unthrottle,
    Read,
    ChangePeriod,
    SwitchTasks,
    /// Adds the third event, for which the subject must move.
    MakeRoom,
}

#[derive(Clone, Copy)]
pub struct Spec {
    pub pmu: usize,
    pub attr: perf_event_attr,
    pub work: Work,
    /// By which its period can change.
    pub step: u64,
    /// A topdown metric in its group, whose share of the slots is more than 99%.
    pub metric: Option<perf_event_attr>,
}

pub struct Scenario {
    pub model: &'static Options,
    pub is_amd: bool,
    /// The subject, then the other. That is in its group if its samples read one.
    pub events: Vec<Spec>,
}

fn event(pmu: usize, config: u64, work: Work, period: u64) -> Spec {
    let mut attr = perf_event_attr {
        config,
        ..Default::default()
    };
    attr.__bindgen_anon_1.sample_period = period;
    attr.__bindgen_anon_2.wakeup_events = 1;
    Spec {
        pmu,
        attr,
        work,
        step: period / 4,
        metric: None,
    }
}

fn op() -> Spec {
    event(0, 0, Work::Cycles, 0x200)
}

fn fetch() -> Spec {
    event(1, 0, Work::Fetches, 0x40)
}

fn loads(branches: u32, precise: u64) -> Spec {
    let mut spec = event(0, 0x81d0, Work::Load, 4);
    spec.attr.set_precise_ip(precise);
    if branches != 0 {
        spec.attr.sample_type = PERF_SAMPLE_BRANCH_STACK.into();
        spec.attr.branch_sample_type = (branches | PERF_SAMPLE_BRANCH_USER).into();
    }
    spec
}

fn stores() -> Spec {
    event(0, 0x82d0, Work::Store, 4)
}

/// Tries each NMI at each place. Of the pairs it tries one in `$RPMU_PAIRS_ONE_IN`, or all.
fn explore(cpu: &str, events: &[Spec]) {
    use {Nmi::*, Operation::*};

    let one_in = std::env::var("RPMU_PAIRS_ONE_IN").map_or(1, |text| text.parse().unwrap());
    let is_amd = cpu.starts_with("zen");
    // The events of a record's skid are counted by nobody, and these books must balance exactly.
    let no_skid = (!is_amd).then(|| "pebs-skid=0".into());
    let options = Options::parse([format!("cpu={cpu}")].into_iter().chain(no_skid)).unwrap();
    let scenario = Scenario {
        model: Box::leak(Box::new(options)),
        is_amd,
        events: events.to_vec(),
    };
    let operations = [
        Add,
        AddFirst,
        Del,
        DelLast,
        Start,
        Stop,
        Unthrottle,
        Read,
        ChangePeriod,
        SwitchTasks,
    ];
    let mut trials = 0u64;
    for operation in operations
        .into_iter()
        .chain(events.get(2).map(|_| MakeRoom))
    {
        let mut attempt = |nmis: &[(usize, Nmi)]| {
            trials += 1;
            let attempt = || Trial::attempt(&scenario, operation, nmis);
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt))
                .unwrap_or_else(|_| panic!("{operation:?} fails with NMIs at {nmis:?}"))
        };
        let from = |start, end| {
            let kinds = [Own, Throttling, Tuning, Late, Other, Foreign, Stopping];
            (start..end).flat_map(move |place| kinds.map(|kind| (place, kind)))
        };
        for (number, first) in from(0, attempt(&[])).enumerate() {
            // The first NMI can lengthen the operation.
            let seconds = from(first.0, attempt(&[first]));
            for second in seconds.skip(number % one_in).step_by(one_in) {
                attempt(&[first, second]);
            }
        }
    }
    println!("{trials} interleavings");
    assert!(trials > 1000);
}

#[test]
fn ibs_op_beside_fetch() {
    explore("zen4", &[op(), fetch()]);
}

#[test]
fn ibs_fetch_that_needs_an_edge() {
    explore("zen2", &[fetch(), op()]);
}

#[test]
fn ibs_op_with_a_disable_bit() {
    explore("zen6", &[op(), fetch()]);
}

#[test]
fn two_fixed_counters() {
    let instructions = |config| event(0, config, Work::Store, 8);
    let cycles = event(0, 0x3c, Work::Cycles, 0x180);
    // Only the first fixed counter has the third event.
    explore(
        "sierraforest",
        &[instructions(0xc0), cycles, instructions(0x100)],
    );
}

#[test]
fn branch_stacks() {
    explore(
        "sierraforest",
        &[loads(PERF_SAMPLE_BRANCH_ANY, 0), stores()],
    );
}

#[test]
fn call_stacks() {
    explore(
        "sierraforest",
        &[loads(PERF_SAMPLE_BRANCH_CALL_STACK, 0), stores()],
    );
}

#[test]
fn precise_records() {
    explore("sierraforest", &[loads(0, 2), stores()]);
}

#[test]
fn architectural_records() {
    explore("pantherlake", &[loads(0, 2), stores()]);
}

fn reading_its_group() -> Spec {
    let mut spec = loads(0, 2);
    spec.attr.sample_type = PERF_SAMPLE_READ.into();
    spec
}

#[test]
fn snapshots_of_a_member_that_overflows() {
    explore("lunarlake", &[reading_its_group(), stores()]);
}

#[test]
fn snapshots_of_a_precise_member() {
    let mut stores = stores();
    stores.attr.set_precise_ip(2);
    explore("pantherlake", &[reading_its_group(), stores]);
}

#[test]
fn a_topdown_group() {
    let slots = Spec {
        metric: Some(event(0, 0x8300, Work::Cycles, 0).attr),
        ..event(0, 0x0400, Work::Cycles, 0)
    };
    explore("sapphirerapids", &[slots, stores()]);
}

#[test]
fn a_precise_event_that_excludes_guests() {
    let mut loads = loads(0, 2);
    loads.attr.set_exclude_guest(1);
    explore("sapphirerapids", &[loads, stores()]);
}

/// The first NMI finds the counter one past zero, and the second finds it just reloaded.
#[test]
fn a_reload_that_overwrites_the_skid_takes_no_count_backwards() {
    for cpu in ["cpu=sierraforest", "cpu=pantherlake"] {
        let scenario = Scenario {
            model: Box::leak(Box::new(Options::parse([cpu].into_iter()).unwrap())),
            is_amd: false,
            events: vec![loads(0, 2)],
        };
        assert_eq!(Trial::interrupt_after(&scenario, &[6 + 5, 1]), (2, 8));
    }
}
