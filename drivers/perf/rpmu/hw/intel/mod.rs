// SPDX-License-Identifier: GPL-2.0

//! Intel's core PMU: architectural counters, the architectural LBR, and PEBS.

mod auto_reload;
mod caches;
mod caps;
mod config;
mod cores;
pub mod counters;
mod events;
mod extra;
mod far;
pub mod lbr;
mod models;
mod order;
pub mod pebs;
pub mod record;
mod sources;

pub use auto_reload::AutoReload;
pub use caps::{Capabilities, Enumeration, Intel, LbrCaps, Unusable};
pub use config::Config;
pub use extra::Choice;
pub(crate) use models::extra_registers;
