// SPDX-License-Identifier: GPL-2.0

//! Intel's core PMU: architectural counters, the architectural LBR, and PEBS.

mod auto_reload;
mod caps;
mod config;
pub mod counters;
mod extra_regs;
pub mod lbr;
pub(crate) mod models;
pub mod pebs;
mod probe;
pub mod regs;
mod sysfs;
pub mod topdown;

pub use auto_reload::AutoReload;
pub use caps::{Enumeration, Intel, LbrCaps};
pub use config::Config;
pub use extra_regs::{Choice, Detour};
pub use probe::Unusable;
pub use regs::Capabilities;

#[doc(hidden)]
pub use pebs::record;
