// SPDX-License-Identifier: GPL-2.0

//! Sharing between tasks.

mod arc;
mod mutex;
pub mod rcu;

pub use arc::Arc;
pub use mutex::{Mutex, MutexGuard};
