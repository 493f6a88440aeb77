// SPDX-License-Identifier: GPL-2.0

//! Stand-ins for CPUID and for registers that only hold values.

use hw::{
    amd::ibs::Ibs,
    cpuid::{Cpuid, Leaf},
    intel::Intel,
    msr::{Access, Flag, Msr, Pmc},
};
use std::{cell::RefCell, collections::BTreeMap};

#[derive(Default)]
pub struct Cpu(pub BTreeMap<(u32, u32), [u32; 4]>);

impl Cpuid for Cpu {
    fn query(&self, leaf: u32, subleaf: u32) -> Leaf {
        let [eax, ebx, ecx, edx] = self.0.get(&(leaf, subleaf)).copied().unwrap_or_default();
        Leaf { eax, ebx, ecx, edx }
    }
}

pub const ZEN2: u32 = 0x83_0f10;
pub const ZEN3: u32 = 0xa0_0f11;
pub const ZEN4: u32 = 0xa1_0f11;
pub const ZEN5: u32 = 0xb0_0f21;

pub fn amd(signature: u32, highest: u32, features: u32, caps: u32) -> Cpu {
    Cpu(BTreeMap::from([
        ((0, 0), [1, u32::from_le_bytes(*b"Auth"), 0, 0]),
        ((1, 0), [signature, 0, 0, 0]),
        ((0x8000_0000, 0), [highest, 0, 0, 0]),
        ((0x8000_0001, 0), [0, 0, features, 0]),
        ((0x8000_001b, 0), [caps, 0, 0, 0]),
    ]))
}

pub fn ibs(signature: u32, caps: u32) -> Ibs {
    Ibs::probe(&amd(signature, 0x8000_001b, 1 << 10, caps)).unwrap()
}

pub fn sierra_forest() -> Cpu {
    Cpu(BTreeMap::from([
        ((0, 0), [0x1c, u32::from_le_bytes(*b"Genu"), 0, 0]),
        ((1, 0), [0xa_06f3, 0, (1 << 15) | 4, 1 << 21]),
        ((7, 0), [0, 0, 0, 1 << 19]),
        ((0xa, 0), [0x0730_0805, 0, 7, 0x8603]),
        ((0x1c, 0), [0xb, 7, 0xf_0007, 0]),
    ]))
}

/// Probes a core that has PEBS: of the architectural kind if CPUID says so.
pub fn examined(cpu: &Cpu) -> Intel {
    let format = if cpu.leaf(0x23, 5).eax == 0 { 5 } else { 15 };
    let registers = Registers::with([(0x345, (format << 8) | (3 << 13))]);
    let mut intel = Intel::probe(cpu).unwrap();
    intel.examine(&registers, &registers, &registers);
    intel
}

/// Registers that read as zero until written, and a list of the reads.
#[derive(Default)]
pub struct Registers {
    pub values: RefCell<BTreeMap<u32, u64>>,
    pub reads: RefCell<Vec<u32>>,
}

impl Registers {
    pub fn with(values: impl IntoIterator<Item = (u32, u64)>) -> Self {
        Self {
            values: RefCell::new(values.into_iter().collect()),
            ..Self::default()
        }
    }

    pub fn get(&self, address: u32) -> u64 {
        self.values.borrow().get(&address).copied().unwrap_or(0)
    }

    pub fn set(&self, address: u32, value: u64) {
        self.values.borrow_mut().insert(address, value);
    }
}

impl<S> Access<S> for Registers {
    fn read(&self, msr: &Msr<S>) -> u64 {
        self.reads.borrow_mut().push(msr.address());
        self.get(msr.address())
    }

    fn write(&self, msr: &Msr<S>, value: u64) {
        self.set(msr.address(), value);
    }

    fn try_read(&self, msr: &Msr<S>) -> Option<u64> {
        Some(self.read(msr))
    }

    fn try_write(&self, msr: &Msr<S>, value: u64) -> bool {
        self.write(msr, value);
        true
    }

    fn replace(&self, _: &Flag<S>, _: bool) -> bool {
        unreachable!("no host test switches the LBR on")
    }

    fn count(&self, _: &Pmc<S>) -> u64 {
        unreachable!("no host test reads an Intel counter")
    }
}
