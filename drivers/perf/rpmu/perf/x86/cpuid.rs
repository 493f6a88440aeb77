// SPDX-License-Identifier: GPL-2.0

//! The processor that we are running on, and its other CPUs.

use crate::compat::versions;
use crate::ffi::bindings;
use crate::support::irq::IrqsOff;
use core::{arch::x86_64::__cpuid_count, marker::PhantomData};
use hw::cpuid::{Cpuid, Leaf};
use kernel::{cpu::nr_cpu_ids, prelude::*, types::ScopeGuard};

/// The CPUID instruction.
pub struct ThisCpu;

impl Cpuid for ThisCpu {
    fn query(&self, leaf: u32, subleaf: u32) -> Leaf {
        // SAFETY: Every x86-64 processor has CPUID.
        #[allow(unused_unsafe)]
        let values = unsafe { __cpuid_count(leaf, subleaf) };
        Leaf {
            eax: values.eax,
            ebx: values.ebx,
            ecx: values.ecx,
            edx: values.edx,
        }
    }
}

/// A CPU that stays online for `'a`.
pub struct Cpu<'a>(u32, PhantomData<(&'a (), *mut ())>);

impl Cpu<'_> {
    /// Runs `work` there, in an interrupt, and waits for it.
    pub fn run<F: FnMut(IrqsOff<'_>) + Send>(&self, mut work: F) {
        /// # Safety
        ///
        /// `work` is an `F` that nothing else is using, and interrupts are off.
        unsafe extern "C" fn call<F: FnMut(IrqsOff<'_>)>(work: *mut c_void) {
            // SAFETY: `run` passes its own `F` and waits, and an IPI runs with interrupts off.
            unsafe { (*work.cast::<F>())(IrqsOff::new()) }
        }

        // SAFETY: `work` is an `F` that is `Send`, and nothing else uses it until the call returns.
        unsafe { versions::call_on_cpu(self.0, Some(call::<F>), (&raw mut work).cast()) };
    }
}

impl Cpuid for Cpu<'_> {
    fn query(&self, leaf: u32, subleaf: u32) -> Leaf {
        let mut values = Leaf::default();
        self.run(|_| values = ThisCpu.query(leaf, subleaf));
        values
    }
}

/// Passes `work` one online CPU for each kind of core, and holds hotplug off meanwhile.
pub fn with_core_types<R>(work: impl FnOnce(&[Cpu<'_>]) -> Result<R>) -> Result<R> {
    // SAFETY: We may sleep, and the guard balances this.
    unsafe { bindings::cpus_read_lock() };
    // SAFETY: The guard is made only after `cpus_read_lock`, and runs once.
    let _unlock = ScopeGuard::new(|| unsafe { bindings::cpus_read_unlock() });
    let (mut cpus, mut types) = (KVec::new(), KVec::new());
    // SAFETY: The number is below `nr_cpu_ids`.
    for number in (0..nr_cpu_ids()).filter(|&number| unsafe { bindings::rpmu_cpu_online(number) }) {
        let cpu = Cpu(number, PhantomData);
        let core_type = cpu.core_type();
        if !types.contains(&core_type) {
            types.push(core_type, GFP_KERNEL)?;
            cpus.push(cpu, GFP_KERNEL)?;
        }
    }
    work(&cpus)
}
