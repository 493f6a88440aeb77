// SPDX-License-Identifier: GPL-2.0

//! Host tests of the code that the module ships.

mod period;
mod placement;
mod seeded;
