// SPDX-License-Identifier: GPL-2.0

//! Reads Intel's whole LBR with one `xsaves`, which costs far less than a `rdmsr` for each field.
//!
//! C header: `arch/x86/include/asm/fpu/types.h`

use crate::allocator::claim::Registers;
use crate::ffi::bindings;
use crate::x86::cpuid::ThisCpu;
use core::{arch::asm, mem::offset_of};
use hw::{
    cpuid::Cpuid,
    intel::lbr::{self, Lbr, SAVED_WORDS},
};
use kernel::prelude::*;

const COMPONENT: u32 = bindings::XFEATURE_LBR;

/// What `xsaves` stores when it is asked for the LBR alone.
#[repr(C, align(64))]
pub struct LbrArea {
    legacy: [u64; 64],
    /// The components that are not in their initial state, and so were stored.
    stored: u64,
    rest_of_header: [u64; 7],
    controls: [u64; 5],
    /// As `hw::intel::lbr::save` leaves them.
    pub entries: [u64; SAVED_WORDS],
}

static_assert!(offset_of!(LbrArea, stored) == offset_of!(bindings::xregs_state, header));
static_assert!(offset_of!(LbrArea, controls) == size_of::<bindings::xregs_state>());
static_assert!(size_of::<[u64; 5]>() == offset_of!(bindings::arch_lbr_state, entries));

impl Default for LbrArea {
    fn default() -> Self {
        Self {
            legacy: [0; 64],
            stored: 0,
            rest_of_header: [0; 7],
            controls: [0; 5],
            entries: [0; SAVED_WORDS],
        }
    }
}

/// Proof that `xsaves` stores the LBR, and within an [`LbrArea`].
#[derive(Clone, Copy)]
pub struct LbrXsave(());

impl LbrXsave {
    /// Returns `None` unless the processor can, at `depth` entries, and the kernel has enabled it.
    pub fn probe(depth: u32) -> Option<Self> {
        const OSXSAVE: u32 = 1 << 27;
        const XSAVES: u32 = 1 << 3;

        let words = (depth as usize).checked_mul(3)?;
        let size = words.checked_add(5)?.checked_mul(8)?;
        let mut enabled = 0;
        (ThisCpu.leaf(1, 0).ecx & OSXSAVE != 0
            && ThisCpu.leaf(0xd, 1).eax & XSAVES != 0
            && words <= SAVED_WORDS
            && ThisCpu.leaf(0xd, COMPONENT).eax as usize == size
            // SAFETY: Reading it has no effect, and `enabled` is valid for writing.
            && unsafe { bindings::rpmu_rdmsr_safe(bindings::MSR_IA32_XSS, &mut enabled) } == 0
            && enabled & (1 << COMPONENT) != 0)
            .then_some(Self(()))
    }

    /// Copies this CPU's entries into `area`.
    #[inline]
    pub fn save(self, _: &Registers<'_, Lbr>, area: &mut LbrArea) {
        // SAFETY: `probe` has found the instruction enabled, and that the component fits in the
        // area, which is aligned. It changes no register.
        unsafe {
            asm!("xsaves64 (%rdi)", in("rdi") &raw mut *area, in("eax") 1u32 << COMPONENT, in("edx") 0, options(att_syntax, nostack, preserves_flags));
        }
        if area.stored & (1 << COMPONENT) == 0 {
            lbr::forget(&mut area.entries);
        }
    }
}
