// SPDX-License-Identifier: GPL-2.0

//! A safe wrapper over the perf_event core, for drivers of per-CPU counters.
//!
//! A driver implements [`Pmu`], with [`NmiSource`] or [`Polled`], and creates a [`Registration`].
//! The wrapper places events on counters, runs their start/stop state machine, and does all period
//! and count arithmetic; the driver is left with programming registers and describing samples.
//! `samples/rpmu/rpmu_clock.rs` is a whole driver, and the manual has a tutorial on it.
//!
//! # What may interrupt what
//!
//! Each hook's first argument says where it runs.
//!
//! | Token | Context | Can be interrupted by | Gives |
//! |---|---|---|---|
//! | [`Request`] | a task, on any CPU; may sleep | everything | the attributes, the group |
//! | [`Sched`] | this CPU, interrupts off, never in an NMI | an NMI | `&mut Plan`, a `Sampler` |
//! | [`Local`] | this CPU, interrupts off, perhaps in an NMI | an NMI | `&Shared` |
//! | [`Sampler`] in [`Polled::poll`] | this CPU's timer interrupt | an NMI | samples |
//! | [`Sampler`] in [`NmiSource::interrupt`] | this CPU's NMI | nothing | samples, `&mut Scratch` |
//!
//! An NMI can run [`NmiSource::interrupt`] and any [`Local`] hook, even for a polled PMU: another
//! event's sample can read or stop ours. Emitting a sample can likewise call the [`Local`] hooks
//! before it returns: the core stops a throttled group, restarts an event whose period it has
//! tuned, and reads siblings. So what those hooks change must be atomic.
//!
//! # What the types guarantee
//!
//! - Tokens and events cannot leave their CPU or outlive their hook.
//! - An NMI cannot reach [`Pmu::Plan`], and nothing else can reach [`NmiSource::Scratch`].
//! - A register is reached only through a claim, with interrupts off.
//! - A sample's buffers outlive its delivery, and no byte of it is uninitialised.
//! - The sample of a period is emitted at most once.
//! - Dropping a [`Registration`] waits for every hook to finish.
//!
//! # What they cannot
//!
//! - That a hook which an NMI can reach does not panic, allocate, sleep or lock. `Mutex`,
//!   `Instant::now` and `local_interrupt_disable` all compile there, and are all wrong there.
//! - That nothing sleeps while it has an [`IrqsOff`], or that a module drops its registrations
//!   before it is unloaded. The `kernel` crate leaves both to its callers too.
//! - That a sample shows an unprivileged user no kernel or physical address. Ask
//!   [`Request::may_see_kernel`].
//! - That the driver honours or refuses each of an event's attributes.

// A panic in an NMI is fatal, and the kernel checks for overflow.
#![warn(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

// Each layer imports only from those after it. `tools/testing/checks/layers` enforces that.
mod intel;

pub mod takeover;

pub mod allocator;

mod x86;

mod pmu;

mod support;

mod arch;
mod compat;
mod ffi;

pub use compat::versions::{is_on, IS_TESTED_KERNEL};
pub use intel::{
    branch_snapshot::BranchSnapshots,
    kvm as guests, lbr_xsave as xsave, pebs_buffer as pebs,
    takeover::{CoreTakeover, SharedClaim},
};
pub use perf_base::{
    abi,
    period::Limits,
    placement::{Slot, Slots, SLOTS},
};
pub use pmu::{
    context::{Local, Sampler, Sched},
    driver::{Pmu, Polled},
    event::{Active, Event},
    fault::Fault,
    overflow::{Due, Overflow},
    registration::{Description, Registration, TypeNumber},
    request::{errno, Accepted, Leader, Request},
    sample::Sample,
    stats, sysfs,
    task_memory::TaskMemory,
    user_access::{UserAccess, UserCounter},
    watchdog::WatchdogPause,
};
pub use support::{
    irq::{with_irqs_off, IrqsOff},
    lease::{Lease, OnDemand},
    log::may_log,
    workspace::Workspace,
};
pub use x86::{apic, cpuid as cpu, nmi_source::NmiSource, tsc::Clock};

/// Access to registers, which takes a claim or a reservation.
pub mod msr {
    pub use crate::allocator::{
        claim::{Claim, Registers},
        reservation::Register,
    };
}

const __LOG_PREFIX: &[u8] = b"rpmu\0";
