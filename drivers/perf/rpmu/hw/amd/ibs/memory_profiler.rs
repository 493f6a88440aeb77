// SPDX-License-Identifier: GPL-2.0

//! Zen 6's memory profiler, a unit that reports only where loads and stores went.
//!
//! This uses only what AMD's patches document. So a sample has no instruction, latency or page size,
//! and a period cannot be resumed part way.

use super::{
    caps::{Cap, Caps, Ibs},
    config::Config,
    control::{Layout, Pending},
    data_source::Data3,
    filter,
    gather::{self, Record, GATHER},
    objection::{object, Objection},
    op::LDLAT,
    regs::{
        ctl::{MAX_CNT, MAX_CNT_EXT},
        ctl2, ibs_ctl, op_ctl, op_ctl2,
        op_data2::{DATA_SRC_HI, DATA_SRC_LO, RMT_NODE},
        op_data3::{DC_MISS, L2_MISS, OF_MEMORY_PROFILER},
        Control, MemoryProfiler, IBS_CTL, IBS_MEM_CTL, IBS_MEM_CTL2, IBS_MEM_DATA2, IBS_MEM_DATA3,
        IBS_MEM_LIN_AD, IBS_MEM_PHYS_AD,
    },
    unit::{File, Raw, Report, Unit},
};
use crate::{
    cpuid::is_kernel_address,
    msr::{Access, Msr},
};
use perf_base::{
    abi::{
        memory::{level, lock, op, snoop, tlb, Access as MemoryAccess, Source},
        sample, Attr,
    },
    bits::when,
    period::Limits,
};

/// The unit of the latency filter, in cycles.
const LATENCY_STEP: u64 = 128;

impl MemoryProfiler {
    /// Whether the processor has it, with the second control register that it is driven through.
    pub fn exists(caps: Caps) -> bool {
        caps.has(Self::PRESENT) && caps.has(Cap::Disable) && caps.has(Cap::PrivilegeFilter)
    }

    /// The extended LVT entry through which it interrupts, unless firmware failed to say.
    pub fn lvt_offset(registers: &impl Access<Control>) -> Option<u8> {
        let control = registers.try_read(&IBS_CTL)?;
        (control & ibs_ctl::MEM_LVT_OFFSET_VAL != 0)
            .then_some(ibs_ctl::MEM_LVT_OFFSET.get(control) as u8)
    }
}

/// What the unit says of one load or store.
struct Seen {
    address: u64,
    data2: u64,
    data3: Data3,
}

impl Seen {
    /// Returns `None` if there is no address that the event may see, and so nothing to report.
    #[inline(always)]
    fn read(registers: &impl Access<MemoryProfiler>, config: &Config) -> Option<Self> {
        let data3 = Data3(registers.read(&IBS_MEM_DATA3) & OF_MEMORY_PROFILER);
        (data3.is_access() && data3.has_linear()).then_some(())?;
        let address = registers.read(&IBS_MEM_LIN_AD);
        (!config.exclude_kernel || !is_kernel_address(address)).then_some(())?;
        let left_the_core = data3.any(DC_MISS) && data3.any(L2_MISS);
        let data2 = left_the_core.then(|| registers.read(&IBS_MEM_DATA2));
        Some(Self {
            address,
            data2: data2.unwrap_or(0),
            data3,
        })
    }

    /// The codes are the op unit's, except that the patches give 7 to far DRAM and not to I/O.
    #[inline(always)]
    fn level(&self) -> u64 {
        let code = DATA_SRC_LO.get(self.data2) | (DATA_SRC_HI.get(self.data2) << 3);
        match (code, self.data2 & RMT_NODE != 0) {
            _ if !self.data3.any(DC_MISS) => level::L1,
            _ if !self.data3.any(L2_MISS) => level::L2,
            (1, _) => level::L3,
            (2, _) => level::NEAR_CACHE,
            (3, false) => level::LOCAL_RAM,
            (3, true) | (7, _) => level::REMOTE_RAM,
            (5, _) => level::FAR_CACHE,
            (8, is_remote) => level::CXL | when(is_remote, level::OTHER_NODE),
            _ => level::UNKNOWN,
        }
    }
}

impl Unit for MemoryProfiler {
    const NAME: &'static core::ffi::CStr = c"ibs_mprof";
    const PRESENT: Cap = Cap::MemoryProfiler;
    const FORMAT: &'static [File] = &[
        File::new(c"swfilt", "config2:0", Self::PRESENT),
        File::new(c"cnt_ctl", "config:19", Self::PRESENT),
        File::new(c"l3missonly", "config:16", Self::PRESENT),
        File::new(c"ldlat", "config1:0-11", Self::PRESENT),
        File::new(c"gather", "config3:8", Self::PRESENT),
    ];
    const EVENTS: &'static [File] = &[];
    const CAPS: &'static [File] = &[File::new(c"zen4_ibs_extensions", "1", Self::PRESENT)];
    const LAYOUT: Layout<Self> = Layout {
        control: IBS_MEM_CTL,
        enable: op_ctl::OP_EN,
        valid: op_ctl::OP_VAL,
        needs_edge: |_| false,
        control2: IBS_MEM_CTL2,
        exclude_user: op_ctl2::EXCL_RIP_63_EQ_0,
        exclude_kernel: op_ctl2::EXCL_RIP_63_EQ_1,
    };

    fn limits(_: Caps) -> Limits {
        Limits {
            min: 0x90,
            max: 0xf_fff0 | MAX_CNT_EXT.mask,
            step: 0x10,
            repeats: false,
        }
    }

    fn config_bits(_: Caps) -> u64 {
        MAX_CNT.mask | MAX_CNT_EXT.mask | op_ctl::CNT_CTL | op_ctl::L3_MISS_ONLY
    }

    fn add_terms(_: &Ibs, attr: &Attr, config: &mut Config) -> Result<(), Objection> {
        let ldlat = LDLAT.get(attr.config1);
        object(
            ldlat > 2048 || ldlat % LATENCY_STEP != 0,
            "ldlat must be a multiple of 128, up to 2048",
        )?;
        object(
            attr.config3 & !GATHER != 0,
            "of the terms in config3, this unit has only gather",
        )?;
        if let Some(steps) = (ldlat / LATENCY_STEP).checked_sub(1) {
            config.control |= op_ctl::LD_LAT_EN | op_ctl::LD_LAT_THRSH.put(steps);
        }
        config.gathers = gather::is_wanted(attr)?;
        Ok(())
    }

    fn registers(caps: Caps) -> impl Iterator<Item = (Msr<Self>, u64)> {
        let control = Self::config_bits(caps) | op_ctl::LD_LAT_EN | op_ctl::LD_LAT_THRSH.mask;
        let control2 = ctl2::DIS | Self::LAYOUT.exclude_user | Self::LAYOUT.exclude_kernel;
        [
            IBS_MEM_DATA2,
            IBS_MEM_DATA3,
            IBS_MEM_LIN_AD,
            IBS_MEM_PHYS_AD,
        ]
        .into_iter()
        .map(|msr| (msr, 0))
        .chain(Self::LAYOUT.controls(control, control2))
    }

    #[inline]
    fn progress(_: Caps, _: u64) -> u64 {
        0
    }

    #[inline]
    fn read_sample(
        registers: &impl Access<Self>,
        ibs: &Ibs,
        config: &Config,
        pending: &Pending,
        _: bool,
        raw: &mut Raw,
    ) -> Option<Report> {
        let seen = Seen::read(registers, config)?;
        let may_show = config.wants(sample::PHYS_ADDR) || config.privileged;
        let physical = (may_show && seen.data3.has_physical(ibs.caps))
            .then(|| registers.read(&IBS_MEM_PHYS_AD));
        if config.wants(sample::RAW) {
            let physical = when(config.privileged, physical.unwrap_or(0));
            raw.fill(
                ibs.caps,
                [pending.0, seen.data2, seen.data3.0, seen.address, physical],
            );
        }
        let operation = if seen.data3.is_load() {
            op::LOAD
        } else {
            op::STORE
        };
        Some(Report {
            ip: None,
            memory: Some(MemoryAccess {
                source: Source(
                    operation | seen.level() | snoop::UNKNOWN | lock::UNKNOWN | tlb::UNKNOWN,
                ),
                address: Some(seen.address),
                physical,
                latency: None,
            }),
        })
    }

    #[inline(always)]
    fn read_record(
        registers: &impl Access<Self>,
        _: &Ibs,
        config: &Config,
        _: bool,
    ) -> Option<Record> {
        let seen = Seen::read(registers, config)?;
        Some(Record {
            address: seen.address,
            source: filter::sources_of(seen.level()).trailing_zeros() as u8,
            is_store: !seen.data3.is_load(),
            ..Record::default()
        })
    }
}
