// SPDX-License-Identifier: GPL-2.0

//! The allocator for C. `include/rpmu/msr.h` documents these functions.

use super::table;
use crate::ffi::bindings::rpmu_msr_range;
use core::slice;
use hw::ownership::{Owner, Span};
use kernel::{error::from_result, prelude::*};

/// # Safety
///
/// `text` is null or a C string that lives for `'a`.
unsafe fn text<'a>(text: *const c_char) -> Result<&'a CStr> {
    if text.is_null() {
        return Err(EINVAL);
    }
    // SAFETY: `text` is not null, so by this function's contract it is a C string that lives for
    // `'a`.
    Ok(unsafe { CStr::from_char_ptr(text) })
}

/// # Safety
///
/// `ranges` is null or points to `count` ranges.
unsafe fn listed(ranges: *const rpmu_msr_range, count: c_uint) -> Result<KVec<Span>> {
    if ranges.is_null() {
        return Err(EINVAL);
    }
    let mut spans = KVec::new();
    // SAFETY: `ranges` is not null, so by this function's contract it points to `count` ranges.
    for range in unsafe { slice::from_raw_parts(ranges, count as usize) } {
        spans.push(table::span(range.first, range.count)?, GFP_KERNEL)?;
    }
    Ok(spans)
}

/// # Safety
///
/// `group` is null or a C string.
unsafe fn named(group: *const c_char) -> Result<KVec<Span>> {
    // SAFETY: `group` is null or a C string, and is not kept.
    table::spans_of([unsafe { text(group) }?.to_bytes()])
}

/// # Safety
///
/// `owner` is null or a C string.
unsafe fn apply(
    operation: fn(Owner, &[Span], table::Legacy) -> Result,
    owner: *const c_char,
    spans: Result<KVec<Span>>,
) -> c_int {
    from_result(|| {
        // SAFETY: `owner` is null or a C string, and the name is copied.
        let name = table::name(unsafe { text(owner) }?.to_bytes())?;
        operation(Owner { name, key: 0 }, &spans?, table::Legacy::Included).map(|()| 0)
    })
}

/// # Safety
///
/// The caller may sleep, `owner` is null or a C string, and `ranges` is null or points to `count`
/// ranges.
#[no_mangle]
unsafe extern "C" fn rpmu_msr_claim(
    owner: *const c_char,
    ranges: *const rpmu_msr_range,
    count: c_uint,
) -> c_int {
    // SAFETY: `owner` is null or a C string, and `ranges` is null or points to `count` ranges.
    unsafe { apply(table::claim, owner, listed(ranges, count)) }
}

/// # Safety
///
/// As for [`rpmu_msr_claim`].
#[no_mangle]
unsafe extern "C" fn rpmu_msr_release(
    owner: *const c_char,
    ranges: *const rpmu_msr_range,
    count: c_uint,
) -> c_int {
    // SAFETY: `owner` is null or a C string, and `ranges` is null or points to `count` ranges.
    unsafe { apply(table::release, owner, listed(ranges, count)) }
}

/// # Safety
///
/// The caller may sleep, and `owner` and `group` are each null or a C string.
#[no_mangle]
unsafe extern "C" fn rpmu_msr_claim_group(owner: *const c_char, group: *const c_char) -> c_int {
    // SAFETY: `owner` and `group` are each null or a C string.
    unsafe { apply(table::claim, owner, named(group)) }
}

/// # Safety
///
/// As for [`rpmu_msr_claim_group`].
#[no_mangle]
unsafe extern "C" fn rpmu_msr_release_group(owner: *const c_char, group: *const c_char) -> c_int {
    // SAFETY: `owner` and `group` are each null or a C string.
    unsafe { apply(table::release, owner, named(group)) }
}

/// # Safety
///
/// The caller may sleep, `group` is null or a C string, and `ranges` is null or points to `count`
/// ranges.
#[no_mangle]
unsafe extern "C" fn rpmu_msr_add_group(
    group: *const c_char,
    ranges: *const rpmu_msr_range,
    count: c_uint,
) -> c_int {
    from_result(|| {
        // SAFETY: `group` is null or a C string, and `ranges` is null or points to `count` ranges.
        unsafe { table::add_group(text(group)?, &listed(ranges, count)?) }.map(|()| 0)
    })
}
