// SPDX-License-Identifier: GPL-2.0

//! What the units of IBS have in common, and what each must supply.

use super::{
    caps::{Cap, Caps, Ibs},
    config::Config,
    control::{Layout, Pending},
    gather::Record,
    objection::Objection,
};
use crate::msr::{Access, Msr, Set};
use perf_base::{
    abi::{memory::Access as MemoryAccess, Attr, Refusal},
    period::Limits,
};

/// A sysfs file that exists if the processor has a capability.
pub struct File {
    /// Its name.
    pub name: &'static core::ffi::CStr,
    /// Its text.
    pub text: &'static str,
    /// What it needs.
    pub needs: Cap,
}

impl File {
    pub(super) const fn new(
        name: &'static core::ffi::CStr,
        text: &'static str,
        needs: Cap,
    ) -> Self {
        Self { name, text, needs }
    }
}

/// What differs between the units. Each is also the set of its registers.
pub trait Unit: Set + Sized {
    /// The name that perf knows it by.
    const NAME: &'static core::ffi::CStr;
    /// The capability that says it exists.
    const PRESENT: Cap;
    /// Its format terms.
    const FORMAT: &'static [File];
    /// Its named events.
    const EVENTS: &'static [File];
    /// Its capability files.
    const CAPS: &'static [File];
    /// Its control registers.
    const LAYOUT: Layout<Self>;

    /// The periods that it can count.
    fn limits(caps: Caps) -> Limits;

    /// The bits of `config` that users may set.
    fn config_bits(caps: Caps) -> u64;

    /// The registers that `caps` promises, each with the settings that we may write to it.
    fn registers(caps: Caps) -> impl Iterator<Item = (Msr<Self>, u64)>;

    /// Adds the terms of `config1` and `config3` to `config`.
    fn add_terms(ibs: &Ibs, attr: &Attr, config: &mut Config) -> Result<(), Objection>;

    #[doc(hidden)]
    fn add_filters(ibs: &Ibs, attr: &Attr, config: &mut Config) -> Result<(), Refusal> {
        Self::add_terms(ibs, attr, config).map_err(|objection| objection.refusal)
    }

    /// How far it had counted when its control register held `control`, with no sample pending.
    fn progress(caps: Caps, control: u64) -> u64;

    /// The bits of `control`, as read with a sample pending, that the next period keeps.
    #[inline]
    fn carried_over(_caps: Caps, _control: u64) -> u64 {
        0
    }

    /// Reads what the event needs of a pending sample. Returns `None` if it is filtered out.
    fn read_sample(
        registers: &impl Access<Self>,
        ibs: &Ibs,
        config: &Config,
        pending: &Pending,
        interrupted_user: bool,
        raw: &mut Raw,
    ) -> Option<Report>;

    /// Like [`Unit::read_sample`], for an event that [gathers](Config::gathers). The caller adds
    /// the process.
    #[inline(always)]
    fn read_record(
        _registers: &impl Access<Self>,
        _ibs: &Ibs,
        _config: &Config,
        _interrupted_user: bool,
    ) -> Option<Record> {
        None
    }
}

/// A decoded sample.
#[derive(Debug, PartialEq)]
pub struct Report {
    /// The address of the tagged instruction, if the hardware caught it.
    pub ip: Option<u64>,
    /// Its load or store, if it had one and the event asks for it.
    pub memory: Option<MemoryAccess>,
}

/// The payload of `PERF_SAMPLE_RAW`: the capabilities, then the registers, with no padding.
#[derive(Default)]
pub struct Raw {
    words: [u32; 19],
    len: usize,
}

impl Raw {
    #[inline]
    pub(super) fn fill<const N: usize>(&mut self, caps: Caps, registers: [u64; N]) {
        self.words[0] = caps.0;
        self.len = 1;
        registers
            .into_iter()
            .for_each(|register| self.push(register));
    }

    #[inline]
    pub(super) fn push(&mut self, register: u64) {
        if let Some([low, high, ..]) = self.words.get_mut(self.len..) {
            (*low, *high) = (register as u32, (register >> 32) as u32);
            self.len = self.len.wrapping_add(2);
        }
    }

    /// The payload of the last sample that asked for one.
    #[inline]
    pub fn words(&self) -> &[u32] {
        self.words.get(..self.len).unwrap_or_default()
    }
}
