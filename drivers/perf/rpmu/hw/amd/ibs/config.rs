// SPDX-License-Identifier: GPL-2.0

//! Turns an event's attributes into register values and software filters.

use super::{
    caps::{Cap, Ibs},
    control,
    filter::Filter,
    objection::{object, Objection},
    unit::Unit,
};
use crate::cpuid::is_kernel_address;
use perf_base::{
    abi::{sample, Attr, Rate, Refusal},
    bits::when,
};

/// Everything about an event that is fixed once it is open.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// The control register, less the period and the enable bit.
    pub(super) control: u64,
    /// The filters of the second control register.
    pub(super) control2: u64,
    /// The hardware compares latency in steps of 128 cycles, so we check it again.
    pub(super) fetch_latency: u64,
    pub(super) filter: Option<Filter>,
    pub(super) gathers: bool,
    pub(super) sample_type: u64,
    exclude_user: bool,
    pub(super) exclude_kernel: bool,
    /// Whether raw samples may show physical and stale addresses.
    pub(super) privileged: bool,
}

impl Config {
    /// Validates `attr`. Also returns the first period.
    pub fn new<U: Unit>(ibs: &Ibs, attr: &Attr, privileged: bool) -> Result<(Self, u64), Refusal> {
        Self::explained::<U>(ibs, attr, privileged).map_err(|objection| objection.refusal)
    }

    /// Like [`Config::new`], and says what is wrong with terms that it refuses.
    pub fn explained<U: Unit>(
        ibs: &Ibs,
        attr: &Attr,
        privileged: bool,
    ) -> Result<(Self, u64), Objection> {
        let exclude = attr.exclude;
        object(
            attr.config & !U::config_bits(ibs.caps) != 0,
            "config has a bit that this CPU lacks",
        )?;
        Refusal::Unsupported.when(attr.sample_type & sample::BRANCH_STACK != 0)?;
        // perf sets `exclude_guest` unasked and tries again without it, so this needs no reason.
        Refusal::Invalid.when(exclude.host || exclude.guest || exclude.idle)?;

        let limits = U::limits(ibs.caps);
        let period = match (attr.rate, control::decode_period(attr.config)) {
            (Rate::Never, in_config) => in_config,
            (Rate::Period(period), 0) => period & limits.step.wrapping_neg(),
            (Rate::Frequency(1..), 0) => limits.min,
            _ => 0,
        };
        object(
            period < limits.min,
            "the period must be given once, and be at least 144, or 16 for ibs_fetch",
        )?;

        let in_hardware = ibs.caps.has(Cap::PrivilegeFilter);
        let mut config = Self {
            control: attr.config & !control::PERIOD_BITS,
            control2: when(in_hardware && exclude.user, U::LAYOUT.exclude_user)
                | when(in_hardware && exclude.kernel, U::LAYOUT.exclude_kernel),
            fetch_latency: 0,
            filter: None,
            gathers: false,
            sample_type: attr.sample_type,
            exclude_user: exclude.user,
            exclude_kernel: exclude.kernel,
            privileged,
        };
        U::add_terms(ibs, attr, &mut config)?;
        Ok((config, period))
    }

    /// Whether the event asks for any of these sample fields.
    #[inline]
    pub fn wants(&self, fields: u64) -> bool {
        self.sample_type & fields != 0
    }

    /// Whether its samples are to be read with [`Unit::read_record`], and handed over in batches.
    #[inline]
    pub fn gathers(&self) -> bool {
        self.gathers
    }

    #[inline]
    pub(super) fn filters_privilege(&self) -> bool {
        self.exclude_user || self.exclude_kernel
    }

    /// Whether the event must not see an instruction at `ip`, or failing that, the NMI's target.
    #[inline]
    pub(super) fn excludes(&self, ip: Option<u64>, interrupted_user: bool) -> bool {
        if ip.map_or(interrupted_user, |ip| !is_kernel_address(ip)) {
            self.exclude_user
        } else {
            self.exclude_kernel
        }
    }
}
