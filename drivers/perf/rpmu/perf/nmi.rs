// SPDX-License-Identifier: GPL-2.0

//! The NMI handlers, which every PMU of the module shares.
//!
//! A counter's NMI can arrive after the counter was stopped and its status erased. We claim such
//! NMIs on the kernel's chain for unknown ones, which runs only when no handler has recognised an
//! NMI. So an NMI that belongs to someone else cannot use up the allowance.

use crate::{bindings, IrqsOff};
use core::{
    ptr::{self, NonNull},
    sync::atomic::{AtomicBool, AtomicPtr, Ordering},
};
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

    /// Whether it has lately stopped a counter on this CPU.
    fn expects_late_nmi(&self, irqs: IrqsOff<'_>) -> bool;
}

/// The kernel passes no context to a handler. Each entry is null or a live [`Attachment`]'s.
static SOURCES: [AtomicPtr<Arc<dyn Source>>; 4] = [const { AtomicPtr::new(ptr::null_mut()) }; 4];
static DISPATCHING: AtomicBool = AtomicBool::new(false);
const NAME: &CStr = c"rpmu";

/// # Safety
///
/// The caller is an NMI handler, and so an RCU reader, for all of `'a`.
#[inline]
unsafe fn sources<'a>() -> impl Iterator<Item = &'a Arc<dyn Source>> {
    SOURCES
        .iter()
        // SAFETY: An attachment waits for a grace period before it frees its entry.
        .filter_map(|entry| unsafe { entry.load(Ordering::Acquire).as_ref() })
}

/// # Safety
///
/// The kernel calls this as an NMI handler.
unsafe extern "C" fn local_nmi(_: c_uint, regs: *mut bindings::pt_regs) -> c_int {
    // SAFETY: The caller's promise.
    unsafe {
        sources().fold(0, |all: c_int, source| {
            all.wrapping_add_unsigned(source.interrupt(IrqsOff::new(), regs))
        })
    }
}

/// # Safety
///
/// The kernel calls this as an NMI handler.
unsafe extern "C" fn unknown_nmi(_: c_uint, _: *mut bindings::pt_regs) -> c_int {
    // SAFETY: The caller's promise.
    unsafe { sources().any(|source| source.expects_late_nmi(IrqsOff::new())) }.into()
}

/// # Invariants
///
/// `action` is registered first on `chain`, and nothing else there has our name.
struct Handler {
    chain: c_uint,
    action: KBox<Opaque<bindings::nmiaction>>,
}

impl Handler {
    fn new(chain: c_uint, handler: bindings::nmi_handler_t) -> Result<Self> {
        let action = bindings::nmiaction {
            handler,
            flags: bindings::NMI_FLAG_FIRST as c_ulong,
            name: NAME.as_char_ptr(),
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
        Ok(Self { chain, action })
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant this removes our action. It waits for running handlers.
        unsafe { bindings::unregister_nmi_handler(self.chain, NAME.as_char_ptr()) };
    }
}

/// Passes NMIs to the PMUs that were registered with it. There is at most one.
pub struct Dispatcher {
    /// `None` only while it is being built or dropped.
    handlers: Option<[Handler; 2]>,
}

// SAFETY: Handlers may be unregistered from any task.
unsafe impl Send for Dispatcher {}
// SAFETY: Shared references only read the actions, under RCU.
unsafe impl Sync for Dispatcher {}

impl Dispatcher {
    /// Registers the handlers.
    pub fn new() -> Result<Arc<Self>> {
        if DISPATCHING.swap(true, Ordering::Acquire) {
            return Err(EBUSY);
        }
        let mut this = Self { handlers: None };
        this.handlers = Some([
            Handler::new(bindings::NMI_LOCAL, Some(local_nmi))?,
            Handler::new(bindings::NMI_UNKNOWN, Some(unknown_nmi))?,
        ]);
        Ok(Arc::new(this, GFP_KERNEL)?)
    }

    /// Finds a local handler that is part of the kernel's image, and so is never freed.
    pub(crate) fn find_builtin(&self, name: &CStr) -> Option<NonNull<bindings::nmiaction>> {
        let [local, _] = self.handlers.as_ref()?;
        let _rcu = rcu::read_lock();
        // SAFETY: The chain is an RCU list. Its head is not an action, but we were added first,
        // so the head is what comes before us; the walk stops there.
        unsafe {
            let ours = &raw const (*local.action.get()).list;
            let head = (&raw const (*ours).prev).read_volatile();
            let image = bindings::rpmu_start_kernel_map()..bindings::rpmu_modules_vaddr();
            let mut link = (&raw const (*ours).next).read_volatile();
            while link != head {
                let action = container_of!(link, bindings::nmiaction, list);
                if image.contains(&(action as c_ulong))
                    && CStr::from_char_ptr((*action).name) == name
                {
                    return NonNull::new(action);
                }
                link = (&raw const (*link).next).read_volatile();
            }
        }
        None
    }
}

impl Drop for Dispatcher {
    fn drop(&mut self) {
        self.handlers = None;
        DISPATCHING.store(false, Ordering::Release);
    }
}

/// A source that gets NMIs until this is dropped.
pub(crate) struct Attachment {
    entry: &'static AtomicPtr<Arc<dyn Source>>,
    _source: KBox<Arc<dyn Source>>,
    _dispatcher: Arc<Dispatcher>,
}

impl Attachment {
    pub(crate) fn new(dispatcher: &Arc<Dispatcher>, source: Arc<dyn Source>) -> Result<Self> {
        let source = KBox::new(source, GFP_KERNEL)?;
        let pointer = ptr::from_ref(&*source).cast_mut();
        let take = |entry: &&AtomicPtr<_>| {
            entry
                .compare_exchange(
                    ptr::null_mut(),
                    pointer,
                    Ordering::Release,
                    Ordering::Relaxed,
                )
                .is_ok()
        };
        let entry = SOURCES.iter().find(take).ok_or(ENOSPC)?;
        Ok(Self {
            entry,
            _source: source,
            _dispatcher: dispatcher.clone(),
        })
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.entry.store(ptr::null_mut(), Ordering::Release);
        // SAFETY: We may sleep.
        unsafe { kernel::bindings::synchronize_rcu() };
    }
}
