// SPDX-License-Identifier: GPL-2.0

//! Overflows, and the samples that they lead to.

use crate::{bindings, schedule::Counter, Pmu};
use core::{mem::MaybeUninit, ptr};
use hw::{
    abi::{
        branch::{Stack, DEPTH},
        memory, sample,
    },
    cpu::is_kernel_address,
};

/// A record's size has 16 bits, and it also holds a call chain and a user stack.
const MAX_RAW_WORDS: usize = 1024;

/// The fields that describe the interrupted context, whatever address the hardware reports.
const FROM_REGISTERS: u32 = bindings::PERF_SAMPLE_CALLCHAIN
    | bindings::PERF_SAMPLE_REGS_USER
    | bindings::PERF_SAMPLE_STACK_USER
    | bindings::PERF_SAMPLE_REGS_INTR;

/// What the hardware knows about a sample. The core adds the rest, and drops what the event did
/// not ask for.
#[derive(Default)]
#[must_use]
pub struct Sample<'a> {
    ip: Option<u64>,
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
        Self { ip, ..self }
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
}

/// A counter that has interrupted, and waits to be programmed again.
///
/// # Invariants
///
/// `regs` are the interrupted registers, and valid for `'a`.
#[must_use = "the event counts no more until the overflow is finished"]
pub struct Overflow<'a, P: Pmu> {
    counter: Counter<'a, P>,
    regs: *mut bindings::pt_regs,
    ended: Option<u64>,
}

impl<'a, P: Pmu> Overflow<'a, P> {
    /// # Safety
    ///
    /// The caller upholds the type's invariant.
    #[inline]
    pub(crate) unsafe fn new(
        counter: Counter<'a, P>,
        regs: *mut bindings::pt_regs,
        events: u64,
    ) -> Self {
        let ended = counter.run().overflow(&counter, events);
        let ended = ended.filter(|_| counter.active.event().private().sampling);
        Self {
            counter,
            regs,
            ended,
        }
    }

    /// The sample that is due, once, unless this was only a piece of the period.
    #[inline]
    pub fn due(&mut self) -> Option<Due<'_, P>> {
        let period = self.ended.take()?;
        Some(Due {
            overflow: self,
            period,
        })
    }

    /// Returns the piece that the driver must now program, leaving the counter running. With
    /// `None` the core has stopped or restarted the event, and the counter must be left alone.
    #[inline]
    #[must_use]
    pub fn finish(self) -> Option<u64> {
        self.counter.active.event().update_user_page();
        self.counter.run().finish(&self.counter)
    }
}

/// The end of a sampling period.
#[must_use = "emit or discard it, or the core cannot throttle the event"]
pub struct Due<'a, P: Pmu> {
    overflow: &'a Overflow<'a, P>,
    period: u64,
}

impl<P: Pmu> Due<'_, P> {
    /// The core stops a throttled event itself, but may then restart it to tune its period.
    #[inline]
    fn obey(self, must_stop: i32) {
        if must_stop != 0 {
            self.overflow.counter.stop();
        }
    }

    /// Drops the sample. It still counts towards throttling and the tuning of the frequency.
    #[inline]
    pub fn discard(self) {
        let event = self.overflow.counter.active.event().as_raw();
        // SAFETY: The event is active on this CPU, whose interrupts are off.
        self.obey(unsafe { bindings::rpmu_perf_event_account_interrupt(event) });
    }

    /// Hands the sample to the core, which may call the driver's [`Local`](crate::Local) hooks.
    #[inline]
    pub fn emit(self, sample: Sample<'_>) {
        let event = self.overflow.counter.active.event().as_raw();
        let mut regs = self.overflow.regs;
        let mut data = MaybeUninit::<bindings::perf_sample_data>::uninit();
        let data = data.as_mut_ptr();
        let (mut raw, mut exact_regs);

        // SAFETY: The event is active on this CPU, whose interrupts are off, and its sample type
        // never changes. The core reads a field of `data` only if its flag is set, and each is
        // written with its flag. All that `data` points to outlives the last call.
        let must_stop = unsafe {
            let wanted = (*event).attr.sample_type;
            bindings::rpmu_perf_sample_data_init(data, self.period);
            if let Some(words) = sample.raw.filter(|_| wanted & sample::RAW != 0) {
                raw = bindings::perf_raw_record::default();
                raw.frag.data = words.as_ptr().cast_mut().cast();
                raw.frag.size = size_of_val(words) as u32;
                bindings::rpmu_perf_sample_save_raw_data(data, event, &mut raw);
            }
            if let Some((stack, with_counts)) = sample.branches {
                stack.len = stack.len.min(DEPTH as u64);
                let stack = ptr::from_mut(stack);
                let counts = if with_counts {
                    (&raw mut (*stack).counts).cast()
                } else {
                    ptr::null_mut()
                };
                bindings::rpmu_perf_sample_save_brstack(data, event, stack.cast(), counts);
            }
            if let Some(access) = sample.memory {
                save_memory(data, wanted, &access);
            }
            if let Some(ip) = sample.ip {
                if wanted & u64::from(FROM_REGISTERS) != 0 {
                    // Unwinding needs an address that matches the stack, so do that part now.
                    (*data).ip = ip;
                    (*data).sample_flags |= u64::from(bindings::PERF_SAMPLE_IP);
                    bindings::rpmu_perf_prepare_sample(data, event, regs);
                }
                exact_regs = *regs;
                point_at(&mut exact_regs, ip);
                regs = &mut exact_regs;
            }
            bindings::rpmu_perf_event_overflow(event, data, regs)
        };
        self.obey(must_stop);
    }
}

/// The core takes a record's privilege level and its "exact" flag from the registers.
#[inline]
fn point_at(regs: &mut bindings::pt_regs, ip: u64) {
    let segment = if is_kernel_address(ip) {
        bindings::__KERNEL_CS
    } else {
        bindings::__USER_CS
    };
    regs.ip = ip as usize;
    regs.__bindgen_anon_1.cs = segment as u16;
    regs.flags |= bindings::PERF_EFLAGS_EXACT as usize;
}

/// # Safety
///
/// `data` has been through `perf_sample_data_init`.
#[inline]
unsafe fn save_memory(data: *mut bindings::perf_sample_data, wanted: u64, access: &memory::Access) {
    let weight = access.latency.map(|latency| {
        let instruction = if wanted & sample::WEIGHT_STRUCT != 0 {
            latency.instruction
        } else {
            0
        };
        u64::from(latency.access) | u64::from(instruction) << 32
    });
    // SAFETY: The caller's promise. Each of these fields is one `u64`.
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
