// SPDX-License-Identifier: GPL-2.0

//! The boundary with QEMU, and the crate's only unsafe code.

mod guest;
mod hooks;
mod sys;

pub use guest::{Guest, Register};
