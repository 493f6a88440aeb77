// SPDX-License-Identifier: GPL-2.0

//! Keeps the heat of each page, and moves the hottest to another node.

pub mod limits;
pub mod pages;
pub mod processes;
pub mod profile;
pub mod promotion;
