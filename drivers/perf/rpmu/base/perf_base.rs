// SPDX-License-Identifier: GPL-2.0

//! The logic that any PMU driver needs, whatever its hardware.
//!
//! Nothing here depends on the kernel, so the host tests run the code that ships.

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

pub mod abi;
pub mod bits;
pub mod period;
pub mod placement;
pub mod state;
