// SPDX-License-Identifier: GPL-2.0

//! From an address in a process to its binary, its function, its instructions and its source.

pub mod binary;
pub mod code;
mod elf;
mod kernel;
pub mod lines;
pub mod search;
pub mod spaces;
pub mod symbols;
