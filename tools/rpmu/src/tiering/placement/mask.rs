// SPDX-License-Identifier: GPL-2.0

//! A set of the pages of one chunk.

use std::{
    array, iter,
    ops::{BitAnd, BitOr, Range, Sub},
};

pub const PAGES: usize = 512;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Mask([u64; PAGES / 64]);

impl Mask {
    pub fn insert(&mut self, pages: Range<usize>) {
        pages.for_each(|page| self.0[page / 64] |= 1 << (page % 64));
    }

    pub fn has(&self, page: usize) -> bool {
        self.0
            .get(page / 64)
            .is_some_and(|word| word & (1 << (page % 64)) != 0)
    }

    pub fn len(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().enumerate().flat_map(|(index, word)| {
            let rests = iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
            let rests = rests.take_while(|&rest| rest != 0);
            rests.map(move |rest| 64 * index + rest.trailing_zeros() as usize)
        })
    }

    fn combine(self, other: Self, words: impl Fn(u64, u64) -> u64) -> Self {
        Self(array::from_fn(|index| words(self.0[index], other.0[index])))
    }
}

impl BitAnd for Mask {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & theirs)
    }
}

impl BitOr for Mask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours | theirs)
    }
}

impl Sub for Mask {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, |ours, theirs| ours & !theirs)
    }
}
