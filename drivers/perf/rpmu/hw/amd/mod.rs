// SPDX-License-Identifier: GPL-2.0

//! AMD's performance monitoring hardware.

pub mod ibs;
pub(crate) mod regs;
