// SPDX-License-Identifier: GPL-2.0

//! The architectural last branch record, and the event counts that it logs.

mod classify;
mod counts;
mod filter;
mod report;
mod stack;

pub use super::regs::Lbr;
pub use counts::{CountOrder, COUNT_WIDTH};
pub use filter::Filter;
pub(super) use report::Stored;
pub use report::{report, Entries, SAVED_WORDS};
pub(super) use stack::responds;
pub use stack::{entries, forget, hold, restore, save, saved, wipe, Recording};

#[doc(hidden)]
pub use counts::CountOrder as Order;
