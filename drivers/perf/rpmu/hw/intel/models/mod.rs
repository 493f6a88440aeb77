// SPDX-License-Identifier: GPL-2.0

//! What CPUID does not say about each processor, as tables.
//!
//! An event's *code* is its unit mask above its event select, as in the low 16 bits of `config`.

pub(super) mod caches;
pub(super) mod data_sources;
pub(super) mod events;
pub(super) mod microarch;
pub(crate) mod processors;
