// SPDX-License-Identifier: GPL-2.0

//! What the processor and the kernel say, and the system calls that we make.

pub mod cgroup;
pub mod cpu;
pub mod events;
pub mod family;
pub mod files;
pub mod folios;
pub mod memory;
pub mod nodes;
pub mod numa;
pub mod pmu;
pub mod procfs;
pub mod release;
pub mod room;
pub mod space;
pub mod stop;
pub mod time;
