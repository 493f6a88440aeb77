// SPDX-License-Identifier: GPL-2.0

//! The PMU registers that a processor has, in named groups.

// Runs only as the module loads.
#![allow(clippy::arithmetic_side_effects)]

use crate::{
    amd::{
        self,
        ibs::{self, Cap},
    },
    cpuid::{Cpuid, Vendor},
    intel::{self, models::processors::extra_registers},
    msr::Msr,
    ownership::Span,
};
use core::ops::Range;

pub use crate::{
    aliases::{aliases, legacy, Legacy},
    msr::Group,
};

/// Calls `found` with each run of registers that a processor has, given one core of each kind.
pub fn enumerate(cores: &[impl Cpuid], mut found: impl FnMut(Group, Span)) {
    let mut add = |group, first, count| {
        if let Ok(span) = Span::new(first, count) {
            found(group, span);
        }
    };
    let Some((cpu, others)) = cores.split_first() else {
        return;
    };
    match cpu.vendor() {
        Vendor::Amd => {
            amd_counters(cpu, &mut add);
            amd_ibs(cpu, &mut add);
        }
        Vendor::Intel => {
            let mut all = intel::Enumeration::read(cpu);
            for other in others.iter().map(intel::Enumeration::read) {
                all.general |= other.general;
                all.fixed |= other.fixed;
            }
            intel(&all, &mut add);
            let extra = || extra_registers(cpu.signature());
            for (index, address) in extra().enumerate() {
                if !PEBS_BASE_TO_FRONTEND.contains(&address)
                    && !extra().take(index).any(|seen| seen == address)
                {
                    add(Group::Offcore, address, 1);
                }
            }
        }
        Vendor::Other => {}
    }
}

fn amd_counters(cpu: &impl Cpuid, add: &mut impl FnMut(Group, u32, u32)) {
    use amd::regs::*;

    let perfmon_v2 = cpu.leaf(0x8000_0022, 0);
    add(Group::GeneralCounters, PERF_EVT_SEL0, 2 * LEGACY_COUNTERS);
    if perfmon_v2.eax & 1 != 0 {
        add(
            Group::GeneralCounters,
            EXT_PERF_EVT_SEL0,
            EXT_STRIDE * (perfmon_v2.ebx & 0xf),
        );
        add(
            Group::GlobalControl,
            PERF_CNTR_GLOBAL_STATUS,
            GLOBAL_REGISTERS,
        );
    } else if cpu.leaf(0x8000_0001, 0).ecx & (1 << 23) != 0 {
        add(
            Group::GeneralCounters,
            EXT_PERF_EVT_SEL0,
            EXT_STRIDE * EXT_COUNTERS,
        );
    }
}

/// The number of registers from `first` to `last`, both included.
fn through<S>(first: &Msr<S>, last: &Msr<S>) -> u32 {
    last.address() - first.address() + 1
}

fn amd_ibs(cpu: &impl Cpuid, add: &mut impl FnMut(Group, u32, u32)) {
    use ibs::regs::*;

    let Some(caps) = ibs::Caps::read(cpu) else {
        return;
    };
    let one_if = |cap| u32::from(caps.has(cap));
    if caps.has(Cap::Fetch) {
        add(
            Group::IbsFetch,
            IBS_FETCH_CTL.address(),
            through(&IBS_FETCH_CTL, &IBS_FETCH_PHYS_AD),
        );
        add(
            Group::IbsFetch,
            IC_IBS_EXTD_CTL.address(),
            one_if(Cap::FetchExtended),
        );
        add(
            Group::IbsFetch,
            IBS_FETCH_CTL2.address(),
            caps.has_fetch_control2().into(),
        );
    }
    add(
        Group::IbsOp,
        IBS_OP_CTL.address(),
        through(&IBS_OP_CTL, &IBS_DC_PHYS_AD),
    );
    add(Group::IbsControl, IBS_CTL.address(), 1);
    add(
        Group::IbsOp,
        IBS_BR_TARGET.address(),
        one_if(Cap::BranchTarget),
    );
    add(Group::IbsOp, IBS_OP_DATA4.address(), one_if(Cap::OpData4));
    add(
        Group::IbsOp,
        IBS_OP_CTL2.address(),
        caps.has_op_control2().into(),
    );
    if caps.has(Cap::MemoryProfiler) {
        add(
            Group::IbsMemoryProfiler,
            IBS_MEM_CTL.address(),
            through(&IBS_MEM_CTL, &IBS_MEM_PHYS_AD),
        );
    }
}

/// The buffer of architectural PEBS, and the extra registers for load latency and the front end.
const PEBS_BASE_TO_FRONTEND: Range<u32> =
    intel::regs::IA32_PEBS_BASE.address()..intel::regs::MSR_PEBS_FRONTEND + 1;

fn intel(cpu: &intel::Enumeration, add: &mut impl FnMut(Group, u32, u32)) {
    use intel::regs::*;

    // Holes in the bitmaps are covered too: another core type may have those counters.
    let general = u32::BITS - cpu.general.leading_zeros();
    let fixed = u32::BITS - cpu.fixed.leading_zeros();
    for first in [IA32_PMC0, IA32_PERFEVTSEL0, IA32_A_PMC0] {
        add(Group::GeneralCounters, first, general.min(LEGACY_COUNTERS));
    }
    add(Group::FixedCounters, IA32_FIXED_CTR0, fixed);
    add(
        Group::FixedCounters,
        IA32_FIXED_CTR_CTRL.address(),
        fixed.min(1),
    );
    // The metrics go with fixed counter 3.
    add(
        Group::FixedCounters,
        PERF_METRICS.address(),
        (cpu.fixed >> 3) & 1,
    );
    if cpu.version >= 6 {
        add(
            Group::GeneralCounters,
            IA32_PMC_GP0_CTR,
            V6_STRIDE * general,
        );
        add(Group::FixedCounters, IA32_PMC_FX0_CTR, V6_STRIDE * fixed);
    }
    let global_registers = match cpu.version {
        0 | 1 => 0,
        2 | 3 => through(&IA32_PERF_GLOBAL_STATUS, &IA32_PERF_GLOBAL_STATUS_RESET),
        _ => through(&IA32_PERF_GLOBAL_STATUS, &IA32_PERF_GLOBAL_INUSE),
    };
    add(
        Group::GlobalControl,
        IA32_PERF_GLOBAL_STATUS.address(),
        global_registers,
    );
    add(
        Group::Capabilities,
        IA32_PERF_CAPABILITIES.address(),
        cpu.has_capabilities.into(),
    );
    if cpu.version >= 2 {
        // Listed even where PEBS is hidden, for nobody else may point it at our counters.
        add(
            Group::Pebs,
            IA32_PEBS_ENABLE.address(),
            through(&IA32_PEBS_ENABLE, &MSR_PEBS_DATA_CFG),
        );
        add(
            Group::Pebs,
            PEBS_BASE_TO_FRONTEND.start,
            PEBS_BASE_TO_FRONTEND.len() as u32,
        );
        add(Group::Pebs, IA32_DS_AREA.address(), 1);
    }
    if let Some(lbr) = cpu.lbr {
        add(Group::Lbr, IA32_DEBUGCTL.address(), 1);
        add(
            Group::Lbr,
            IA32_LBR_CTL.address(),
            through(&IA32_LBR_CTL, &IA32_LBR_DEPTH),
        );
        for first in [IA32_LBR_0_INFO, IA32_LBR_0_FROM_IP, IA32_LBR_0_TO_IP] {
            add(Group::Lbr, first, lbr.depth);
        }
    }
}
