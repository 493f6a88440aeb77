// SPDX-License-Identifier: GPL-2.0

//! One logical CPU: takes over CPUID and the register instructions, and delivers NMIs.
//!
//! A plugin cannot replace an instruction. So we make it harmless before it runs, and put the
//! model's result in its registers before the next one.

use crate::{
    cpu::{
        block::{Block, Kind},
        entry::{find_iretq, handler_of, DEBUG_VECTOR, NMI_VECTOR},
        machine::{Clock, Surroundings},
        pipeline::{Pipeline, Target},
    },
    hostility::{self, Hostility},
    measure::{
        misses::MissMap,
        nmi_cost::NmiCost,
        profile::Profile,
        totals::{self, Total},
    },
    options::{hex, Options},
    pmu::{when, Fault, Pmu},
    qemu::{Guest, Register::*},
};

/// QEMU reads this MSR as zero and ignores writes to it.
const IGNORED_MSR: u64 = 0x4fff_0000;
/// QEMU raises #GP on any access to this one.
const FAULTING_MSR: u64 = 0x80e;
const EFER: u32 = 0xc000_0080;
const CR0_PAGING: u64 = 1 << 31;
/// Lets user mode execute `rdpmc`.
const CR4_PCE: u64 = 1 << 8;
/// In EBX of leaf 7.
const CPUID_RTM: u32 = 1 << 11;
/// TF, IF and NT, which an exception clears.
const FLAGS_CLEARED_ON_ENTRY: u64 = 0x4300;

/// An NMI raised within so many instructions of the last one's end waits until [`NMI_GAP`] have
/// run, or until a register is written.
///
/// An emulated NMI takes so long that perf's default frequency leaves no time for anything else.
/// The core then shortens the period until, without this, the guest makes no progress at all.
const NMI_TOO_SOON: usize = 16;
const NMI_GAP: usize = 1000;
/// For hostile hardware: how late an NMI can be, in instructions, and how rare a spurious one is,
/// in blocks.
const LONGEST_DELAY: usize = 4000;
const SPURIOUS_ONE_IN: u32 = 20_000;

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
    /// What `cpuid` is to return in EDX:EAX.
    Answer(u64),
    /// QEMU raises #UD for `rdpmc` and `xsaves`, which we undo.
    Undefined {
        len: u64,
        result: Option<u64>,
    },
    /// The #UD has been raised, and its handler is yet to run.
    Undoing {
        len: u64,
        result: Option<u64>,
    },
    /// The exception came from user mode, and the next block is the `iretq` that goes back there.
    Returning,
    Rdtsc,
}

pub struct Vcpu {
    index: u32,
    options: &'static Options,
    pub pipeline: Pipeline,
    pmu: Box<dyn Pmu>,
    profile: Option<&'static Profile>,
    clock: Clock,
    nmi: Option<NmiCost>,
    misses: Option<MissMap>,
    pending: Option<Pending>,
    /// Whether a profile is being kept, and the guest has asked for the totals that need it.
    is_measuring: bool,
    nmi_held: bool,
    /// The instructions for which it is still on its way.
    nmi_delay: usize,
    /// Instructions since the last NMI ended.
    since_nmi: usize,
    nmi_in_flight: bool,
}

impl Vcpu {
    pub fn new(index: u32, options: &'static Options) -> Self {
        Self {
            index,
            options,
            pipeline: Pipeline::new(options.far_memory),
            pmu: options.build(index),
            profile: options.profile.as_ref(),
            clock: Clock::default(),
            nmi: None,
            misses: None,
            pending: None,
            is_measuring: false,
            nmi_held: false,
            nmi_delay: 0,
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

    /// Must follow every retirement. An overflow can stop the PMU, and a CPU whose PMU is stopped
    /// is watched only if it holds an NMI.
    fn latch_nmi(&mut self) {
        // The CPU latches one NMI, so a second merges with one that it has yet to take.
        if self.pmu.take_nmi() && !self.nmi_in_flight && !self.nmi_held {
            self.nmi_held = true;
            self.nmi_delay = Hostility::LateNmis
                .dice()
                .map_or(0, |mut dice| dice.usize(..LONGEST_DELAY));
        }
    }

    fn deliver_nmi(&mut self, guest: &mut Guest, at_once: bool) {
        self.store_records(guest);
        let patience = if self.nmi_held { NMI_GAP } else { NMI_TOO_SOON };
        self.latch_nmi();
        if self.nmi_held && self.nmi_delay == 0 && (at_once || self.since_nmi >= patience) {
            Total::NmisRaised.add(1);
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
        if self
            .pending
            .take_if(|pending| matches!(pending, Pending::Returning))
            .is_some()
        {
            return None;
        }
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
            self.pipeline.finish(position, target, |op| {
                self.pmu.retire(op);
                if let Some(misses) = &mut self.misses {
                    misses.add(op);
                }
            });
            let huge_pages = &mut self.pipeline.memory.huge_pages;
            if block.user && huge_pages.needs_checking() {
                huge_pages.check(guest.get(Cr3), |address| guest.peek_physical(address));
            }
            if let Some(fetch) = self.pipeline.begin(block, target.address) {
                self.pmu.fetch(&fetch);
            }
            let dice = Hostility::SpuriousNmis.dice();
            if dice.is_some_and(|mut dice| dice.u32(..SPURIOUS_ONE_IN) == 0) {
                self.pmu.glitch();
            }
        }
        // An idle CPU runs no instructions, and would keep an NMI waiting for seconds.
        let goes_idle = self.nmi_held && block.ends_with(Kind::Halt);
        self.nmi_delay = if goes_idle {
            0
        } else {
            self.nmi_delay.saturating_sub(block.insns.len())
        };
        self.deliver_nmi(guest, goes_idle);
        if !self.is_running() {
            self.pipeline.abandon();
        }
        None
    }

    /// An interrupt or exception at `from` has entered its handler at `to`.
    pub fn interrupt(&mut self, guest: &mut Guest, from: u64, to: u64, position: usize) {
        if let Some(Pending::Undefined { len, result }) = self.pending {
            self.pending = Some(Pending::Undoing { len, result });
            // It is a plain instruction to the guest, so it retires and nothing nests.
            let target = Target {
                address: from + len,
                user: from >> 63 == 0,
            };
            self.pipeline
                .finish(position, target, |op| self.pmu.retire(op));
            // An NMI sent here would arrive inside the exception that we are about to undo.
            return self.latch_nmi();
        }
        let mut from = from;
        self.pending
            .take_if(|pending| matches!(pending, Pending::Returning));
        if let Some(Pending::Undoing { len, result }) = self.pending {
            // An NMI that was already on its way has come first, so it must return past the #UD.
            self.pending = None;
            let frame = guest.get(Rsp);
            let [_, _, _, inner] = guest.peek(frame).expect("an NMI's frame");
            let resumption = undo_exception(guest, inner, len, result);
            assert!(guest.poke(frame, &resumption));
            from = resumption[0];
        }
        let target = Target {
            address: from,
            user: from >> 63 == 0,
        };
        self.pipeline
            .finish(position, target, |op| self.pmu.retire(op));
        if self.is_running() && handler_of(guest, DEBUG_VECTOR) == Some(to) {
            self.pmu.debug_exception();
        }
        self.pmu.interrupt(from, target.user, to);

        // NMIs can nest: the return from a fault within one unblocks the next.
        let is_nmi = self.nmi_in_flight && handler_of(guest, NMI_VECTOR) == Some(to);
        self.nmi_in_flight &= !is_nmi;
        if !is_nmi {
            self.pipeline.memory.huge_pages.doubt();
        }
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
        // A plugin is not told of a reset. A CPU that is back from hotplug or sleep is the only one
        // that enables long mode with paging off.
        if kind == Kind::Wrmsr && index == EFER && guest.get(Cr0) & CR0_PAGING == 0 {
            *self = Self::new(self.index, self.options);
        }
        let is_access = matches!(kind, Kind::Rdpmc | Kind::Xsaves)
            || kind != Kind::Cpuid && self.pmu.has_register(index);
        if self.counts_everything() && is_access {
            Total::PmuAccesses.add(1);
        }
        let pmu = &mut self.pmu;
        self.pending = match kind {
            Kind::Cpuid => {
                let leaf = guest.get(Rax) as u32;
                let mut pending = Pending::Cpuid {
                    leaf,
                    subleaf: index,
                };
                match (leaf, index) {
                    (totals::LEAF, totals::SET_HOSTILITY) => {
                        set_hostility(guest).expect("a hostile option at RBX");
                    }
                    (totals::LEAF, totals::EMPTY_CACHES) => {
                        self.pipeline.memory.empty_data_caches()
                    }
                    (totals::LEAF, totals::RANK_PAGES) => {
                        let misses = self.misses.replace(MissMap::default());
                        pending = Pending::Answer(
                            misses.unwrap_or_default().best(guest.get(Rbx) as usize),
                        );
                    }
                    _ => {}
                }
                Some(pending)
            }
            Kind::Xsaves => xsaves(pmu.as_mut(), guest),
            Kind::Rdpmc if is_user(guest) && guest.get(Cr4) & CR4_PCE == 0 => None,
            Kind::Rdpmc => match pmu.rdpmc(index) {
                Ok(value) => Some(Pending::Undefined {
                    len: 2,
                    result: Some(when(!is_user(guest) || !pmu.hides_from_users(index), value)),
                }),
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
        self.latch_nmi();
        if !self.is_running() {
            self.pipeline.abandon();
        }
    }

    fn access_msr(&mut self, guest: &mut Guest, kind: Kind, rcx: u64) -> Pending {
        let msr = rcx as u32;
        let value = (kind == Kind::Wrmsr).then(|| edx_eax(guest));
        let outcome = match value {
            _ if Hostility::FaultingMsr.value() == Some(msr.into()) => Err(Fault),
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
                // QEMU cannot execute the instructions of TSX, and the C library would try.
                if leaf == 7 && subleaf == 0 && is_user(guest) {
                    values[1] &= !CPUID_RTM;
                }
                hostility::scramble_cpuid(leaf, subleaf, &mut values);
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
            Pending::Answer(value) => set_edx_eax(guest, value),
            Pending::Rdtsc => self.clock.observe(edx_eax(guest)),
            Pending::OwnBits([mask, bits]) => {
                let rax = guest.get(Rax);
                guest.set(Rax, rax & !mask | bits);
            }
            Pending::Returning => {}
            Pending::Undefined { .. } => unreachable!("QEMU has executed an instruction it lacks"),
            Pending::Undoing { len, result } => {
                let frame = guest.get(Rsp);
                let resumption @ [rip, cs, flags, rsp, _] =
                    undo_exception(guest, frame, len, result);
                if cs & 3 != 0 {
                    assert!(guest.poke(frame, &resumption));
                    self.pending = Some(Pending::Returning);
                    return Some(find_iretq(guest));
                }
                let flags = guest.get(Flags) | flags & FLAGS_CLEARED_ON_ENTRY;
                guest.set(Flags, flags);
                guest.set(Rsp, rsp);
                return Some(rip);
            }
        }
        None
    }
}

/// Gives the faulting instruction its result. Returns the exception frame that follows it.
fn undo_exception(guest: &mut Guest, frame: u64, len: u64, result: Option<u64>) -> [u64; 5] {
    let [rip, cs, flags, rsp, ss] = guest.peek(frame).expect("an exception frame");
    if let Some(value) = result {
        set_edx_eax(guest, value);
    }
    [rip + len, cs, flags, rsp, ss]
}

fn is_user(guest: &mut Guest) -> bool {
    guest.get(Cs) & 3 != 0
}

/// Returns `None` to let the instruction fault.
fn xsaves(pmu: &mut dyn Pmu, guest: &mut Guest) -> Option<Pending> {
    const HEADER: u64 = 512;

    let area = Some(guest.get(Rdi)).filter(|area| area % 64 == 0)?;
    let words = pmu.xsaves(edx_eax(guest))?;
    guest
        .poke(area + HEADER, &words)
        .then_some(Pending::Undefined {
            len: 4,
            result: None,
        })
}

fn set_hostility(guest: &mut Guest) -> Option<()> {
    let address = guest.get(Rbx);
    let bytes = guest.peek::<6>(address)?.map(u64::to_le_bytes);
    let text = std::ffi::CStr::from_bytes_until_nul(bytes.as_flattened()).ok()?;
    let (name, value) = text.to_str().ok()?.split_once('=')?;
    hostility::set(name, hex(value).ok()?).then_some(())
}

fn edx_eax(guest: &mut Guest) -> u64 {
    (guest.get(Rdx) << 32) | guest.get(Rax) & 0xffff_ffff
}

fn set_edx_eax(guest: &mut Guest, value: u64) {
    guest.set(Rax, value & 0xffff_ffff);
    guest.set(Rdx, value >> 32);
}
