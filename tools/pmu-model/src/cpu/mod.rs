// SPDX-License-Identifier: GPL-2.0

//! The processor around the PMU: what it executes, its caches, and its interrupts.

pub mod block;
pub(crate) mod breakpoints;
pub(crate) mod entry;
pub(crate) mod machine;
pub mod memory;
pub(crate) mod paging;
pub(crate) mod pipeline;
mod predictor;
pub(crate) mod vcpu;
