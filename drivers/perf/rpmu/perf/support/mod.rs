// SPDX-License-Identifier: GPL-2.0

//! What the `kernel` crate lacks. Nothing here knows about perf.

pub(crate) mod cpumask;
pub(crate) mod global;
pub(crate) mod hotplug;
pub(crate) mod irq;
pub(crate) mod lease;
pub(crate) mod log;
pub(crate) mod percpu;
pub(crate) mod sleep;
pub(crate) mod timer;
pub(crate) mod workspace;
