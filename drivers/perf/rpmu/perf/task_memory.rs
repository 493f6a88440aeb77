// SPDX-License-Identifier: GPL-2.0

//! Memory that follows a task from CPU to CPU. The perf core allocates and frees it.

use crate::bindings;
use core::{ptr::NonNull, slice};
use kernel::{prelude::*, sync::Arc};

/// So many words for each task that an event with [`Accepted::needs_task_memory`] can see. They
/// begin as zeros. PMUs that share this also share each task's words.
///
/// # Invariants
///
/// `cache` is ours, and its objects are `words` long.
///
/// [`Accepted::needs_task_memory`]: crate::Accepted::needs_task_memory
pub struct TaskMemory {
    pub(crate) cache: NonNull<bindings::kmem_cache>,
    words: u16,
}

// SAFETY: A cache has its own locks, and may be destroyed from any task.
unsafe impl Send for TaskMemory {}
// SAFETY: As above.
unsafe impl Sync for TaskMemory {}

impl TaskMemory {
    /// `name` appears in `/proc/slabinfo`.
    pub fn new(name: &'static CStr, words: u16) -> Result<Arc<Self>> {
        let size = u32::from(words.max(1)) << 3;
        // SAFETY: The name is static.
        let cache = unsafe { bindings::rpmu_kmem_cache_create(name.as_char_ptr(), size) };
        let cache = NonNull::new(cache).ok_or(ENOMEM)?;
        Ok(Arc::new(Self { cache, words }, GFP_KERNEL)?)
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
            slice::from_raw_parts_mut((*data).data.cast(), self.words.into())
        }
    }
}

impl Drop for TaskMemory {
    fn drop(&mut self) {
        // SAFETY: No PMU is left to use the cache, and the barrier waits for the core's frees.
        unsafe {
            bindings::rcu_barrier();
            bindings::kmem_cache_destroy(self.cache.as_ptr());
        }
    }
}
