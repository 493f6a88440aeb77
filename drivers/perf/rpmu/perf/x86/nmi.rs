// SPDX-License-Identifier: GPL-2.0

//! The NMI handlers, which every PMU on the wrapper shares.
//!
//! A counter's NMI can arrive after the counter was stopped and its status erased. It must not
//! reach the kernel's chain for unknown NMIs, where every handler runs and the IPMI watchdog's can
//! panic. So a stop that may have left one on its way lets us claim one on the local chain.
//!
//! Another driver's NMI can use that claim up, for a local handler cannot see what the others have
//! found. A second handler, on the chain for unknown NMIs, then keeps ours out of the log.
//!
//! C header: `arch/x86/include/asm/nmi.h`

use crate::ffi::bindings;
use crate::support::{global::Global, irq::IrqsOff, percpu};
use core::{
    ptr,
    sync::atomic::{AtomicI32, AtomicPtr, AtomicU32, Ordering},
};
use kernel::{error::to_result, prelude::*, sync::Arc, types::Opaque};
use perf_base::placement::{Slot, Slots, SLOTS};

pub(crate) trait Source: Send + Sync {
    /// Returns how many causes of an NMI it found.
    ///
    /// # Safety
    ///
    /// The caller is this CPU's NMI handler, and `regs` are the interrupted registers.
    unsafe fn interrupt(&self, irqs: IrqsOff<'_>, regs: *mut bindings::pt_regs) -> u32;

    /// Claims an NMI in which no source found a cause, if a counter that it stopped owes one.
    fn claim_owed_nmi(&self, irqs: IrqsOff<'_>) -> bool;

    /// Claims an NMI that nobody recognised, if it has lately stopped a counter on this CPU.
    fn claim_late_nmi(&self, irqs: IrqsOff<'_>) -> bool;
}

/// What shows that a source has events.
pub(crate) enum Events {
    /// The per-CPU set of its counters that have one, which lives as long as the source.
    OnEachCpu(*mut AtomicU32),
    /// The numbers of events that two PMUs have, on any CPU.
    Anywhere([&'static AtomicI32; 2]),
}

struct Entry {
    events: Events,
    source: Arc<dyn Source>,
}

// SAFETY: `events` leads only to atomics.
unsafe impl Send for Entry {}
// SAFETY: `events` leads only to atomics, and `source` is `Sync`.
unsafe impl Sync for Entry {}

impl Entry {
    /// Spares each NMI the call to a source that has nothing to serve.
    #[inline]
    fn has_events(&self, irqs: IrqsOff<'_>) -> bool {
        match self.events {
            Events::OnEachCpu(occupied) => {
                // SAFETY: `Attachment::new` requires that `occupied` is a valid per-CPU pointer
                // while `source` lives, and this entry keeps `source` alive.
                unsafe { &*percpu::here(irqs, occupied) }.load(Ordering::Acquire) != 0
            }
            Events::Anywhere([one, other]) => {
                one.load(Ordering::Relaxed) | other.load(Ordering::Relaxed) != 0
            }
        }
    }
}

/// The kernel passes no context to a handler. Each entry is null or a live [`Attachment`]'s.
static SOURCES: [AtomicPtr<Entry>; SLOTS] = [const { AtomicPtr::new(ptr::null_mut()) }; SLOTS];
/// The entries that are taken.
static TAKEN: AtomicU32 = AtomicU32::new(0);
/// The number of [`Dispatcher`]s, and the handlers while there is one.
static HANDLERS: Global<(usize, Option<[Handler; 2]>)> = Global::new((0, None));
const NAME: &CStr = c"rpmu";

/// # Safety
///
/// The caller is an NMI handler, and so an RCU reader, for all of `'a`.
#[inline]
unsafe fn entries<'a>() -> impl Iterator<Item = &'a Entry> {
    Slots(TAKEN.load(Ordering::Acquire))
        // SAFETY: An attachment waits for a grace period before it frees its entry.
        .filter_map(|slot| unsafe { SOURCES.get(slot.index())?.load(Ordering::Acquire).as_ref() })
}

/// # Safety
///
/// The kernel calls this as an NMI handler.
unsafe extern "C" fn local_nmi(_: c_uint, regs: *mut bindings::pt_regs) -> c_int {
    // SAFETY: An NMI handler has interrupts off and is an RCU reader, and the kernel passes it the
    // interrupted registers.
    unsafe {
        let irqs = IrqsOff::new();
        let busy = entries().filter(|entry| entry.has_events(irqs));
        match busy.fold(0, |all: c_int, entry| {
            all.wrapping_add_unsigned(entry.source.interrupt(irqs, regs))
        }) {
            0 => entries()
                .any(|entry| entry.source.claim_owed_nmi(irqs))
                .into(),
            causes => causes,
        }
    }
}

/// # Safety
///
/// The kernel calls this as an NMI handler.
unsafe extern "C" fn unknown_nmi(_: c_uint, _: *mut bindings::pt_regs) -> c_int {
    // SAFETY: An NMI handler has interrupts off and is an RCU reader.
    unsafe { entries().any(|entry| entry.source.claim_late_nmi(IrqsOff::new())) }.into()
}

/// # Invariants
///
/// `action` is registered on `chain`, and nothing else there has `name`.
pub(crate) struct Handler {
    chain: c_uint,
    name: &'static CStr,
    pub(crate) action: KBox<Opaque<bindings::nmiaction>>,
}

impl Handler {
    /// Registers it at the head of `chain`.
    pub(crate) fn first(
        chain: c_uint,
        name: &'static CStr,
        handler: bindings::nmi_handler_t,
    ) -> Result<Self> {
        Self::new(chain, name, handler, bindings::NMI_FLAG_FIRST as c_ulong)
    }

    pub(crate) fn new(
        chain: c_uint,
        name: &'static CStr,
        handler: bindings::nmi_handler_t,
        flags: c_ulong,
    ) -> Result<Self> {
        let action = bindings::nmiaction {
            handler,
            flags,
            name: name.as_char_ptr(),
            ..Default::default()
        };
        let action = KBox::new(Opaque::new(action), GFP_KERNEL)?;
        // SAFETY: The action is on the heap, and is unregistered before it is freed.
        unsafe {
            let list = &raw mut (*action.get()).list;
            *list = bindings::list_head {
                next: list,
                prev: list,
            };
            to_result(bindings::__register_nmi_handler(chain, action.get()))?;
        }
        Ok(Self {
            chain,
            name,
            action,
        })
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant this removes our action. It waits for running handlers.
        unsafe { bindings::unregister_nmi_handler(self.chain, self.name.as_char_ptr()) };
    }
}

// SAFETY: Handlers may be unregistered from any task.
unsafe impl Send for Handler {}

/// Keeps the handlers registered.
struct Dispatcher(());

impl Dispatcher {
    /// Registers the handlers, unless another dispatcher has.
    fn new() -> Result<Self> {
        HANDLERS.with(|(users, handlers)| {
            if handlers.is_none() {
                *handlers = Some([
                    Handler::first(bindings::NMI_LOCAL, NAME, Some(local_nmi))?,
                    Handler::first(bindings::NMI_UNKNOWN, NAME, Some(unknown_nmi))?,
                ]);
            }
            *users = users.saturating_add(1);
            Ok(Self(()))
        })
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        HANDLERS.with(|(users, handlers)| {
            *users = users.saturating_sub(1);
            handlers.take_if(|_| *users == 0);
        });
    }
}

/// A source that gets NMIs until this is dropped.
pub(crate) struct Attachment {
    slot: Slot,
    _entry: KBox<Entry>,
    _dispatcher: Dispatcher,
}

impl Attachment {
    /// # Safety
    ///
    /// A per-CPU pointer in `events` is valid for as long as `source` lives.
    pub(crate) unsafe fn new(source: Arc<dyn Source>, events: Events) -> Result<Self> {
        let entry = KBox::new(Entry { events, source }, GFP_KERNEL)?;
        let dispatcher = Dispatcher::new()?;
        let take_lowest = |taken: u32| Some(taken | taken.checked_add(1)?);
        let before = TAKEN.fetch_update(Ordering::AcqRel, Ordering::Acquire, take_lowest);
        let slot = Slot::new(before.map_err(|_| ENOSPC)?.trailing_ones());
        let pointer = ptr::from_ref(&*entry).cast_mut();
        SOURCES
            .get(slot.index())
            .inspect(|entry| entry.store(pointer, Ordering::Release));
        Ok(Self {
            slot,
            _entry: entry,
            _dispatcher: dispatcher,
        })
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        SOURCES
            .get(self.slot.index())
            .inspect(|entry| entry.store(ptr::null_mut(), Ordering::Release));
        TAKEN.fetch_and(!Slots::only(self.slot).0, Ordering::AcqRel);
        // SAFETY: An `Attachment` is dropped with its `Registration`, in a task that may sleep.
        unsafe { kernel::bindings::synchronize_rcu() };
    }
}
