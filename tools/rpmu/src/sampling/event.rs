// SPDX-License-Identifier: GPL-2.0

//! The events that sample L3 misses, and what to do when they cannot be had.

use crate::system::{
    cpu::{Cpu, Support},
    files,
    pmu::{Config, Pmu},
};
use anyhow::{anyhow, Context, Error, Result};
use perf_event::{
    events::{Hardware, Raw},
    Builder, Counter, ReadFormat, SampleFlag, SampleSkid,
};
use rustix::io::Errno;
use std::{io, ops::RangeInclusive};

/// A load that takes less than this many cycles has not been to memory.
const LEAST_MISS_LATENCY: u64 = 100;
/// Intel's codes for unhalted cycles and for retired branches.
const CYCLES: u64 = 0x3c;
const BRANCHES: u64 = 0xc4;

/// What [`super::rings::Rings`] needs of an event. It has a source on each of its PMUs.
pub trait Sampled: Clone {
    const LARGEST_RING: usize;
    /// The most events that one source opens.
    const LARGEST_GROUP: u64;

    fn pmus(&self) -> impl Iterator<Item = &str>;
    fn period(&self) -> u64;
    /// Returns the event that samples, and the rest of its group. `aim` says what they watch.
    fn open<'a>(
        &self,
        source: usize,
        aim: impl Fn(&mut Builder<'a>),
    ) -> io::Result<(Counter, Vec<Counter>)>;
}

/// What [`super::rings::Rings`] reads from an event that samples.
pub const COUNTS: ReadFormat = ReadFormat::LOST
    .union(ReadFormat::TOTAL_TIME_ENABLED)
    .union(ReadFormat::TOTAL_TIME_RUNNING);

pub fn builder_for<'a>(
    type_number: u32,
    [config, config1, config2, config3]: Config,
) -> Builder<'a> {
    let mut builder = Builder::new(Raw::new(config).config1(config1).config2(config2));
    builder.attrs_mut().type_ = type_number;
    builder.attrs_mut().config3 = config3;
    builder.exclude_kernel(true).exclude_hv(false);
    builder
}

/// One sampled L3 miss.
#[derive(Clone, Copy, Default)]
pub struct Miss {
    pub pid: i32,
    pub cpu: u32,
    pub address: u64,
    /// Zero if it is not known.
    pub page_size: u64,
    /// In cycles. Zero for a store, which the hardware does not time.
    pub latency: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feed {
    Ibs,
    /// Many records to a sample, which only rpmu offers.
    GatheredIbs,
    Pebs,
}

/// The event on one PMU. A hybrid has several.
#[derive(Clone)]
pub struct Source {
    pub pmu: String,
    type_number: u32,
    config: Config,
    /// An event that costs as much for each sample, and that any loop sets off.
    stand_in: Config,
    /// An event that must lead it.
    leader: Option<Config>,
}

#[derive(Clone)]
pub struct MissEvent {
    pub driver: String,
    pub feed: Feed,
    pub period: u64,
    pub sources: Vec<Source>,
}

impl MissEvent {
    pub fn on_ibs(period: Option<u64>) -> Result<Self> {
        let pmu = Pmu::find("ibs_op").with_context(|| why_no_ibs(&Cpu::probe()))?;
        Self::ibs(&pmu, period)
    }

    /// Prefers the memory profiler, which leaves `ibs_op` free for others.
    pub fn on_this_cpu() -> Result<Self> {
        if Cpu::probe().is_intel() {
            Self::pebs(&Pmu::all())
        } else if let Some(profiler) = Pmu::find("ibs_mprof") {
            Self::ibs(&profiler, None)
        } else {
            Self::on_ibs(None)
        }
    }

    fn ibs(pmu: &Pmu, period: Option<u64>) -> Result<Self> {
        let mut stand_in = Config::default();
        let can_exclude_kernel = pmu.switch_on("swfilt", &mut stand_in);
        // Counting operations gives each miss the same chance, however slow it is.
        pmu.switch_on("cnt_ctl", &mut stand_in);
        let gathers = pmu.switch_on("gather", &mut stand_in).is_some();
        if !gathers {
            pmu.switch_on("addr_valid", &mut stand_in);
        }
        let mut config = stand_in;
        pmu.switch_on("l3missonly", &mut config).context(
            "the built-in driver has no l3missonly before Zen 4: load rpmu with 'modprobe rpmu'",
        )?;
        can_exclude_kernel.context(
            "this kernel's IBS cannot leave out kernel code: load rpmu with 'modprobe rpmu'",
        )?;
        let usual = if pmu.filters_misses_in_hardware() {
            1 << 16
        } else {
            1 << 18
        };
        Ok(Self {
            driver: pmu.driver.clone(),
            feed: if gathers {
                Feed::GatheredIbs
            } else {
                Feed::Ibs
            },
            period: period.unwrap_or(usual) & !0xf,
            sources: vec![Source {
                pmu: pmu.name.clone(),
                type_number: pmu.type_number,
                config,
                stand_in,
                leader: None,
            }],
        })
    }

    fn pebs(pmus: &[Pmu]) -> Result<Self> {
        let source = |pmu: &Pmu| {
            let mut config = pmu.named("mem-loads")?;
            pmu.set("ldlat", LEAST_MISS_LATENCY, &mut config)?;
            Some(Source {
                pmu: pmu.name.clone(),
                type_number: pmu.type_number,
                config,
                stand_in: [BRANCHES, 0, 0, 0],
                leader: pmu.named("mem-loads-aux"),
            })
        };
        let first = pmus.iter().find(|pmu| source(pmu).is_some());
        let first = first.context("this CPU cannot sample loads with PEBS: see 'rpmu status'")?;
        Ok(Self {
            driver: first.driver.clone(),
            feed: Feed::Pebs,
            period: 1 << 10,
            sources: pmus.iter().filter_map(source).collect(),
        })
    }

    /// The periods worth having. Those of IBS count operations, and those of PEBS slow loads.
    pub fn periods(&self) -> RangeInclusive<u64> {
        match self.feed {
            Feed::Pebs => 16..=1 << 24,
            Feed::Ibs | Feed::GatheredIbs => 256..=1 << 26,
        }
    }

    /// An event that counts cycles on the CPUs of `source`.
    pub fn cycles<'a>(&self, source: &Source) -> Builder<'a> {
        match self.feed {
            Feed::Pebs => builder_for(source.type_number, [CYCLES, 0, 0, 0]),
            Feed::Ibs | Feed::GatheredIbs => Builder::new(Hardware::CPU_CYCLES),
        }
    }

    pub fn stand_in<'a>(&self, source: &Source) -> Builder<'a> {
        self.sampling(source, source.stand_in)
    }

    fn sampling<'a>(&self, source: &Source, config: Config) -> Builder<'a> {
        let access = SampleFlag::TID | SampleFlag::ADDR | SampleFlag::WEIGHT;
        let mut builder = builder_for(source.type_number, config);
        builder
            .sample_period(self.period)
            .sample(SampleFlag::CPU)
            .read_format(COUNTS);
        match self.feed {
            Feed::GatheredIbs => builder.sample(SampleFlag::RAW),
            Feed::Ibs => builder.sample(access | SampleFlag::DATA_PAGE_SIZE),
            // The size of the page would cost an interrupt for each record.
            Feed::Pebs => builder
                .sample(access | SampleFlag::DATA_SRC)
                .precise_ip(SampleSkid::RequestZero),
        };
        builder
    }
}

impl Sampled for MissEvent {
    const LARGEST_RING: usize = 256 << 10;
    const LARGEST_GROUP: u64 = 2;

    fn pmus(&self) -> impl Iterator<Item = &str> {
        self.sources.iter().map(|source| &*source.pmu)
    }

    fn period(&self) -> u64 {
        self.period
    }

    fn open<'a>(
        &self,
        source: usize,
        aim: impl Fn(&mut Builder<'a>),
    ) -> io::Result<(Counter, Vec<Counter>)> {
        let source = &self.sources[source];
        let mut builder = self.sampling(source, source.config);
        aim(&mut builder);
        let Some(config) = source.leader else {
            return Ok((builder.build()?, Vec::new()));
        };
        let mut leader = builder_for(source.type_number, config);
        aim(&mut leader);
        let mut leader = leader.build()?;
        Ok((builder.build_with_group(&mut leader)?, vec![leader]))
    }
}

fn why_no_ibs(cpu: &Cpu) -> &'static str {
    match cpu.support {
        _ if cpu.vendor != "AMD" => {
            "this CPU has no IBS, which only AMD's have: use 'perf mem record' here"
        }
        Support::HiddenByFirmware => "IBS is switched off: enable it in the firmware's settings",
        Support::Absent if cpu.virtual_machine => {
            "this virtual machine has no IBS: run rpmu on the host"
        }
        Support::Absent | Support::Unsupported => {
            "this CPU has no IBS that we can use: rpmu needs AMD Zen 2 or later"
        }
        Support::Supported => {
            "this CPU has IBS, but no driver for it: load rpmu with 'modprobe rpmu'"
        }
    }
}

/// Names the remedy for a failure to open the event. It needs at most the paranoia `allowed`.
pub fn explain(error: io::Error, allowed: i32) -> Error {
    let paranoia = files::sysctl("perf_event_paranoid").unwrap_or(allowed);
    match Errno::from_io_error(&error) {
        Some(Errno::ACCESS | Errno::PERM) if paranoia > allowed => anyhow!(
            "no permission to sample: run rpmu as root, or 'sysctl kernel.perf_event_paranoid={allowed}' (it is {paranoia})"
        ),
        Some(Errno::ACCESS | Errno::PERM) => {
            anyhow!("no permission to sample: run rpmu as root, or as the owner of the process")
        }
        Some(Errno::BUSY) => anyhow!("another module holds the registers: 'rpmu status' names it"),
        _ => anyhow!("cannot open the sampling event ({error}): see 'rpmu status'"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERMS: [(&str, &str); 4] = [
        ("swfilt", "config2:0"),
        ("cnt_ctl", "config:19"),
        ("l3missonly", "config:16"),
        ("addr_valid", "config3:5"),
    ];

    #[test]
    fn terms_go_where_sysfs_says_and_addr_valid_is_optional() {
        for (terms, config3) in [(&TERMS[..], 1 << 5), (&TERMS[..3], 0)] {
            let event = MissEvent::ibs(&Pmu::fake("ibs_op", terms, &[]), Some(1000)).unwrap();
            assert_eq!(
                (event.sources[0].config, event.period),
                ([0x9_0000, 0, 1, config3], 992)
            );
            assert_eq!(event.sources[0].config[3], config3);
        }
    }

    #[test]
    fn pebs_takes_its_event_and_its_leader_from_sysfs() {
        let terms = [
            ("event", "config:0-7"),
            ("umask", "config:8-15"),
            ("ldlat", "config1:0-15"),
        ];
        let mut pmu = Pmu::fake("cpu", &terms, &[]);
        assert!(MissEvent::pebs(&[pmu.clone()]).is_err());
        pmu.events.extend([
            ("mem-loads".into(), "event=0xcd,umask=0x1,ldlat=3".into()),
            ("mem-loads-aux".into(), "event=0x03,umask=0x82".into()),
        ]);
        let source = &MissEvent::pebs(&[pmu]).unwrap().sources[0];
        assert_eq!(
            (source.config, source.leader),
            ([0x1cd, 100, 0, 0], Some([0x8203, 0, 0, 0]))
        );
    }

    #[test]
    fn the_builtin_driver_before_zen_4_is_refused_with_the_remedy() {
        let error = MissEvent::ibs(&Pmu::fake("ibs_op", &TERMS[..2], &[]), None).err();
        assert!(error.unwrap().to_string().contains("modprobe rpmu"));
    }
}
