// SPDX-License-Identifier: GPL-2.0

//! What the model measures about the guest, for the tests and `make bench`.

pub mod misses;
pub mod nmi_cost;
pub mod profile;
pub mod totals;
