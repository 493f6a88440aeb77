// SPDX-License-Identifier: GPL-2.0

//! What Intel's driver needs that cannot be written in safe code.

pub(crate) mod branch_snapshot;
mod guest_switch;
pub mod kvm;
pub mod lbr_xsave;
pub mod pebs_buffer;
mod pebs_memory;
pub(crate) mod takeover;
mod trace;
