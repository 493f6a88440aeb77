// SPDX-License-Identifier: GPL-2.0

//! The module's bindings, with the C functions that the tests reach replaced.

#![allow(non_upper_case_globals)]

#[path = "../../../../drivers/perf/rpmu/perf/ffi/bindings.rs"]
mod generated;

use crate::{machine::machine, perf_core};
pub use generated::*;
use std::ffi::c_void;

// SAFETY: It is plain data.
pub static mut rpmu_frames: rpmu_frames = unsafe { std::mem::zeroed() };
pub static mut rpmu_has_pebs_buffer: bool = false;
// SAFETY: It is opaque, and only its address is used.
pub static mut init_pid_ns: pid_namespace = unsafe { std::mem::zeroed() };
pub static mut tsc_khz: u32 = 1;

unsafe extern "C" {
    fn aligned_alloc(align: usize, size: usize) -> *mut c_void;
}

pub unsafe fn rpmu_kzalloc_near(size: usize, _: u32) -> *mut c_void {
    // SAFETY: The memory is new, and has that size.
    unsafe {
        let memory = aligned_alloc(size, size);
        memory.write_bytes(0, size);
        memory
    }
}

pub unsafe fn rpmu_virt_to_phys(address: *const c_void) -> u64 {
    address as u64
}

pub unsafe fn rpmu_perf_event_overflow(
    event: *mut perf_event,
    data: *mut perf_sample_data,
    _: *mut pt_regs,
) -> i32 {
    // SAFETY: A branch stack begins as `hw` describes it.
    let branches = unsafe {
        (*data)
            .br_stack
            .cast::<perf_base::abi::branch::Stack>()
            .as_ref()
    };
    perf_core::overflow(event, branches).into()
}

pub unsafe fn rpmu_perf_sample_data_init(data: *mut perf_sample_data, _: u64) {
    // SAFETY: The caller's promise.
    unsafe { (*data).br_stack = std::ptr::null_mut() };
}

pub unsafe fn rpmu_perf_sample_save_brstack(
    data: *mut perf_sample_data,
    _: *mut perf_event,
    stack: *mut perf_branch_stack,
    _: *mut u64,
) {
    // SAFETY: The caller's promise.
    unsafe { (*data).br_stack = stack };
}

pub unsafe fn rpmu_on_each_cpu(function: smp_call_func_t, data: *mut c_void) {
    // SAFETY: The caller's promise.
    unsafe { function.unwrap()(data) }
}

pub unsafe fn sched_clock() -> u64 {
    machine().clock.get()
}

pub unsafe fn rpmu_apic_write(register: u32, value: u32) {
    machine().write(0x800 | (register >> 4), value.into());
}

/// Functions whose result is always the same.
macro_rules! fixed {
    ($($name:ident($($argument:ty),*) $(-> $type:ty)? $body:block)*) => {
        $(pub unsafe fn $name($(_: $argument),*) $(-> $type)? $body)*
    };
}

fixed! {
    irq_work_queue(*mut irq_work) { panic!("sound hardware is reported as faulty") }
    rpmu_perf_event_account_interrupt(*mut perf_event) -> i32 { panic!("a sample is discarded") }
    copy_from_kernel_nofault(*mut c_void, *const c_void, usize) -> isize { 1 }
    copy_from_user_nmi(*mut c_void, *const c_void, usize) -> usize { 1 }
    irq_work_sync(*mut irq_work) {}
    local_clock() -> u64 { 0 }
    perf_event_update_userpage(*mut perf_event) {}
    rpmu_allow_user_read(*mut perf_event) {}
    rpmu_apic_read(u32) -> u32 { unreachable!() }
    rpmu_builtin_has_pebs_buffers() -> bool { false }
    rpmu_current_is_vcpu() -> bool { false }
    rpmu_current_tgid() -> i32 { 1 }
    rpmu_current_tgid_in(*mut pid_namespace) -> i32 { 1 }
    rpmu_current_tid_entry() -> u64 { 1 }
    rpmu_debug_store(u32) -> *mut c_void { unreachable!() }
    rpmu_debug_store_records(u32) -> *mut c_void { unreachable!() }
    rpmu_has_aux_action(*const perf_event_attr) -> bool { false }
    rpmu_has_pti() -> bool { false }
    rpmu_inc_perf_irq_stat() {}
    rpmu_local_interrupt_disable() -> usize { 0 }
    rpmu_local_interrupt_enable(usize) {}
    rpmu_modules_end() -> usize { 0 }
    rpmu_modules_vaddr() -> usize { 0 }
    rpmu_perf_allow_kernel() -> i32 { 0 }
    rpmu_perf_prepare_sample(*mut perf_sample_data, *mut perf_event, *mut pt_regs) {}
    rpmu_perf_sample_event_took(u64) {}
    rpmu_perf_sample_save_raw_data(*mut perf_sample_data, *mut perf_event, *mut perf_raw_record) {}
    rpmu_perf_sched_cb_dec(*mut pmu) {}
    rpmu_perf_sched_cb_inc(*mut pmu) {}
    rpmu_start_kernel_map() -> usize { 0 }
}
