// SPDX-License-Identifier: GPL-2.0

//! PMU hardware and its bookkeeping, as plain logic.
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

pub mod catalog;
pub mod cpu;
pub mod ibs;
pub mod intel;
pub mod msr;
pub mod ownership;

pub use perf_base::{abi, period, placement};

#[doc(hidden)]
pub use perf_base::state as run;
