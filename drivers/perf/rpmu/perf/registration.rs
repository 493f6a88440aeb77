// SPDX-License-Identifier: GPL-2.0

//! Registering a PMU with the perf core.

use crate::{
    bindings, callbacks,
    fault::FaultLog,
    hotplug::{Hooks, Watcher},
    members::Members,
    nmi::{Attachment, Source},
    percpu::PerCpu,
    poll::Timers,
    schedule::{CpuState, Scheduler},
    stats::{Row, Totals},
    sysfs::{Files, Groups},
    task_switch::Route,
    type_numbers, unexported, with_irqs_off, IrqsOff, Local, NmiSource, Pmu, Polled, TaskMemory,
};
use core::cell::UnsafeCell;
use kernel::{container_of, prelude::*, sync::Arc, types::Opaque};

/// The number by which `perf_event_attr.type` selects a PMU.
#[derive(Clone, Copy)]
pub struct TypeNumber(pub(crate) c_int);

impl TypeNumber {
    /// Any that is free.
    pub const ANY: Self = Self(-1);
    /// That of the CPU's own PMU, which also gets perf's generic hardware events.
    pub const CORE: Self = Self(bindings::PERF_TYPE_RAW as c_int);
}

/// How a PMU appears to users.
pub struct Description {
    /// Its directory in `/sys/bus/event_source/devices`. It must be free.
    pub name: &'static CStr,
    /// It must be free, too.
    pub type_number: TypeNumber,
    /// The module that its events keep loaded.
    pub module: &'static ThisModule,
    /// The contents of its directory.
    pub files: Files,
    /// Whether it is the core PMU of only some CPUs; see [`Pmu::is_on_this_cpu`]. It then has a
    /// `cpus` file, and gets perf's generic events under any type number.
    pub hybrid: bool,
    /// What its events can keep for each task.
    pub task_memory: Option<Arc<TaskMemory>>,
}

impl Description {
    /// A PMU of every CPU, under any type number.
    pub fn new(name: &'static CStr, module: &'static ThisModule, files: Files) -> Self {
        Self {
            name,
            type_number: TypeNumber::ANY,
            module,
            files,
            hybrid: false,
            task_memory: None,
        }
    }
}

/// A PMU, from just before it is registered until nothing can reach it.
pub(crate) struct Core<P: Pmu> {
    pub(crate) pmu: Opaque<bindings::pmu>,
    pub(crate) driver: P,
    pub(crate) cpus: PerCpu<CpuState<P>>,
    pub(crate) members: Members,
    pub(crate) faults: FaultLog,
    pub(crate) timers: Option<Timers>,
    pub(crate) task_memory: Option<Arc<TaskMemory>>,
    _groups: Groups,
}

// SAFETY: The perf core synchronises its use of `pmu`, `members` and `faults` change atomically, and
// the other fields are `Send` and `Sync`.
unsafe impl<P: Pmu> Send for Core<P> {}
// SAFETY: As above.
unsafe impl<P: Pmu> Sync for Core<P> {}

impl<P: Pmu> Core<P> {
    fn new(description: Description, driver: P, timers: Option<Timers>) -> Result<Arc<Self>> {
        let Description {
            name,
            module,
            files,
            hybrid,
            task_memory,
            type_number,
        } = description;
        unexported::link()?;
        let groups = Groups::new(files, hybrid.then_some(callbacks::show_cpus::<P>))?;
        let mut pmu = bindings::pmu {
            module: module.as_ptr(),
            attr_groups: groups.as_ptr(),
            task_ctx_cache: task_memory
                .as_ref()
                .map_or(core::ptr::null_mut(), |memory| memory.cache.as_ptr()),
            ..callbacks::table::<P>(hybrid)
        };
        // KVM's mediated PMU gives a guest the core counters. With this flag the core lets no such
        // guest exist beside an event that includes guests, and switches the other events out.
        if hybrid || type_number.0 == TypeNumber::CORE.0 {
            pmu.capabilities |= bindings::PERF_PMU_CAP_MEDIATED_VPMU as c_int;
        }
        let cpus = PerCpu::new(|_| CpuState::new())?;
        Ok(Arc::new(
            Self {
                pmu: Opaque::new(pmu),
                driver,
                cpus,
                members: Members::new()?,
                faults: FaultLog::new(name),
                timers,
                task_memory,
                _groups: groups,
            },
            GFP_KERNEL,
        )?)
    }

    /// Whether `cpu` has the PMU.
    pub(crate) fn is_on(&self, cpu: c_int) -> bool {
        // A CPU that is coming up for the first time opens its watchdog's event itself.
        if !self.members.has_pmu(cpu) {
            with_irqs_off(|irqs| self.join(irqs));
        }
        self.members.has_pmu(cpu)
    }

    /// Makes this CPU a member if it has the PMU, and returns whether it does.
    fn join(&self, irqs: IrqsOff<'_>) -> bool {
        let has_pmu = self.driver.is_on_this_cpu(irqs);
        if has_pmu {
            self.members.add(irqs);
        }
        has_pmu
    }

    /// # Safety
    ///
    /// `pmu` is part of a `Core<P>` that outlives `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(pmu: *mut bindings::pmu) -> &'a Self {
        // SAFETY: The caller's promise.
        unsafe { &*container_of!(Opaque::cast_from(pmu), Self, pmu) }
    }
}

impl<P: Pmu> Hooks for Core<P> {
    unsafe fn online(&self, irqs: IrqsOff<'_>) -> Result {
        if !self.join(irqs) {
            return Ok(());
        }
        self.members.set_online(irqs, true);
        // SAFETY: The trait promises that we are in no NMI and no other callback.
        unsafe { Scheduler::new(Local::new(self, irqs)) }.online()
    }

    unsafe fn offline(&self, irqs: IrqsOff<'_>) {
        if self.members.set_online(irqs, false) {
            // SAFETY: As above.
            unsafe { Scheduler::new(Local::new(self, irqs)) }.offline();
        }
    }

    unsafe fn shut_down(&self, irqs: IrqsOff<'_>) {
        if self.members.set_online(irqs, false) {
            // SAFETY: The trait promises that we are in no NMI and no other callback.
            let mut scheduler = unsafe { Scheduler::new(Local::new(self, irqs)) };
            scheduler.shut_down();
            scheduler.offline();
        }
    }
}

impl<P: Pmu> Totals for Core<P> {
    fn totals(&self) -> [u64; 4] {
        let mut totals = [0; 4];
        self.cpus
            .all()
            .for_each(|cpu| cpu.stats.add_to(&mut totals));
        totals
    }
}

struct Scratch<T>(UnsafeCell<T>);

// SAFETY: Only its CPU's NMI handler reaches it, and NMIs do not nest.
unsafe impl<T: Send> Sync for Scratch<T> {}

struct Interrupts<P: NmiSource> {
    core: Arc<Core<P>>,
    scratch: PerCpu<Scratch<P::Scratch>>,
}

impl<P: NmiSource> Source for Interrupts<P> {
    unsafe fn interrupt(&self, irqs: IrqsOff<'_>, regs: *mut bindings::pt_regs) -> u32 {
        // SAFETY: The trait promises that we are the NMI handler, and that `regs` are valid.
        unsafe { Local::new(&self.core, irqs).serve_nmi(regs, self.scratch.this_cpu(irqs).0.get()) }
    }

    fn claim_owed_nmi(&self, irqs: IrqsOff<'_>) -> bool {
        Local::new(&self.core, irqs).claim_owed_nmi()
    }

    fn claim_late_nmi(&self, irqs: IrqsOff<'_>) -> bool {
        Local::new(&self.core, irqs).claim_late_nmi()
    }
}

/// A PMU that users can open events on until this is dropped.
///
/// Events keep the module loaded, but cannot prevent an earlier drop, which revokes them.
///
/// # Invariants
///
/// `core.pmu` is registered.
pub struct Registration<P: Pmu> {
    // Dropped in this order, once no event is left: the interrupt's source, then its handler.
    _hotplug: Watcher,
    _nmi: Option<Attachment>,
    _stats: Row,
    _task_switches: Route,
    core: Arc<Core<P>>,
}

impl<P: Pmu> Registration<P> {
    /// Registers a PMU whose counters raise NMIs.
    pub fn with_nmi(description: Description, driver: P) -> Result<Self>
    where
        P: NmiSource,
    {
        let (name, type_number) = (description.name, description.type_number);
        let core = Core::new(description, driver, None)?;
        let scratch = PerCpu::new(|_| Scratch(UnsafeCell::default()))?;
        let interrupts = Arc::new(
            Interrupts {
                core: core.clone(),
                scratch,
            },
            GFP_KERNEL,
        )?;
        let occupied = CpuState::occupied_in(core.cpus.as_ptr());
        // SAFETY: The source keeps the core, and so its per-CPU state.
        let nmi = unsafe { Attachment::new(interrupts, occupied) }?;
        Self::new(core, name, type_number, Some(nmi))
    }

    /// Registers a PMU whose counters are polled.
    pub fn with_timer(description: Description, driver: P) -> Result<Self>
    where
        P: Polled,
    {
        let (name, type_number) = (description.name, description.type_number);
        let core = Core::new(description, driver, Some(Timers::new::<P>()?))?;
        Self::new(core, name, type_number, None)
    }

    fn new(
        core: Arc<Core<P>>,
        name: &'static CStr,
        type_number: TypeNumber,
        nmi: Option<Attachment>,
    ) -> Result<Self> {
        let stats = Row::new(name, core.clone())?;
        // SAFETY: The PMU is part of a `Core<P>`, and dropping unregisters it before the route goes.
        let task_switches = unsafe { Route::new(core.pmu.get(), callbacks::switch_task::<P>) }?;
        let hotplug = Watcher::new(name, core.clone())?;
        // SAFETY: The PMU is complete and on the heap, and we unregister it before it is freed.
        unsafe { type_numbers::register(core.pmu.get(), name, type_number.0) }?;
        Ok(Self {
            _hotplug: hotplug,
            _nmi: nmi,
            _stats: stats,
            _task_switches: task_switches,
            core,
        })
    }
}

impl<P: Pmu> Drop for Registration<P> {
    fn drop(&mut self) {
        // SAFETY: The type's invariant. It fails only for a PMU with an `event_unmapped` hook,
        // which is why we offer none.
        let _ = unsafe { type_numbers::unregister(self.core.pmu.get()) };
        if let Some(timers) = &self.core.timers {
            timers.cancel();
        }
    }
}
