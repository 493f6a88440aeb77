// SPDX-License-Identifier: GPL-2.0

//! The registers of Intel's core PMU, and their fields.
//!
//! The manual is the Intel 64 and IA-32 Architectures Software Developer's Manual. Volume 4 lists
//! each register under the name that it has here, and each section below names its chapter of
//! volume 3. The values agree with Linux's `asm/msr-index.h` and `asm/perf_event.h`, which are the
//! source for perfmon version 6 and architectural PEBS.

use crate::msr::{set, Flag, Msr, Pmc};
use perf_base::{
    bits::bit,
    placement::{Slot, Slots},
};

set! {
    /// The counters and all that controls them.
    CoreMsrs: GeneralCounters, FixedCounters, GlobalControl, Pebs, Offcore
}

set! {
    /// The LBR's entries and controls.
    Lbr: Lbr
}

set! {
    /// The read-only register that continues CPUID.
    Capabilities: Capabilities
}

// Chapter "Performance Monitoring": the counters.

pub(crate) const PERF_METRICS: Msr<CoreMsrs> = Msr::new(0x329);
pub(crate) const IA32_PERF_CAPABILITIES: Msr<Capabilities> = Msr::read_only(0x345);
pub(crate) const IA32_FIXED_CTR_CTRL: Msr<CoreMsrs> = Msr::new(0x38d);
/// Has a bit for each cause of an interrupt.
pub const IA32_PERF_GLOBAL_STATUS: Msr<CoreMsrs> = Msr::new(0x38e);
/// Has a bit for each counter that may count.
pub const IA32_PERF_GLOBAL_CTRL: Msr<CoreMsrs> = Msr::new(0x38f);
/// Clears the bits of the status that are written to it.
pub const IA32_PERF_GLOBAL_STATUS_RESET: Msr<CoreMsrs> = Msr::new(0x390);
pub(crate) const IA32_PERF_GLOBAL_INUSE: Msr<CoreMsrs> = Msr::read_only(0x392);

// The first address of each array of registers.
pub(crate) const IA32_PMC0: u32 = 0xc1;
pub(crate) const IA32_PERFEVTSEL0: u32 = 0x186;
pub(crate) const IA32_FIXED_CTR0: u32 = 0x309;
/// The alias of `IA32_PMC0` that takes writes of the counter's full width.
pub(crate) const IA32_A_PMC0: u32 = 0x4c1;
/// Only so many general counters have those addresses. Beyond them lie unrelated registers.
pub(crate) const LEGACY_COUNTERS: u32 = 10;

/// From version 6, each counter has [`V6_STRIDE`] adjacent registers.
pub(crate) const IA32_PMC_GP0_CTR: u32 = 0x1900;
pub(crate) const IA32_PMC_FX0_CTR: u32 = 0x1980;
pub(crate) const V6_STRIDE: u32 = 4;
// The offsets among them.
const CTR: u32 = 0;
pub(crate) const CFG_A: u32 = 1;
const CFG_B: u32 = 2;
const CFG_C: u32 = 3;

// The extra registers, which hold a parameter of certain events.
pub(crate) const MSR_OFFCORE_RSP_0: u32 = 0x1a6;
pub(crate) const MSR_OFFCORE_RSP_1: u32 = 0x1a7;
/// The first of four off-module response registers, which replace the two above.
pub(crate) const MSR_OMR_0: u32 = 0x3e0;
pub(crate) const MSR_PEBS_LD_LAT_THRESHOLD: u32 = 0x3f6;
pub(crate) const MSR_PEBS_FRONTEND: u32 = 0x3f7;
pub(crate) const MSR_SNOOP_RSP_0: u32 = 0x1328;
pub(crate) const MSR_SNOOP_RSP_1: u32 = 0x1329;

/// The fields of `IA32_PERF_CAPABILITIES`.
pub(crate) mod perf_capabilities {
    use perf_base::bits::{bit, Field};

    pub(crate) const PEBS_FMT: Field = Field::new(11, 8);
    pub(crate) const FW_WRITE: u64 = bit(13);
    pub(crate) const PEBS_BASELINE: u64 = bit(14);
    pub(crate) const PERF_METRICS_AVAILABLE: u64 = bit(15);
    pub(crate) const PEBS_TIMING_INFO: u64 = bit(17);
    pub(crate) const RDPMC_METRICS_CLEAR: u64 = bit(19);
}

/// The fields of `IA32_PERFEVTSELx`, which version 6 calls `IA32_PMC_GPx_CFG_A`.
pub(crate) mod evtsel {
    use perf_base::bits::{bit, Field};

    /// The unit mask, above the event select.
    pub(crate) const CODE: u64 = Field::new(15, 0).mask;
    pub(crate) const USR: u64 = bit(16);
    pub(crate) const OS: u64 = bit(17);
    const EDGE: u64 = bit(18);
    const PIN_CONTROL: u64 = bit(19);
    pub(crate) const INT: u64 = bit(20);
    pub(crate) const ANY_THREAD: u64 = bit(21);
    pub(crate) const EN: u64 = bit(22);
    const INV: u64 = bit(23);
    const CMASK: u64 = Field::new(31, 24).mask;
    const IN_TX: u64 = bit(32);
    /// Leaves out what aborted transactions have counted.
    pub(crate) const IN_TXCP: u64 = bit(33);
    pub(crate) const TSX: u64 = IN_TX | IN_TXCP;
    pub(crate) const ADAPTIVE_RECORD: u64 = bit(34);
    pub(crate) const EN_LBR_LOG: u64 = bit(35);
    pub(crate) const EQ: u64 = bit(36);
    /// `rdpmc` in user mode then reads the counter as zero.
    pub(crate) const RDPMC_USER_DISABLE: u64 = bit(37);
    pub(crate) const UMASK2: u64 = Field::new(47, 40).mask;
    /// What an event's `config` may set on every processor.
    pub(crate) const USER_BITS: u64 = CODE | EDGE | INV | CMASK;
    /// What narrows an event down, and a fixed counter cannot do.
    pub(crate) const CONDITIONS: u64 = EDGE | PIN_CONTROL | ANY_THREAD | INV | CMASK | TSX;
}

/// The fields of `IA32_FIXED_CTR_CTRL` for fixed counter 0. There is room for eight counters.
pub(crate) mod fixed_ctr_ctrl {
    use perf_base::bits::bit;

    pub(crate) const OS: u64 = bit(0);
    pub(crate) const USR: u64 = bit(1);
    /// Only counter 3 has it.
    pub(crate) const RDPMC_METRICS_CLEAR: u64 = bit(2);
    pub(crate) const PMI: u64 = bit(3);
    pub(crate) const ADAPTIVE_RECORD: u64 = bit(32);
    pub(crate) const RDPMC_USER_DISABLE: u64 = bit(33);
    pub(crate) const ALL: u64 = 0xf_0000_000f;

    /// Moves `bits` to the place of fixed counter `number`.
    #[inline]
    pub(crate) fn of_counter(number: u32, bits: u64) -> u64 {
        bits.wrapping_shl(number << 2)
    }
}

/// The fields of `IA32_PERF_GLOBAL_STATUS`, beside a bit for each counter.
pub mod global_status {
    use perf_base::bits::bit;

    /// The same bit of `IA32_PERF_GLOBAL_CTRL` enables the metrics.
    pub(crate) const PERF_METRICS: u64 = bit(48);
    pub(crate) const ARCH_PEBS_THRESHOLD: u64 = bit(54);
    /// Processor trace has filled a part of its output.
    pub const TRACE_TOPA_PMI: u64 = bit(55);
    /// The debug store has reached its threshold.
    pub(crate) const OVF_BUF: u64 = bit(62);
}

// Chapter "Performance Monitoring": PEBS. These registers direct the processor's stores, so only
// unsafe code may write to them.

/// Has a bit for each counter that stores adaptive PEBS records.
pub const IA32_PEBS_ENABLE: Msr<CoreMsrs> = Msr::read_only(0x3f1);
/// Chooses the groups of fields in an adaptive PEBS record.
pub const MSR_PEBS_DATA_CFG: Msr<CoreMsrs> = Msr::read_only(0x3f2);
/// The physical address and the size of the buffer for architectural PEBS.
pub const IA32_PEBS_BASE: Msr<CoreMsrs> = Msr::read_only(0x3f4);
/// How full that buffer is, and when it interrupts.
pub const IA32_PEBS_INDEX: Msr<CoreMsrs> = Msr::read_only(0x3f5);
/// The linear address of the debug store's management area.
pub const IA32_DS_AREA: Msr<CoreMsrs> = Msr::read_only(0x600);

/// The fields of `MSR_PEBS_DATA_CFG`.
pub(crate) mod pebs_data_cfg {
    use perf_base::bits::{bit, Field};

    pub(crate) const MEMINFO: u64 = bit(0);
    pub(crate) const GPRS: u64 = bit(1);
    pub(crate) const XMMS: u64 = bit(2);
    pub(crate) const LBRS: u64 = bit(3);
    pub(crate) const COUNTERS: u64 = bit(4);
    /// One less than the number of entries.
    pub(crate) const LBR_ENTRIES: Field = Field::new(31, 24);
    /// The counters in that group: 16 general ones, then 8 fixed ones, as our slots are.
    pub(crate) const INCLUDED_COUNTERS: Field = Field::new(55, 32);
}

/// The fields of `IA32_PEBS_INDEX`.
pub mod pebs_index {
    use perf_base::bits::{bit, Field};

    /// Where the next record goes. In place, this is a number of bytes.
    pub const WR_OFFSET: Field = Field::new(26, 4);
    /// Interrupts once the buffer is filled to [`THRESH_OFFSET`].
    pub const THRESH_EN: u64 = bit(32);
    /// In units of 16 bytes.
    pub const THRESH_OFFSET: Field = Field::new(58, 36);
}

/// The fields of `IA32_PMC_GPx_CFG_C` and `IA32_PMC_FXx_CFG_C`, for architectural PEBS. Auto counter
/// reload uses the first too.
pub(crate) mod cfg_c {
    use perf_base::bits::{bit, Field};

    pub(crate) const RELOAD: u64 = Field::new(31, 0).mask;
    /// Lets other counters' records show this one.
    pub(crate) const ALLOW_IN_RECORD: u64 = bit(35);
    /// The group with the general and the fixed counters that allow it.
    pub(crate) const COUNTERS: u64 = Field::new(37, 36).mask;
    pub(crate) const LBR: u64 = Field::new(41, 40).mask;
    pub(crate) const XMM: u64 = bit(49);
    pub(crate) const GPR: u64 = bit(61);
    /// The group that describes a memory access.
    pub(crate) const AUX: u64 = bit(62);
    pub(crate) const PEBS_EN: u64 = bit(63);
}

// Chapter "Last Branch Records".

/// Its other bits start the branch trace store, so only one flag of it can be written.
pub(crate) const IA32_DEBUGCTL: Msr<Lbr> = Msr::read_only(0x1d9);
pub(crate) const FREEZE_LBRS_ON_PMI: Flag<Lbr> = Flag::new(IA32_DEBUGCTL.address(), bit(11));
pub(crate) const IA32_LBR_CTL: Msr<Lbr> = Msr::new(0x14ce);
/// Writing to it erases every entry.
pub(crate) const IA32_LBR_DEPTH: Msr<Lbr> = Msr::new(0x14cf);
pub(crate) const IA32_LBR_0_INFO: u32 = 0x1200;
pub(crate) const IA32_LBR_0_FROM_IP: u32 = 0x1500;
pub(crate) const IA32_LBR_0_TO_IP: u32 = 0x1600;

/// The fields of `IA32_LBR_CTL`.
pub(crate) mod lbr_ctl {
    use perf_base::bits::bit;

    pub(crate) const LBR_EN: u64 = bit(0);
    pub(crate) const OS: u64 = bit(1);
    pub(crate) const USR: u64 = bit(2);
    pub(crate) const CALL_STACK: u64 = bit(3);
    pub(crate) const COND: u64 = bit(16);
    pub(crate) const NEAR_REL_JMP: u64 = bit(17);
    pub(crate) const NEAR_IND_JMP: u64 = bit(18);
    pub(crate) const NEAR_REL_CALL: u64 = bit(19);
    pub(crate) const NEAR_IND_CALL: u64 = bit(20);
    pub(crate) const NEAR_RET: u64 = bit(21);
    pub(crate) const OTHER_BRANCH: u64 = bit(22);
}

/// The fields of `IA32_LBR_x_INFO`.
pub(crate) mod lbr_info {
    use perf_base::bits::{bit, Field};

    pub(crate) const CYC_CNT: Field = Field::new(15, 0);
    /// Two bits for each of general counters 0 to 3.
    pub(crate) const PMC_CNT: Field = Field::new(39, 32);
    pub(crate) const BR_TYPE: Field = Field::new(59, 56);
    pub(crate) const CYC_CNT_VALID: u64 = bit(60);
    pub(crate) const TSX_ABORT: u64 = bit(61);
    pub(crate) const IN_TSX: u64 = bit(62);
    pub(crate) const MISPRED: u64 = bit(63);
}

/// The fields of a PEBS record's word on the last transaction.
pub(crate) mod tsx_info {
    use perf_base::bits::{bit, Field};

    pub(crate) const CYCLES: Field = Field::new(31, 0);
    /// Why it was aborted, in the order of perf's `PERF_TXN_*` flags.
    pub(crate) const CAUSES: Field = Field::new(39, 32);
    pub(crate) const IS_RTM: u64 = bit(33);
}

/// The slots from here on are the topdown metrics, which have no bits in the global registers.
pub(super) const FIRST_METRIC_SLOT: u32 = 24;

/// The slots of the counters in two bitmaps.
#[inline]
pub(super) fn slots(general: u32, fixed: u32) -> Slots {
    Slots(general & 0xffff | ((fixed & 0xff) << 16))
}

/// The slots' bits in the global registers.
#[inline]
pub(super) fn global_bits(slots: Slots) -> u64 {
    u64::from(slots.0 & 0xffff) | (u64::from((slots.0 >> 16) as u8) << 32)
}

/// The reverse of [`global_bits`].
#[inline]
pub(super) fn slots_of(global: u64) -> Slots {
    slots(global as u32, (global >> 32) as u32)
}

/// A counter, by its number. Slots 0 to 15 are the general counters, and 16 to 23 the fixed ones.
pub(super) enum Counter {
    General(u32),
    Fixed(u32),
}

impl Counter {
    #[inline]
    pub(super) fn of(slot: Slot) -> Self {
        match slot.index() as u32 {
            number @ 0..16 => Self::General(number),
            number => Self::Fixed(number & 0xf),
        }
    }

    #[inline]
    fn v6_msr(&self, offset: u32) -> Msr<CoreMsrs> {
        Msr::new(match *self {
            Self::General(number) => IA32_PMC_GP0_CTR | number.wrapping_mul(V6_STRIDE) | offset,
            Self::Fixed(number) => IA32_PMC_FX0_CTR | number.wrapping_mul(V6_STRIDE) | offset,
        })
    }

    /// The register that holds its count.
    #[inline]
    pub(super) fn count(&self, has_v6_msrs: bool, has_wide_writes: bool) -> Msr<CoreMsrs> {
        match *self {
            _ if has_v6_msrs => self.v6_msr(CTR),
            Self::General(number) if has_wide_writes => legacy_msr(IA32_A_PMC0, number),
            Self::General(number) => legacy_msr(IA32_PMC0, number),
            // The control register has room for eight, and other registers follow them.
            Self::Fixed(number) => Msr::new((number & 7).wrapping_add(IA32_FIXED_CTR0)),
        }
    }

    /// Its index for `rdpmc`.
    #[inline]
    pub(super) fn pmc(&self) -> Pmc<CoreMsrs> {
        Pmc::new(match *self {
            Self::General(number) => number,
            Self::Fixed(number) => (1 << 30) | number,
        })
    }

    /// For auto counter reload: the counters whose overflow reloads this one.
    #[inline]
    pub(super) fn reloaded_by(&self) -> Msr<CoreMsrs> {
        self.v6_msr(CFG_B)
    }

    /// Its reload value, and its configuration for architectural PEBS. Where records go is not
    /// decided here.
    #[inline]
    pub(super) fn pebs_config(&self) -> Msr<CoreMsrs> {
        self.v6_msr(CFG_C)
    }
}

#[inline]
fn legacy_msr(first: u32, number: u32) -> Msr<CoreMsrs> {
    Msr::new(number.min(LEGACY_COUNTERS - 1).wrapping_add(first))
}

/// The event select register of general counter `number`.
#[inline]
pub(super) fn event_select(number: u32, has_v6_msrs: bool) -> Msr<CoreMsrs> {
    if has_v6_msrs {
        Counter::General(number).v6_msr(CFG_A)
    } else {
        legacy_msr(IA32_PERFEVTSEL0, number)
    }
}
