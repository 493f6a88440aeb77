// SPDX-License-Identifier: GPL-2.0

//! Takes the kernel's own, older reservations on general counters along with ours.
//!
//! C header: `arch/x86/include/asm/nmi.h`

use crate::ffi::bindings;
use hw::{
    catalog::{self, Legacy},
    ownership::Span,
};

/// The kernel's older reservations that `spans` touch.
fn touched_by(spans: &[Span]) -> impl Iterator<Item = (u32, Legacy)> + '_ {
    catalog::legacy().filter(|&(register, _)| {
        let covers = |name| spans.iter().any(|span| span.registers().contains(&name));
        covers(register) || catalog::aliases(register).any(covers)
    })
}

fn reserve_one((register, kind): (u32, Legacy)) -> bool {
    // SAFETY: Both functions take any number: they ignore a register that has no bit in their
    // bitmap.
    0 != unsafe {
        match kind {
            Legacy::Counter => bindings::reserve_perfctr_nmi(register),
            Legacy::Select => bindings::reserve_evntsel_nmi(register),
        }
    }
}

fn release_one((register, kind): (u32, Legacy)) {
    // SAFETY: Both functions take any number: they ignore a register that has no bit in their
    // bitmap.
    unsafe {
        match kind {
            Legacy::Counter => bindings::release_perfctr_nmi(register),
            Legacy::Select => bindings::release_evntsel_nmi(register),
        }
    }
}

/// Takes all the reservations that `spans` touch, or none. The error is a register that is taken.
pub(super) fn reserve(spans: &[Span]) -> Result<(), u32> {
    let Some((reserved, (register, _))) = touched_by(spans)
        .enumerate()
        .find(|&(_, one)| !reserve_one(one))
    else {
        return Ok(());
    };
    touched_by(spans).take(reserved).for_each(release_one);
    Err(register)
}

/// Undoes [`reserve`].
pub(super) fn release(spans: &[Span]) {
    touched_by(spans).for_each(release_one);
}
