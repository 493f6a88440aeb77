// SPDX-License-Identifier: GPL-2.0

//! Branch stacks and the mappings that explain them, from a file of perf's or from the kernel.

pub mod event;
mod features;
pub mod file;
pub mod live;
pub mod stack;
pub mod stream;
#[cfg(test)]
pub mod writer;
