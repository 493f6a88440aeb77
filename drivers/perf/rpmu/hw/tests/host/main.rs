// SPDX-License-Identifier: GPL-2.0

//! Host tests of the code that the module ships.

mod fakes;
mod ibs;
mod intel;
mod lbr;
mod ownership;
mod pebs;
mod probe;
mod published;
#[path = "../../../base/tests/host/seeded.rs"]
mod seeded;

use seeded::check;
