// SPDX-License-Identifier: GPL-2.0

//! Turns names, sizes and times into text, and back.

pub mod progress;
pub mod text;
pub mod units;
