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

mod abi_checks;
pub mod allocator;
pub mod apic;
mod bindings;
mod builtin_files;
mod c_api;
mod callbacks;
mod clock;
mod context;
pub mod cpu;
mod driver;
mod event;
mod fault;
mod global;
pub mod guests;
mod hotplug;
mod interrupt;
mod lease;
mod members;
pub mod msr;
mod nmi;
mod overflow;
pub mod pebs;
mod percpu;
mod poll;
mod registration;
mod request;
mod sample;
mod schedule;
pub mod stats;
pub mod sysfs;
pub mod takeover;
mod task_memory;
mod task_switch;
mod type_numbers;
mod unexported;
mod versions;
mod workspace;
pub mod xsave;

pub use clock::Clock;
pub use context::{with_irqs_off, IrqsOff, Local, Sampler, Sched};
pub use driver::{NmiSource, Pmu, Polled};
pub use event::{Active, Event};
pub use fault::Fault;
pub use hw::{
    abi,
    period::Limits,
    placement::{Slot, Slots},
};
pub use lease::{Lease, OnDemand};
pub use overflow::{Due, Overflow};
pub use registration::{Description, Registration, TypeNumber};
pub use request::{errno, Accepted, Leader, Request};
pub use sample::Sample;
pub use task_memory::TaskMemory;
pub use versions::is_on;
pub use workspace::Workspace;

const __LOG_PREFIX: &[u8] = b"rpmu\0";

/// Whether a message may be logged now. Anyone who can open an event can have it refused, so the
/// log is rationed.
pub fn may_log() -> bool {
    // SAFETY: No preconditions.
    unsafe { bindings::rpmu_printk_ratelimit() }
}
