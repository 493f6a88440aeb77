// SPDX-License-Identifier: GPL-2.0

//! The plugin's entry point, and the callbacks that forward to [`Vcpu`].
//!
//! Watching every instruction and memory access halves QEMU's speed even when the callbacks do
//! nothing. So the guest boots without that, and is translated afresh when a PMU first runs.

use super::{sys, Guest, Register};
use crate::{
    cpu::{
        block::{Block, Kind},
        breakpoints,
        entry::{handler_of, BREAKPOINT_VECTOR},
        memory::Request,
        vcpu::Vcpu,
    },
    options::Options,
};
use std::{
    ffi::{c_char, c_int, c_uint, c_void, CStr},
    mem::offset_of,
    ptr::null_mut,
    sync::{
        atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed},
        OnceLock,
    },
};

const MAX_VCPUS: usize = 255;

/// What translated code reads and writes without a call. One cache line for each vCPU.
#[repr(C)]
struct Inline {
    /// Whether the start of a block calls the model.
    watched: u64,
    /// The index in its block of the instruction that started last.
    position: u64,
}

struct Plugin {
    id: sys::Id,
    /// `None` for a CPU with no modelled PMU.
    options: Option<Options>,
    scoreboard: AtomicPtr<c_void>,
}

struct State {
    vcpu: Vcpu,
    guest: Guest,
    running: bool,
}

static PLUGIN: OnceLock<Plugin> = OnceLock::new();
static STATES: [AtomicPtr<State>; MAX_VCPUS] = [const { AtomicPtr::new(null_mut()) }; MAX_VCPUS];
static TRACING_WANTED: AtomicBool = AtomicBool::new(false);
static TRACING: AtomicBool = AtomicBool::new(false);

fn plugin() -> &'static Plugin {
    PLUGIN.get().expect("the plugin is installed")
}

fn options() -> &'static Options {
    plugin().options.as_ref().expect("a PMU is modelled")
}

/// Drops every translation, as soon as all vCPUs have stopped.
fn translate_afresh() {
    // SAFETY: The id is ours, and the hook takes no data.
    unsafe { sys::qemu_plugin_reset(plugin().id, on_reset, null_mut()) };
}

fn entry(offset: usize) -> sys::ScoreboardEntry {
    let scoreboard = plugin().scoreboard.load(Relaxed);
    sys::ScoreboardEntry { scoreboard, offset }
}

/// Runs one step of a vCPU's model, passing it the position in the block.
///
/// # Safety
///
/// The caller is a callback of vCPU `index`. Those never nest or overlap.
unsafe fn step<R>(index: c_uint, run: impl FnOnce(&mut Vcpu, &mut Guest, usize) -> R) -> R {
    // SAFETY: `on_init` came first, and only this vCPU's callbacks use its state and its entry.
    let (state, inline) = unsafe {
        let inline = sys::qemu_plugin_scoreboard_find(entry(0).scoreboard, index);
        let state = STATES[index as usize].load(Relaxed);
        (&mut *state, &mut *inline.cast::<Inline>())
    };
    let result = run(&mut state.vcpu, &mut state.guest, inline.position as usize);
    state.running = state.vcpu.is_running();
    inline.watched = state.vcpu.needs_watching().into();
    if state.running && !TRACING_WANTED.load(Relaxed) && !TRACING_WANTED.swap(true, Relaxed) {
        translate_afresh();
    }
    result
}

unsafe extern "C" fn on_init(index: c_uint, _: sys::Data) {
    let state = State {
        vcpu: Vcpu::new(index, options()),
        // SAFETY: This is a vCPU's callback, and only its later ones use the state.
        guest: unsafe { Guest::new() },
        running: false,
    };
    STATES[index as usize].store(Box::into_raw(Box::new(state)), Relaxed);
}

unsafe extern "C" fn on_block(index: c_uint, block: sys::Data) {
    // SAFETY: `on_translate` passed a leaked `Block`.
    let block = unsafe { &*block.cast::<Block>() };
    // SAFETY: This is the vCPU's callback.
    let resume = unsafe { step(index, |vcpu, guest, at| vcpu.enter(guest, block, at)) };
    if let Some(address) = resume {
        // SAFETY: This callback may set the PC. That leaves by `longjmp`, and no destructor is
        // pending in this frame.
        unsafe { sys::qemu_plugin_set_pc(address) }
    }
}

unsafe extern "C" fn on_intercepted(index: c_uint, data: sys::Data) {
    // SAFETY: `on_translate` passed a `Kind` within a leaked `Block`.
    let kind = unsafe { *data.cast::<Kind>() };
    // SAFETY: This is the vCPU's callback.
    unsafe { step(index, |vcpu, guest, at| vcpu.intercept(guest, kind, at)) }
}

unsafe extern "C" fn on_after_intercepted(index: c_uint, _: sys::Data) {
    // SAFETY: This is the vCPU's callback.
    unsafe { step(index, |vcpu, guest, _| vcpu.complete(guest)) };
}

unsafe extern "C" fn on_interrupt(index: c_uint, _: c_int, from: u64, to: u64, _: sys::Data) {
    // SAFETY: This is the vCPU's callback.
    unsafe { step(index, |vcpu, guest, at| vcpu.interrupt(guest, from, to, at)) }
}

unsafe extern "C" fn on_memory(index: c_uint, info: u32, address: u64, position: sys::Data) {
    // SAFETY: As in `step`.
    let state = unsafe { &mut *STATES[index as usize].load(Relaxed) };
    if !state.running {
        return;
    }
    // SAFETY: `info` is the description that QEMU passed to this callback.
    let (store, size_shift) = unsafe {
        (
            sys::qemu_plugin_mem_is_store(info),
            sys::qemu_plugin_mem_size_shift(info),
        )
    };
    // SAFETY: As above; the result is used within the callback, and only if it is not null.
    let resolve = || unsafe {
        let found = sys::qemu_plugin_get_hwaddr(info, address);
        (!found.is_null() && !sys::qemu_plugin_hwaddr_is_io(found))
            .then(|| sys::qemu_plugin_hwaddr_phys_addr(found))
    };
    let request = Request {
        address,
        store,
        size_shift,
    };
    state
        .vcpu
        .pipeline
        .access(position as usize, request, resolve);
}

unsafe extern "C" fn on_breakpoint(_: c_uint, _: sys::Data) {
    // SAFETY: This is a vCPU's callback.
    let resume = unsafe { Guest::with(|guest| breakpoints::check(guest, translate_afresh)) };
    if let Some(address) = resume {
        // SAFETY: As in `on_block`.
        unsafe { sys::qemu_plugin_set_pc(address) }
    }
}

unsafe extern "C" fn on_translate(handle: sys::Handle, _: sys::Data) {
    // SAFETY: The handle is valid during this callback.
    let address = unsafe { sys::qemu_plugin_tb_vaddr(handle) };
    // SAFETY: Translation runs on a vCPU's thread.
    if unsafe { Guest::with(|guest| handler_of(guest, BREAKPOINT_VECTOR)) } == Some(address) {
        // It comes first, so that the model does not see a block that is then left out.
        // SAFETY: The handle is valid, and the hook takes no data.
        unsafe {
            let flags = sys::RW_REGS_PC;
            sys::qemu_plugin_register_vcpu_tb_exec_cb(handle, on_breakpoint, flags, null_mut());
        }
    }
    if plugin().options.is_none() {
        return;
    }
    // SAFETY: The handle is valid during this callback, and the indices are in range.
    let insns: Vec<_> = unsafe {
        (0..sys::qemu_plugin_tb_n_insns(handle))
            .map(|i| sys::qemu_plugin_tb_get_insn(handle, i))
            .collect()
    };
    let tracing = TRACING.load(Relaxed);
    let locate = |guest: &mut Guest| {
        let user = guest.get(Register::Cs) & 3 != 0;
        (user, tracing.then(|| guest.translate(address).unwrap_or(0)))
    };
    // SAFETY: Translation runs on a vCPU's thread.
    let (user, physical) = unsafe { Guest::with(locate) };

    let mut block = Block::new(user, physical);
    for &insn in &insns {
        let mut bytes = [0; 16];
        // SAFETY: The instruction is valid, and `bytes` has the length given.
        let len = unsafe { sys::qemu_plugin_insn_data(insn, bytes.as_mut_ptr(), bytes.len()) };
        block.push(&bytes[..len]);
    }
    // QEMU does not say when it drops a block.
    let block: &'static Block = Box::leak(Box::new(block));

    // SAFETY: The handles are valid, and each hook gets the data that it expects.
    unsafe {
        sys::qemu_plugin_register_vcpu_tb_exec_cond_cb(
            handle,
            on_block,
            sys::RW_REGS_PC,
            sys::COND_NE,
            entry(offset_of!(Inline, watched)),
            0,
            (&raw const *block).cast_mut().cast(),
        );
        let mut follows_intercepted = false;
        for (position, (&insn, decoded)) in insns.iter().zip(&block.insns).enumerate() {
            if tracing {
                sys::qemu_plugin_register_vcpu_insn_exec_inline_per_vcpu(
                    insn,
                    sys::INLINE_STORE,
                    entry(offset_of!(Inline, position)),
                    position as u64,
                );
                let data = position as sys::Data;
                sys::qemu_plugin_register_vcpu_mem_cb(
                    insn,
                    on_memory,
                    sys::NO_REGS,
                    sys::MEM_RW,
                    data,
                );
            }
            let before = |hook, data| {
                sys::qemu_plugin_register_vcpu_insn_exec_cb(insn, hook, sys::RW_REGS, data);
            };
            if follows_intercepted {
                before(on_after_intercepted as sys::VcpuHook, null_mut());
            }
            follows_intercepted = decoded.kind.is_intercepted(user)
                && (decoded.kind != Kind::Rdtsc || options().needs_clock());
            if follows_intercepted {
                before(on_intercepted, (&raw const decoded.kind).cast_mut().cast());
            }
        }
    }
}

fn register_hooks() {
    let id = plugin().id;
    // SAFETY: The id is ours, and these hooks take no data.
    unsafe {
        sys::qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate, null_mut());
        if plugin().options.is_none() {
            return;
        }
        sys::qemu_plugin_register_vcpu_init_cb(id, on_init, null_mut());
        sys::qemu_plugin_register_vcpu_discon_cb(
            id,
            sys::DISCON_INTERRUPT,
            on_interrupt,
            null_mut(),
        );
    }
}

extern "C" fn on_reset(_: sys::Data) {
    TRACING.store(TRACING_WANTED.load(Relaxed), Relaxed);
    register_hooks();
}

// The test binary has no QEMU to link against, so it must not export anything that calls it.
#[cfg_attr(not(test), no_mangle)]
#[cfg_attr(test, allow(dead_code))]
#[allow(non_upper_case_globals)]
static qemu_plugin_version: c_int = 7;

#[cfg_attr(not(test), no_mangle)]
#[cfg_attr(test, allow(dead_code))]
unsafe extern "C" fn qemu_plugin_install(
    id: sys::Id,
    _info: *const c_void,
    argc: c_int,
    argv: *const *const c_char,
) -> c_int {
    // SAFETY: QEMU passes `argc` C strings.
    let arg = |i| unsafe { CStr::from_ptr(*argv.add(i)) };
    let args = (0..argc as usize).map(|i| arg(i).to_string_lossy());
    let options = match (argc > 0).then(|| Options::parse(args)).transpose() {
        Ok(options) => options,
        Err(message) => {
            eprintln!("pmu-model: {message}");
            return -1;
        }
    };
    // SAFETY: No preconditions.
    let scoreboard = AtomicPtr::new(unsafe { sys::qemu_plugin_scoreboard_new(64) });
    PLUGIN.get_or_init(|| Plugin {
        id,
        options,
        scoreboard,
    });
    register_hooks();
    0
}
