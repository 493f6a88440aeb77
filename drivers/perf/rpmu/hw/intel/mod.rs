// SPDX-License-Identifier: GPL-2.0

//! Intel's core PMU: architectural counters and the architectural LBR.

mod caps;
mod config;
pub mod counters;
mod events;
mod far;
pub mod lbr;
mod models;

pub use caps::{Capabilities, Enumeration, Intel, LbrCaps, Unusable};
pub use config::Config;
pub use events::{Generic, GENERIC};
