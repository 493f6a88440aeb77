// SPDX-License-Identifier: GPL-2.0

//! Resources that exist only while events need them.

use core::ops::Deref;
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
};

/// A value that is made for the first [`Lease`] and dropped after the last. Clones share it.
pub struct OnDemand<T>(Arc<Mutex<Holders<T>>>);

/// The value exists exactly while the count is not zero.
struct Holders<T> {
    count: usize,
    value: Option<Arc<T>>,
}

impl<T> Clone for OnDemand<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> OnDemand<T> {
    /// Makes nothing yet.
    pub fn new() -> Result<Self> {
        let holders = Holders {
            count: 0,
            value: None,
        };
        Ok(Self(Arc::pin_init(new_mutex!(holders), GFP_KERNEL)?))
    }

    /// Takes a share, typically for an event. May sleep.
    pub fn lease(&self, make: impl FnOnce() -> Result<T>) -> Result<Lease<T>> {
        let mut holders = self.0.lock();
        let count = holders.count.checked_add(1).ok_or(EOVERFLOW)?;
        let value = match holders.value.take() {
            Some(value) => value,
            None => Arc::new(make()?, GFP_KERNEL)?,
        };
        *holders = Holders {
            count,
            value: Some(value.clone()),
        };
        Ok(Lease {
            value,
            _share: Share(self.clone()),
        })
    }
}

/// Access to the value of an [`OnDemand`]. Dropping it may sleep.
pub struct Lease<T> {
    // In this order, so that the value is dropped under the lock, before the next is made.
    value: Arc<T>,
    _share: Share<T>,
}

struct Share<T>(OnDemand<T>);

impl<T> Deref for Lease<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Share<T> {
    fn drop(&mut self) {
        let mut holders = self.0 .0.lock();
        holders.count = holders.count.saturating_sub(1);
        if holders.count == 0 {
            holders.value = None;
        }
    }
}
