// SPDX-License-Identifier: GPL-2.0

//! Registering a PMU with the perf core.
//!
//! C header: `include/linux/perf_event.h`

use super::{
    callbacks,
    driver::Pmu,
    event_count::EventCount,
    fault::FaultLog,
    instance::Instance,
    schedule::CpuState,
    stats::Row,
    sysfs::{Files, Groups},
    task_memory::TaskMemory,
    type_numbers,
    watchdog::WatchdogPause,
};
use crate::compat::{task_switch::Route, unexported};
use crate::ffi::bindings;
use crate::support::{
    cpumask::SupportedCpus, hotplug::HotplugCallbacks, percpu::PerCpu, sleep::nap, timer::Timers,
};
use core::ptr;
use kernel::{prelude::*, sync::Arc, types::Opaque};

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

fn instantiate<P: Pmu>(
    description: Description,
    driver: P,
    timers: Option<Timers>,
) -> Result<Arc<Instance<P>>> {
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
    let user_access = driver.user_access();
    let mut pmu = bindings::pmu {
        module: module.as_ptr(),
        attr_groups: groups.as_ptr(),
        task_ctx_cache: task_memory
            .as_ref()
            .map_or(ptr::null_mut(), |memory| memory.cache.as_ptr()),
        ..callbacks::table::<P>(hybrid, user_access)
    };
    // KVM's mediated PMU gives a guest the core counters. With this flag the core lets no such
    // guest exist beside an event that includes guests, and switches the other events out.
    if hybrid || type_number.0 == TypeNumber::CORE.0 {
        pmu.capabilities |= bindings::PERF_PMU_CAP_MEDIATED_VPMU as c_int;
    }
    let cpus = PerCpu::new(|_| CpuState::new())?;
    Ok(Arc::new(
        Instance {
            pmu: Opaque::new(pmu),
            driver,
            cpus,
            supported_cpus: SupportedCpus::new()?,
            events: EventCount::new(user_access.is_some()),
            faults: FaultLog::new(name),
            timers,
            task_memory,
            user_access,
            _groups: groups,
        },
        GFP_KERNEL,
    )?)
}

/// Keeps a PMU's interrupt handler attached until it is dropped.
pub(crate) type InterruptGuard = Arc<dyn Send + Sync>;

/// A PMU that users can open events on until this is dropped.
///
/// Events keep the module loaded, but cannot prevent an earlier drop, which revokes them. The core
/// cannot do that before Linux 6.16, or for a PMU with [`Pmu::user_access`]. The drop then waits
/// until they are closed, and only the NMI watchdog can open one before the module has loaded.
///
/// # Examples
///
/// A module registers its PMU as it loads, and keeps the result:
///
/// ```
/// use perf::{sysfs::Files, Description, Polled, Registration};
///
/// fn register<P: Polled>(module: &'static ThisModule, driver: P) -> Result<Registration<P>> {
///     let mut files = Files::default();
///     files.format(c"event", fmt!("config:0-7"))?;
///     files.event(c"ticks", fmt!("event=0"))?;
///     Registration::with_timer(Description::new(c"my_pmu", module, files), driver)
/// }
/// ```
///
/// # Invariants
///
/// `instance.pmu` is registered.
pub struct Registration<P: Pmu> {
    // Dropped in this order, once no event is left: the interrupt's source, then its handler.
    _hotplug: HotplugCallbacks,
    _interrupts: Option<InterruptGuard>,
    _stats: Row,
    _task_switches: Route,
    instance: Arc<Instance<P>>,
}

impl<P: Pmu> Registration<P> {
    /// Registers a PMU that is polled by `timers`, or whose interrupt handler `attach` sets up.
    pub(crate) fn new(
        description: Description,
        driver: P,
        timers: Option<Timers>,
        attach: impl FnOnce(&Arc<Instance<P>>) -> Result<Option<InterruptGuard>>,
    ) -> Result<Self> {
        let (name, type_number) = (description.name, description.type_number);
        let instance = instantiate(description, driver, timers)?;
        let interrupts = attach(&instance)?;
        let stats = Row::new(name, instance.clone())?;
        // SAFETY: The PMU is not registered yet, and `drop` unregisters it before the route goes.
        // It is part of a `Instance<P>`, as `switch_task::<P>` requires.
        let task_switches = unsafe { Route::new(instance.pmu.get(), callbacks::switch_task::<P>) }?;
        let hotplug = HotplugCallbacks::new(name, instance.clone())?;
        // SAFETY: The PMU is complete and on the heap, and `drop` unregisters it before it is
        // freed.
        unsafe { type_numbers::register(instance.pmu.get(), name, type_number.0) }?;
        Ok(Self {
            _hotplug: hotplug,
            _interrupts: interrupts,
            _stats: stats,
            _task_switches: task_switches,
            instance,
        })
    }
}

impl<P: Pmu> Drop for Registration<P> {
    fn drop(&mut self) {
        let (pmu, events) = (self.instance.pmu.get(), &self.instance.events);
        // The watchdog's events do not keep the module loaded, so they may still be open.
        let _watchdog = events.has_had_the_watchdogs().then(WatchdogPause::new);
        // SAFETY: By the type's invariant the PMU is registered.
        unsafe { events.close(pmu) };
        // The core can refuse until it has taken the last event off its list, which it does after
        // it has let go of the module.
        // SAFETY: By the type's invariant the PMU is registered, and `close` has waited for every
        // event that the core cannot revoke.
        while unsafe { type_numbers::unregister(pmu) } == Err(EBUSY) {
            nap();
        }
        if let Some(timers) = &self.instance.timers {
            timers.cancel();
        }
    }
}
