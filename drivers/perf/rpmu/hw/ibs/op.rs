// SPDX-License-Identifier: GPL-2.0

//! The op unit, which follows one micro-operation from dispatch to retirement.

use super::{
    control::{Layout, PERIOD_HIGH, PERIOD_LOW},
    memory::{self, Data3},
    Cap, Caps, Config, File, Ibs, Pending, Raw, Report, Unit,
};
use crate::{
    abi::{
        memory::{Access as MemoryAccess, Latency},
        sample, Attr, Refusal,
    },
    bits::{bit, when, Field},
    cpu::is_kernel_address,
    msr::{set, Access, Msr},
    period::Limits,
};

set! {
    /// The op unit.
    Op: IbsOp
}

const RIP: Msr<Op> = Msr::new(0xc001_1034);
const DATA: Msr<Op> = Msr::new(0xc001_1035);
const DATA2: Msr<Op> = Msr::new(0xc001_1036);
const DATA3: Msr<Op> = Msr::new(0xc001_1037);
const LINEAR: Msr<Op> = Msr::new(0xc001_1038);
const PHYSICAL: Msr<Op> = Msr::new(0xc001_1039);
const BRANCH_TARGET: Msr<Op> = Msr::new(0xc001_103b);
const DATA4: Msr<Op> = Msr::new(0xc001_103d);

// The control register.
const L3_MISS_ONLY: u64 = bit(16);
const COUNT_OPS: u64 = bit(19);
const COUNT: Field = Field::new(58, 32);
/// Randomised by the hardware after each sample.
const COUNT_LOW: Field = Field::new(38, 32);
const LATENCY_THRESHOLD: Field = Field::new(62, 59);
const LATENCY_FILTER: u64 = bit(63);

// The second control register.
const STREAMING_STORES_ONLY: u64 = bit(3);

// `DATA`.
const TAG_TO_RETIRE: Field = Field::new(31, 16);
const IS_BRANCH: u64 = bit(37);
const RIP_INVALID: u64 = bit(38);

// `config1`.
const LDLAT: Field = Field::new(11, 0);
const STRMST: u64 = bit(12);

const MEMORY_FIELDS: u64 =
    sample::ADDR | sample::PHYS_ADDR | sample::DATA_SRC | sample::WEIGHT | sample::WEIGHT_STRUCT;

impl Unit for Op {
    const NAME: &'static core::ffi::CStr = c"ibs_op";
    const PRESENT: Cap = Cap::Op;
    const FORMAT: &'static [File] = &[
        File::new(c"swfilt", "config2:0", Cap::Op),
        File::new(c"cnt_ctl", "config:19", Cap::CountOps),
        File::new(c"l3missonly", "config:16", Cap::Zen4),
        File::new(c"ldlat", "config1:0-11", Cap::LoadLatency),
        File::new(c"strmst", "config1:12", Cap::StreamingStore),
    ];
    const CAPS: &'static [File] = &[
        File::new(c"zen4_ibs_extensions", "1", Cap::Zen4),
        File::new(c"ldlat", "1", Cap::LoadLatency),
        File::new(c"strmst", "1", Cap::StreamingStore),
        File::new(c"rmtsocket", "1", Cap::StreamingStore),
        File::new(c"dtlb_pgsize", "1", Cap::TlbPageSize),
    ];
    const LAYOUT: Layout<Self> = Layout {
        control: Msr::new(0xc001_1033),
        enable: bit(17),
        valid: bit(18),
        needs_edge: |_| false,
        control2: Msr::new(0xc001_103e),
        exclude_user: bit(1),
        exclude_kernel: bit(2),
    };

    fn limits(caps: Caps) -> Limits {
        let max = 0xf_fff0 | when(caps.has(Cap::WideOpCounter), PERIOD_HIGH.mask);
        Limits {
            min: 0x90,
            max,
            step: 0x10,
            repeats: false,
        }
    }

    fn config_bits(caps: Caps) -> u64 {
        PERIOD_LOW.mask
            | when(caps.has(Cap::WideOpCounter), PERIOD_HIGH.mask)
            | when(caps.has(Cap::CountOps), COUNT_OPS)
            | when(caps.has(Cap::Zen4), L3_MISS_ONLY)
    }

    fn add_filters(ibs: &Ibs, attr: &Attr, config: &mut Config) -> Result<(), Refusal> {
        config.latency = when(ibs.caps.has(Cap::LoadLatency), LDLAT.get(attr.config1));
        if config.latency != 0 {
            Refusal::Invalid.when(!(128..=2048).contains(&config.latency))?;
            config.control |= LATENCY_FILTER
                | LATENCY_THRESHOLD.put((config.latency / 128).wrapping_sub(1))
                | when(ibs.errata.latency_needs_l3_miss, L3_MISS_ONLY);
        }
        let streaming = ibs.caps.has(Cap::StreamingStore) && attr.config1 & STRMST != 0;
        config.control2 |= when(streaming, STREAMING_STORES_ONLY);
        Ok(())
    }

    #[inline]
    fn progress(caps: Caps, control: u64) -> u64 {
        when(caps.has(Cap::OpCounter), COUNT.get(control))
    }

    /// Counting operations is deterministic, and without the random bits would lock onto a loop.
    #[inline]
    fn carried_over(caps: Caps, control: u64) -> u64 {
        when(
            caps.has(Cap::OpCounter) && control & COUNT_OPS != 0,
            control & COUNT_LOW.mask,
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

        let data3 = Data3(read_if(
            config.wants(MEMORY_FIELDS) || config.latency != 0,
            &DATA3,
        ));
        if config.latency != 0
            && data3
                .miss_latency()
                .is_none_or(|cycles| u64::from(cycles) <= config.latency)
        {
            return None;
        }

        let (rip, data) = (registers.read(&RIP), registers.read(&DATA));
        let ip = (!ibs.caps.has(Cap::RipInvalid) || data & RIP_INVALID == 0).then_some(rip);
        if config.excludes(ip, interrupted_user) {
            return None;
        }

        // A user instruction can touch or branch to the kernel: `syscall`, or a descriptor load.
        let linear = read_if(config.wants(sample::ADDR) && data3.has_linear(), &LINEAR);
        if config.exclude_kernel && data3.has_linear() && is_kernel_address(linear) {
            return None;
        }
        let data2 = read_if(
            config.wants(sample::DATA_SRC) && data3.needs_data2(ibs),
            &DATA2,
        );
        let has_physical = data3.has_physical(ibs.caps);
        let physical = read_if(config.wants(sample::PHYS_ADDR) && has_physical, &PHYSICAL);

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
                let (is_branch, target) = (data & IS_BRANCH != 0, registers.read(&BRANCH_TARGET));
                if config.exclude_kernel && is_branch && is_kernel_address(target) {
                    return None;
                }
                raw.push(shown(is_branch, target));
            }
            if ibs.caps.has(Cap::OpData4) {
                raw.push(registers.read(&DATA4));
            }
        }

        let memory = (config.wants(MEMORY_FIELDS) && data3.is_access()).then(|| MemoryAccess {
            source: memory::source(ibs, data2, data3),
            address: (config.wants(sample::ADDR) && data3.has_linear()).then_some(linear),
            physical: (config.wants(sample::PHYS_ADDR) && has_physical).then_some(physical),
            latency: data3.miss_latency().map(|cycles| Latency {
                access: cycles.into(),
                instruction: TAG_TO_RETIRE.get(data) as u16,
                retire: 0,
            }),
        });
        Some(Report { ip, memory })
    }
}
