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

#[path = "../apic.rs"]
mod apic;
#[path = "../callbacks.rs"]
mod callbacks;
#[path = "../clock.rs"]
mod clock;
#[path = "../context.rs"]
mod context;
#[path = "../driver.rs"]
mod driver;
#[path = "../event.rs"]
mod event;
#[path = "../fault.rs"]
mod fault;
#[path = "../interrupt.rs"]
mod interrupt;
#[path = "../overflow.rs"]
mod overflow;
#[path = "../pebs.rs"]
mod pebs;
#[path = "../request.rs"]
mod request;
#[path = "../sample.rs"]
mod sample;
#[path = "../schedule.rs"]
mod schedule;
#[path = "../task_switch.rs"]
mod task_switch;
#[path = "../versions.rs"]
mod versions;
#[path = "../workspace.rs"]
mod workspace;
#[path = "../xsave.rs"]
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
