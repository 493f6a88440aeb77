// SPDX-License-Identifier: GPL-2.0

//! Processor event-based sampling, in which a counter stores a record instead of interrupting.
//!
//! Where the records go is a matter of memory safety, and so is left to `perf::pebs`.

mod buffer;
mod precise;
pub mod record;
mod snapshots;

pub use super::caps::{Format, PebsCaps as Caps};
pub use buffer::{allow_in_records, configure, stored_reload, BufferConfig, SavedConfig};
pub use precise::{Precise, Report};
pub use snapshots::Snapshots;

#[doc(hidden)]
pub use buffer::{BufferConfig as Demand, SavedConfig as Found};
