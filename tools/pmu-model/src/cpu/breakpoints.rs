// SPDX-License-Identifier: GPL-2.0

//! Takes back the exception of a breakpoint that the guest has removed.
//!
//! Linux patches live code by way of `int3`. QEMU drops the translations of a page just before it
//! stores to it, so another vCPU can translate the old byte in between and keep that for good. The
//! guest then dies with "Oops: int3".
//!
//! Such a block cannot be recognised as it is translated: QEMU shows a plugin the bytes that are in
//! memory by then, and not those that it decoded. So the check is at the entry of the handler.

use super::entry::find_iretq;
use crate::qemu::{Guest, Register::Rsp};
use std::cell::Cell;

const INT3: u8 = 0xcc;

thread_local! {
    /// The address of this vCPU's last breakpoint, if that one had been removed.
    static LAST_REMOVED: Cell<Option<u64>> = const { Cell::new(None) };
}

/// The handler of breakpoints is about to run. Returns an address at which to resume instead.
pub fn check(guest: &mut Guest, translate_afresh: fn()) -> Option<u64> {
    let removed = rewind(guest);
    // Most have gone only since they ran. One that runs again has a stale translation.
    if LAST_REMOVED.replace(removed) == Some(removed?) {
        // Storing the byte again would drop just its block, but could undo the guest's next patch.
        translate_afresh();
    }
    Some(find_iretq(guest))
}

/// If the kernel's breakpoint has gone, points the exception's frame at what took its place, and
/// returns that address.
fn rewind(guest: &mut Guest) -> Option<u64> {
    let frame = guest.get(Rsp);
    let [next, _] = guest.peek(frame).filter(|[_, cs]| cs & 3 == 0)?;
    let address = next - 1;
    let [word] = guest.peek(address & !7)?;
    let is_removed = word.to_le_bytes()[address as usize % 8] != INT3;
    (is_removed && guest.poke(frame, &[address])).then_some(address)
}
