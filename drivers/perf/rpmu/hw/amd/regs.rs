// SPDX-License-Identifier: GPL-2.0

//! The addresses of AMD's core counters. The kernel drives them, and the allocator only lists them.
//!
//! The manual is the AMD64 Architecture Programmer's Manual, volume 2, chapter "Software Debug and
//! Performance Resources". The values agree with Linux's `asm/msr-index.h`.

/// The legacy `PerfEvtSel0`, the first of [`LEGACY_COUNTERS`].
pub(crate) const PERF_EVT_SEL0: u32 = 0xc001_0000;
/// The legacy `PerfCtr0`, the first of [`LEGACY_COUNTERS`].
pub(crate) const PERF_CTR0: u32 = 0xc001_0004;
pub(crate) const LEGACY_COUNTERS: u32 = 4;

/// `PerfEvtSel0` of the extended counters, whose selects and counts alternate.
pub(crate) const EXT_PERF_EVT_SEL0: u32 = 0xc001_0200;
pub(crate) const EXT_PERF_CTR0: u32 = 0xc001_0201;
pub(crate) const EXT_STRIDE: u32 = 2;
/// How many there are where CPUID does not say.
pub(crate) const EXT_COUNTERS: u32 = 6;

/// `PerfCntrGlobalStatus`, which the control and the registers that clear and set it follow.
pub(crate) const PERF_CNTR_GLOBAL_STATUS: u32 = 0xc000_0300;
pub(crate) const GLOBAL_REGISTERS: u32 = 4;
