// SPDX-License-Identifier: GPL-2.0

//! The parts of the wrapper that no NMI races with, for one CPU in user space.

use kernel::prelude::*;
use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

pub const NAME: &CStr = c"rpmu";

pub struct LocalModule;

impl kernel::ModuleMetadata for LocalModule {}

pub mod log {
    pub fn may_log() -> bool {
        true
    }
}

pub struct OnDemand<T>(Arc<OnceLock<T>>);
pub struct Lease<T>(Arc<OnceLock<T>>);

impl<T> OnDemand<T> {
    pub fn new() -> Result<Self> {
        Ok(Self(Arc::default()))
    }

    pub fn lease(&self, make: impl FnOnce() -> Result<T>) -> Result<Lease<T>> {
        self.0.get_or_init(|| make().unwrap());
        Ok(Lease(self.0.clone()))
    }
}

impl<T> Clone for OnDemand<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.get().unwrap()
    }
}

pub mod cpumask {
    use crate::IrqsOff;

    pub struct SupportedCpus;

    impl SupportedCpus {
        pub fn add(&self, _: IrqsOff<'_>) {}

        pub fn set_online(&self, _: IrqsOff<'_>, _: bool) -> bool {
            true
        }

        pub fn has_pmu(&self, _: i32) -> bool {
            true
        }

        pub unsafe fn show(&self, _: *mut u8) -> isize {
            0
        }
    }
}

pub mod hotplug {
    use crate::IrqsOff;

    pub trait Hooks {
        unsafe fn online(&self, irqs: IrqsOff<'_>) -> kernel::prelude::Result;
        unsafe fn offline(&self, irqs: IrqsOff<'_>);
        unsafe fn shut_down(&self, irqs: IrqsOff<'_>);
    }
}

pub mod timer {
    pub enum Timers {}

    impl Timers {
        pub unsafe fn start(&self, _: crate::IrqsOff<'_>, _: *mut std::ffi::c_void) {}
    }
}

pub mod event_count {
    pub struct EventCount;

    impl EventCount {
        pub unsafe fn add(
            &self,
            _: *mut crate::bindings::module,
            _: bool,
        ) -> kernel::prelude::Result {
            Ok(())
        }

        pub unsafe fn remove(&self, _: *mut crate::bindings::module, _: bool) {}
    }
}

pub mod watchdog {
    pub unsafe fn owns(_: *mut crate::bindings::perf_event) -> bool {
        false
    }
}

pub mod user_access {
    use crate::bindings::{mm_struct, perf_event};

    #[derive(Clone, Copy)]
    pub struct UserAccess {
        pub mapped: unsafe extern "C" fn(*mut perf_event, *mut mm_struct),
        pub unmapped: unsafe extern "C" fn(*mut perf_event, *mut mm_struct),
    }

    impl UserAccess {
        pub fn is_allowed(&self) -> kernel::prelude::Result<bool> {
            Ok(true)
        }

        pub fn may_see(&self, _: bool) -> kernel::prelude::Result<bool> {
            Ok(true)
        }
    }

    pub struct UserCounter {
        pub index: u32,
        pub counted_value: Option<u64>,
    }
}

pub mod takeover {
    use crate::{msr::Claim, IrqsOff, UserAccess};
    use kernel::prelude::*;

    pub type SharedClaim<S> = Claim<S>;
    pub struct CoreTakeover;
    pub enum Hardware {}

    impl CoreTakeover {
        pub fn user_access(&self) -> Option<UserAccess> {
            None
        }

        pub fn clear_old_counts(&self, _: IrqsOff<'_>) {}

        pub fn claim_counters<S>(_: &Self, owner: &CStr) -> Result<Claim<S>> {
            Claim::new(owner)
        }

        pub fn claim_lbr<S>(&self, owner: &CStr) -> Result<Claim<S>> {
            Claim::new(owner)
        }
    }

    impl Hardware {
        pub fn reserve(_: &CoreTakeover) -> Option<Result<Self>> {
            None
        }
    }
}

pub mod guest_switch {
    use crate::{bindings::rpmu_guest_sides, IrqsOff};

    pub fn sides(irqs: IrqsOff<'_>) -> *mut rpmu_guest_sides {
        super::percpu::here(irqs, std::ptr::null_mut())
    }
}

pub enum BranchSnapshots {}

impl BranchSnapshots {
    pub fn follow<S>(&self, _: &msr::Registers<'_, S>, _: Option<hw::intel::lbr::Filter>) {}
}

pub mod sysfs {
    pub struct Groups;
}

pub mod task_memory {
    pub struct TaskMemory;

    pub type ForEveryTask = Option<()>;

    impl TaskMemory {
        pub fn for_every_task(&self) -> kernel::prelude::Result<ForEveryTask> {
            Ok(None)
        }

        pub unsafe fn of<'a>(&self, task: crate::compat::task_switch::Task) -> (&'a mut [u64], ()) {
            // SAFETY: The task is alive, and only its switch uses these words.
            (unsafe { &mut (*task.task).0 }, ())
        }
    }
}

pub mod percpu {
    use crate::IrqsOff;
    use std::{cell::RefCell, collections::BTreeMap};

    /// Each thread is a CPU, and has its own copy of the variable at `base`.
    pub fn here<T: Default>(_: IrqsOff<'_>, base: *mut T) -> *mut T {
        thread_local!(static COPIES: RefCell<BTreeMap<usize, *mut ()>> = RefCell::default());
        let new = || Box::into_raw(Box::<T>::default()).cast();
        COPIES.with_borrow_mut(|copies| copies.entry(base as usize).or_insert_with(new).cast())
    }

    pub struct PerCpu<T>(T);

    impl<T> PerCpu<T> {
        pub fn new(mut value: impl FnMut(u32) -> T) -> kernel::prelude::Result<Self> {
            Ok(Self(value(0)))
        }

        pub fn all(&self) -> impl Iterator<Item = &T> {
            [&self.0].into_iter()
        }

        pub fn this_cpu<'a>(&'a self, _: IrqsOff<'a>) -> &'a T {
            &self.0
        }
    }
}

pub mod stats {
    pub enum Outcome {
        Delivered,
        Filtered,
        Late,
        Spurious,
    }

    #[derive(Default)]
    pub struct Stats(());

    impl Stats {
        pub fn count(&self, _: Outcome) {}

        pub fn add_to(&self, _: &mut [u64; 4]) {}
    }

    pub trait Totals {
        fn totals(&self) -> [u64; 4];
    }
}

pub mod kvm {
    use kernel::{prelude::*, sync::Arc};

    pub struct Guests;
    pub struct NoGuests;

    impl Guests {
        pub fn new(_: &ThisModule) -> Result<Arc<Self>> {
            Ok(Self.into())
        }

        pub fn are_switched(&self) -> bool {
            true
        }

        pub fn separate<S>(
            &self,
            _: &crate::msr::Registers<'_, S>,
            _: crate::Slots,
            _: crate::Slots,
        ) {
        }

        pub fn may_run(&self) -> bool {
            false
        }
    }

    impl NoGuests {
        pub fn new(_: &Guests) -> Option<Self> {
            Some(Self)
        }
    }
}

pub mod cpuid {
    pub use crate::machine::ThisCpu;
}

pub mod msr {
    use crate::{machine::machine, IrqsOff};
    use hw::msr::{Access, Flag, Msr, Pmc};
    use kernel::prelude::*;
    use std::marker::PhantomData;

    pub fn rdmsr(address: u32) -> u64 {
        machine().read(address)
    }

    pub unsafe fn wrmsr(address: u32, value: u64) {
        machine().write(address, value);
    }

    pub struct Claim<S>(PhantomData<fn() -> S>);
    pub struct Registers<'a, S>(IrqsOff<'a>, PhantomData<S>);

    impl<S> Claim<S> {
        pub fn new(_: &CStr) -> Result<Self> {
            Ok(Self(PhantomData))
        }

        pub fn on<'a>(&self, irqs: IrqsOff<'a>) -> Registers<'a, S> {
            Registers(irqs, PhantomData)
        }
    }

    impl<'a, S> Registers<'a, S> {
        pub fn irqs_off(&self) -> IrqsOff<'a> {
            self.0
        }
    }

    impl<S> Access<S> for Registers<'_, S> {
        fn read(&self, msr: &Msr<S>) -> u64 {
            rdmsr(msr.address())
        }

        fn write(&self, msr: &Msr<S>, value: u64) {
            machine().write(msr.address(), value);
        }

        fn try_read(&self, msr: &Msr<S>) -> Option<u64> {
            machine().pmu().read(msr.address()).ok()
        }

        fn try_write(&self, msr: &Msr<S>, value: u64) -> bool {
            machine().pmu().write(msr.address(), value).is_ok()
        }

        fn replace(&self, flag: &Flag<S>, on: bool) -> bool {
            let before = rdmsr(flag.address());
            let bit = if on { flag.mask() } else { 0 };
            machine().write(flag.address(), before & !flag.mask() | bit);
            before & flag.mask() != 0
        }

        fn count(&self, counter: &Pmc<S>) -> u64 {
            core::step(|| machine().pmu().rdpmc(counter.index()).unwrap())
        }
    }
}
