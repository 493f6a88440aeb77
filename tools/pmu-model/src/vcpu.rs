// SPDX-License-Identifier: GPL-2.0

//! One logical CPU: takes over CPUID and the register instructions, and delivers NMIs.
//!
//! A plugin cannot replace an instruction. So we make it harmless before it runs, and put the
//! model's result in its registers before the next one.

use crate::{
    block::{Block, Kind},
    machine::{Clock, Surroundings},
    nmi_cost::NmiCost,
    options::Options,
    pipeline::{Pipeline, Target},
    pmu::{Fault, Pmu},
    profile::Profile,
    qemu::{Guest, Register::*},
    totals::{self, Total},
};

/// QEMU reads this MSR as zero and ignores writes to it.
const IGNORED_MSR: u64 = 0x4fff_0000;
/// QEMU raises #GP on any access to this one.
const FAULTING_MSR: u64 = 0x80e;
/// The NMI gate, in the descriptor table that Linux maps at a fixed address.
const NMI_GATE: u64 = 0xffff_fe00_0000_0020;
/// TF, IF and NT, which an exception clears.
const FLAGS_CLEARED_ON_ENTRY: u64 = 0x4300;

/// An NMI raised within so many instructions of the last one's end waits until [`NMI_GAP`] have
/// run, or until a register is written.
///
/// An emulated NMI takes so long that perf's default frequency leaves no time for anything else.
/// The core then shortens the period until, without this, the guest makes no progress at all.
const NMI_TOO_SOON: usize = 16;
const NMI_GAP: usize = 1000;

/// What remains to be done once an intercepted instruction has run.
enum Pending {
    Cpuid {
        leaf: u32,
        subleaf: u32,
    },
    Msr {
        rcx: u64,
        result: Option<u64>,
    },
    OwnBits([u64; 2]),
    /// QEMU raises #UD for `rdpmc`, which we undo.
    Rdpmc(u64),
    Rdtsc,
}

pub struct Vcpu {
    index: u32,
    pub pipeline: Pipeline,
    pmu: Box<dyn Pmu>,
    profile: Option<&'static Profile>,
    clock: Clock,
    nmi: Option<NmiCost>,
    pending: Option<Pending>,
    /// Whether a profile is being kept, and the guest has asked for the totals that need it.
    is_measuring: bool,
    nmi_held: bool,
    /// Instructions since the last NMI ended.
    since_nmi: usize,
    nmi_in_flight: bool,
}

impl Vcpu {
    pub fn new(index: u32, options: &'static Options) -> Self {
        Self {
            index,
            pipeline: Pipeline::new(options.far_memory),
            pmu: options.build(index),
            profile: options.profile.as_ref(),
            clock: Clock::default(),
            nmi: None,
            pending: None,
            is_measuring: false,
            nmi_held: false,
            since_nmi: NMI_GAP,
            nmi_in_flight: false,
        }
    }

    pub fn is_running(&self) -> bool {
        self.pmu.is_running()
    }

    fn counts_everything(&self) -> bool {
        self.is_measuring && self.index == 0
    }

    pub fn needs_watching(&self) -> bool {
        self.counts_everything()
            || self.pending.is_some()
            || self.nmi_held
            || self.nmi.is_some()
            || self.is_running()
    }

    fn store_records(&mut self, guest: &mut Guest) {
        let clock = &self.clock;
        self.pmu.store_records(&mut Surroundings { guest, clock });
    }

    fn deliver_nmi(&mut self, guest: &mut Guest, at_once: bool) {
        self.store_records(guest);
        let patience = if self.nmi_held { NMI_GAP } else { NMI_TOO_SOON };
        // The CPU latches one NMI, so a second merges with one that it has yet to take.
        self.nmi_held |= self.pmu.take_nmi() && !self.nmi_in_flight;
        if self.nmi_held && (at_once || self.since_nmi >= patience) {
            self.nmi_held = false;
            self.nmi_in_flight = true;
            guest.send_nmi(self.index);
        }
    }

    /// A block starts. Returns an address at which to resume instead.
    pub fn enter(
        &mut self,
        guest: &mut Guest,
        block: &'static Block,
        position: usize,
    ) -> Option<u64> {
        if let Some(resume) = self.complete(guest) {
            return Some(resume);
        }
        self.since_nmi = match self.nmi {
            Some(_) => 0,
            None => self.since_nmi + block.insns.len(),
        };
        if let Some(profile) = self.profile.filter(|_| self.nmi.is_some()) {
            profile.add(guest.get(Rip), block.insns.len());
        }
        if self.counts_everything() && !block.user {
            Total::KernelInstructions.add(block.insns.len() as u64);
        }
        self.nmi.take_if(|nmi| nmi.add(block));
        if self.is_running() {
            let target = Target {
                address: guest.get(Rip),
                user: block.user,
            };
            self.pipeline
                .finish(position, target, |op| self.pmu.retire(op));
            if let Some(fetch) = self.pipeline.begin(block, target.address) {
                self.pmu.fetch(&fetch);
            }
        }
        self.deliver_nmi(guest, false);
        if !self.is_running() {
            self.pipeline.abandon();
        }
        None
    }

    /// An interrupt or exception at `from` has entered its handler at `to`.
    pub fn interrupt(&mut self, guest: &mut Guest, from: u64, to: u64, position: usize) {
        if let Some(Pending::Rdpmc(_)) = self.pending {
            // It is a plain two-byte instruction to the guest, so it retires and nothing nests.
            let target = Target {
                address: from + 2,
                user: false,
            };
            self.pipeline
                .finish(position, target, |op| self.pmu.retire(op));
            // An NMI raised here would arrive inside the exception that we are about to undo.
            return;
        }
        let target = Target {
            address: from,
            user: from >> 63 == 0,
        };
        self.pipeline
            .finish(position, target, |op| self.pmu.retire(op));
        self.pmu.interrupt(from, target.user, to);

        // NMIs can nest: the return from a fault within one unblocks the next.
        let is_nmi = self.nmi_in_flight && nmi_entry(guest) == Some(to);
        self.nmi_in_flight &= !is_nmi;
        if let Some(nmi) = &mut self.nmi {
            nmi.nested += 1;
        } else if is_nmi {
            self.nmi = Some(NmiCost::default());
        }
        self.deliver_nmi(guest, false);
    }

    /// An instruction that the model takes over is about to run.
    pub fn intercept(&mut self, guest: &mut Guest, kind: Kind, position: usize) {
        if kind == Kind::Rdtsc {
            self.pending = Some(Pending::Rdtsc);
            return;
        }
        self.pipeline
            .retire_before(position, None, |op| self.pmu.retire(op));
        self.store_records(guest);
        if let Some(nmi) = self.nmi.as_mut().filter(|_| kind != Kind::Cpuid) {
            nmi.register_accesses += 1;
        }
        let rcx = guest.get(Rcx);
        let index = rcx as u32;
        let is_access = kind == Kind::Rdpmc || kind != Kind::Cpuid && self.pmu.has_register(index);
        if self.counts_everything() && is_access {
            Total::PmuAccesses.add(1);
        }
        let pmu = &mut self.pmu;
        self.pending = match kind {
            Kind::Cpuid => Some(Pending::Cpuid {
                leaf: guest.get(Rax) as u32,
                subleaf: index,
            }),
            Kind::Rdpmc => match pmu.rdpmc(index) {
                Ok(value) => Some(Pending::Rdpmc(value)),
                Err(Fault) => {
                    eprintln!("pmu-model: CPU {}: rdpmc {index:#x} faults", self.index);
                    None
                }
            },
            _ if pmu.has_register(index) => Some(self.access_msr(guest, kind, rcx)),
            Kind::Rdmsr => pmu.own_bits(index).map(Pending::OwnBits),
            _ => None,
        };
        if kind == Kind::Wrmsr && self.pmu.has_register(index) {
            self.deliver_nmi(guest, true);
        }
        if !self.is_running() {
            self.pipeline.abandon();
        }
    }

    fn access_msr(&mut self, guest: &mut Guest, kind: Kind, rcx: u64) -> Pending {
        let msr = rcx as u32;
        let value = (kind == Kind::Wrmsr).then(|| edx_eax(guest));
        let outcome = match value {
            Some(value) => self.pmu.write(msr, value).map(|()| None),
            None => self.pmu.read(msr).map(Some),
        };
        if outcome.is_err() {
            let value = value
                .map(|value| format!(" = {value:#x}"))
                .unwrap_or_default();
            eprintln!("pmu-model: CPU {}: MSR {msr:#x}{value} faults", self.index);
        }
        guest.set(
            Rcx,
            if outcome.is_ok() {
                IGNORED_MSR
            } else {
                FAULTING_MSR
            },
        );
        Pending::Msr {
            rcx,
            result: outcome.unwrap_or(None),
        }
    }

    /// Finishes the last intercepted instruction. Returns an address at which to resume instead.
    pub fn complete(&mut self, guest: &mut Guest) -> Option<u64> {
        match self.pending.take()? {
            Pending::Cpuid { leaf, subleaf } => {
                let registers = [Rax, Rbx, Rcx, Rdx];
                let mut values = registers.map(|register| guest.get(register) as u32);
                match leaf {
                    totals::LEAF => {
                        self.profile
                            .filter(|_| subleaf == totals::FLUSH_PROFILE)
                            .inspect(|profile| profile.flush());
                        self.is_measuring |=
                            self.profile.is_some() && subleaf == Total::KernelInstructions as u32;
                        values = totals::cpuid(subleaf);
                    }
                    _ => self.pmu.cpuid(leaf, subleaf, &mut values),
                }
                for (register, value) in registers.into_iter().zip(values) {
                    guest.set(register, value.into());
                }
            }
            Pending::Msr { rcx, result } => {
                guest.set(Rcx, rcx);
                if let Some(value) = result {
                    set_edx_eax(guest, value);
                }
            }
            Pending::Rdtsc => self.clock.observe(edx_eax(guest)),
            Pending::OwnBits([mask, bits]) => {
                let rax = guest.get(Rax);
                guest.set(Rax, rax & !mask | bits);
            }
            Pending::Rdpmc(value) => {
                let frame = guest.get(Rsp);
                let [rip, _cs, flags, rsp] = guest.peek(frame).expect("an exception frame");
                let flags = guest.get(Flags) | flags & FLAGS_CLEARED_ON_ENTRY;
                guest.set(Flags, flags);
                guest.set(Rsp, rsp);
                set_edx_eax(guest, value);
                return Some(rip + 2);
            }
        }
        None
    }
}

fn edx_eax(guest: &mut Guest) -> u64 {
    (guest.get(Rdx) << 32) | guest.get(Rax) & 0xffff_ffff
}

fn set_edx_eax(guest: &mut Guest, value: u64) {
    guest.set(Rax, value & 0xffff_ffff);
    guest.set(Rdx, value >> 32);
}

fn nmi_entry(guest: &mut Guest) -> Option<u64> {
    let [low, high] = guest.peek(NMI_GATE)?;
    Some(low & 0xffff | (low >> 48 << 16) | (high << 32))
}
