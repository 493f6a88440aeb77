// SPDX-License-Identifier: GPL-2.0

//! The processor that we are running on.

use core::arch::x86_64::__cpuid_count;
use hw::cpu::{Cpuid, Leaf};

/// The CPUID instruction.
pub struct ThisCpu;

impl Cpuid for ThisCpu {
    fn query(&self, leaf: u32, subleaf: u32) -> Leaf {
        // SAFETY: Every x86-64 processor has CPUID.
        #[allow(unused_unsafe)]
        let values = unsafe { __cpuid_count(leaf, subleaf) };
        Leaf {
            eax: values.eax,
            ebx: values.ebx,
            ecx: values.ecx,
            edx: values.edx,
        }
    }
}
