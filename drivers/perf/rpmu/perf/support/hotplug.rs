// SPDX-License-Identifier: GPL-2.0

//! Callbacks for when a CPU comes and goes, through hotplug, system sleep, a reboot or `kexec`.
//!
//! C headers: `include/linux/cpuhotplug.h` and `include/linux/syscore_ops.h`

use super::irq::{with_irqs_off, IrqsOff};
use crate::ffi::bindings;
use core::sync::atomic::{AtomicBool, Ordering};
use kernel::{container_of, error::to_result, prelude::*, sync::Arc, types::Opaque};

/// Each runs on the CPU in question, outside any NMI and any perf callback.
pub(crate) trait Hooks: Send + Sync {
    /// # Safety
    ///
    /// The caller is in no NMI and no perf callback.
    unsafe fn online(&self, irqs: IrqsOff<'_>) -> Result;

    /// # Safety
    ///
    /// The caller is in no NMI and no perf callback.
    unsafe fn offline(&self, irqs: IrqsOff<'_>);

    /// Leaves the hardware idle for whatever runs after this kernel.
    ///
    /// # Safety
    ///
    /// The caller is in no NMI and no perf callback.
    unsafe fn shut_down(&self, irqs: IrqsOff<'_>);
}

struct Node {
    instance: Opaque<bindings::hlist_node>,
    syscore: Opaque<bindings::rpmu_syscore_t>,
    /// Once set, a failing hook no longer keeps a CPU from coming up.
    established: AtomicBool,
    hooks: Arc<dyn Hooks>,
}

/// Runs `online` on every CPU as it is created, and `offline` as it is dropped.
///
/// # Invariants
///
/// `node` is the one instance of the hotplug state `state`, and is registered for system sleep and
/// shutdown.
pub(crate) struct HotplugCallbacks {
    node: KBox<Node>,
    state: c_int,
}

// SAFETY: The kernel's lists have their own locks, and may be left from any task.
unsafe impl Send for HotplugCallbacks {}
// SAFETY: It has no methods.
unsafe impl Sync for HotplugCallbacks {}

impl HotplugCallbacks {
    pub(crate) fn new(name: &'static CStr, hooks: Arc<dyn Hooks>) -> Result<Self> {
        static SLEEP: bindings::rpmu_syscore_ops_t = bindings::rpmu_syscore_ops_t {
            suspend: Some(suspend),
            resume: Some(resume),
            shutdown: Some(shutdown),
        };

        let node = Node {
            instance: Opaque::zeroed(),
            syscore: Opaque::zeroed(),
            established: AtomicBool::new(false),
            hooks,
        };
        let node = KBox::new(node, GFP_KERNEL)?;
        // SAFETY: The name is static, and the callbacks get only the instance added below.
        let state = unsafe {
            bindings::rpmu_cpuhp_setup_state_multi(name.as_char_ptr(), Some(up), Some(down))
        };
        to_result(state)?;
        // SAFETY: The state is ours. `node` is on the heap, and leaves both lists before it is
        // freed. If the instance cannot be added, the kernel has undone every `up`.
        unsafe {
            to_result(bindings::rpmu_cpuhp_state_add_instance(
                state,
                node.instance.get(),
            ))
            .inspect_err(|_| bindings::rpmu_cpuhp_remove_multi_state(state))?;
            let syscore = node.syscore.get();
            (*syscore).ops = &SLEEP;
            (*syscore).data = node.instance.get().cast();
            bindings::rpmu_register_syscore(syscore);
        }
        node.established.store(true, Ordering::Relaxed);
        Ok(Self { node, state })
    }
}

impl Drop for HotplugCallbacks {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant, the node is registered for system sleep and is the
        // state's only instance. It is freed only after these calls.
        unsafe {
            bindings::rpmu_unregister_syscore(self.node.syscore.get());
            bindings::rpmu_cpuhp_state_remove_instance(self.state, self.node.instance.get());
            bindings::rpmu_cpuhp_remove_multi_state(self.state);
        }
    }
}

/// # Safety
///
/// `instance` is part of a [`Node`] that outlives `'a`.
unsafe fn node<'a>(instance: *mut bindings::hlist_node) -> &'a Node {
    // SAFETY: By this function's contract, `instance` is part of a live `Node`.
    unsafe { &*container_of!(Opaque::cast_from(instance), Node, instance) }
}

/// # Safety
///
/// The kernel calls this for a [`HotplugCallbacks`]'s instance, in the CPU's own hotplug thread.
unsafe extern "C" fn up(_cpu: c_uint, instance: *mut bindings::hlist_node) -> c_int {
    // SAFETY: `instance` is part of a live `Node`, and a CPU's hotplug thread is in no NMI and no
    // perf callback.
    let (node, result) = unsafe {
        (
            node(instance),
            with_irqs_off(|irqs| node(instance).hooks.online(irqs)),
        )
    };
    match result {
        Err(error) if !node.established.load(Ordering::Relaxed) => error.to_errno(),
        _ => 0,
    }
}

/// # Safety
///
/// As for [`up`].
unsafe extern "C" fn down(_cpu: c_uint, instance: *mut bindings::hlist_node) -> c_int {
    // SAFETY: `instance` is part of a live `Node`, and a CPU's hotplug thread is in no NMI and no
    // perf callback.
    with_irqs_off(|irqs| unsafe { node(instance).hooks.offline(irqs) });
    0
}

/// # Safety
///
/// The kernel calls this with a [`HotplugCallbacks`]'s data, on the one CPU that hotplug has left
/// running.
unsafe extern "C" fn suspend(instance: *mut c_void) -> c_int {
    // SAFETY: `instance` is part of a live `Node`. Suspending runs on the last CPU, in no NMI and
    // no perf callback.
    unsafe { down(0, instance.cast()) }
}

/// # Safety
///
/// As for [`suspend`].
unsafe extern "C" fn resume(instance: *mut c_void) {
    // SAFETY: `instance` is part of a live `Node`. Resuming runs on the first CPU, in no NMI and no
    // perf callback.
    unsafe { up(0, instance.cast()) };
}

/// # Safety
///
/// The kernel calls this with a [`HotplugCallbacks`]'s data, in a task. The other CPUs are still
/// running.
unsafe extern "C" fn shutdown(instance: *mut c_void) {
    /// # Safety
    ///
    /// `instance` is a [`HotplugCallbacks`]'s, interrupts are off, and no perf callback is running.
    unsafe extern "C" fn on_this_cpu(instance: *mut c_void) {
        // SAFETY: `instance` is part of a live `Node`, interrupts are off, and no perf callback is
        // running on this CPU.
        unsafe { node(instance.cast()).hooks.shut_down(IrqsOff::new()) };
    }

    // SAFETY: The call waits for every CPU. Perf callbacks run with interrupts off, so it cannot
    // land within one.
    unsafe { bindings::rpmu_on_each_cpu(Some(on_this_cpu), instance) };
}
