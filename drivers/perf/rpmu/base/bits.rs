// SPDX-License-Identifier: GPL-2.0

//! Bits and fields of 64-bit registers.

/// The mask of bit `n`.
#[inline]
pub const fn bit(n: u32) -> u64 {
    1u64.wrapping_shl(n)
}

/// `bits` if `condition` holds, else none.
#[inline]
pub const fn when(condition: bool, bits: u64) -> u64 {
    if condition {
        bits
    } else {
        0
    }
}

/// A run of adjacent bits.
#[derive(Clone, Copy)]
pub struct Field {
    /// The bits, in place.
    pub mask: u64,
}

impl Field {
    /// Bits `high` down to `low`, as the manuals write them.
    #[inline]
    pub const fn new(high: u32, low: u32) -> Self {
        Self {
            mask: u64::MAX.wrapping_shr(!high) & u64::MAX.wrapping_shl(low),
        }
    }

    /// The field's value in `register`.
    #[inline]
    pub const fn get(self, register: u64) -> u64 {
        (register & self.mask).wrapping_shr(self.mask.trailing_zeros())
    }

    /// `value` in the field's place, cut to its width.
    #[inline]
    pub const fn put(self, value: u64) -> u64 {
        value.wrapping_shl(self.mask.trailing_zeros()) & self.mask
    }
}
