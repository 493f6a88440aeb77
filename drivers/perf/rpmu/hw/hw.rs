// SPDX-License-Identifier: GPL-2.0

//! The PMU hardware of x86 processors, as plain logic.
//!
//! Nothing here depends on the kernel, so the host tests run the code that ships. Registers are
//! reached through [`msr::Access`], which the `perf` crate implements for a claim.

#![cfg_attr(feature = "host", no_std)]
#![forbid(unsafe_code)]
// A panic in an NMI is fatal, and the kernel checks for overflow.
#![warn(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

// Each layer imports only from those after it. `tools/testing/checks/layers` enforces that.
pub mod catalog;

pub mod ownership;

mod aliases;

pub mod amd;
pub mod intel;

pub mod cpuid;
pub mod msr;

// The paths of the first release.
#[doc(hidden)]
pub use {
    amd::ibs,
    cpuid as cpu,
    perf_base::{abi, period, placement, state as run},
};
