// SPDX-License-Identifier: GPL-2.0

//! The fetch unit, which follows one instruction fetch.

use super::{
    caps::{Cap, Caps, Ibs},
    config::Config,
    control::{Layout, Pending},
    objection::{object, Objection},
    regs::{
        ctl::MAX_CNT, fetch_ctl, fetch_ctl2, Fetch, IBS_FETCH_CTL, IBS_FETCH_CTL2,
        IBS_FETCH_LIN_AD, IBS_FETCH_PHYS_AD, IC_IBS_EXTD_CTL,
    },
    unit::{File, Raw, Report, Unit},
};
use crate::msr::{Access, Msr};
use perf_base::{
    abi::{sample, Attr},
    bits::{when, Field},
    period::Limits,
};

/// The `fetchlat` term, in `config1`.
const FETCHLAT: Field = Field::new(10, 0);

impl Unit for Fetch {
    const NAME: &'static core::ffi::CStr = c"ibs_fetch";
    const PRESENT: Cap = Cap::Fetch;
    const FORMAT: &'static [File] = &[
        File::new(c"swfilt", "config2:0", Cap::Fetch),
        File::new(c"rand_en", "config:57", Cap::Fetch),
        File::new(c"l3missonly", "config:59", Cap::Zen4),
        File::new(c"fetchlat", "config1:0-10", Cap::FetchLatency),
    ];
    const EVENTS: &'static [File] = &[];
    const CAPS: &'static [File] = &[
        File::new(c"zen4_ibs_extensions", "1", Cap::Zen4),
        File::new(c"fetchlat", "1", Cap::FetchLatency),
    ];
    const LAYOUT: Layout<Self> = Layout {
        control: IBS_FETCH_CTL,
        enable: fetch_ctl::FETCH_EN,
        valid: fetch_ctl::FETCH_VAL,
        needs_edge: |ibs| ibs.errata.fetch_needs_edge,
        control2: IBS_FETCH_CTL2,
        exclude_user: fetch_ctl2::EXCL_RIP_63_EQ_0,
        exclude_kernel: fetch_ctl2::EXCL_RIP_63_EQ_1,
    };

    fn limits(_: Caps) -> Limits {
        Limits {
            min: 0x10,
            max: 0xf_fff0,
            step: 0x10,
            repeats: false,
        }
    }

    fn config_bits(caps: Caps) -> u64 {
        MAX_CNT.mask | fetch_ctl::RAND_EN | when(caps.has(Cap::Zen4), fetch_ctl::L3_MISS_ONLY)
    }

    fn add_terms(ibs: &Ibs, attr: &Attr, config: &mut Config) -> Result<(), Objection> {
        let latency = when(ibs.caps.has(Cap::FetchLatency), FETCHLAT.get(attr.config1));
        object(
            !matches!(latency, 0 | 128..=1920),
            "fetchlat must be from 128 to 1920",
        )?;
        object(attr.config3 != 0, "only ibs_op has terms in config3")?;
        config.control2 |= fetch_ctl2::LAT_FILTER.put(latency / 128);
        config.fetch_latency = latency;
        Ok(())
    }

    fn registers(caps: Caps) -> impl Iterator<Item = (Msr<Self>, u64)> {
        let control2 = Self::LAYOUT.control2_bits(caps)
            | when(caps.has(Cap::FetchLatency), fetch_ctl2::LAT_FILTER.mask);
        [IBS_FETCH_LIN_AD, IBS_FETCH_PHYS_AD]
            .into_iter()
            .chain(caps.has(Cap::FetchExtended).then_some(IC_IBS_EXTD_CTL))
            .map(|msr| (msr, 0))
            .chain(Self::LAYOUT.controls(Self::config_bits(caps), control2))
    }

    #[inline]
    fn progress(_: Caps, control: u64) -> u64 {
        fetch_ctl::FETCH_CNT.get(control) << 4
    }

    #[inline]
    fn read_sample(
        registers: &impl Access<Self>,
        ibs: &Ibs,
        config: &Config,
        pending: &Pending,
        interrupted_user: bool,
        raw: &mut Raw,
    ) -> Option<Report> {
        if fetch_ctl::FETCH_LAT.get(pending.0) < config.fetch_latency {
            return None;
        }
        let ip = registers.read(&IBS_FETCH_LIN_AD);
        if ip == 0 && ibs.errata.fetch_address_zero || config.excludes(Some(ip), interrupted_user) {
            return None;
        }
        if config.wants(sample::RAW) {
            let physical = if config.privileged {
                registers.read(&IBS_FETCH_PHYS_AD)
            } else {
                0
            };
            raw.fill(ibs.caps, [pending.0, ip, physical]);
            if ibs.caps.has(Cap::FetchExtended) {
                raw.push(registers.read(&IC_IBS_EXTD_CTL));
            }
        }
        Some(Report {
            ip: Some(ip),
            memory: None,
        })
    }
}
