// SPDX-License-Identifier: GPL-2.0

//! A growing array on the heap.

use super::{allocate, free, AllocError, Flags};
use core::{
    marker::PhantomData,
    mem,
    ops::{Deref, DerefMut, Range},
    ptr::{self, NonNull},
    slice,
};

/// What [`KVec`](super::KVec) and [`KVVec`](super::KVVec) are.
///
/// # Invariants
///
/// `start` has room for `capacity` values, of which the first `len` are valid and ours. It came
/// from `allocate`, unless `capacity` is zero.
pub struct Vec<T, const MAY_VMALLOC: bool> {
    start: NonNull<T>,
    len: usize,
    capacity: usize,
    owns: PhantomData<T>,
}

// SAFETY: The vector owns its values, and memory may be freed by any task.
unsafe impl<T: Send, const V: bool> Send for Vec<T, V> {}
// SAFETY: A shared vector gives only shared access to its values.
unsafe impl<T: Sync, const V: bool> Sync for Vec<T, V> {}

impl<T, const MAY_VMALLOC: bool> Vec<T, MAY_VMALLOC> {
    /// Allocates nothing yet.
    pub const fn new() -> Self {
        Self {
            start: NonNull::dangling(),
            len: 0,
            capacity: 0,
            owns: PhantomData,
        }
    }

    /// An empty vector with room for `capacity` values.
    pub fn with_capacity(capacity: usize, flags: Flags) -> Result<Self, AllocError> {
        let mut this = Self::new();
        this.reserve(capacity, flags)?;
        Ok(this)
    }

    /// `count` clones of `value`.
    pub fn from_elem(value: T, count: usize, flags: Flags) -> Result<Self, AllocError>
    where
        T: Clone,
    {
        let mut this = Self::with_capacity(count, flags)?;
        (0..count).try_for_each(|_| this.push(value.clone(), flags))?;
        Ok(this)
    }

    /// Makes room for `extra` more values.
    pub fn reserve(&mut self, extra: usize, flags: Flags) -> Result<(), AllocError> {
        let needed = self.len.checked_add(extra).ok_or(AllocError)?;
        if needed <= self.capacity {
            return Ok(());
        }
        let capacity = needed.max(self.capacity.saturating_mul(2));
        let start = allocate::<T>(capacity, MAY_VMALLOC, flags)?;
        // SAFETY: The new memory has room for our values. The old vector then forgets them.
        unsafe { start.copy_from_nonoverlapping(self.start, self.len) };
        *self = Self {
            start,
            len: mem::take(&mut self.len),
            capacity,
            owns: PhantomData,
        };
        Ok(())
    }

    /// Appends `value`.
    pub fn push(&mut self, value: T, flags: Flags) -> Result<(), AllocError> {
        self.reserve(1, flags)?;
        self.push_within_capacity(value).or(Err(AllocError))
    }

    /// Appends `value` if there is room for it, and otherwise returns it.
    pub fn push_within_capacity(&mut self, value: T) -> Result<(), T> {
        if self.len == self.capacity {
            return Err(value);
        }
        // SAFETY: There is room after the last value.
        unsafe { self.start.add(self.len).write(value) };
        self.len += 1;
        Ok(())
    }

    /// Puts `value` at `index` if there is room for it and no gap before it, and otherwise returns it.
    pub fn insert_within_capacity(&mut self, index: usize, value: T) -> Result<(), T> {
        if index > self.len {
            return Err(value);
        }
        self.push_within_capacity(value)?;
        self[index..].rotate_right(1);
        Ok(())
    }

    /// Drops all but the first `len` values.
    pub fn truncate(&mut self, len: usize) {
        if let Some(rest) = self.get_mut(len..).map(ptr::from_mut) {
            self.len = len;
            // SAFETY: Those values are valid, and the vector has forgotten them.
            unsafe { rest.drop_in_place() };
        }
    }

    /// Drops the values that `keep` does not want. The others stay in order.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut T) -> bool) {
        let mut kept = 0;
        for index in 0..self.len {
            if keep(&mut self[index]) {
                self.swap(kept, index);
                kept += 1;
            }
        }
        self.truncate(kept);
    }
}

impl<T, const V: bool> Default for Vec<T, V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const V: bool> Deref for Vec<T, V> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: By the type's invariant the first `len` values are valid and ours.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T, const V: bool> DerefMut for Vec<T, V> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: By the type's invariant the first `len` values are valid and ours.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl<T, const V: bool> Drop for Vec<T, V> {
    fn drop(&mut self) {
        self.truncate(0);
        if self.capacity != 0 {
            // SAFETY: By the type's invariant the memory came from `allocate`.
            unsafe { free(self.start) };
        }
    }
}

impl<'a, T, const V: bool> IntoIterator for &'a Vec<T, V> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<T, const V: bool> IntoIterator for Vec<T, V> {
    type Item = T;
    type IntoIter = IntoIter<T, V>;

    fn into_iter(mut self) -> Self::IntoIter {
        IntoIter {
            left: 0..mem::take(&mut self.len),
            memory: self,
        }
    }
}

/// Moves the values out of a vector.
///
/// # Invariants
///
/// The values at the indices in `left` are valid and ours, though `memory` has forgotten them.
pub struct IntoIter<T, const MAY_VMALLOC: bool> {
    left: Range<usize>,
    memory: Vec<T, MAY_VMALLOC>,
}

impl<T, const V: bool> Iterator for IntoIter<T, V> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        let index = self.left.next()?;
        // SAFETY: By the type's invariant the value is valid. Its index has left the range.
        Some(unsafe { self.memory.start.add(index).read() })
    }
}

impl<T, const V: bool> Drop for IntoIter<T, V> {
    fn drop(&mut self) {
        self.for_each(drop);
    }
}
