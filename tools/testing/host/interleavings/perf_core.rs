// SPDX-License-Identifier: GPL-2.0

//! The kernel's side: calls the `struct pmu` callbacks and the NMI handlers as Linux does.

use crate::{
    bindings::{self, perf_event, perf_event_attr},
    compat::task_switch::Route,
    machine::Counters,
    pmu::{callbacks, event::Private, fault::FaultLog, instance::Instance, schedule::CpuState},
    stand_ins::{cpumask::SupportedCpus, percpu::PerCpu, sysfs::Groups, task_memory::TaskMemory},
    trial::trial,
    IrqsOff, Local, NmiSource,
};
use kernel::types::Opaque;
use perf_base::{abi::branch::Stack, state::CounterState};
use std::sync::atomic::Ordering::Relaxed;

pub fn irqs_off() -> IrqsOff<'static> {
    // SAFETY: Each thread is a CPU with no interrupts.
    unsafe { IrqsOff::new() }
}

/// What needs the driver's type.
trait Driver {
    fn raw(&self) -> *mut bindings::pmu;
    fn serve_nmi(&self) -> u32;
    fn claim_owed_nmi(&self) -> bool;
    fn claim_late_nmi(&self) -> bool;
    fn state<'a>(&self, event: &'a Event) -> (&'a CounterState, u32);
}

impl<P: NmiSource> Driver for Instance<P> {
    fn raw(&self) -> *mut bindings::pmu {
        self.pmu.get()
    }

    fn serve_nmi(&self) -> u32 {
        let (mut regs, mut scratch) = Default::default();
        // SAFETY: This is the NMI handler.
        unsafe { Local::new(self, irqs_off()).serve_nmi(&mut regs, &mut scratch) }
    }

    fn claim_owed_nmi(&self) -> bool {
        Local::new(self, irqs_off()).claim_owed_nmi()
    }

    fn claim_late_nmi(&self) -> bool {
        Local::new(self, irqs_off()).claim_late_nmi()
    }

    fn state<'a>(&self, event: &'a Event) -> (&'a CounterState, u32) {
        // SAFETY: The event is this PMU's.
        let private = unsafe { &*(*event.0).pmu_private.cast::<Private<P::Event>>() };
        (&private.state, private.placed.load(Relaxed))
    }
}

pub struct Registered {
    driver: Box<dyn Driver>,
    _task_switches: Route,
    pub counters: Counters,
}

/// An event, and any member of its group, which comes and goes with it.
pub struct Event(*mut perf_event, pub Option<Box<Event>>);

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: `open` made it, and nothing runs any more.
        unsafe {
            (*self.0).destroy.unwrap()(self.0);
            drop(Box::from_raw(self.0));
        }
    }
}

/// Calls a callback of the PMU or of an event's PMU, if there is one.
macro_rules! call {
    ($pmu:expr, $callback:ident($($argument:expr),*)) => {
        // SAFETY: This is the core, and keeps to its rules.
        unsafe { (*$pmu).$callback.map(|callback| callback($($argument),*)) }
    };
}

impl Registered {
    pub fn new<P: NmiSource>(driver: P, counters: Counters) -> Self {
        let instance = Instance {
            pmu: Opaque::new(bindings::pmu {
                type_: bindings::PERF_TYPE_RAW as i32,
                ..callbacks::table::<P>(false, None)
            }),
            driver,
            cpus: PerCpu::new(|_| CpuState::new()).unwrap(),
            supported_cpus: SupportedCpus,
            events: crate::pmu::event_count::EventCount,
            faults: FaultLog::new(c"test"),
            timers: None,
            task_memory: Some(TaskMemory.into()),
            user_access: None,
            _groups: Groups,
        };
        let instance = Box::new(instance);
        // SAFETY: The PMU is part of a `Instance<P>`, and nothing calls it once this is dropped.
        let route = unsafe { Route::new(instance.pmu.get(), callbacks::switch_task::<P>) };
        Self {
            driver: instance,
            _task_switches: route.unwrap(),
            counters,
        }
    }

    pub fn open(&self, attr: perf_event_attr, member: Option<perf_event_attr>) -> Event {
        let leader = self.open_in(None, attr);
        let member = member.map(|attr| Event(self.open_in(Some(leader), attr), None).into());
        Event(leader, member)
    }

    fn open_in(&self, leader: Option<*mut perf_event>, attr: perf_event_attr) -> *mut perf_event {
        let (raw, pmu) = (
            Box::into_raw(Box::<perf_event>::default()),
            self.driver.raw(),
        );
        // SAFETY: The event is new.
        unsafe {
            ((*raw).attr, (*raw).pmu, (*raw).group_leader) = (attr, pmu, leader.unwrap_or(raw));
            (*raw).attr.type_ = bindings::PERF_TYPE_RAW;
            (*raw).sibling_list.next = &raw mut (*raw).sibling_list;
        }
        assert_eq!(call!(pmu, event_init(raw)), Some(0));
        raw
    }

    pub fn paused(&self, change: impl FnOnce()) {
        let pmu = self.driver.raw();
        call!(pmu, pmu_disable(pmu));
        change();
        call!(pmu, pmu_enable(pmu));
    }

    pub fn switch_tasks(&self) {
        // As before Linux 7.2.9, for a CPU-wide event.
        let context = std::ptr::null_mut();
        for sched_in in [false, true] {
            let mut task = bindings::task_struct([0; 96]);
            call!(self.driver.raw(), sched_task(context, &mut task, sched_in));
        }
    }

    pub fn serve_nmi(&self) -> u32 {
        self.driver.serve_nmi()
    }

    pub fn claim_late_nmi(&self) -> bool {
        self.driver.claim_late_nmi()
    }

    pub fn claim_owed_nmi(&self) -> bool {
        self.driver.claim_owed_nmi()
    }

    /// The event's state, and its counter as a set.
    pub fn state<'a>(&self, event: &'a Event) -> (&'a CounterState, u32) {
        self.driver.state(event)
    }
}

impl Event {
    fn pmu(&self) -> *mut bindings::pmu {
        // SAFETY: The event is alive.
        unsafe { (*self.0).pmu }
    }

    pub fn is(&self, raw: *mut perf_event) -> bool {
        self.0 == raw
    }

    /// Makes it the only sibling of `leader`, though each is still scheduled by itself.
    pub fn join(&self, leader: &Event) {
        // SAFETY: Both are alive, and neither is on a CPU.
        unsafe {
            (*self.0).group_leader = leader.0;
            (*self.0).sibling_list.next = &raw mut (*leader.0).sibling_list;
            (*leader.0).sibling_list.next = &raw mut (*self.0).sibling_list;
            (*leader.0).nr_siblings = 1;
        }
    }

    pub fn add(&self) {
        let flags = bindings::PERF_EF_START as i32;
        assert_eq!(call!(self.pmu(), add(self.0, flags)), Some(0));
        self.1.iter().for_each(|member| member.add());
    }

    pub fn del(&self) {
        call!(self.pmu(), del(self.0, 0));
        self.1.iter().for_each(|member| member.del());
    }

    pub fn start(&self) {
        call!(self.pmu(), start(self.0, 0));
    }

    pub fn stop(&self) {
        call!(self.pmu(), stop(self.0, 0));
    }

    pub fn read(&self) -> u64 {
        call!(self.pmu(), read(self.0));
        // SAFETY: The event is alive, and a `local64_t` is a word.
        unsafe { (&raw const (*self.0).count).cast::<u64>().read() }
    }

    /// As `PERF_EVENT_IOC_PERIOD` and the tuning of a frequency do.
    pub fn change_period(&self, change: u64) {
        self.stop();
        // SAFETY: The event is alive, and these are the live views of their unions.
        unsafe {
            let hw = &raw mut (*self.0).hw;
            (*hw).sample_period += change;
            (*hw).__bindgen_anon_2.__bindgen_anon_1.period_left = Default::default();
        }
        self.start();
    }
}

/// `perf_event_overflow()`. Returns whether the event has been throttled.
pub fn overflow(event: *mut perf_event, branches: Option<&Stack>) -> bool {
    trial().take_sample(event, branches)
}
