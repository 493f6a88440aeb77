// SPDX-License-Identifier: GPL-2.0

//! The hottest pages, in a table of bounded size, and their promotion.

pub mod limits;
pub mod pages;
pub mod processes;
pub mod profile;
pub mod promotion;
