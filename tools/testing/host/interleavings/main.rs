// SPDX-License-Identifier: GPL-2.0

//! Every interleaving of the perf core's calls with one or two NMIs, on the host.
//!
//! This crate is the shipped source of the wrapper's per-CPU half and of both drivers. Below it,
//! [`machine`] has the QEMU model's hardware. Above it, [`perf_core`] stands in for the kernel. An
//! NMI can land before and after each register access and each update of an atomic.

// The shipped code has more to offer than these tests use, and the module's build lints it.
#![allow(dead_code, unused_imports, unused_variables)]

extern crate self as perf;

// The wrapper's layers, each with the files that are real and those that have a stand-in.
#[path = "../../../../drivers/perf/rpmu/perf/arch.rs"]
mod arch;
#[path = "../../../../drivers/perf/rpmu/perf/compat"]
mod compat {
    pub mod skid;
    pub mod task_switch;
    pub mod versions;
}
#[path = "../../../../drivers/perf/rpmu/perf/support"]
mod support {
    pub mod irq;
    pub mod workspace;
    pub use crate::stand_ins::{cpumask, hotplug, log, percpu, timer};
}
#[path = "../../../../drivers/perf/rpmu/perf/pmu"]
mod pmu {
    pub mod callbacks;
    pub mod context;
    pub mod driver;
    pub mod event;
    pub mod fault;
    pub mod instance;
    pub mod late;
    pub mod open;
    pub mod overflow;
    pub mod request;
    pub mod sample;
    pub mod schedule;
    pub use crate::stand_ins::{event_count, stats, sysfs, task_memory, user_access, watchdog};
}
#[path = "../../../../drivers/perf/rpmu/perf/x86"]
mod x86 {
    pub mod apic;
    pub mod nmi_source;
    pub mod tsc;
    pub use crate::stand_ins::{cpuid, msr};
}
#[path = "../../../../drivers/perf/rpmu/perf/intel"]
mod intel {
    pub mod lbr_xsave;
    pub mod pebs_buffer;
    pub mod pebs_memory;
    pub use crate::stand_ins::{guest_switch, kvm, takeover};
}
mod allocator {
    pub use crate::stand_ins::msr as claim;
}
mod ffi {
    pub(crate) use crate::bindings;
}

mod amd_driver;
mod bindings;
mod intel_driver;
mod machine;
mod perf_core;
mod scenarios;
mod stand_ins;
mod trial;

// What the drivers take from `perf` and from their own crate's root.
use intel::{kvm as guests, lbr_xsave as xsave, pebs_buffer as pebs};
use perf_base::{
    abi,
    placement::{Slot, Slots, SLOTS},
};
use pmu::{
    context::{Local, Sampler, Sched},
    driver::{Pmu, Polled},
    event::Active,
    fault::Fault,
    overflow::Due,
    request::{errno, Accepted, Leader, Request},
    sample::Sample,
};
use stand_ins::{cpuid as cpu, log::may_log, msr, Lease, LocalModule, OnDemand, NAME};
use stand_ins::{
    takeover::{CoreTakeover, SharedClaim},
    user_access::{UserAccess, UserCounter},
    BranchSnapshots,
};
use support::{irq::IrqsOff, workspace::Workspace};
use x86::{apic, nmi_source::NmiSource, tsc::Clock};
