// SPDX-License-Identifier: GPL-2.0

//! Answers `bpf_get_branch_snapshot()` from the LBR that our events have switched on.
//!
//! The built-in driver's function would switch our LBR off, and return a stale copy. The verifier
//! writes that function's address into each program, so changing the static call that leads there
//! would miss the programs from before the load, and leave later ones calling into freed code. We
//! divert the function itself, with ftrace; see `compat/redirects.c`.
//!
//! C header: `include/linux/perf_event.h`

use super::lbr_xsave::{LbrArea, LbrXsave};
use crate::allocator::claim::Registers;
use crate::compat::symbols;
use crate::ffi::bindings;
use crate::support::{irq::IrqsOff, percpu::PerCpu, workspace::TryLock};
use core::{
    ptr,
    sync::atomic::{
        AtomicPtr,
        Ordering::{Acquire, Release, SeqCst},
    },
};
use hw::intel::{
    lbr::{self, CountOrder, Filter, Lbr},
    LbrCaps,
};
use kernel::{error::to_result, prelude::*};
use perf_base::abi::branch::{Entry, Stack};

#[derive(Default)]
struct Cpu {
    /// What the LBR is recording for, if it is.
    filter: Option<Filter>,
    copy: LbrArea,
    stack: Stack,
}

struct State {
    /// A snapshot that interrupts another, or a change of the filter, finds nothing.
    cpus: PerCpu<TryLock<Cpu>>,
    caps: LbrCaps,
    xsave: Option<LbrXsave>,
    no_counts: CountOrder,
}

/// Null, or the state of the one live [`BranchSnapshots`].
static CURRENT: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());

impl State {
    #[inline(always)]
    fn take<'a>(&self, cpu: &'a mut Cpu, irqs: IrqsOff<'_>) -> Option<&'a [Entry]> {
        // A driver that has the claim has said that the LBR is recording.
        let (filter, registers) = (cpu.filter?, Registers::unclaimed(irqs));
        lbr::hold(&registers, &filter, || match self.xsave {
            Some(xsave) => xsave.save(&registers, &mut cpu.copy),
            None => lbr::save(&registers, &self.caps, &mut cpu.copy.entries),
        });
        let (entries, code) = (lbr::saved(&cpu.copy.entries), |at| irqs.read_code(at));
        lbr::report(entries, &filter, &self.no_counts, code, &mut cpu.stack);
        cpu.stack.entries.get(..cpu.stack.len as usize)
    }
}

/// Returns the number of entries that it has written.
///
/// # Safety
///
/// Only the diversion calls this, with interrupts off. `entries` has room for `room` of them.
#[no_mangle]
unsafe extern "C" fn rpmu_branch_snapshot(entries: *mut c_void, room: c_uint) -> c_int {
    // SAFETY: Interrupts are off. The state is set before the function is diverted, and is freed
    // only after ftrace has waited for this call.
    let (irqs, state) = unsafe { (IrqsOff::new(), &*CURRENT.load(Acquire)) };
    state.cpus.this_cpu(irqs).with(|cpu| {
        let taken = cpu
            .and_then(|cpu| state.take(cpu, irqs))
            .unwrap_or_default();
        let count = taken.len().min(room as usize);
        let bytes = count.wrapping_mul(size_of::<Entry>());
        // SAFETY: `entries` has room for that many. A program's buffer need not be aligned.
        unsafe { entries.copy_from_nonoverlapping(taken.as_ptr().cast(), bytes) };
        count as c_int
    })
}

/// BPF programs get their branch snapshots from us until this is dropped.
///
/// # Invariants
///
/// The state is `CURRENT`, and the function is diverted.
pub struct BranchSnapshots(KBox<State>);

impl BranchSnapshots {
    /// It fails without dynamic ftrace, if that is switched off, or if a live patch or another
    /// driver has the function.
    pub fn new(caps: LbrCaps, xsave: Option<LbrXsave>) -> Result<Self> {
        let builtin = symbols::find(c"intel_pmu_snapshot_arch_branch_stack").ok_or(ENOENT)?;
        let state = State {
            cpus: PerCpu::new(|_| TryLock::default())?,
            caps,
            xsave,
            no_counts: CountOrder::default(),
        };
        let state = KBox::new(state, GFP_KERNEL)?;
        CURRENT
            .compare_exchange(
                ptr::null_mut(),
                ptr::from_ref(&*state).cast_mut(),
                SeqCst,
                SeqCst,
            )
            .map_err(|_| EBUSY)?;
        // SAFETY: That is the built-in driver's function. We have set `CURRENT`, so nothing else
        // has diverted it.
        to_result(unsafe { bindings::rpmu_divert_branch_snapshot(builtin.as_ptr()) })
            .inspect_err(|_| CURRENT.store(ptr::null_mut(), Release))?;
        Ok(Self(state))
    }

    /// Says that this CPU's LBR is recording for `filter`, or with `None`, that it is about to stop.
    #[inline]
    pub fn follow(&self, claimed: &Registers<'_, Lbr>, filter: Option<Filter>) {
        let this_cpu = self.0.cpus.this_cpu(claimed.irqs_off());
        this_cpu.with(|cpu| cpu.map(|cpu| cpu.filter = filter));
    }
}

impl Drop for BranchSnapshots {
    fn drop(&mut self) {
        // SAFETY: By the type's invariant the function is diverted.
        unsafe { bindings::rpmu_restore_branch_snapshot() };
        CURRENT.store(ptr::null_mut(), Release);
    }
}
