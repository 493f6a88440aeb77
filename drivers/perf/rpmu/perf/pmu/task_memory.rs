// SPDX-License-Identifier: GPL-2.0

//! Memory that follows a task from CPU to CPU. The perf core allocates and frees it.
//!
//! C header: `include/linux/perf_event.h`

use super::spare_memory::{Loan, Published, SpareMemory};
use crate::arch::{task_data_of_builtin_drivers, TASK_DATA_ALIGNMENT};
use crate::compat::{task_switch::Task, versions::HAS_DATA_FOR_EVERY_TASK};
use crate::ffi::bindings;
use crate::support::{irq::IrqsOff, lease::Lease};
use core::{ptr::NonNull, slice};
use kernel::{prelude::*, sync::Arc};

/// What a CPU-wide event holds, so that the tasks that it sees have their words.
pub(crate) type ForEveryTask = Option<Lease<Published>>;

/// So many words for each task that an event with [`Accepted::needs_task_memory`] can see. They
/// begin as zeros. PMUs that share this also share each task's words.
///
/// Before Linux 6.15, the words of a task that only CPU-wide events see can return to zeros, if the
/// number of tasks grows severalfold while those events are open.
///
/// # Invariants
///
/// `cache` is ours alone, and its objects have `words` after the first `offset` bytes.
///
/// [`Accepted::needs_task_memory`]: crate::Accepted::needs_task_memory
pub struct TaskMemory {
    pub(crate) cache: NonNull<bindings::kmem_cache>,
    offset: usize,
    words: u16,
    spare: SpareMemory,
}

// SAFETY: A cache has its own locks, and may be destroyed from any task.
unsafe impl Send for TaskMemory {}
// SAFETY: The fields never change, and the cache has its own locks.
unsafe impl Sync for TaskMemory {}

impl TaskMemory {
    /// `name` appears in `/proc/slabinfo`.
    pub fn new(name: &'static CStr, words: u16) -> Result<Arc<Self>> {
        let offset = task_data_of_builtin_drivers();
        let size = u32::try_from(offset.saturating_add(usize::from(words) << 3))?;
        let spare = SpareMemory::new()?;
        // SAFETY: The name is a C string, which the cache copies.
        let cache = unsafe {
            bindings::rpmu_kmem_cache_create(name.as_char_ptr(), size, TASK_DATA_ALIGNMENT as u32)
        };
        let cache = NonNull::new(cache).ok_or(ENOMEM)?;
        Ok(Arc::new(
            Self {
                cache,
                offset,
                words,
                spare,
            },
            GFP_KERNEL,
        )?)
    }

    /// For a CPU-wide event to keep. May sleep.
    pub(crate) fn for_every_task(&self) -> Result<ForEveryTask> {
        (!HAS_DATA_FOR_EVERY_TASK)
            .then(|| self.spare.lease(self.words))
            .transpose()
    }

    /// The words of `task`, or none if it has none of ours.
    ///
    /// # Safety
    ///
    /// For `'a`, this CPU is switching `task` in or out with interrupts off, and makes no other
    /// call for it. The words are not used once any loan is dropped.
    pub(crate) unsafe fn of<'a>(&self, task: Task) -> (&'a mut [u64], Option<Loan<'a>>) {
        // SAFETY: The core frees the data through RCU, or once the task has no event left, and
        // neither can pass us. No other CPU has the task.
        unsafe {
            let data = bindings::rpmu_task_data(task.context, task.task, self.cache.as_ptr());
            if !data.is_null() {
                let words = data.byte_add(self.offset).cast();
                return (slice::from_raw_parts_mut(words, self.words.into()), None);
            }
        }
        if HAS_DATA_FOR_EVERY_TASK {
            return Default::default();
        }
        // SAFETY: Interrupts are off for `'a`, and the caller keeps the loan as long as the words.
        let borrowed = unsafe { self.spare.borrow(IrqsOff::new()) };
        borrowed.map_or_else(Default::default, |(words, loan)| (words, Some(loan)))
    }
}

impl Drop for TaskMemory {
    fn drop(&mut self) {
        // SAFETY: No PMU is left to use the cache, and the barrier waits for the core's frees.
        unsafe {
            // Another PMU's event can keep a task's object alive, and then the cache must stay.
            if bindings::rpmu_any_task_has_cache(self.cache.as_ptr()) {
                return;
            }
            bindings::rcu_barrier();
            bindings::kmem_cache_destroy(self.cache.as_ptr());
        }
    }
}
