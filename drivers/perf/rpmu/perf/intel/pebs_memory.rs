// SPDX-License-Identifier: GPL-2.0

//! One CPU's memory for PEBS, which is either our own or the kernel's.
//!
//! The kernel's is in the CPU entry area. Only that is mapped in user mode under page-table
//! isolation, and its debug store is the one that the branch trace store uses too.
//!
//! C header: `arch/x86/include/asm/intel_ds.h`

use crate::ffi::bindings;
use crate::support::workspace::TryLock;
use core::{
    mem,
    ptr::NonNull,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Acquire},
};
use perf_base::abi::branch::Stack;

pub(super) const PAGES_SHIFT: u64 = 4;
pub(super) const BYTES: u64 = 4096 << PAGES_SHIFT;

pub(super) type Records = [AtomicU64; BYTES as usize / 8];

/// The debug store's management area.
#[repr(C, align(64))]
pub(super) struct DebugStore {
    branch_trace: [AtomicU64; 4],
    pub(super) base: AtomicU64,
    pub(super) index: AtomicU64,
    pub(super) end: AtomicU64,
    pub(super) threshold: AtomicU64,
    pub(super) reloads: [AtomicU64; 48],
}

/// What only software uses.
pub(super) struct State {
    /// Whether we have pointed the registers here. If so, `found` has their earlier values.
    pub(super) installed: AtomicBool,
    pub(super) found: [AtomicU64; 2],
    /// Room for one branch stack. Its lock also shows that the buffer is being drained.
    pub(super) stack: TryLock<Stack>,
}

/// Zeroed, physically contiguous and naturally aligned memory near one CPU.
///
/// # Invariants
///
/// The pointer is ours, and came from `kzalloc`.
struct NodeBox<T>(NonNull<T>);

impl<T> NodeBox<T> {
    /// # Safety
    ///
    /// Zeros are a valid `T`, which needs no dropping, and `cpu` is possible.
    unsafe fn new(cpu: u32) -> Option<Self> {
        let size = size_of::<T>().next_power_of_two();
        // SAFETY: `cpu` is possible, so it has a node.
        NonNull::new(unsafe { bindings::rpmu_kzalloc_near(size, cpu) }.cast()).map(Self)
    }

    #[inline]
    fn get(&self) -> &T {
        // SAFETY: The memory is ours, and `new` required that its zeros are a valid `T`.
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for NodeBox<T> {
    fn drop(&mut self) {
        // SAFETY: The pointer came from `kzalloc`, and nothing else frees it.
        unsafe { kernel::bindings::kfree(self.0.as_ptr().cast()) };
    }
}

/// # Invariants
///
/// `debug_store` and `records` are valid for as long as this lives.
pub(super) struct Memory {
    state: NodeBox<State>,
    debug_store: NonNull<DebugStore>,
    records: NonNull<Records>,
    own: Option<(NodeBox<DebugStore>, NodeBox<Records>)>,
}

// SAFETY: Any CPU may free what it owns.
unsafe impl Send for Memory {}
// SAFETY: Every field of its memory is atomic or behind a `TryLock`.
unsafe impl Sync for Memory {}

impl Memory {
    /// Memory of our own, in the direct map.
    ///
    /// # Safety
    ///
    /// `cpu` is possible.
    pub(super) unsafe fn allocate(cpu: u32) -> Option<Self> {
        // SAFETY: All three types are plain numbers, and the CPU is possible.
        let (state, own) =
            unsafe { (NodeBox::new(cpu)?, (NodeBox::new(cpu)?, NodeBox::new(cpu)?)) };
        Some(Self {
            state,
            debug_store: own.0 .0,
            records: own.1 .0,
            own: Some(own),
        })
    }

    /// The kernel's memory.
    ///
    /// # Safety
    ///
    /// `cpu` is possible. Its buffer stays mapped, and the built-in driver has no precise event,
    /// for as long as the result lives.
    pub(super) unsafe fn borrow(cpu: u32) -> Option<Self> {
        // SAFETY: The state is plain numbers, and the CPU is possible.
        unsafe {
            Some(Self {
                state: NodeBox::new(cpu)?,
                debug_store: NonNull::new(bindings::rpmu_debug_store(cpu).cast())?,
                records: NonNull::new(bindings::rpmu_debug_store_records(cpu).cast())?,
                own: None,
            })
        }
    }

    #[inline]
    pub(super) fn parts(&self) -> (&State, &DebugStore, &Records) {
        // SAFETY: By the type's invariant both are valid, and they consist of atomics.
        unsafe {
            (
                self.state.get(),
                self.debug_store.as_ref(),
                self.records.as_ref(),
            )
        }
    }

    pub(super) fn is_installed(&self) -> bool {
        self.state.get().installed.load(Acquire)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // It was left installed on a CPU that has since gone offline.
        if self.is_installed() {
            mem::forget(self.own.take());
        }
    }
}
