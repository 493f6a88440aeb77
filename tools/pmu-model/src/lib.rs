// SPDX-License-Identifier: GPL-2.0

//! PMU hardware for QEMU's emulated x86, as a TCG plugin.
//!
//! `cpu::vcpu` takes over the instructions that talk to a PMU. `cpu::pipeline` turns what the guest
//! executes into retired operations, which the [`amd`] and [`intel`] units count and sample.
//!
//! This crate shares no code and no register definitions with the driver, so that a
//! misreading of the manuals has to be made twice to go unseen.

#![deny(unsafe_code)]

mod amd;
pub mod cpu;
mod hostility;
mod intel;
mod measure;
pub mod options;
mod parts;
pub mod pmu;
#[allow(unsafe_code)]
mod qemu;
