// SPDX-License-Identifier: GPL-2.0

//! PMU hardware for QEMU's emulated x86, as a TCG plugin.
//!
//! [`vcpu`] takes over the instructions that talk to a PMU. [`pipeline`] turns what the guest
//! executes into retired operations, which the [`amd`] and [`intel`] units count and sample.
//!
//! This crate shares no code and no register definitions with the driver, so that a
//! misreading of the manuals has to be made twice to go unseen.

#![deny(unsafe_code)]

mod amd;
pub mod block;
mod hostility;
mod intel;
mod machine;
pub mod memory;
mod nmi_cost;
pub mod options;
mod parts;
mod pipeline;
pub mod pmu;
mod predictor;
mod profile;
#[allow(unsafe_code)]
mod qemu;
mod totals;
mod vcpu;
