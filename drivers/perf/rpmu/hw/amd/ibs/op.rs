// SPDX-License-Identifier: GPL-2.0

//! The op unit, which follows one micro-operation from dispatch to retirement.

use super::{
    caps::{Cap, Caps, Ibs},
    config::Config,
    control::{Layout, Pending},
    data_source::{self, Data3},
    filter::{Filter, Implied, Seen},
    gather::{self, Record, GATHER},
    objection::{object, Objection},
    regs::{
        ctl::{MAX_CNT, MAX_CNT_EXT},
        op_ctl::{self, L3_MISS_ONLY},
        op_ctl2, op_data, Op, IBS_BR_TARGET, IBS_DC_LIN_AD, IBS_DC_PHYS_AD, IBS_OP_CTL,
        IBS_OP_CTL2, IBS_OP_DATA, IBS_OP_DATA2, IBS_OP_DATA3, IBS_OP_DATA4, IBS_OP_RIP,
    },
    unit::{File, Raw, Report, Unit},
};
use crate::{
    cpuid::is_kernel_address,
    msr::{Access, Msr},
};
use perf_base::{
    abi::{
        memory::{Access as MemoryAccess, Latency},
        sample, Attr,
    },
    bits::{bit, when, Field},
    period::Limits,
};

// The `ldlat` and `strmst` terms, in `config1`.
pub(super) const LDLAT: Field = Field::new(11, 0);
const STRMST: u64 = bit(12);

const MEMORY_FIELDS: u64 =
    sample::ADDR | sample::PHYS_ADDR | sample::DATA_SRC | sample::WEIGHT | sample::WEIGHT_STRUCT;

impl Unit for Op {
    const NAME: &'static core::ffi::CStr = c"ibs_op";
    const PRESENT: Cap = Cap::Op;
    const FORMAT: &'static [File] = &[
        File::new(c"swfilt", "config2:0", Cap::Op),
        File::new(c"cnt_ctl", "config:19", Cap::CountOps),
        File::new(c"l3missonly", "config:16", Cap::Op),
        File::new(c"ldlat", "config1:0-11", Cap::LoadLatency),
        File::new(c"strmst", "config1:12", Cap::StreamingStore),
        File::new(c"load_filter", "config3:0", Cap::Op),
        File::new(c"store_filter", "config3:1", Cap::Op),
        File::new(c"branch_filter", "config3:2", Cap::Op),
        File::new(c"addr_valid", "config3:3", Cap::Op),
        File::new(c"tlb_miss", "config3:4", Cap::Op),
        File::new(c"locked", "config3:5", Cap::Op),
        File::new(c"misaligned", "config3:6", Cap::Op),
        File::new(c"hitm", "config3:7", Cap::Op),
        File::new(c"gather", "config3:8", Cap::Op),
        File::new(c"min_latency", "config3:16-31", Cap::Op),
        File::new(c"data_src", "config3:32-47", Cap::Op),
    ];
    // perf looks for a bare name on every PMU, so none of these may be a generic event's.
    const EVENTS: &'static [File] = &[
        File::new(c"op-loads", "load_filter=1", Cap::Op),
        File::new(c"op-stores", "store_filter=1", Cap::Op),
        File::new(c"op-branches", "branch_filter=1", Cap::Op),
        File::new(c"op-addresses", "addr_valid=1", Cap::Op),
        File::new(c"op-slow-loads", "min_latency=200", Cap::Op),
        File::new(c"op-tlb-misses", "tlb_miss=1", Cap::Op),
        File::new(c"op-locked", "locked=1", Cap::Op),
        File::new(c"op-misaligned", "misaligned=1", Cap::Op),
        File::new(c"op-hitm-loads", "hitm=1", Cap::Op),
        File::new(c"op-l3-misses", "l3missonly=1,addr_valid=1", Cap::Op),
        File::new(c"op-dram-loads", "l3missonly=1,data_src=0x60", Cap::Op),
        File::new(c"op-remote-loads", "l3missonly=1,data_src=0x50", Cap::Op),
        File::new(c"op-cxl-loads", "l3missonly=1,data_src=0x80", Cap::Zen4),
    ];
    const CAPS: &'static [File] = &[
        File::new(c"zen4_ibs_extensions", "1", Cap::Zen4),
        File::new(c"ldlat", "1", Cap::LoadLatency),
        File::new(c"strmst", "1", Cap::StreamingStore),
        File::new(c"rmtsocket", "1", Cap::StreamingStore),
        File::new(c"dtlb_pgsize", "1", Cap::TlbPageSize),
    ];
    const LAYOUT: Layout<Self> = Layout {
        control: IBS_OP_CTL,
        enable: op_ctl::OP_EN,
        valid: op_ctl::OP_VAL,
        needs_edge: |_| false,
        control2: IBS_OP_CTL2,
        exclude_user: op_ctl2::EXCL_RIP_63_EQ_0,
        exclude_kernel: op_ctl2::EXCL_RIP_63_EQ_1,
    };

    fn limits(caps: Caps) -> Limits {
        let max = 0xf_fff0 | when(caps.has(Cap::WideOpCounter), MAX_CNT_EXT.mask);
        Limits {
            min: 0x90,
            max,
            step: 0x10,
            repeats: false,
        }
    }

    fn config_bits(caps: Caps) -> u64 {
        MAX_CNT.mask
            | when(caps.has(Cap::WideOpCounter), MAX_CNT_EXT.mask)
            | when(caps.has(Cap::CountOps), op_ctl::CNT_CTL)
            | L3_MISS_ONLY
    }

    fn add_terms(ibs: &Ibs, attr: &Attr, config: &mut Config) -> Result<(), Objection> {
        let ldlat = when(ibs.caps.has(Cap::LoadLatency), LDLAT.get(attr.config1));
        object(
            !matches!(ldlat, 0 | 128..=2048),
            "ldlat must be from 128 to 2048; min_latency has no such limit",
        )?;
        let latency_brings_l3 = ibs.errata.latency_needs_l3_miss;
        config.control |= when(ldlat != 0 && latency_brings_l3, L3_MISS_ONLY);
        let l3_misses = config.control & L3_MISS_ONLY != 0;
        let implied = Implied {
            min_latency: when(ldlat != 0, ldlat.wrapping_add(1)),
            l3_misses,
            l3_misses_in_software: l3_misses && !ibs.caps.has(Cap::Zen4),
            stores: ibs.caps.has(Cap::StreamingStore) && attr.config1 & STRMST != 0,
        };
        config.control &= !when(implied.l3_misses_in_software, L3_MISS_ONLY);
        config.control2 |= when(implied.stores, op_ctl2::STRM_ST_FILTER);
        config.filter = Filter::new(ibs, attr.config3 & !GATHER, &implied)?;
        config.gathers = gather::is_wanted(attr)?;

        // The hardware keeps loads that are slower than so many steps of 128 cycles.
        let filter = config.filter.unwrap_or_default();
        let steps = (filter.min_latency.saturating_sub(1) / 128).min(16);
        let hides_too_much = latency_brings_l3 && !l3_misses && filter.asks_for_hits();
        if ibs.caps.has(Cap::LoadLatency) && steps != 0 && !hides_too_much {
            config.control |= op_ctl::LD_LAT_EN
                | op_ctl::LD_LAT_THRSH.put(steps.wrapping_sub(1))
                | when(latency_brings_l3 && ibs.caps.has(Cap::Zen4), L3_MISS_ONLY);
        }
        Ok(())
    }

    fn registers(caps: Caps) -> impl Iterator<Item = (Msr<Self>, u64)> {
        let has = |cap, bits| when(caps.has(cap), bits);
        let control = Self::config_bits(caps) & !L3_MISS_ONLY
            | has(Cap::Zen4, L3_MISS_ONLY)
            | has(
                Cap::LoadLatency,
                op_ctl::LD_LAT_EN | op_ctl::LD_LAT_THRSH.mask,
            );
        let control2 =
            Self::LAYOUT.control2_bits(caps) | has(Cap::StreamingStore, op_ctl2::STRM_ST_FILTER);
        [
            IBS_OP_RIP,
            IBS_OP_DATA,
            IBS_OP_DATA2,
            IBS_OP_DATA3,
            IBS_DC_LIN_AD,
            IBS_DC_PHYS_AD,
        ]
        .into_iter()
        .chain(caps.has(Cap::BranchTarget).then_some(IBS_BR_TARGET))
        .chain(caps.has(Cap::OpData4).then_some(IBS_OP_DATA4))
        .map(|msr| (msr, 0))
        .chain(Self::LAYOUT.controls(control, control2))
    }

    #[inline]
    fn progress(caps: Caps, control: u64) -> u64 {
        when(caps.has(Cap::OpCounter), op_ctl::CUR_CNT.get(control))
    }

    /// Counting operations is deterministic, and without the random bits would lock onto a loop.
    #[inline]
    fn carried_over(caps: Caps, control: u64) -> u64 {
        when(
            caps.has(Cap::OpCounter) && control & op_ctl::CNT_CTL != 0,
            control & op_ctl::CUR_CNT_RANDOM.mask,
        )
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
        // Each access is slow, so a register is read only if some field depends on it.
        let wants_raw = config.wants(sample::RAW);
        let read_if = |needed: bool, msr| {
            if needed || wants_raw {
                registers.read(msr)
            } else {
                0
            }
        };

        let seen = match &config.filter {
            Some(filter) => filter.admit(registers, ibs)?,
            None => Seen::default(),
        };
        let data3 = Data3(
            seen.data3
                .unwrap_or_else(|| read_if(config.wants(MEMORY_FIELDS), &IBS_OP_DATA3)),
        );

        let rip = registers.read(&IBS_OP_RIP);
        let data = seen.data.unwrap_or_else(|| registers.read(&IBS_OP_DATA));
        let ip = data_source::has_rip(data, ibs.caps).then_some(rip);
        if config.excludes(ip, interrupted_user) {
            return None;
        }

        // A user instruction can touch or branch to the kernel: `syscall`, or a descriptor load.
        let linear = read_if(
            config.wants(sample::ADDR) && data3.has_linear(),
            &IBS_DC_LIN_AD,
        );
        if config.exclude_kernel && data3.has_linear() && is_kernel_address(linear) {
            return None;
        }
        let needs_data2 = config.wants(sample::DATA_SRC) && data3.needs_data2(ibs);
        let data2 = seen
            .data2
            .unwrap_or_else(|| read_if(needs_data2, &IBS_OP_DATA2));
        let has_physical = data3.has_physical(ibs.caps);
        let physical = read_if(
            config.wants(sample::PHYS_ADDR) && has_physical,
            &IBS_DC_PHYS_AD,
        );

        if wants_raw {
            // A register that this op did not fill still holds an address of some earlier one.
            let shown = |valid: bool, address| when(valid || config.privileged, address);
            let (rip, linear) = (shown(ip.is_some(), rip), shown(data3.has_linear(), linear));
            raw.fill(
                ibs.caps,
                [
                    pending.0,
                    rip,
                    data,
                    data2,
                    data3.0,
                    linear,
                    shown(false, physical),
                ],
            );
            if ibs.caps.has(Cap::BranchTarget) {
                let (is_branch, target) = (
                    data & op_data::OP_BRN_RET != 0,
                    registers.read(&IBS_BR_TARGET),
                );
                if config.exclude_kernel && is_branch && is_kernel_address(target) {
                    return None;
                }
                raw.push(shown(is_branch, target));
            }
            if ibs.caps.has(Cap::OpData4) {
                raw.push(registers.read(&IBS_OP_DATA4));
            }
        }

        let memory = (config.wants(MEMORY_FIELDS) && data3.is_access()).then(|| MemoryAccess {
            source: data_source::source(ibs, data2, data3),
            address: (config.wants(sample::ADDR) && data3.has_linear()).then_some(linear),
            physical: (config.wants(sample::PHYS_ADDR) && has_physical).then_some(physical),
            latency: data3.miss_latency().map(|cycles| Latency {
                access: cycles.into(),
                instruction: op_data::TAG_TO_RET_CTR.get(data) as u16,
                retire: 0,
            }),
        });
        Some(Report { ip, memory })
    }

    #[inline(always)]
    fn read_record(
        registers: &impl Access<Self>,
        ibs: &Ibs,
        config: &Config,
        interrupted_user: bool,
    ) -> Option<Record> {
        Record::read(registers, ibs, config, interrupted_user)
    }
}
