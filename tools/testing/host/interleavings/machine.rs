// SPDX-License-Identifier: GPL-2.0

//! One CPU with the QEMU model's PMU, and a program to count.

use hw::cpuid::{Cpuid, Leaf};
use pmu_model::{
    cpu::{
        block::BranchKind,
        memory::{Access, Level, Request, Tlb},
    },
    options::Options,
    pmu::{self, Branch, Op, Pmu},
};
use std::{
    cell::{Cell, RefCell, RefMut},
    rc::Rc,
};

const IBS_FETCH: u32 = 0xc001_1030;
const IBS_OP: u32 = 0xc001_1033;
const COUNT_BITS: u64 = (1 << 48) - 1;

#[derive(Clone, Copy, PartialEq)]
pub enum Counters {
    IbsOp,
    IbsFetch,
    Intel,
}

/// A little of the program.
#[derive(Clone, Copy)]
pub enum Work {
    /// A load, which also calls the next serial number.
    Load,
    Store,
    Cycles,
    Fetches,
}

/// What one counter did during some work.
pub struct Counted {
    pub slot: u32,
    pub events: u64,
    pub overflowed: bool,
}

pub struct Machine {
    pmu: RefCell<Box<dyn Pmu>>,
    is_amd: bool,
    pub clock: Cell<u64>,
    /// The address of the latest call.
    pub serial: Cell<u64>,
    /// For the fetch and op units: how far each had counted when it was last read.
    seen: [Cell<u64>; 2],
    /// What they counted between that read and the write that halted them, which nobody can know.
    pub unknowable: [Cell<u64>; 2],
}

thread_local!(static MACHINE: RefCell<Option<Rc<Machine>>> = const { RefCell::new(None) });

pub fn machine() -> Rc<Machine> {
    MACHINE.with_borrow(|machine| machine.clone().unwrap())
}

/// Returns how far an IBS unit has counted, and whether it holds a sample.
fn ibs_progress(msr: u32, control: u64) -> (u64, bool) {
    match msr {
        IBS_OP if control & (1 << 18) != 0 => ((control & 0xffff) << 4, true),
        IBS_OP => (control >> 32, false),
        _ => (((control >> 16) & 0xffff) << 4, control & (1 << 49) != 0),
    }
}

impl Machine {
    pub fn power_on(options: &'static Options, is_amd: bool) {
        let mut pmu = options.build(0);
        if is_amd {
            pmu.write(0x850, 0x400).unwrap();
            // A sample of someone's that was never served.
            pmu.write(IBS_OP, 1 << 18).unwrap();
        }
        MACHINE.set(Some(Rc::new(Self {
            pmu: pmu.into(),
            is_amd,
            clock: 1.into(),
            serial: 0x1000.into(),
            seen: Default::default(),
            unknowable: Default::default(),
        })));
    }

    pub fn pmu(&self) -> RefMut<'_, Box<dyn Pmu>> {
        self.pmu.borrow_mut()
    }

    pub fn read(&self, msr: u32) -> u64 {
        core::step(|| {
            let value = self.pmu().read(msr).unwrap();
            if matches!(msr, IBS_OP | IBS_FETCH) {
                self.seen[usize::from(msr == IBS_OP)].set(ibs_progress(msr, value).0);
            }
            value
        })
    }

    pub fn write(&self, msr: u32, value: u64) {
        core::step(|| {
            if matches!(msr, IBS_OP | IBS_FETCH) && value == 0 {
                let unit = usize::from(msr == IBS_OP);
                let (now, _) = ibs_progress(msr, self.pmu().read(msr).unwrap());
                let unseen = now.checked_sub(self.seen[unit].take());
                let unseen = unseen.expect("an NMI has re-armed a unit that is being halted");
                self.unknowable[unit].set(self.unknowable[unit].get() + unseen);
            }
            self.pmu().write(msr, value).unwrap();
        });
    }

    /// Each counter's slot, its count, and whether it has yet to overflow.
    fn positions(&self, counters: Counters) -> Vec<(u32, u64, bool)> {
        let mut pmu = self.pmu();
        let msr = match counters {
            Counters::IbsOp => IBS_OP,
            Counters::IbsFetch => IBS_FETCH,
            Counters::Intel => {
                let position = |slot| {
                    let index = if slot < 16 {
                        slot
                    } else {
                        (1 << 30) | (slot - 16)
                    };
                    // Only a big core has the last.
                    let count = pmu.rdpmc(index).ok()?;
                    Some((slot, count, count > COUNT_BITS / 2))
                };
                return (0..8).chain(16..20).filter_map(position).collect();
            }
        };
        let (count, is_valid) = ibs_progress(msr, pmu.read(msr).unwrap());
        vec![(0, count, !is_valid)]
    }

    fn execute(&self, work: Work) {
        let request = Request {
            address: 0x5000,
            store: matches!(work, Work::Store),
            size_shift: 3,
        };
        let access = Access {
            in_huge_page: false,
            request,
            physical: Some(0),
            level: Level::L1,
            tlb: Tlb::L1,
        };
        let mut op = Op {
            address: self.serial.get(),
            user: true,
            ..Op::default()
        };
        match work {
            Work::Fetches => return (0..16).for_each(|_| self.pmu().fetch(&access)),
            Work::Cycles => op.cycles = 0x80,
            Work::Store => op.store = Some(&access),
            Work::Load => {
                op.address += 1;
                self.serial.set(op.address);
                op.load = Some(&access);
                op.branch = Some(Branch {
                    kind: BranchKind::Call,
                    to: 1,
                    to_user: true,
                    taken: true,
                    mispredicted: false,
                });
            }
        }
        self.pmu().retire(&op);
    }

    /// Does `work`, and returns what those of `counters` that moved made of it.
    pub fn run(&self, work: Work, counters: Counters) -> Vec<Counted> {
        let before = self.positions(counters);
        self.execute(work);
        let after = self.positions(counters);
        self.pmu().store_records(&mut HostMemory);
        let counted = before
            .into_iter()
            .zip(after)
            .map(|(before, after)| Counted {
                slot: before.0,
                events: after.1.wrapping_sub(before.1) & COUNT_BITS,
                overflowed: before.2 && !after.2,
            });
        counted.filter(|counted| counted.events != 0).collect()
    }
}

/// The CPUID instruction: what QEMU would say, as the model edits it.
pub struct ThisCpu;

impl Cpuid for ThisCpu {
    fn query(&self, leaf: u32, subleaf: u32) -> Leaf {
        let vendor = if machine().is_amd { *b"Auth" } else { *b"Genu" };
        let mut values = match leaf {
            0 => [0x23, u32::from_le_bytes(vendor), 0, 0],
            0x8000_0000 => [0x8000_0022, 0, 0, 0],
            _ => [0; 4],
        };
        machine().pmu().cpuid(leaf, subleaf, &mut values);
        let [eax, ebx, ecx, edx] = values;
        Leaf { eax, ebx, ecx, edx }
    }
}

/// The driver gives the hardware addresses in this process.
struct HostMemory;

impl pmu::Machine for HostMemory {
    fn load(&mut self, address: u64) -> u64 {
        // SAFETY: The driver keeps its debug store alive while it is installed.
        unsafe { (address as *const u64).read_volatile() }
    }

    fn load_physical(&mut self, address: u64) -> u64 {
        self.load(address)
    }

    fn store(&mut self, address: u64, words: &[u64]) {
        // SAFETY: As above; the model keeps within the buffer.
        unsafe { (address as *mut u64).copy_from(words.as_ptr(), words.len()) }
    }

    fn store_physical(&mut self, address: u64, words: &[u64]) {
        self.store(address, words);
    }

    fn registers(&mut self) -> [u64; 18] {
        [0; 18]
    }

    fn vectors(&mut self) -> [u64; 32] {
        [0; 32]
    }

    fn tsc(&mut self) -> u64 {
        0
    }
}
