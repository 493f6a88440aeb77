// SPDX-License-Identifier: GPL-2.0

//! The NMI handlers, which every PMU on the wrapper shares.
//!
//! A counter's NMI can arrive after the counter was stopped and its status erased. We claim such
//! NMIs on the kernel's chain for unknown ones, which runs only when no handler has recognised an
//! NMI. So an NMI that belongs to someone else cannot use up the allowance.

use crate::{bindings, global::Global, percpu, IrqsOff};
use core::{
    ptr::{self, NonNull},
    sync::atomic::{AtomicPtr, AtomicU32, Ordering},
};
use hw::placement::{Slot, Slots, SLOTS};
use kernel::{
    container_of,
    error::to_result,
    prelude::*,
    sync::{rcu, Arc},
    types::Opaque,
};

pub(crate) trait Source: Send + Sync {
    /// Returns how many causes of an NMI it found.
    ///
    /// # Safety
    ///
    /// The caller is this CPU's NMI handler, and `regs` are the interrupted registers.
    unsafe fn interrupt(&self, irqs: IrqsOff<'_>, regs: *mut bindings::pt_regs) -> u32;

    /// Claims an NMI that nobody recognised, if it has lately stopped a counter on this CPU.
    fn claim_late_nmi(&self, irqs: IrqsOff<'_>) -> bool;
}

struct Entry {
    /// The per-CPU set of the source's counters that have an event, which lives as long as it.
    occupied: *mut AtomicU32,
    source: Arc<dyn Source>,
}

// SAFETY: `occupied` leads only to atomics.
unsafe impl Send for Entry {}
// SAFETY: As above.
unsafe impl Sync for Entry {}

impl Entry {
    /// Spares each NMI the call to a source that has nothing to serve.
    #[inline]
    fn has_events(&self, irqs: IrqsOff<'_>) -> bool {
        // SAFETY: See the field.
        unsafe { &*percpu::here(irqs, self.occupied) }.load(Ordering::Acquire) != 0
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
    // SAFETY: The caller's promise.
    unsafe {
        let irqs = IrqsOff::new();
        let busy = entries().filter(|entry| entry.has_events(irqs));
        busy.fold(0, |all: c_int, entry| {
            all.wrapping_add_unsigned(entry.source.interrupt(irqs, regs))
        })
    }
}

/// # Safety
///
/// The kernel calls this as an NMI handler.
unsafe extern "C" fn unknown_nmi(_: c_uint, _: *mut bindings::pt_regs) -> c_int {
    // SAFETY: The caller's promise.
    unsafe { entries().any(|entry| entry.source.claim_late_nmi(IrqsOff::new())) }.into()
}

/// # Invariants
///
/// `action` is registered first on `chain`, and nothing else there has `name`.
struct Handler {
    chain: c_uint,
    name: &'static CStr,
    action: KBox<Opaque<bindings::nmiaction>>,
}

impl Handler {
    fn new(chain: c_uint, name: &'static CStr, handler: bindings::nmi_handler_t) -> Result<Self> {
        let action = bindings::nmiaction {
            handler,
            flags: bindings::NMI_FLAG_FIRST as c_ulong,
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

/// Whether `address` is part of the kernel's image, and so is never freed.
pub(crate) fn is_built_in(address: usize) -> bool {
    // SAFETY: No preconditions.
    unsafe { bindings::rpmu_start_kernel_map()..bindings::rpmu_modules_vaddr() }.contains(&address)
}

/// Finds a local handler that is built in.
pub(crate) fn find_builtin(name: &CStr) -> Result<Option<NonNull<bindings::nmiaction>>> {
    extern "C" fn ignore(_: c_uint, _: *mut bindings::pt_regs) -> c_int {
        0
    }

    // The chain is not exported, so join it for a moment.
    let probe = Handler::new(bindings::NMI_LOCAL, c"rpmu_probe", Some(ignore))?;
    let _rcu = rcu::read_lock();
    // SAFETY: The chain is an RCU list. Its head is not an action, but we were just added first,
    // so the head is what comes before us; the walk stops there.
    unsafe {
        let ours = &raw const (*probe.action.get()).list;
        let head = (&raw const (*ours).prev).read_volatile();
        let mut link = (&raw const (*ours).next).read_volatile();
        while link != head {
            let action = container_of!(link, bindings::nmiaction, list);
            if is_built_in(action as usize) && CStr::from_char_ptr((*action).name) == name {
                return Ok(NonNull::new(action));
            }
            link = (&raw const (*link).next).read_volatile();
        }
    }
    Ok(None)
}

/// Keeps the handlers registered.
struct Dispatcher(());

impl Dispatcher {
    /// Registers the handlers, unless another dispatcher has.
    fn new() -> Result<Self> {
        HANDLERS.with(|(users, handlers)| {
            if handlers.is_none() {
                *handlers = Some([
                    Handler::new(bindings::NMI_LOCAL, NAME, Some(local_nmi))?,
                    Handler::new(bindings::NMI_UNKNOWN, NAME, Some(unknown_nmi))?,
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
    /// `occupied` is a per-CPU pointer that is valid for as long as `source` lives.
    pub(crate) unsafe fn new(source: Arc<dyn Source>, occupied: *mut AtomicU32) -> Result<Self> {
        let entry = KBox::new(Entry { occupied, source }, GFP_KERNEL)?;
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
        // SAFETY: We may sleep.
        unsafe { kernel::bindings::synchronize_rcu() };
    }
}
