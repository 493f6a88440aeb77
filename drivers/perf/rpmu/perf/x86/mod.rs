// SPDX-License-Identifier: GPL-2.0

//! NMIs, the local APIC, CPUID, the time stamp counter and the instructions that reach registers.

pub mod apic;
pub mod cpuid;
pub(crate) mod msr;
pub(crate) mod nmi;
mod nmi_pmu;
pub(crate) mod nmi_source;
pub(crate) mod tsc;
