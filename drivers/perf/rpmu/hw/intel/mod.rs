// SPDX-License-Identifier: GPL-2.0

//! Intel's core PMU: architectural counters and the architectural LBR.

mod caps;
mod config;
pub mod counters;
mod events;
mod extra;
mod far;
pub mod lbr;
mod models;

pub use caps::{Capabilities, Enumeration, Intel, LbrCaps, Unusable};
pub use config::Config;
pub use events::{Generic, GENERIC};
pub use extra::Choice;
pub(crate) use models::extra_registers;
