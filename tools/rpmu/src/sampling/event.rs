// SPDX-License-Identifier: GPL-2.0

//! The IBS event that samples L3 misses, and what to do when it cannot be had.

use crate::system::{
    cpu::{Cpu, Support},
    files,
    pmu::{Config, Pmu},
};
use anyhow::{anyhow, Context, Error, Result};
use perf_event::{events::Raw, Builder, ReadFormat, SampleFlag};
use rustix::io::Errno;
use std::io;

/// One sampled L3 miss.
#[derive(Clone, Copy)]
pub struct Miss {
    pub pid: i32,
    pub address: u64,
    /// Zero if the page was gone by the time of the interrupt.
    pub page_size: u64,
    /// In cycles. Zero for a store, which the hardware does not time.
    pub latency: u64,
}

pub struct MissEvent {
    pub driver: String,
    pub period: u64,
    type_number: u32,
    config: Config,
}

impl MissEvent {
    pub fn find(period: Option<u64>) -> Result<Self> {
        Self::on(
            &Pmu::find("ibs_op").with_context(|| why_no_ibs(&Cpu::probe()))?,
            period,
        )
    }

    fn on(pmu: &Pmu, period: Option<u64>) -> Result<Self> {
        let mut config = Config::default();
        pmu.switch_on("l3missonly", &mut config).context(
            "the built-in driver has no l3missonly before Zen 4: load rpmu with 'modprobe rpmu'",
        )?;
        pmu.switch_on("swfilt", &mut config)
            .context("this kernel's IBS cannot leave out kernel code: use Linux 6.14 or later")?;
        // Counting operations gives each miss the same chance, however slow it is.
        pmu.switch_on("cnt_ctl", &mut config);
        pmu.switch_on("addr_valid", &mut config);
        let usual = if pmu.filters_misses_in_hardware() {
            1 << 16
        } else {
            1 << 18
        };
        Ok(Self {
            driver: pmu.driver.clone(),
            period: period.unwrap_or(usual) & !0xf,
            type_number: pmu.type_number,
            config,
        })
    }

    pub fn builder(&self) -> Builder<'static> {
        let [config, config1, config2, config3] = self.config;
        let mut builder = Builder::new(Raw::new(config).config1(config1).config2(config2));
        builder.attrs_mut().type_ = self.type_number;
        builder.attrs_mut().config3 = config3;
        builder
            .exclude_kernel(true)
            .exclude_hv(false)
            .sample_period(self.period)
            .sample(
                SampleFlag::TID
                    | SampleFlag::ADDR
                    | SampleFlag::WEIGHT
                    | SampleFlag::DATA_PAGE_SIZE,
            )
            .read_format(ReadFormat::LOST);
        builder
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
            "this CPU has no IBS that we can use: rpmu hot needs AMD Zen 2 or later"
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
        Some(Errno::BUSY) => anyhow!("another module holds the IBS registers: 'rpmu status' names it"),
        _ => anyhow!("cannot open an ibs_op event ({error}): see 'rpmu status'"),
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
            let event = MissEvent::on(&Pmu::fake("ibs_op", terms, &[]), Some(1000)).unwrap();
            assert_eq!(
                (event.config, event.period),
                ([0x9_0000, 0, 1, config3], 992)
            );
            assert_eq!(event.builder().attrs().config3, config3);
        }
    }

    #[test]
    fn the_builtin_driver_before_zen_4_is_refused_with_the_remedy() {
        let error = MissEvent::on(&Pmu::fake("ibs_op", &TERMS[..2], &[]), None).err();
        assert!(error.unwrap().to_string().contains("modprobe rpmu"));
    }
}
