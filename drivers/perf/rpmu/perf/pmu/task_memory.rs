// SPDX-License-Identifier: GPL-2.0

//! Memory that follows a task from CPU to CPU. The perf core allocates and frees it.
//!
//! C header: `include/linux/perf_event.h`

use crate::arch::{task_data_of_builtin_drivers, TASK_DATA_ALIGNMENT};
use crate::ffi::bindings;
use core::{ptr::NonNull, slice};
use kernel::{prelude::*, sync::Arc};

/// So many words for each task that an event with [`Accepted::needs_task_memory`] can see. They
/// begin as zeros. PMUs that share this also share each task's words.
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
            },
            GFP_KERNEL,
        )?)
    }

    /// The words of `task`, or none if it has none of ours.
    ///
    /// # Safety
    ///
    /// For `'a`, this CPU is switching `task` in or out with interrupts off, and makes no other
    /// call for it.
    pub(crate) unsafe fn of<'a>(&self, task: *mut bindings::task_struct) -> &'a mut [u64] {
        // SAFETY: The data is freed through RCU, which cannot pass us. No other CPU has the task.
        unsafe {
            let data = bindings::rpmu_perf_ctx_data(task);
            if data.is_null() || (*data).ctx_cache != self.cache.as_ptr() {
                return &mut [];
            }
            slice::from_raw_parts_mut((*data).data.byte_add(self.offset).cast(), self.words.into())
        }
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
