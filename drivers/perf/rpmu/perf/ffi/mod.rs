// SPDX-License-Identifier: GPL-2.0

//! The C side: bindings to the kernel, and to the helpers that wrap its macros.

mod abi_checks;
pub(crate) mod bindings;
