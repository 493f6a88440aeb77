// SPDX-License-Identifier: GPL-2.0

//! The fetch unit, which follows one instruction fetch.

use super::{
    control::{Layout, PERIOD_LOW},
    Cap, Caps, Config, File, Ibs, Pending, Raw, Report, Unit,
};
use crate::msr::{set, Access, Msr};
use perf_base::{
    abi::{sample, Attr, Refusal},
    bits::{bit, when, Field},
    period::Limits,
};

set! {
    /// The fetch unit.
    Fetch: IbsFetch
}

const LINEAR: Msr<Fetch> = Msr::new(0xc001_1031);
const PHYSICAL: Msr<Fetch> = Msr::new(0xc001_1032);
const EXTENDED: Msr<Fetch> = Msr::new(0xc001_103c);

// The control register.
/// In units of 16.
const COUNT: Field = Field::new(31, 16);
const LATENCY: Field = Field::new(47, 32);
const RANDOMISE: u64 = bit(57);
const L3_MISS_ONLY: u64 = bit(59);

// The second control register.
const LATENCY_THRESHOLD: Field = Field::new(4, 1);

// `config1`.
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
        control: Msr::new(0xc001_1030),
        enable: bit(48),
        valid: bit(49),
        needs_edge: |ibs| ibs.errata.fetch_needs_edge,
        control2: Msr::new(0xc001_103f),
        exclude_user: bit(6),
        exclude_kernel: bit(5),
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
        PERIOD_LOW.mask | RANDOMISE | when(caps.has(Cap::Zen4), L3_MISS_ONLY)
    }

    fn add_filters(ibs: &Ibs, attr: &Attr, config: &mut Config) -> Result<(), Refusal> {
        let latency = when(ibs.caps.has(Cap::FetchLatency), FETCHLAT.get(attr.config1));
        Refusal::Invalid.when(!matches!(latency, 0 | 128..=1920) || attr.config3 != 0)?;
        config.control2 |= LATENCY_THRESHOLD.put(latency / 128);
        config.fetch_latency = latency;
        Ok(())
    }

    fn registers(caps: Caps) -> impl Iterator<Item = (Msr<Self>, u64)> {
        let control2 = Self::LAYOUT.control2_bits(caps)
            | when(caps.has(Cap::FetchLatency), LATENCY_THRESHOLD.mask);
        [LINEAR, PHYSICAL]
            .into_iter()
            .chain(caps.has(Cap::FetchExtended).then_some(EXTENDED))
            .map(|msr| (msr, 0))
            .chain(Self::LAYOUT.controls(Self::config_bits(caps), control2))
    }

    #[inline]
    fn progress(_: Caps, control: u64) -> u64 {
        COUNT.get(control) << 4
    }

    #[inline]
    fn carried_over(_: Caps, _: u64) -> u64 {
        0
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
        if LATENCY.get(pending.0) < config.fetch_latency {
            return None;
        }
        let ip = registers.read(&LINEAR);
        if ip == 0 && ibs.errata.fetch_address_zero || config.excludes(Some(ip), interrupted_user) {
            return None;
        }
        if config.wants(sample::RAW) {
            let physical = if config.privileged {
                registers.read(&PHYSICAL)
            } else {
                0
            };
            raw.fill(ibs.caps, [pending.0, ip, physical]);
            if ibs.caps.has(Cap::FetchExtended) {
                raw.push(registers.read(&EXTENDED));
            }
        }
        Some(Report {
            ip: Some(ip),
            memory: None,
        })
    }
}
