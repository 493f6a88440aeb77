// SPDX-License-Identifier: GPL-2.0

//! The safe wrapper over the perf core. It knows no architecture and no vendor.
//!
//! C header: `include/linux/perf_event.h`

mod callbacks;
pub(crate) mod context;
pub(crate) mod driver;
pub(crate) mod event;
mod event_count;
pub(crate) mod fault;
pub(crate) mod instance;
pub(crate) mod late;
mod open;
pub(crate) mod overflow;
pub(crate) mod poll;
pub(crate) mod registration;
pub(crate) mod request;
pub(crate) mod sample;
pub(crate) mod schedule;
mod spare_memory;
pub mod stats;
pub mod sysfs;
pub(crate) mod task_memory;
pub(crate) mod type_numbers;
pub(crate) mod user_access;
pub(crate) mod watchdog;
