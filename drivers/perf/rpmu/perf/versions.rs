// SPDX-License-Identifier: GPL-2.0

//! What differs between the versions of Linux that we support.

use crate::bindings;
use core::borrow::Borrow;
use kernel::prelude::*;

/// From 7.3 the core hides the kernel's address and registers from an event that excludes the
/// kernel, when its interrupt skids into it.
pub(crate) const CORE_HIDES_SKID: bool = bindings::LINUX_VERSION_CODE >= 0x07_03_00;

/// The `kernel` crate of 7.2 has names for only some errors.
pub(crate) fn error(number: u32) -> Error {
    Error::from_errno((number as c_int).wrapping_neg())
}

/// Reads a module parameter as a switch. 7.2 has no boolean ones, and gives a reference.
pub fn is_on(parameter: impl Borrow<u8>) -> bool {
    *parameter.borrow() != 0
}
