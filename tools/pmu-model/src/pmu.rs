// SPDX-License-Identifier: GPL-2.0

//! What passes between a CPU and its PMU.

use crate::cpu::{
    block::BranchKind,
    memory::{Access, Level},
};

/// The access raises #GP.
#[derive(Debug, PartialEq)]
pub struct Fault;

pub const fn bit(n: u32) -> u64 {
    1 << n
}

/// Bits `low` to `high`, inclusive.
pub const fn bits(low: u32, high: u32) -> u64 {
    (u64::MAX >> (63 - high)) & (u64::MAX << low)
}

/// `value` if `condition` holds, else nothing.
pub const fn when(condition: bool, value: u64) -> u64 {
    if condition {
        value
    } else {
        0
    }
}

/// Refuses a value with a bit outside `defined`.
pub fn only(defined: u64, value: u64) -> Result<u64, Fault> {
    (value & !defined == 0).then_some(value).ok_or(Fault)
}

/// Whether either vendor keeps PMU registers at `msr`. The model faults on those it lacks.
pub fn is_pmu_register(msr: u32) -> bool {
    matches!(msr,
        0xc1..=0xcc | 0x186..=0x195 | 0x1a6 | 0x1a7 | 0x1c8 | 0x1c9 | 0x309..=0x329 | 0x345
        | 0x38d..=0x392 | 0x3e0..=0x3e3 | 0x3f1..=0x3f7 | 0x4c1..=0x4cf | 0x560..=0x587 | 0x600 | 0x834
        | 0x840 | 0x850..=0x85f
        | 0x1200..=0x12ff | 0x1328 | 0x1329 | 0x14ce | 0x14cf | 0x1500..=0x16ff | 0x1900..=0x19ff
        | 0xc000_0300..=0xc000_0303 | 0xc001_0000..=0xc001_0007 | 0xc001_0200..=0xc001_020b
        | 0xc001_0380..=0xc001_0386 | 0xc001_1030..=0xc001_103f)
}

/// An entry of the local APIC's vector table.
#[derive(Clone, Copy)]
pub struct Lvt(pub u64);

impl Lvt {
    pub const MASKED: Self = Self(bit(16));

    pub fn new(value: u64) -> Result<Self, Fault> {
        only(bits(0, 10) | bit(12) | bit(16), value).map(Self)
    }

    pub fn delivers_nmi(self) -> bool {
        self.0 & (bit(16) | bits(8, 10)) == 4 << 8
    }
}

#[derive(Clone, Copy)]
pub struct Branch {
    pub kind: BranchKind,
    pub to: u64,
    pub to_user: bool,
    pub taken: bool,
    pub mispredicted: bool,
}

/// One retired instruction. With several loads or stores, it keeps the slowest of each.
#[derive(Clone, Copy, Default)]
pub struct Op<'a> {
    pub address: u64,
    pub len: u64,
    pub user: bool,
    pub locked: bool,
    pub cycles: u64,
    pub load: Option<&'a Access>,
    pub store: Option<&'a Access>,
    pub branch: Option<Branch>,
}

/// What a counter can count.
#[derive(Clone, Copy)]
pub enum Signal {
    Cycles,
    Instructions,
    Branches,
    ConditionalBranches,
    BranchMisses,
    CacheReferences,
    CacheMisses,
    Loads,
    /// By how many cycles, over a hit in the L1 cache.
    LoadsSlowerThan(u64),
    Stores,
    Slots(Share),
}

/// The slots of a cycle, in each of which an instruction could start.
const WIDTH: u64 = 4;
pub const MISPREDICT_CYCLES: u64 = 15;

/// What became of a slot, in the terms of topdown analysis.
#[derive(Clone, Copy)]
pub enum Share {
    All,
    Retiring,
    /// Part of the one before.
    Heavy,
    BadSpeculation,
    FrontEnd,
    /// Part of the one before.
    FetchLatency,
    BackEnd,
}

impl Op<'_> {
    /// An instruction takes one slot of its first cycle, and the front end fails to fill the rest.
    pub fn slots(&self, share: Share) -> u64 {
        let wasted = self.count(Signal::BranchMisses) * MISPREDICT_CYCLES;
        match share {
            Share::All => WIDTH * self.cycles,
            Share::Retiring => 1,
            Share::Heavy => self.count(Signal::Stores),
            Share::BadSpeculation => WIDTH * wasted,
            Share::FrontEnd => WIDTH - 1,
            Share::FetchLatency => (WIDTH - 1) * self.count(Signal::Branches),
            Share::BackEnd => WIDTH * self.cycles.saturating_sub(1 + wasted),
        }
    }

    fn accesses_beyond(&self, level: Level) -> u64 {
        [self.load, self.store]
            .into_iter()
            .flatten()
            .filter(|a| a.level > level)
            .count() as u64
    }

    pub fn count(&self, signal: Signal) -> u64 {
        match signal {
            Signal::Cycles => self.cycles,
            Signal::Instructions => 1,
            Signal::Branches => self.branch.is_some().into(),
            Signal::ConditionalBranches => self
                .branch
                .is_some_and(|b| b.kind == BranchKind::Conditional)
                .into(),
            Signal::BranchMisses => self.branch.is_some_and(|b| b.mispredicted).into(),
            Signal::CacheReferences => self.accesses_beyond(Level::L2),
            Signal::CacheMisses => self.accesses_beyond(Level::L3),
            Signal::Loads => self.load.is_some().into(),
            Signal::LoadsSlowerThan(cycles) => self
                .load
                .is_some_and(|load| load.miss_latency() >= cycles)
                .into(),
            Signal::Stores => self.store.is_some().into(),
            Signal::Slots(share) => self.slots(share),
        }
    }
}

/// The rest of the machine, as a PMU that stores records sees it.
///
/// An access to memory that is not mapped stops the machine, as the fault would stop a real one.
pub trait Machine {
    fn load(&mut self, address: u64) -> u64;
    fn load_physical(&mut self, address: u64) -> u64;
    fn store(&mut self, address: u64, words: &[u64]);
    fn store_physical(&mut self, address: u64, words: &[u64]);
    /// The flags, the instruction pointer, then the general registers in their encoding's order.
    fn registers(&mut self) -> [u64; 18];
    /// XMM0 to XMM15, each as its low and high half.
    fn vectors(&mut self) -> [u64; 32];
    fn tsc(&mut self) -> u64;
}

/// The PMU of one logical CPU.
pub trait Pmu {
    /// Edits EAX, EBX, ECX and EDX as QEMU's CPUID left them.
    fn cpuid(&self, leaf: u32, subleaf: u32, values: &mut [u32; 4]);

    fn has_register(&self, msr: u32) -> bool {
        is_pmu_register(msr)
    }

    /// The bits that are the model's in a register that is otherwise QEMU's, and their values.
    fn own_bits(&self, _msr: u32) -> Option<[u64; 2]> {
        None
    }

    fn read(&mut self, msr: u32) -> Result<u64, Fault>;
    fn write(&mut self, msr: u32, value: u64) -> Result<(), Fault>;
    fn rdpmc(&mut self, index: u32) -> Result<u64, Fault>;

    /// Whether that gives zero in user mode.
    fn hides_from_users(&self, _index: u32) -> bool {
        false
    }

    /// What XSAVES stores for `components`, from the header on. `None` leaves it undefined.
    fn xsaves(&mut self, _components: u64) -> Option<Vec<u64>> {
        None
    }

    /// Interrupts for no reason.
    fn glitch(&mut self);

    /// Whether it needs to see what executes.
    fn is_running(&self) -> bool;
    fn fetch(&mut self, _fetch: &Access) {}
    fn retire(&mut self, op: &Op);
    /// Stores the records of the instructions that have retired.
    fn store_records(&mut self, _machine: &mut dyn Machine) {}
    fn interrupt(&mut self, _from: u64, _from_user: bool, _to: u64) {}
    /// The interrupt that comes next is a #DB.
    fn debug_exception(&mut self) {}

    /// Whether it has raised an NMI since the last call.
    fn take_nmi(&mut self) -> bool;
}
