// SPDX-License-Identifier: GPL-2.0

//! Lets a process that has mapped an event read its counter without a system call.
//!
//! The first page of the mapping names the counter, and has an offset to add to it. That holds for
//! as long as the counter is not reloaded, so only events that do not sample get it: refreshing the
//! page would add to the cost of every sample.
//!
//! C header: `include/uapi/linux/perf_event.h`

use crate::ffi::bindings;
use core::ptr::NonNull;
use kernel::{page::PAGE_SIZE, prelude::*};

type MappingHook = unsafe extern "C" fn(*mut bindings::perf_event, *mut bindings::mm_struct);

/// A built-in driver's means of allowing a process to read the counters.
///
/// # Invariants
///
/// The hooks look only at the event's flags and the address space. `setting` is a static file that
/// ignores its device. It reads 0 if the administrator forbids such reading, and 2 if any process may.
#[derive(Clone, Copy)]
pub struct UserAccess {
    pub(crate) mapped: MappingHook,
    pub(crate) unmapped: MappingHook,
    setting: NonNull<bindings::attribute>,
}

// SAFETY: It points only to what is static, and is never written.
unsafe impl Send for UserAccess {}
// SAFETY: It points only to what is static, and is never written.
unsafe impl Sync for UserAccess {}

impl UserAccess {
    /// # Safety
    ///
    /// `pmu` is valid, and its hooks and `setting` are as the type's invariant requires.
    pub(crate) unsafe fn of(
        pmu: *mut bindings::pmu,
        setting: NonNull<bindings::attribute>,
    ) -> Option<Self> {
        // SAFETY: `pmu` is valid.
        let (mapped, unmapped) = unsafe { ((*pmu).event_mapped?, (*pmu).event_unmapped?) };
        Some(Self {
            mapped,
            unmapped,
            setting,
        })
    }

    pub(crate) fn is_allowed(&self) -> Result<bool> {
        Ok(self.setting()? != Some(b'0'))
    }

    /// Whether user space may see a counter that is for one task, or else for all that a CPU runs.
    pub fn may_see(&self, is_for_a_task: bool) -> Result<bool> {
        Ok(match self.setting()? {
            Some(b'0') => false,
            Some(b'1') => is_for_a_task,
            _ => true,
        })
    }

    fn setting(&self) -> Result<Option<u8>> {
        let mut page = KVec::from_elem(0u8, PAGE_SIZE, GFP_KERNEL)?;
        // SAFETY: By the type's invariant the file needs no device. An allocation of a page's size
        // is aligned to it.
        unsafe { bindings::rpmu_show_attribute(self.setting.as_ptr(), page.as_mut_ptr()) };
        Ok(page.first().copied())
    }
}

/// How user space reads one event's counter.
pub struct UserCounter {
    /// The number by which the processor's instruction knows the counter.
    pub index: u32,
    /// What the counter held when the event's count was last brought up to date. `None` is for a
    /// counter that was loaded with minus its hardware period, and is read with `Pmu::peek`.
    pub counted_value: Option<u64>,
}
