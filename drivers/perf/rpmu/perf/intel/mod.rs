// SPDX-License-Identifier: GPL-2.0

//! What Intel's driver needs that cannot be written in safe code.

pub mod kvm;
pub mod lbr_xsave;
pub mod pebs_buffer;
