// SPDX-License-Identifier: GPL-2.0

//! Has Intel's processors store PEBS records, and reads them back.
//!
//! The registers here make the processor write to memory, so no driver may name them.
//!
//! C header: `arch/x86/include/asm/intel_ds.h`

use super::{
    guest_switch,
    kvm::{Guests, NoGuests},
    pebs_memory::{DebugStore, Memory, State, BYTES, PAGES_SHIFT},
    takeover::{CoreTakeover, Hardware},
};
use crate::allocator::claim::Registers;
use crate::ffi::bindings;
use crate::pmu::request::errno;
use crate::support::{
    irq::IrqsOff,
    log::may_log,
    percpu::{self, PerCpu},
};
use crate::x86::msr::{rdmsr, wrmsr};
use core::{
    ptr,
    sync::atomic::{
        AtomicBool,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use hw::intel::{
    counters::CoreMsrs,
    pebs::{record::Words, BufferConfig, Format},
    regs::{
        pebs_index, IA32_DS_AREA, IA32_PEBS_BASE, IA32_PEBS_ENABLE, IA32_PEBS_INDEX,
        MSR_PEBS_DATA_CFG,
    },
};
use kernel::{prelude::*, sync::Arc};
use perf_base::abi::{branch::Stack, Refusal};

/// Leaves room for a record of every counter after the interrupt has been raised.
const BATCH_BYTES: u64 = BYTES / 4 * 3;
/// The shortest record.
const RECORD_BYTES: u64 = 32;

/// A buffer for each CPU.
pub struct Buffers {
    /// Each is `Some`.
    cpus: PerCpu<Option<Memory>>,
    is_adaptive: bool,
    guests: Arc<Guests>,
    _no_guests: Option<NoGuests>,
    /// Keeps the kernel's memory mapped, if that is what we use.
    _hardware: Option<Hardware>,
}

/// The debug store has a linear address, which must mean the same whatever the CPU is running.
fn allow_debug_store(guests: &Arc<Guests>, is_kernels: bool) -> Result<Option<NoGuests>> {
    // SAFETY: The helper only reads a CPU feature flag.
    let remedy = if !is_kernels && unsafe { bindings::rpmu_has_pti() } {
        "page-table isolation is on: boot with pti=off"
    } else if guests.are_switched() {
        return Ok(None);
    } else if let Some(no_guests) = NoGuests::new(guests) {
        return Ok(Some(no_guests));
    } else {
        "a KVM guest could run: stop any guests and 'rmmod kvm_intel'"
    };
    if may_log() {
        pr_warn!("no precise events while {remedy}, or use the kernel's own driver\n");
    }
    Err(errno(Refusal::Unsupported))
}

impl Buffers {
    /// Gives `EOPNOTSUPP`, and logs the remedy, where records could not be stored safely.
    pub fn new(format: Format, guests: &Arc<Guests>) -> Result<Self> {
        Self::with(format, guests, None)
    }

    /// As [`Buffers::new`], but in the built-in driver's debug store if it has one. That works under
    /// page-table isolation, and beside the branch trace store.
    pub fn in_place_of(
        takeover: &Arc<CoreTakeover>,
        format: Format,
        guests: &Arc<Guests>,
    ) -> Result<Self> {
        let hardware = match format {
            Format::Adaptive { .. } => Hardware::reserve(takeover).transpose()?,
            Format::Architectural => None,
        };
        // The kernel maps a buffer for every CPU or for none, and does not say which.
        // SAFETY: It takes no arguments, and its one read survives a fault.
        let is_mapped = |_: &_| unsafe { bindings::rpmu_builtin_has_pebs_buffers() };
        Self::with(format, guests, hardware.filter(is_mapped))
    }

    /// `hardware` has the kernel's buffers mapped.
    fn with(format: Format, guests: &Arc<Guests>, hardware: Option<Hardware>) -> Result<Self> {
        let is_adaptive = format != Format::Architectural;
        let no_guests = if is_adaptive {
            allow_debug_store(guests, hardware.is_some())?
        } else {
            None
        };
        let mut is_complete = true;
        let cpus = PerCpu::new(|cpu| {
            // SAFETY: The CPU is possible. `hardware` outlives the memory, and keeps the kernel's
            // mapped and the built-in PMUs away.
            let memory = unsafe {
                if hardware.is_some() {
                    Memory::borrow(cpu)
                } else {
                    Memory::allocate(cpu)
                }
            };
            is_complete &= memory.is_some();
            memory
        })?;
        is_complete
            .then_some(Self {
                cpus,
                is_adaptive,
                guests: guests.clone(),
                _no_guests: no_guests,
                _hardware: hardware,
            })
            .ok_or(ENOMEM)
    }

    /// Whether records may wait in the buffer.
    ///
    /// Unless KVM stops it, architectural PEBS goes on within guests, and the core labels a sample
    /// as the host's or a guest's by what runs when it is delivered.
    #[inline]
    pub fn can_batch(&self) -> bool {
        self.guests.are_switched() || !self.guests.may_run()
    }

    /// This CPU's buffer, for the owner of the PEBS registers.
    #[inline]
    pub fn on<'a>(&'a self, claimed: Registers<'a, CoreMsrs>) -> Buffer<'a> {
        self.here(claimed.irqs_off())
    }

    #[inline]
    fn here<'a>(&'a self, irqs: IrqsOff<'a>) -> Buffer<'a> {
        // SAFETY: `new` made sure that every CPU has its memory.
        let memory = unsafe { self.cpus.this_cpu(irqs).as_ref().unwrap_unchecked() };
        let (state, store, words) = memory.parts();
        Buffer {
            state,
            store,
            words,
            is_adaptive: self.is_adaptive,
            irqs,
        }
    }
}

impl Drop for Buffers {
    /// Uninstalls any buffer that the driver has left installed.
    fn drop(&mut self) {
        /// # Safety
        ///
        /// `buffers` is a live [`Buffers`], and interrupts are off.
        unsafe extern "C" fn uninstall(buffers: *mut c_void) {
            // SAFETY: `drop` passes its own `Buffers` and waits. An IPI runs with interrupts off.
            unsafe { (*buffers.cast::<Buffers>()).here(IrqsOff::new()) }.uninstall();
        }

        if self.cpus.all().flatten().any(Memory::is_installed) {
            // SAFETY: The call waits. Only a complete set of buffers can have been installed.
            unsafe {
                bindings::rpmu_on_each_cpu(Some(uninstall), ptr::from_ref(self).cast_mut().cast())
            };
        }
    }
}

/// One CPU's buffer, on that CPU. The counters must be paused for all but [`Buffer::pending`].
pub struct Buffer<'a> {
    state: &'a State,
    store: &'a DebugStore,
    words: &'a Words,
    is_adaptive: bool,
    irqs: IrqsOff<'a>,
}

impl<'a> Buffer<'a> {
    /// The register that enables the stores, the one that holds the buffer's address, and one more
    /// whose value must be restored afterwards.
    fn registers(&self) -> [u32; 3] {
        if self.is_adaptive {
            [IA32_PEBS_ENABLE, IA32_DS_AREA, MSR_PEBS_DATA_CFG]
        } else {
            [IA32_PEBS_INDEX, IA32_PEBS_BASE, IA32_PEBS_INDEX]
        }
        .map(|msr| msr.address())
    }

    /// Set while any buffer is installed on this CPU.
    fn cpu_has_buffer(&self) -> &AtomicBool {
        let flag = percpu::here(self.irqs, &raw mut bindings::rpmu_has_pebs_buffer);
        // SAFETY: The per-CPU variable is static, and is only accessed through this.
        unsafe { AtomicBool::from_ptr(flag) }
    }

    /// `counters` are bits of the global control.
    fn keep_out_of_guests(&self, counters: u64) {
        // SAFETY: The variable is this CPU's, and interrupts are off.
        unsafe { (&raw mut (*guest_switch::sides(self.irqs)).precise).write_volatile(counters) };
    }

    /// The value of the register that says where records go, if they are to go here.
    fn address(&self) -> u64 {
        if self.is_adaptive {
            ptr::from_ref(self.store) as u64
        } else {
            // SAFETY: For architectural PEBS the words are our own, and so in the direct map.
            unsafe { bindings::rpmu_virt_to_phys(self.words.as_ptr().cast()) | PAGES_SHIFT }
        }
    }

    /// Empties the buffer, which is installed.
    #[inline]
    fn rewind(&self) {
        let store = self.store;
        let base = store.base.load(Relaxed);
        if self.is_adaptive {
            store.index.store(base, Release);
        } else {
            let threshold = store.threshold.load(Relaxed).wrapping_sub(base) >> 4;
            let index = pebs_index::THRESH_EN | pebs_index::THRESH_OFFSET.put(threshold);
            // SAFETY: The offset is zero, in a buffer of ours.
            unsafe { wrmsr(IA32_PEBS_INDEX.address(), index) };
        }
    }

    /// Has the processor store records here, as `config` asks. Any that were here are lost.
    ///
    /// It does nothing while another buffer is installed on this CPU, for this one would later hand
    /// back that one's address.
    pub fn install(&self, config: &BufferConfig) {
        let (state, store) = (self.state, self.store);
        let was_installed = state.installed.load(Acquire);
        if !was_installed && self.cpu_has_buffer().swap(true, Acquire) {
            return;
        }
        let base = self.words.as_ptr() as u64;
        let threshold = if config.urgent {
            RECORD_BYTES
        } else {
            BATCH_BYTES
        };
        store.base.store(base, Relaxed);
        store.index.store(base, Relaxed);
        store.end.store(base.wrapping_add(BYTES), Relaxed);
        store.threshold.store(base.wrapping_add(threshold), Relaxed);

        self.keep_out_of_guests(config.counters);
        let [_, place, other] = self.registers();
        // SAFETY: The memory is ours and is not freed while it is installed. The processor keeps
        // within its bounds. A debug store is mapped in whatever runs; see `allow_debug_store`.
        unsafe {
            // Even an installed buffer loses the register if the CPU is reset.
            let found = rdmsr(place);
            if !was_installed || found != self.address() {
                state.found[0].store(found, Relaxed);
                state.found[1].store(rdmsr(other), Relaxed);
                wrmsr(place, self.address());
            }
            if self.is_adaptive {
                wrmsr(MSR_PEBS_DATA_CFG.address(), config.groups);
                wrmsr(IA32_PEBS_ENABLE.address(), config.counters);
            }
        }
        self.rewind();
        state.installed.store(true, Release);
    }

    /// Hands the registers back as they were, for the built-in driver keeps copies of them.
    pub fn uninstall(&self) {
        if !self.state.installed.swap(false, Acquire) {
            return;
        }
        let [switch, place, other] = self.registers();
        if rdmsr(place) == self.address() {
            // SAFETY: This stops the storing, and then restores what the kernel had set up. The
            // kernel rewrites the register before it frees that, and it has not.
            unsafe {
                wrmsr(switch, 0);
                wrmsr(place, self.state.found[0].load(Relaxed));
                wrmsr(other, self.state.found[1].load(Relaxed));
            }
        }
        // The built-in driver would take any records that are left for its own.
        self.store
            .index
            .store(self.store.base.load(Relaxed), Release);
        self.keep_out_of_guests(0);
        self.cpu_has_buffer().store(false, Release);
    }

    /// For adaptive PEBS: sets one of the values that counters reload themselves with.
    #[inline]
    pub fn set_reload(&self, place: usize, value: u64) {
        if let Some(reload) = self.store.reloads.get(place) {
            reload.store(value, Release);
        }
    }

    #[inline]
    fn filled(&self) -> Option<&'a Words> {
        let store = self.store;
        let bytes = match self.state.installed.load(Acquire) {
            false => return None,
            true if self.is_adaptive => store
                .index
                .load(Acquire)
                .wrapping_sub(store.base.load(Relaxed)),
            true => rdmsr(IA32_PEBS_INDEX.address()) & pebs_index::WR_OFFSET.mask,
        };
        self.words
            .get(..(bytes.min(BYTES) >> 3) as usize)
            .filter(|words| !words.is_empty())
    }

    /// The records that it holds, even if they are being drained.
    #[inline]
    pub fn pending(&self) -> &'a Words {
        self.filled().unwrap_or_default()
    }

    /// Passes `handle` any records, with room for a branch stack, and then empties the buffer.
    ///
    /// Returns whether there were any. If it has interrupted another call, that one has them.
    #[inline]
    pub fn drain(&self, handle: impl FnOnce(&Words, &mut Stack)) -> bool {
        self.state.stack.with(|stack| {
            let Some((stack, words)) = stack.and_then(|stack| Some((stack, self.filled()?))) else {
                return false;
            };
            handle(words, stack);
            if self.state.installed.load(Acquire) {
                self.rewind();
            }
            true
        })
    }
}
