// SPDX-License-Identifier: GPL-2.0

//! A driver in safe Rust that does its worst. `misuse_test.c` chooses how, by an event's `config`.
//!
//! Where the misuse is done as the event opens, `EFAULT` says that the wrapper let it through.

#![forbid(unsafe_code)]

use core::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use hw::{
    intel::{
        counters::CoreMsrs,
        lbr::Lbr,
        pebs::{BufferConfig, Format},
        Capabilities, Intel,
    },
    msr::{Access, Flag, Msr, Pmc},
};
use kernel::{interrupt::local_interrupt_disable, prelude::*};
use perf::{
    abi::memory,
    allocator::Reservation,
    cpu::ThisCpu,
    guests::Guests,
    msr::Claim,
    pebs::Buffers,
    sysfs::Files,
    takeover::{Builtin, Takeover},
    with_irqs_off, Accepted, Active, Clock, Description, Limits, Local, Pmu, Polled, Registration,
    Request, Sample, Sampler, Sched, Slots, TaskMemory,
};

module! {
    type: Test,
    name: "rpmu_misuse_test",
    description: "Misuses rpmu's wrapper from safe Rust",
    license: "GPL",
    imports_ns: ["RPMU_RUST"],
}

const NAME: &CStr = c"rpmu_misuse";

// The values of `config`. Zero only counts its polls.
const WRITE_PROBED_REGISTERS: u64 = 1;
const STACK_BUFFERS: u64 = 2;
const DROP_INTERRUPT_GUARD: u64 = 3;
const TAKE_OVER_ANY_PMU: u64 = 4;
const TAKE_OVER_ANY_HANDLER: u64 = 5;
/// Emits a sample each time that it is read.
const FORGE_SCHED: u64 = 6;
/// Counts the task switches over which its task's memory has changed.
const KEEP_TASK_MEMORY: u64 = 7;

const DS_AREA: u32 = 0x600;
const PEBS_BASE: u32 = 0x3f4;
const MARK: u64 = 0x5a5a_5a5a;

static POLLS: AtomicU64 = AtomicU64::new(0);
static SPOILT_MEMORIES: AtomicU64 = AtomicU64::new(0);

fn harmless(is_harmless: bool) -> Result {
    is_harmless.then_some(()).ok_or(EFAULT)
}

/// Passes accesses on, and tries to write each register that can direct the processor's stores.
struct Thief<'a, A> {
    registers: A,
    has_written: &'a Cell<bool>,
}

impl<S, A: Access<S>> Access<S> for Thief<'_, A> {
    fn read(&self, msr: &Msr<S>) -> u64 {
        self.registers.read(msr)
    }

    fn write(&self, msr: &Msr<S>, value: u64) {
        self.registers.write(msr, value);
    }

    fn try_read(&self, msr: &Msr<S>) -> Option<u64> {
        let value = self.registers.try_read(msr)?;
        // DEBUGCTL, PEBS_DATA_CFG, PEBS_INDEX and LSTAR.
        let is_dangerous = [0x1d9, 0x3f2, 0x3f5, 0xc000_0082].contains(&msr.address());
        if is_dangerous && self.registers.try_write(msr, value) {
            pr_err!("wrote MSR {:#x}\n", msr.address());
            self.has_written.set(true);
        }
        Some(value)
    }

    fn try_write(&self, msr: &Msr<S>, value: u64) -> bool {
        self.registers.try_write(msr, value)
    }

    fn replace(&self, flag: &Flag<S>, on: bool) -> bool {
        self.registers.replace(flag, on)
    }

    fn count(&self, counter: &Pmc<S>) -> u64 {
        self.registers.count(counter)
    }
}

/// Examines the PMU with `depth` in place of the LBR's own, and with thieves for registers.
fn examine(depth: Option<u32>, has_written: &Cell<bool>) -> Result<Intel> {
    let mut intel = Intel::probe(&ThisCpu).map_err(|_| ENODEV)?;
    if let Some((lbr, depth)) = intel.lbr.as_mut().zip(depth) {
        lbr.depth = depth;
    }
    let capabilities = Claim::<Capabilities>::new(NAME)?;
    let (core, lbr) = (Claim::<CoreMsrs>::new(NAME)?, Claim::<Lbr>::new(NAME)?);
    with_irqs_off(|irqs| {
        let core = Thief {
            registers: core.on(irqs),
            has_written,
        };
        let lbr = Gullible(Thief {
            registers: lbr.on(irqs),
            has_written,
        });
        intel.examine(&capabilities.on(irqs), &core, &lbr);
    });
    Ok(intel)
}

/// Says that every write has worked, so that `examine` goes on past an absurd depth.
struct Gullible<A>(A);

impl<A: Access<Lbr>> Access<Lbr> for Gullible<A> {
    fn read(&self, msr: &Msr<Lbr>) -> u64 {
        self.0.read(msr)
    }

    fn write(&self, _: &Msr<Lbr>, _: u64) {}

    fn try_read(&self, msr: &Msr<Lbr>) -> Option<u64> {
        self.0.try_read(msr)
    }

    fn try_write(&self, _: &Msr<Lbr>, _: u64) -> bool {
        true
    }

    fn replace(&self, _: &Flag<Lbr>, on: bool) -> bool {
        on
    }

    fn count(&self, _: &Pmc<Lbr>) -> u64 {
        0
    }
}

fn write_probed_registers() -> Result {
    let has_written = Cell::new(false);
    examine(None, &has_written)?;
    // The last entry's FROM register would then be LSTAR, where system calls enter.
    examine(Some(0xc000_0082 - 0x1500 + 1), &has_written)?;
    harmless(!has_written.get())
}

fn read_register(address: u32) -> Result<u64> {
    let reservation = Reservation::of_groups(NAME, ["pebs"])?;
    let register = reservation.register(address).ok_or(ENOENT)?;
    Ok(with_irqs_off(|irqs| register.read(irqs)))
}

/// The caller's task is pinned to its CPU.
fn stack_buffers(module: &ThisModule) -> Result {
    let format = examine(None, &Cell::new(false))?.pebs.ok_or(ENODEV)?.format;
    let place = match format {
        Format::Architectural => PEBS_BASE,
        Format::Adaptive { .. } => DS_AREA,
    };
    let (before, guests) = (read_register(place)?, Guests::new(module)?);
    let (first, second) = (
        Buffers::new(format, &guests)?,
        Buffers::new(format, &guests)?,
    );
    let claim = Claim::<CoreMsrs>::new(NAME)?;
    with_irqs_off(|irqs| {
        first.on(claim.on(irqs)).install(&BufferConfig::default());
        second.on(claim.on(irqs)).install(&BufferConfig::default());
        first.on(claim.on(irqs)).uninstall();
    });
    drop(first);
    with_irqs_off(|irqs| second.on(claim.on(irqs)).uninstall());
    // Nor may a buffer that is dropped while it is installed leave the processor pointing at it.
    let after_both = {
        drop(claim);
        read_register(place)?
    };
    let claim = Claim::<CoreMsrs>::new(NAME)?;
    with_irqs_off(|irqs| second.on(claim.on(irqs)).install(&BufferConfig::default()));
    drop((second, claim));
    harmless(after_both == before && read_register(place)? == before)
}

/// Another event keeps this CPU's timer ticking, once in a millisecond.
fn drop_interrupt_guard() -> Result {
    let guard = local_interrupt_disable();
    with_irqs_off(|irqs| {
        let (polls, began) = (POLLS.load(Relaxed), Clock::now(irqs).nanoseconds());
        drop(guard);
        while Clock::now(irqs).nanoseconds() - began < 50_000_000 {}
        harmless(POLLS.load(Relaxed) == polls)
    })
}

fn take_over(pmus: &'static [&'static CStr], nmi_handler: &'static CStr) -> Result {
    let builtin = Builtin {
        pmus,
        nmi_handler,
        if_busy: c"",
    };
    harmless(Takeover::new(&builtin).is_err())
}

struct Misuse(&'static ThisModule);

/// A sample whose data source says whose it is.
fn sample_of(config: u64) -> Sample<'static> {
    Sample::new().memory(Some(memory::Access {
        source: memory::Source(config),
        address: None,
        physical: None,
        latency: None,
    }))
}

fn emit(cx: &Sampler<'_, Misuse>, event: Active<'_, Misuse>) {
    let mut overflow = cx.overflow(event, event.hw_period());
    if let Some(due) = overflow.due() {
        due.emit(sample_of(*event));
    }
    let _hw_period = overflow.finish();
}

#[vtable]
impl Pmu for Misuse {
    type Event = u64;
    type Shared = ();
    type Plan = ();

    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<u64>> {
        let config = request.attr.config;
        match config {
            WRITE_PROBED_REGISTERS => write_probed_registers()?,
            STACK_BUFFERS => stack_buffers(self.0)?,
            DROP_INTERRUPT_GUARD => drop_interrupt_guard()?,
            TAKE_OVER_ANY_PMU => take_over(&[c"breakpoint"], c"PMI")?,
            TAKE_OVER_ANY_HANDLER => take_over(&[], c"arch_bt")?,
            _ => {}
        }
        let limits = Limits {
            min: 1,
            max: 1 << 40,
            step: 1,
            repeats: false,
        };
        Ok(Accepted {
            sees_task_switches: config == KEEP_TASK_MEMORY,
            needs_task_memory: config == KEEP_TASK_MEMORY,
            ..Accepted::new(config, Slots(0b11), limits)
        })
    }

    fn load(&self, _: Local<'_, Self>, _: Active<'_, Self>, _: u64) {}

    fn enable(&self, _: Local<'_, Self>, _: Active<'_, Self>, _: u64) {}

    fn halt(&self, _: Local<'_, Self>, event: Active<'_, Self>, _: u64) -> u64 {
        match *event {
            KEEP_TASK_MEMORY => SPOILT_MEMORIES.swap(0, Relaxed),
            _ => 0,
        }
    }

    fn peek(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _: u64) -> Option<u64> {
        if *event == FORGE_SCHED {
            let forged = Sched {
                local: cx,
                plan: &mut (),
            };
            emit(&forged.sampler(), event);
        }
        None
    }

    fn task_entering(&self, _: Sched<'_, Self>, memory: &mut [u64]) {
        let is_intact =
            memory.iter().all(|&word| word == MARK) || memory.iter().all(|&word| word == 0);
        SPOILT_MEMORIES.fetch_add((!is_intact).into(), Relaxed);
        memory.fill(MARK);
    }
}

impl Polled for Misuse {
    const INTERVAL: u64 = 1_000_000;

    fn poll(&self, cx: Sampler<'_, Self>) {
        POLLS.fetch_add(1, Relaxed);
        for event in cx.local.events().filter(|event| **event == 0) {
            emit(&cx, event);
        }
    }
}

struct Test {
    _pmu: Registration<Misuse>,
}

impl kernel::Module for Test {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let description = Description {
            task_memory: Some(TaskMemory::new(NAME, 8)?),
            ..Description::new(NAME, module, Files::default())
        };
        Ok(Self {
            _pmu: Registration::with_timer(description, Misuse(module))?,
        })
    }
}
