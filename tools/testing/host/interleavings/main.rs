// SPDX-License-Identifier: GPL-2.0

//! Every interleaving of the perf core's calls with one or two NMIs, on the host.
//!
//! This crate is the shipped source of the wrapper's per-CPU half and of both drivers. Below it,
//! [`machine`] has the QEMU model's hardware. Above it, [`perf_core`] stands in for the kernel. An
//! NMI can land before and after each register access and each update of an atomic.

// The shipped code has more to offer than these tests use, and the module's build lints it.
#![allow(
    dead_code,
    unused_imports,
    unused_variables,
    clippy::missing_safety_doc
)]

extern crate self as perf;

#[path = "../../../../drivers/perf/rpmu/perf/apic.rs"]
mod apic;
#[path = "../../../../drivers/perf/rpmu/perf/callbacks.rs"]
mod callbacks;
#[path = "../../../../drivers/perf/rpmu/perf/clock.rs"]
mod clock;
#[path = "../../../../drivers/perf/rpmu/perf/context.rs"]
mod context;
#[path = "../../../../drivers/perf/rpmu/perf/driver.rs"]
mod driver;
#[path = "../../../../drivers/perf/rpmu/perf/event.rs"]
mod event;
#[path = "../../../../drivers/perf/rpmu/perf/fault.rs"]
mod fault;
#[path = "../../../../drivers/perf/rpmu/perf/interrupt.rs"]
mod interrupt;
#[path = "../../../../drivers/perf/rpmu/perf/overflow.rs"]
mod overflow;
#[path = "../../../../drivers/perf/rpmu/perf/pebs.rs"]
mod pebs;
#[path = "../../../../drivers/perf/rpmu/perf/request.rs"]
mod request;
#[path = "../../../../drivers/perf/rpmu/perf/sample.rs"]
mod sample;
#[path = "../../../../drivers/perf/rpmu/perf/schedule.rs"]
mod schedule;
#[path = "../../../../drivers/perf/rpmu/perf/task_switch.rs"]
mod task_switch;
#[path = "../../../../drivers/perf/rpmu/perf/versions.rs"]
mod versions;
#[path = "../../../../drivers/perf/rpmu/perf/workspace.rs"]
mod workspace;
#[path = "../../../../drivers/perf/rpmu/perf/xsave.rs"]
mod xsave;

mod bindings;
mod ibs;
mod intel;
mod machine;
mod perf_core;
mod scenarios;
mod stand_ins;
mod trial;

use clock::Clock;
use context::{IrqsOff, Local, Sampler, Sched};
use driver::{NmiSource, Pmu};
use event::{Active, Event};
use fault::Fault;
use overflow::{Due, Overflow};
use request::{errno, Accepted, Leader, Request};
use sample::Sample;
use stand_ins::*;
use workspace::Workspace;
