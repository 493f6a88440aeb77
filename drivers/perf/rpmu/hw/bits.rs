// SPDX-License-Identifier: GPL-2.0

//! Bits and fields of 64-bit registers.

#[inline]
pub(crate) const fn bit(n: u32) -> u64 {
    1u64.wrapping_shl(n)
}

/// `bits` if `condition` holds, else none.
#[inline]
pub(crate) const fn when(condition: bool, bits: u64) -> u64 {
    if condition {
        bits
    } else {
        0
    }
}

/// A run of adjacent bits.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub(crate) mask: u64,
}

impl Field {
    /// Bits `high` down to `low`, as the manuals write them.
    #[inline]
    pub(crate) const fn new(high: u32, low: u32) -> Self {
        Self {
            mask: u64::MAX.wrapping_shr(!high) & u64::MAX.wrapping_shl(low),
        }
    }

    #[inline]
    pub(crate) const fn get(self, register: u64) -> u64 {
        (register & self.mask).wrapping_shr(self.mask.trailing_zeros())
    }

    #[inline]
    pub(crate) const fn put(self, value: u64) -> u64 {
        value.wrapping_shl(self.mask.trailing_zeros()) & self.mask
    }
}
