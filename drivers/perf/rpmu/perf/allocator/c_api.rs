// SPDX-License-Identifier: GPL-2.0

//! The allocator for C. `include/rpmu/msr.h` documents these functions.
//!
//! Each is unsafe to call except from a task that may sleep, with pointers that are null or valid
//! for reading: strings to their end, and ranges for as many as are said to be there.

#![allow(clippy::missing_safety_doc)]

use super::table;
use crate::ffi::bindings::rpmu_msr_range;
use core::slice;
use hw::ownership::{Owner, Span};
use kernel::{error::from_result, prelude::*};

unsafe fn text<'a>(text: *const c_char) -> Result<&'a CStr> {
    if text.is_null() {
        return Err(EINVAL);
    }
    // SAFETY: The module's rule.
    Ok(unsafe { CStr::from_char_ptr(text) })
}

unsafe fn listed(ranges: *const rpmu_msr_range, count: c_uint) -> Result<KVec<Span>> {
    if ranges.is_null() {
        return Err(EINVAL);
    }
    let mut spans = KVec::new();
    // SAFETY: The module's rule.
    for range in unsafe { slice::from_raw_parts(ranges, count as usize) } {
        spans.push(table::span(range.first, range.count)?, GFP_KERNEL)?;
    }
    Ok(spans)
}

unsafe fn named(group: *const c_char) -> Result<KVec<Span>> {
    // SAFETY: The module's rule.
    table::spans_of([unsafe { text(group) }?.to_bytes()])
}

unsafe fn apply(
    operation: fn(Owner, &[Span]) -> Result,
    owner: *const c_char,
    spans: Result<KVec<Span>>,
) -> c_int {
    from_result(|| {
        // SAFETY: The module's rule.
        let name = table::name(unsafe { text(owner) }?.to_bytes())?;
        operation(Owner { name, key: 0 }, &spans?).map(|()| 0)
    })
}

#[no_mangle]
unsafe extern "C" fn rpmu_msr_claim(
    owner: *const c_char,
    ranges: *const rpmu_msr_range,
    count: c_uint,
) -> c_int {
    // SAFETY: The module's rule.
    unsafe { apply(table::claim, owner, listed(ranges, count)) }
}

#[no_mangle]
unsafe extern "C" fn rpmu_msr_release(
    owner: *const c_char,
    ranges: *const rpmu_msr_range,
    count: c_uint,
) -> c_int {
    // SAFETY: The module's rule.
    unsafe { apply(table::release, owner, listed(ranges, count)) }
}

#[no_mangle]
unsafe extern "C" fn rpmu_msr_claim_group(owner: *const c_char, group: *const c_char) -> c_int {
    // SAFETY: The module's rule.
    unsafe { apply(table::claim, owner, named(group)) }
}

#[no_mangle]
unsafe extern "C" fn rpmu_msr_release_group(owner: *const c_char, group: *const c_char) -> c_int {
    // SAFETY: The module's rule.
    unsafe { apply(table::release, owner, named(group)) }
}

#[no_mangle]
unsafe extern "C" fn rpmu_msr_add_group(
    group: *const c_char,
    ranges: *const rpmu_msr_range,
    count: c_uint,
) -> c_int {
    from_result(|| {
        // SAFETY: The module's rule.
        unsafe { table::add_group(text(group)?, &listed(ranges, count)?) }.map(|()| 0)
    })
}
