// SPDX-License-Identifier: GPL-2.0

//! The two features of perf's header that we need. `linux-perf-data` trusts the lengths in them, and
//! a damaged one would abort us.

use bytes::Buf;

pub const BUILD_ID: u64 = 2;
pub const EVENT_DESC: u64 = 12;

/// `PERF_RECORD_MISC_BUILD_ID_SIZE`.
const HAS_SIZE: u16 = 1 << 15;
pub const LONGEST_BUILD_ID: usize = 20;

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// The name of each event, in order.
pub fn event_names(mut bytes: &[u8]) -> Option<Vec<String>> {
    let (events, attr_size) = (bytes.try_get_u32_le().ok()?, bytes.try_get_u32_le().ok()?);
    let name = |_| {
        bytes = bytes.get(attr_size as usize..)?;
        let (ids, length) = (bytes.try_get_u32_le().ok()?, bytes.try_get_u32_le().ok()?);
        let (name, rest) = bytes.split_at_checked(length as usize)?;
        bytes = rest.get(8 * ids as usize..)?;
        Some(String::from_utf8_lossy(until_nul(name)).into())
    };
    (0..events).map(name).collect()
}

/// The path and the build id in the body of a `PERF_RECORD_HEADER_BUILD_ID`.
pub fn build_id(misc: u16, body: &[u8]) -> Option<(&[u8], &[u8])> {
    let (id, path) = body.get(4..)?.split_at_checked(24)?;
    let size = if misc & HAS_SIZE != 0 {
        id[LONGEST_BUILD_ID].into()
    } else {
        LONGEST_BUILD_ID
    };
    Some((until_nul(path), id.get(..size)?))
}
