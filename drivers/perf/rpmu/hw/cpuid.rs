// SPDX-License-Identifier: GPL-2.0

//! Which processor this is.

use perf_base::bits::Field;

/// The result of one CPUID instruction.
#[derive(Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Leaf {
    pub eax: u32,
    pub ebx: u32,
    pub ecx: u32,
    pub edx: u32,
}

/// Who made the processor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vendor {
    /// AMD, or Hygon's licensed Zen.
    Amd,
    /// Intel.
    Intel,
    /// Anyone else.
    Other,
}

/// The displayed family and model numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Signature {
    pub family: u32,
    pub model: u32,
}

/// A source of CPUID values.
pub trait Cpuid {
    /// Executes the instruction.
    fn query(&self, leaf: u32, subleaf: u32) -> Leaf;

    /// Like [`Cpuid::query`], but a leaf beyond the highest reads as zero.
    fn leaf(&self, leaf: u32, subleaf: u32) -> Leaf {
        if leaf <= self.query(leaf & 0x8000_0000, 0).eax {
            self.query(leaf, subleaf)
        } else {
            Leaf::default()
        }
    }

    /// Decodes leaf 0.
    fn vendor(&self) -> Vendor {
        match &self.query(0, 0).ebx.to_le_bytes() {
            b"Auth" | b"Hygo" => Vendor::Amd,
            b"Genu" => Vendor::Intel,
            _ => Vendor::Other,
        }
    }

    /// Tells apart the cores of one of Intel's hybrid processors. Zero on most others.
    fn core_type(&self) -> u32 {
        self.leaf(0x1a, 0).eax
    }

    /// Decodes leaf 1.
    fn signature(&self) -> Signature {
        let eax = self.query(1, 0).eax.into();
        let field = |high, low| Field::new(high, low).get(eax) as u32;
        Signature {
            family: field(11, 8).wrapping_add(field(27, 20)),
            model: (field(19, 16) << 4) | field(7, 4),
        }
    }
}

/// Whether `address` is in the kernel's half of the address space.
#[inline]
pub fn is_kernel_address(address: u64) -> bool {
    address >> 63 != 0
}
