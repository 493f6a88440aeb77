// SPDX-License-Identifier: GPL-2.0

//! What differs between the versions of Linux that we support. Nothing else tests the version.

pub(crate) mod skid;
pub(crate) mod symbols;
pub(crate) mod task_switch;
pub(crate) mod unexported;
pub(crate) mod versions;
