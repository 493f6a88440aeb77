// SPDX-License-Identifier: GPL-2.0

//! The state of the vCPU whose callback is running.

use super::sys;
use std::{cell::RefCell, ffi::CStr, slice, sync::OnceLock};

#[derive(Clone, Copy)]
pub enum Register {
    Rax,
    Rbx,
    Rcx,
    Rdx,
    Rsp,
    Rip,
    Flags,
    Cs,
    Rbp,
    Rsi,
    Rdi,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    Cr0,
    Cr3,
    Cr4,
    /// The other vector registers follow it.
    Xmm0,
}

const NAMES: [&CStr; 38] = [
    c"rax", c"rbx", c"rcx", c"rdx", c"rsp", c"rip", c"eflags", c"cs", c"rbp", c"rsi", c"rdi",
    c"r8", c"r9", c"r10", c"r11", c"r12", c"r13", c"r14", c"r15", c"cr0", c"cr3", c"cr4", c"xmm0",
    c"xmm1", c"xmm2", c"xmm3", c"xmm4", c"xmm5", c"xmm6", c"xmm7", c"xmm8", c"xmm9", c"xmm10",
    c"xmm11", c"xmm12", c"xmm13", c"xmm14", c"xmm15",
];

/// QEMU's handles are small integers, the same on every vCPU.
static HANDLES: OnceLock<[usize; NAMES.len()]> = OnceLock::new();

/// Invariant: used only within a callback on a vCPU's thread.
pub struct Guest {
    buffer: *mut sys::Array<u8>,
    handles: [usize; NAMES.len()],
}

impl Guest {
    /// # Safety
    ///
    /// The caller is a callback on a vCPU's thread, and only such callbacks use the result.
    pub(super) unsafe fn new() -> Self {
        let handles = *HANDLES.get_or_init(|| {
            // SAFETY: On a vCPU's thread QEMU returns a valid array, which we never free.
            let all = unsafe {
                let array = &*sys::qemu_plugin_get_registers();
                slice::from_raw_parts(array.data, array.len as usize)
            };
            NAMES.map(|name| {
                // SAFETY: Register names are C strings that live as long as QEMU.
                let name_of = |r: &sys::RegisterDescriptor| unsafe { CStr::from_ptr(r.name) };
                let found = all.iter().find(|r| name_of(r) == name);
                found.expect("the guest is x86-64").handle as usize
            })
        });
        // SAFETY: No preconditions.
        let buffer = unsafe { sys::g_byte_array_new() };
        Self { buffer, handles }
    }

    /// For callbacks that have no `Guest` of their own.
    ///
    /// # Safety
    ///
    /// The caller is a callback on a vCPU's thread.
    pub(super) unsafe fn with<R>(run: impl FnOnce(&mut Self) -> R) -> R {
        thread_local! {
            // SAFETY: Only `with` uses it, whose caller is a callback on a vCPU's thread.
            static GUEST: RefCell<Guest> = RefCell::new(unsafe { Guest::new() });
        }
        GUEST.with_borrow_mut(run)
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: The array is ours, and every caller has just filled it.
        unsafe { slice::from_raw_parts((*self.buffer).data, (*self.buffer).len as usize) }
    }

    fn fill(&mut self, bytes: &[u8]) {
        // SAFETY: The array is ours, and is resized to hold `bytes` before the copy.
        unsafe {
            sys::g_byte_array_set_size(self.buffer, bytes.len() as u32);
            (*self.buffer).data.copy_from(bytes.as_ptr(), bytes.len());
        }
    }

    fn word(&self, index: usize) -> u64 {
        u64::from_le_bytes(self.bytes()[index * 8..][..8].try_into().unwrap())
    }

    fn read_register(&mut self, number: usize) {
        let handle = self.handles[number] as sys::Handle;
        // SAFETY: The type's invariant; the array is ours, and QEMU appends to it.
        let done = unsafe {
            (*self.buffer).len = 0;
            sys::qemu_plugin_read_register(handle, self.buffer)
        };
        assert!(done, "this callback may not read registers");
    }

    pub fn vector(&mut self, number: usize) -> [u64; 2] {
        self.read_register(Register::Xmm0 as usize + number);
        [self.word(0), self.word(1)]
    }

    pub fn get(&mut self, register: Register) -> u64 {
        self.read_register(register as usize);
        match *self.bytes() {
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => self.word(0),
        }
    }

    pub fn set(&mut self, register: Register, value: u64) {
        let handle = self.handles[register as usize] as sys::Handle;
        self.fill(&value.to_le_bytes());
        // SAFETY: The type's invariant; the array is ours.
        let done = unsafe { sys::qemu_plugin_write_register(handle, self.buffer) };
        assert!(done, "this callback may not write registers");
    }

    /// Reads words of virtual memory, if they are mapped.
    pub fn peek<const N: usize>(&mut self, address: u64) -> Option<[u64; N]> {
        // SAFETY: The type's invariant; QEMU resizes the array.
        let mapped = unsafe { sys::qemu_plugin_read_memory_vaddr(address, self.buffer, N * 8) };
        mapped.then(|| std::array::from_fn(|index| self.word(index)))
    }

    pub fn peek_physical(&mut self, address: u64) -> Option<u64> {
        // SAFETY: The type's invariant; QEMU resizes the array.
        let status = unsafe { sys::qemu_plugin_read_memory_hwaddr(address, self.buffer, 8) };
        (status == 0).then(|| self.word(0))
    }

    fn fill_words(&mut self, words: &[u64]) {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        self.fill(&bytes);
    }

    /// Writes words of virtual memory, and returns whether they were mapped.
    pub fn poke(&mut self, address: u64, words: &[u64]) -> bool {
        self.fill_words(words);
        // SAFETY: The type's invariant; the array is ours.
        unsafe { sys::qemu_plugin_write_memory_vaddr(address, self.buffer) }
    }

    pub fn poke_physical(&mut self, address: u64, words: &[u64]) -> bool {
        self.fill_words(words);
        // SAFETY: The type's invariant; the array is ours.
        unsafe { sys::qemu_plugin_write_memory_hwaddr(address, self.buffer) == 0 }
    }

    pub fn translate(&mut self, address: u64) -> Option<u64> {
        let mut physical = 0;
        // SAFETY: The type's invariant; `physical` is valid for writing.
        let mapped = unsafe { sys::qemu_plugin_translate_vaddr(address, &mut physical) };
        mapped.then_some(physical & !0xfff | address & 0xfff)
    }

    /// Sends an NMI as a device would. It arrives at the end of the current block.
    pub fn send_nmi(&mut self, apic_id: u32) {
        const MSI_ADDRESS: u64 = 0xfee0_0000;
        const MSI_NMI: u32 = 0x400;

        self.fill(&MSI_NMI.to_le_bytes());
        let address = MSI_ADDRESS | (u64::from(apic_id) << 12);
        // SAFETY: The type's invariant; the array is ours.
        let status = unsafe { sys::qemu_plugin_write_memory_hwaddr(address, self.buffer) };
        assert_eq!(status, 0, "the APIC refused an NMI");
    }
}
