// SPDX-License-Identifier: GPL-2.0

//! What the processor and the kernel say, and the system calls that we make.

pub mod cpu;
pub mod events;
pub mod files;
pub mod memory;
pub mod numa;
pub mod pmu;
pub mod procfs;
pub mod release;
pub mod stop;
