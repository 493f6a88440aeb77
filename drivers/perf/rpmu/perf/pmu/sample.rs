// SPDX-License-Identifier: GPL-2.0

//! What the hardware knows about a sample, and the form in which the core takes it.
//!
//! C header: `include/linux/perf_event.h`

use crate::arch;
use crate::compat::skid::hide_skid;
use crate::ffi::bindings;
use core::ptr;
use perf_base::abi::{
    branch::{Stack, DEPTH},
    memory, sample, Registers, Vectors,
};

/// A record's size has 16 bits, and it also holds a call chain and a user stack.
const MAX_RAW_WORDS: usize = 1024;

/// The fields that describe the interrupted context, whatever address the hardware reports.
const FROM_REGISTERS: u64 =
    CALL_CHAIN | sample::REGS_USER | sample::REGS_INTR | bindings::PERF_SAMPLE_STACK_USER as u64;
const CALL_CHAIN: u64 = bindings::PERF_SAMPLE_CALLCHAIN as u64;

/// What the hardware knows about a sample. The core adds the rest, and drops what the event did
/// not ask for.
///
/// # Examples
///
/// A driver describes a sample when an overflow has ended the event's period:
///
/// ```
/// use perf::{Due, Pmu, Sample};
///
/// fn report<P: Pmu>(due: Due<'_, P>, instruction: u64, registers: &[u32]) {
///     due.emit(Sample::new().exact_ip(Some(instruction)).raw(registers));
/// }
/// ```
#[derive(Default)]
#[must_use]
pub struct Sample<'a> {
    /// The address of the instruction, and whether that is exactly the one that caused the event.
    ip: Option<(u64, bool)>,
    registers: Option<&'a Registers>,
    vectors: Option<&'a Vectors>,
    transaction: u64,
    counts_are_current: bool,
    time: Option<u64>,
    raw: Option<&'a [u32]>,
    memory: Option<memory::Access>,
    branches: Option<(&'a mut Stack, bool)>,
}

impl<'a> Sample<'a> {
    /// A sample of the interrupted instruction.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// Attributes it to exactly this instruction instead.
    #[inline]
    pub fn exact_ip(self, ip: Option<u64>) -> Self {
        Self {
            ip: ip.map(|ip| (ip, true)),
            ..self
        }
    }

    /// Attributes it to an instruction that is `exact`ly the cause of the event or else near it,
    /// with the `registers` of that moment if they are known.
    #[inline]
    pub fn at(self, ip: u64, exact: bool, registers: Option<&'a Registers>) -> Self {
        Self {
            ip: Some((ip, exact)),
            registers,
            ..self
        }
    }

    /// Adds the vector registers of that moment.
    #[inline]
    pub fn vectors(self, vectors: Option<&'a Vectors>) -> Self {
        Self { vectors, ..self }
    }

    /// Says why a transaction was aborted, in the form of `PERF_SAMPLE_TRANSACTION`.
    #[inline]
    pub fn transaction(self, transaction: u64) -> Self {
        Self {
            transaction,
            ..self
        }
    }

    /// Says whether the counts of the event's whole group are up to date. The core then need not
    /// read them, though that of Linux 6.12 still does.
    #[inline]
    pub fn counts_are_current(self, counts_are_current: bool) -> Self {
        Self {
            counts_are_current,
            ..self
        }
    }

    /// Sets its time, which comes from a [`Clock`](crate::Clock). An event with a clock of its own
    /// ignores this.
    #[inline]
    pub fn time(self, time: Option<u64>) -> Self {
        Self { time, ..self }
    }

    /// Adds a payload in the driver's own format. One of more than 4 KiB is left out.
    #[inline]
    pub fn raw(self, words: &'a [u32]) -> Self {
        Self {
            raw: Some(words).filter(|words| words.len() <= MAX_RAW_WORDS),
            ..self
        }
    }

    /// Adds the instruction's memory access.
    #[inline]
    pub fn memory(self, memory: Option<memory::Access>) -> Self {
        Self { memory, ..self }
    }

    /// Adds a branch stack, which the core may shorten.
    ///
    /// Nothing in a record says whether it has the counts. perf expects them exactly when some
    /// member of the event's group is logged.
    #[inline]
    pub fn branches(self, stack: &'a mut Stack, with_counts: bool) -> Self {
        Self {
            branches: Some((stack, with_counts)),
            ..self
        }
    }

    /// Puts the sample into `frame`, and returns the data and registers to give the core.
    ///
    /// # Safety
    ///
    /// `event` is active on this CPU, whose interrupts are off. `interrupted` is null, or the
    /// interrupted registers. `frame` is the caller's alone, and is used only during `'a`.
    #[inline(always)]
    pub(crate) unsafe fn build(
        self,
        frame: *mut bindings::rpmu_frame,
        event: *mut bindings::perf_event,
        period: u64,
        interrupted: *mut bindings::pt_regs,
    ) -> (*mut bindings::perf_sample_data, *mut bindings::pt_regs) {
        // SAFETY: The frame is ours alone, `event` is alive, and `interrupted` is null or valid.
        // The buffers that `data` comes to point to live for `'a`. The core reads a field of `data`
        // only if its flag is set, and each is written together with its flag.
        unsafe {
            let (data, raw, regs) = (
                &raw mut (*frame).data,
                &raw mut (*frame).raw,
                &raw mut (*frame).regs,
            );
            let wanted = (*event).attr.sample_type;
            bindings::rpmu_perf_sample_data_init(data, period);
            save_origin(data, event, interrupted, self.ip.map(|(ip, _)| ip));
            if self.counts_are_current {
                (*data).sample_flags |= sample::READ;
            }
            if let Some(words) = self.raw.filter(|_| wanted & sample::RAW != 0) {
                raw.write_bytes(0, 1);
                (*raw).frag.data = words.as_ptr().cast_mut().cast();
                (*raw).frag.size = size_of_val(words) as u32;
                bindings::rpmu_perf_sample_save_raw_data(data, event, raw);
            }
            if let Some((stack, with_counts)) = self.branches {
                stack.len = stack.len.min(DEPTH as u64);
                let stack = ptr::from_mut(stack);
                let counts = if with_counts {
                    (&raw mut (*stack).counts).cast()
                } else {
                    ptr::null_mut()
                };
                bindings::rpmu_perf_sample_save_brstack(data, event, stack.cast(), counts);
            }
            if let Some(access) = self.memory {
                save_memory(data, wanted, &access);
            }
            if let Some(time) = self.time.filter(|_| (*event).attr.use_clockid() == 0) {
                (*data).time = time;
                (*data).sample_flags |= sample::TIME;
            }
            let mut wants_vectors = false;
            if wanted & (sample::REGS_INTR | sample::TRANSACTION) != 0 {
                // The core then reads past the registers, which must therefore be the frame's.
                wants_vectors = (*event).attr.sample_regs_intr & arch::VECTOR_REGISTERS != 0;
                (*frame).vectors = self.vectors.map_or(ptr::null(), |all| all.as_ptr().cast());
                (*data).txn = self.transaction;
                (*data).sample_flags |= wanted & sample::TRANSACTION;
            }
            if self.registers.is_none() {
                hide_skid(data, event, interrupted, self.ip.is_some());
            }
            if interrupted.is_null() {
                regs.write_bytes(0, 1);
            } else if self.ip.is_some() || wants_vectors {
                regs.copy_from_nonoverlapping(interrupted, 1);
            } else {
                return (data, interrupted);
            }
            if let Some((ip, exact)) = self.ip {
                if wanted & FROM_REGISTERS != 0 && !interrupted.is_null() {
                    (*data).ip = ip;
                    (*data).sample_flags |= sample::IP;
                    let shows_interrupted = self.registers.is_none() && !wants_vectors;
                    describe_context(data, event, interrupted, shows_interrupted);
                }
                arch::set_ip(&mut *regs, ip, exact, self.registers);
            }
            (data, regs)
        }
    }
}

/// The PID namespace of whoever opened `event`, which keeps it alive.
///
/// # Safety
///
/// `event` is alive.
#[inline(always)]
pub(super) unsafe fn namespace_of(
    event: *mut bindings::perf_event,
) -> *mut bindings::pid_namespace {
    // SAFETY: The event is alive, and keeps its parent alive.
    unsafe {
        let opened = Some((*event).parent).filter(|parent| !parent.is_null());
        (*opened.unwrap_or(event)).ns
    }
}

/// Fills in the task and the address where they are plain, which spares the core its lookups.
///
/// # Safety
///
/// `data` has been through `perf_sample_data_init`, `event` is alive, and `interrupted` is null or
/// valid.
#[inline(always)]
unsafe fn save_origin(
    data: *mut bindings::perf_sample_data,
    event: *mut bindings::perf_event,
    interrupted: *mut bindings::pt_regs,
    own_ip: Option<u64>,
) {
    // SAFETY: The three pointers are as this function requires. `tid_entry` is two `u32`, in the
    // order that the helper gives. Each field is written together with its flag.
    unsafe {
        if namespace_of(event) == &raw mut bindings::init_pid_ns {
            // The idle task, and one that has lost its numbers, are left to the core.
            if let numbers @ 1.. = bindings::rpmu_current_tid_entry() {
                (&raw mut (*data).tid_entry)
                    .cast::<u64>()
                    .write_unaligned(numbers);
                (*data).sample_flags |= sample::TID;
            }
        }
        // Anywhere else the core may have a guest, a segment or the kernel's privacy to consider.
        if let Some(regs) = interrupted
            .as_ref()
            .filter(|regs| arch::is_flat_user_mode(regs))
        {
            let ip = own_ip.unwrap_or(arch::instruction_pointer(regs));
            if own_ip.is_none() || !arch::is_kernel_address(ip) {
                (*data).ip = ip;
                (*data).sample_flags |= sample::IP;
            }
        }
    }
}

/// Unwinding needs registers that match the stack, so this has the core do it early. With
/// `registers`, the sample also shows those of the interrupted context.
///
/// # Safety
///
/// As for `perf_prepare_sample`.
unsafe fn describe_context(
    data: *mut bindings::perf_sample_data,
    event: *mut bindings::perf_event,
    interrupted: *mut bindings::pt_regs,
    registers: bool,
) {
    // SAFETY: The three pointers are as `perf_prepare_sample` needs them. It leaves alone the
    // fields whose flags are set.
    unsafe {
        let postponed = if registers {
            0
        } else {
            !(*data).sample_flags & !CALL_CHAIN
        };
        (*data).sample_flags |= postponed;
        bindings::rpmu_perf_prepare_sample(data, event, interrupted);
        (*data).sample_flags &= !postponed;
    }
}

/// # Safety
///
/// `data` has been through `perf_sample_data_init`.
#[inline(always)]
unsafe fn save_memory(data: *mut bindings::perf_sample_data, wanted: u64, access: &memory::Access) {
    let weight = access.latency.map(|latency| {
        let parts = (u64::from(latency.instruction) << 32) | (u64::from(latency.retire) << 48);
        u64::from(latency.access)
            | if wanted & sample::WEIGHT_STRUCT != 0 {
                parts
            } else {
                0
            }
    });
    // SAFETY: `data` is valid for writing, and each of these fields is one `u64`.
    unsafe {
        let save = move |field: *mut u64, flags: u64, value: Option<u64>| {
            if let Some(value) = value.filter(|_| wanted & flags != 0) {
                field.write(value);
                (*data).sample_flags |= flags;
            }
        };
        save(
            (&raw mut (*data).data_src).cast(),
            sample::DATA_SRC,
            Some(access.source.0),
        );
        save(&raw mut (*data).addr, sample::ADDR, access.address);
        save(
            &raw mut (*data).phys_addr,
            sample::PHYS_ADDR,
            access.physical,
        );
        save(
            (&raw mut (*data).weight).cast(),
            sample::WEIGHT | sample::WEIGHT_STRUCT,
            weight,
        );
    }
}
