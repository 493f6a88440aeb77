// SPDX-License-Identifier: GPL-2.0

//! rpmu: AMD IBS and the Intel core PMU, in place of the kernel's built-in drivers.

#![forbid(unsafe_code)]
// A panic in an NMI is fatal, and the kernel checks for overflow.
#![warn(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    clippy::panic,
    clippy::unwrap_used
)]

mod amd;
mod intel;

use hw::cpuid::{Cpuid, Vendor};
use kernel::{debugfs::Dir, prelude::*};
use perf::{allocator::Allocator, cpu::ThisCpu, stats, sysfs::Files};

module! {
    type: Rpmu,
    name: "rpmu",
    description: "AMD IBS and Intel core PMU driver",
    license: "GPL",
    params: {
        ibs: u8 {
            default: 1,
            description: "Take over AMD IBS (default: 1)",
        },
        intel: u8 {
            default: 1,
            description: "Take over the Intel core PMU (default: 1)",
        },
        memory_profiler: u8 {
            default: 0,
            description: "Drive Zen 6's IBS memory profiler (default: 0)",
        },
    },
}

/// The owner of our registers, and what `caps/driver` reads.
const NAME: &CStr = c"rpmu";

/// The files that each of our PMUs starts with.
fn common_files() -> Result<Files> {
    let mut files = Files::default();
    files.cap(c"driver", fmt!("{NAME}"))?;
    Ok(files)
}

/// Refuses hardware that is not as CPUID describes it.
fn faulty_register(address: u32) -> Error {
    pr_err!("MSR {address:#x} faults, though CPUID offers it: if this is a virtual machine, run rpmu on the host\n");
    ENODEV
}

/// Unloading drops the fields in order. So does a load that fails part way.
struct Rpmu {
    _profiler: Option<amd::Profiler>,
    _amd: Option<amd::Driver>,
    _intel: Option<intel::Driver>,
    _stats: stats::Listing,
    _allocator: Allocator,
}

impl kernel::Module for Rpmu {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let (ibs, intel) = (
            perf::is_on(module_parameters::ibs.value()),
            perf::is_on(module_parameters::intel.value()),
        );
        if !perf::IS_TESTED_KERNEL {
            pr_warn!("rpmu is untested on this release of Linux: check it with 'rpmu selftest'\n");
        }
        let debugfs = Dir::new(NAME);
        let mut this = Self {
            _profiler: None,
            _amd: None,
            _intel: None,
            _stats: stats::Listing::new(&debugfs)?,
            _allocator: Allocator::new(&debugfs)?,
        };
        match ThisCpu.vendor() {
            Vendor::Amd if ibs => this._amd = Some(amd::Driver::new(module)?),
            Vendor::Intel if intel => this._intel = Some(intel::Driver::new(module)?),
            Vendor::Other if ibs || intel => {
                pr_err!("this is neither an AMD nor an Intel CPU: use the kernel's own driver\n");
                return Err(ENODEV);
            }
            _ => pr_info!("leaving the PMUs alone, as the parameters ask\n"),
        }
        if perf::is_on(module_parameters::memory_profiler.value()) {
            this._profiler = Some(amd::Profiler::new(module)?);
        }
        Ok(this)
    }
}
