// SPDX-License-Identifier: GPL-2.0

//! AMD Instruction-Based Sampling.
//!
//! There are two independent units, [`Op`] and [`Fetch`]. Each counts to a period, tags one
//! operation, records what became of it, sets its valid bit and raises an NMI. It then waits
//! until the valid bit is cleared. Zen 6 adds a third, the [`MemoryProfiler`].

mod caps;
mod config;
mod control;
mod data_source;
mod fetch;
mod filter;
mod gather;
mod memory_profiler;
mod objection;
mod op;
pub(crate) mod regs;
mod unit;

pub use caps::{Cap, Caps, Errata, Ibs, Unusable};
pub use config::Config;
pub use control::{faulty_register, is_stuck, lvt_offset, Pending};
pub use gather::{Batch, Record};
pub use objection::Objection;
pub use regs::{Control, Fetch, MemoryProfiler, Op};
pub use unit::{File, Raw, Report, Unit};
