// SPDX-License-Identifier: GPL-2.0

//! What a driver implements.
//!
//! C header: `include/linux/perf_event.h`

use super::{
    context::{Local, Sampler, Sched},
    event::Active,
    request::{Accepted, Request},
    user_access::{UserAccess, UserCounter},
};
use crate::support::irq::IrqsOff;
use kernel::prelude::*;
use perf_base::placement::{Slot, Slots};

/// A PMU with up to 32 counters on each CPU.
///
/// The [crate's documentation](crate) says where each kind of hook runs. An event goes through
/// `init`; then any number of times `added`, rounds of `load`, `enable` and `halt`, and
/// `removed`; and then its data is dropped.
///
/// A *hardware period*, `hw_period`, is the number of events after which the counter must
/// interrupt. It obeys the event's [`Accepted::limits`], so a long sampling period takes several.
///
/// # Examples
///
/// A PMU whose counters count nanoseconds:
///
/// ```
/// use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
/// use perf::{Accepted, Active, Clock, Limits, Local, Pmu, Request, Slots};
///
/// struct Nanoseconds;
///
/// #[vtable]
/// impl Pmu for Nanoseconds {
///     /// When the event's counter was last loaded.
///     type Event = AtomicU64;
///     type Shared = ();
///     type Plan = ();
///
///     fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<AtomicU64>> {
///         if request.attr.config != 0 {
///             return Err(EINVAL);
///         }
///         let limits = Limits { min: 1, max: 1 << 40, step: 1, repeats: false };
///         Ok(Accepted::new(AtomicU64::new(0), Slots(0b11), limits))
///     }
///
///     fn load(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _hw_period: u64) {
///         event.store(Clock::now(cx.irqs_off()).nanoseconds(), Relaxed);
///     }
///
///     fn enable(&self, _: Local<'_, Self>, _: Active<'_, Self>, _hw_period: u64) {}
///
///     fn halt(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _hw_period: u64) -> u64 {
///         Clock::now(cx.irqs_off()).nanoseconds().saturating_sub(event.load(Relaxed))
///     }
/// }
/// ```
#[vtable]
pub trait Pmu: Sized + Send + Sync + 'static {
    /// The data of one event. Dropping it may sleep.
    type Event: Send + Sync;
    /// Per-CPU state that NMIs can reach, and so is never `&mut`. A C driver keeps this and
    /// [`Pmu::Plan`] in its `cpu_hw_events`.
    type Shared: Default + Send + Sync;
    /// Per-CPU state that only the hooks with a [`Sched`] can reach, and so no NMI.
    type Plan: Default + Send;

    /// Whether a counter can overflow as [`Pmu::halt`] stops it, and leave no trace but its NMI.
    ///
    /// The wrapper then claims one NMI after every stop, which may be someone else's. Otherwise it
    /// does so only after a halt that reports a whole hardware period, or after
    /// [`Local::expect_nmi`].
    const HALTING_LOSES_OVERFLOWS: bool = true;

    /// Whether an event may ask for vector registers in `sample_regs_intr`. They read as zero in a
    /// sample without [`Sample::vectors`](crate::Sample::vectors).
    const SAMPLES_VECTOR_REGISTERS: bool = false;

    /// Validates a new event, like `pmu::event_init`. The wrapper then checks that its group fits
    /// on the counters.
    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<Self::Event>>;

    /// Validates a period given through `PERF_EVENT_IOC_PERIOD`. May sleep.
    fn check_period(&self, _event: &Self::Event, _period: u64) -> Result {
        Ok(())
    }

    /// Whether the event is in error once its leader has gone, and does not carry on alone.
    fn needs_its_leader(&self, _event: &Self::Event) -> bool {
        false
    }

    /// Whether [`Polled::poll`] must run while the event has a counter.
    fn needs_polling(&self, _event: &Self::Event) -> bool {
        true
    }

    /// What lets user space read the counters of events that do not sample. It is asked as the PMU
    /// is registered, whose events then cannot be revoked.
    ///
    /// Such a process can read every counter, so [`Pmu::removed`] should zero each one.
    fn user_access(&self) -> Option<UserAccess> {
        None
    }

    /// How user space reads the counter in `slot`. It may run on any CPU, and in an NMI.
    fn user_counter(&self, _event: &Self::Event, _slot: Slot) -> Option<UserCounter> {
        None
    }

    /// Whether `new` can share a CPU with `others`, supposing that there are counters for all.
    ///
    /// It is the part of a C driver's group validation and `pmu::add` that checks other shared
    /// resources. The wrapper calls it for both, so it must not sleep.
    fn fits_beside<'a, I>(&self, _new: &Self::Event, _others: impl Fn() -> I) -> bool
    where
        I: Iterator<Item = &'a Self::Event>,
    {
        true
    }

    /// Narrows [`Accepted::slots`] down, for an event of which another member of its group demands
    /// something. `members` include the event.
    ///
    /// It runs as any member is opened, and as the event is added, so it must not sleep.
    fn slots_in_group(
        &self,
        _event: &Self::Event,
        _members: &mut dyn Iterator<Item = &Self::Event>,
    ) -> Slots {
        Slots(u32::MAX)
    }

    /// Programs the event's halted counter with `hw_period`, and leaves it halted. A C driver does
    /// this in its `set_period` function.
    fn load(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64);

    /// Lets the counter run, as the last step of `pmu::start` does.
    fn enable(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64);

    /// Halts the counter, as `pmu::stop` does. It may be halted already. Returns the number of
    /// events since it was loaded with `hw_period`.
    fn halt(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) -> u64;

    /// The number of events since the counter was loaded with `hw_period`, for `pmu::read`. It is
    /// `None` if the counter cannot be read while it runs.
    fn peek(&self, _cx: Local<'_, Self>, _event: Active<'_, Self>, _hw_period: u64) -> Option<u64> {
        None
    }

    /// `pmu::read` is about to bring the event's count up to date. Samples that must show an earlier
    /// count are to be emitted now. It can run in an NMI, and within the emitting of a sample.
    fn before_read(&self, _cx: Sampler<'_, Self>, _event: Active<'_, Self>) {}

    /// The event has been given a counter. It is not yet among [`Local::events`].
    fn added(&self, _cx: Sched<'_, Self>, _event: Active<'_, Self>) {}

    /// The event has stopped and lost its counter. It is no longer among [`Local::events`].
    ///
    /// An event that moves to make room for another is removed and added again.
    fn removed(&self, _cx: Sched<'_, Self>, _event: Active<'_, Self>) {}

    /// `pmu::pmu_disable`: the core is about to change this CPU's events, which should not count
    /// meanwhile.
    fn pause(&self, _cx: Sched<'_, Self>) {}

    /// `pmu::pmu_enable`: the changes are complete.
    fn resume(&self, _cx: Sched<'_, Self>) {}

    /// The current task is about to leave this CPU, under an event with
    /// [`Accepted::sees_task_switches`]. The PMU is paused. Related tasks exchange their events
    /// without those being added or removed.
    ///
    /// `memory` is the task's [`TaskMemory`](crate::TaskMemory), and is empty if it has none.
    fn task_leaving(&self, _cx: Sched<'_, Self>, _memory: &mut [u64]) {}

    /// Like [`Pmu::task_leaving`], for the task that is about to run.
    fn task_entering(&self, _cx: Sched<'_, Self>, _memory: &mut [u64]) {}

    /// Whether this CPU has the PMU, if that is [`Description::hybrid`](crate::Description).
    fn is_on_this_cpu(&self, _irqs: IrqsOff<'_>) -> bool {
        true
    }

    /// The PMU is being registered, or this CPU is back from hotplug or sleep with its registers
    /// reset. Any events on it are stopped, and are started again afterwards.
    ///
    /// An error fails the registration. Later it is ignored, so that the CPU still comes up.
    fn cpu_online(&self, _cx: Sched<'_, Self>) -> Result {
        Ok(())
    }

    /// The reverse of [`Pmu::cpu_online`]. There may still be events, stopped.
    ///
    /// It also runs before a reboot or `kexec`, after every event has been removed.
    fn cpu_offline(&self, _cx: Sched<'_, Self>) {}
}

/// A PMU that is looked at from a timer: its counters cannot interrupt, or it keeps samples back.
pub trait Polled: Pmu {
    /// The nanoseconds between looks, of which there are at least 10,000.
    const INTERVAL: u64;

    /// Reports each counter that has finished its hardware period. It runs in the timer's interrupt
    /// while the CPU has an event that [needs it](Pmu::needs_polling).
    fn poll(&self, cx: Sampler<'_, Self>);
}
