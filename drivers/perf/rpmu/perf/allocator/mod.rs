// SPDX-License-Identifier: GPL-2.0

//! The allocator that gives every PMU register one owner. Claiming and releasing may sleep.
//!
//! rpmu's own drivers hold a [`Claim`](crate::msr::Claim). Other modules in Rust hold a
//! [`Reservation`].
//!
//! C header: `include/rpmu/msr.h`

mod c_api;
pub(crate) mod claim;
mod legacy;
pub(crate) mod reservation;
mod table;

pub use hw::ownership::Span;
pub use reservation::Reservation;
pub use table::{add_group, span, Allocator};
