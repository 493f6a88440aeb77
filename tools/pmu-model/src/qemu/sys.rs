// SPDX-License-Identifier: GPL-2.0

//! The part of QEMU's plugin API, version 7, that the model uses.

use std::ffi::{c_char, c_int, c_uint, c_void};

pub type Id = u64;
pub type Data = *mut c_void;
pub type Handle = *mut c_void;

pub const NO_REGS: c_int = 0;
pub const RW_REGS: c_int = 2;
pub const RW_REGS_PC: c_int = 3;
pub const COND_NE: c_int = 3;
pub const INLINE_STORE: c_int = 1;
pub const MEM_RW: c_int = 3;
pub const DISCON_INTERRUPT: c_int = 1;

/// GLib's `GArray` and `GByteArray`.
#[repr(C)]
pub struct Array<T> {
    pub data: *mut T,
    pub len: c_uint,
}

#[repr(C)]
pub struct RegisterDescriptor {
    pub handle: Handle,
    pub name: *const c_char,
    pub feature: *const c_char,
    pub is_readonly: bool,
}

/// A per-vCPU `u64` that translated code reaches without a call.
#[repr(C)]
pub struct ScoreboardEntry {
    pub scoreboard: Handle,
    pub offset: usize,
}

pub type VcpuHook = unsafe extern "C" fn(c_uint, Data);

extern "C" {
    pub fn g_byte_array_new() -> *mut Array<u8>;
    pub fn g_byte_array_set_size(array: *mut Array<u8>, len: c_uint) -> *mut Array<u8>;

    pub fn qemu_plugin_reset(id: Id, hook: extern "C" fn(Data), data: Data);
    pub fn qemu_plugin_register_vcpu_init_cb(id: Id, hook: VcpuHook, data: Data);
    pub fn qemu_plugin_register_vcpu_tb_trans_cb(
        id: Id,
        hook: unsafe extern "C" fn(Handle, Data),
        data: Data,
    );
    pub fn qemu_plugin_register_vcpu_discon_cb(
        id: Id,
        kinds: c_int,
        hook: unsafe extern "C" fn(c_uint, c_int, u64, u64, Data),
        data: Data,
    );
    pub fn qemu_plugin_register_vcpu_tb_exec_cb(
        block: Handle,
        hook: VcpuHook,
        flags: c_int,
        data: Data,
    );
    pub fn qemu_plugin_register_vcpu_tb_exec_cond_cb(
        block: Handle,
        hook: VcpuHook,
        flags: c_int,
        condition: c_int,
        entry: ScoreboardEntry,
        operand: u64,
        data: Data,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_cb(
        insn: Handle,
        hook: VcpuHook,
        flags: c_int,
        data: Data,
    );
    pub fn qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
        insn: Handle,
        operation: c_int,
        entry: ScoreboardEntry,
        operand: u64,
    );
    pub fn qemu_plugin_register_vcpu_mem_cb(
        insn: Handle,
        hook: unsafe extern "C" fn(c_uint, u32, u64, Data),
        flags: c_int,
        kinds: c_int,
        data: Data,
    );

    pub fn qemu_plugin_tb_n_insns(block: Handle) -> usize;
    pub fn qemu_plugin_tb_vaddr(block: Handle) -> u64;
    pub fn qemu_plugin_tb_get_insn(block: Handle, index: usize) -> Handle;
    pub fn qemu_plugin_insn_data(insn: Handle, bytes: *mut u8, len: usize) -> usize;

    pub fn qemu_plugin_mem_is_store(info: u32) -> bool;
    pub fn qemu_plugin_mem_size_shift(info: u32) -> c_uint;
    pub fn qemu_plugin_get_hwaddr(info: u32, address: u64) -> Handle;
    pub fn qemu_plugin_hwaddr_is_io(address: Handle) -> bool;
    pub fn qemu_plugin_hwaddr_phys_addr(address: Handle) -> u64;

    pub fn qemu_plugin_get_registers() -> *mut Array<RegisterDescriptor>;
    pub fn qemu_plugin_read_register(register: Handle, value: *mut Array<u8>) -> bool;
    pub fn qemu_plugin_write_register(register: Handle, value: *mut Array<u8>) -> bool;
    pub fn qemu_plugin_set_pc(address: u64) -> !;
    pub fn qemu_plugin_read_memory_vaddr(address: u64, data: *mut Array<u8>, len: usize) -> bool;
    pub fn qemu_plugin_read_memory_hwaddr(address: u64, data: *mut Array<u8>, len: usize) -> c_int;
    pub fn qemu_plugin_write_memory_vaddr(address: u64, data: *mut Array<u8>) -> bool;
    pub fn qemu_plugin_write_memory_hwaddr(address: u64, data: *mut Array<u8>) -> c_int;
    pub fn qemu_plugin_translate_vaddr(address: u64, physical: *mut u64) -> bool;

    pub fn qemu_plugin_scoreboard_new(element_size: usize) -> Handle;
    pub fn qemu_plugin_scoreboard_find(scoreboard: Handle, vcpu: c_uint) -> *mut c_void;
}
