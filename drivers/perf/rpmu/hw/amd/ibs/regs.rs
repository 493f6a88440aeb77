// SPDX-License-Identifier: GPL-2.0

//! The registers of IBS, and their fields.
//!
//! The manual is the AMD64 Architecture Programmer's Manual, volume 2, section "Instruction-Based
//! Sampling", with each processor's Processor Programming Reference. The values agree with Linux's
//! `asm/msr-index.h` and `asm/amd/ibs.h`. Those of the second control registers, which are new in
//! Zen 6, come from Linux alone.
//!
//! The memory profiler's registers and fields, and its bit in CPUID, are not from a manual. They are
//! those of AMD's posted patches for Linux, "x86/mm/ibs: In-kernel driver for AMD IBS Memory
//! Profiler" (20260924062206.319314-3-bharata@amd.com) and, for the latency filter, "x86/mm/ibs: Add
//! runtime controls for IBS memprofiler" (20260728054356.291998-9-bharata@amd.com). Each field that
//! they name is where the op unit has it: `ctl`, `op_ctl` but for the current count, bits 0 to 2 of
//! `op_ctl2`, the source and `RMT_NODE` of `op_data2`, and [`op_data3::OF_MEMORY_PROFILER`].

use crate::msr::{set, Msr};

set! {
    /// The fetch unit.
    Fetch: IbsFetch
}

set! {
    /// The op unit.
    Op: IbsOp
}

set! {
    /// The memory profiler of Zen 6.
    MemoryProfiler: IbsMemoryProfiler
}

set! {
    /// The register that firmware uses to name the interrupt.
    Control: IbsControl
}

pub(crate) const IBS_FETCH_CTL: Msr<Fetch> = Msr::new(0xc001_1030);
pub(crate) const IBS_FETCH_LIN_AD: Msr<Fetch> = Msr::new(0xc001_1031);
pub(crate) const IBS_FETCH_PHYS_AD: Msr<Fetch> = Msr::new(0xc001_1032);
pub(crate) const IBS_OP_CTL: Msr<Op> = Msr::new(0xc001_1033);
pub(crate) const IBS_OP_RIP: Msr<Op> = Msr::new(0xc001_1034);
pub(crate) const IBS_OP_DATA: Msr<Op> = Msr::new(0xc001_1035);
pub(crate) const IBS_OP_DATA2: Msr<Op> = Msr::new(0xc001_1036);
pub(crate) const IBS_OP_DATA3: Msr<Op> = Msr::new(0xc001_1037);
pub(crate) const IBS_DC_LIN_AD: Msr<Op> = Msr::new(0xc001_1038);
pub(crate) const IBS_DC_PHYS_AD: Msr<Op> = Msr::new(0xc001_1039);
pub(crate) const IBS_CTL: Msr<Control> = Msr::read_only(0xc001_103a);
pub(crate) const IBS_BR_TARGET: Msr<Op> = Msr::new(0xc001_103b);
pub(crate) const IC_IBS_EXTD_CTL: Msr<Fetch> = Msr::new(0xc001_103c);
pub(crate) const IBS_OP_DATA4: Msr<Op> = Msr::new(0xc001_103d);
pub(crate) const IBS_OP_CTL2: Msr<Op> = Msr::new(0xc001_103e);
pub(crate) const IBS_FETCH_CTL2: Msr<Fetch> = Msr::new(0xc001_103f);
pub(crate) const IBS_MEM_CTL: Msr<MemoryProfiler> = Msr::new(0xc001_0380);
pub(crate) const IBS_MEM_CTL2: Msr<MemoryProfiler> = Msr::new(0xc001_0381);
pub(crate) const IBS_MEM_DATA2: Msr<MemoryProfiler> = Msr::new(0xc001_0382);
pub(crate) const IBS_MEM_DATA3: Msr<MemoryProfiler> = Msr::new(0xc001_0383);
pub(crate) const IBS_MEM_LIN_AD: Msr<MemoryProfiler> = Msr::new(0xc001_0384);
pub(crate) const IBS_MEM_PHYS_AD: Msr<MemoryProfiler> = Msr::new(0xc001_0385);

/// The fields of `IbsCtl`.
pub(crate) mod ibs_ctl {
    use perf_base::bits::{bit, Field};

    pub(crate) const LVT_OFFSET: Field = Field::new(3, 0);
    pub(crate) const LVT_OFFSET_VAL: u64 = bit(8);
    pub(crate) const MEM_LVT_OFFSET: Field = Field::new(19, 16);
    pub(crate) const MEM_LVT_OFFSET_VAL: u64 = bit(24);
}

/// The fields that all units' control registers have in the same place.
pub(crate) mod ctl {
    use perf_base::bits::Field;

    /// Bits 19 to 4 of the period.
    pub(crate) const MAX_CNT: Field = Field::new(15, 0);
    /// Bits 26 to 20 of the period, in place. The fetch unit's periods are too short to reach them.
    pub(crate) const MAX_CNT_EXT: Field = Field::new(26, 20);
}

/// The field that all units' second control registers have.
pub(crate) mod ctl2 {
    use perf_base::bits::bit;

    pub(crate) const DIS: u64 = bit(0);
}

/// The fields of `IbsFetchCtl`.
pub(crate) mod fetch_ctl {
    use perf_base::bits::{bit, Field};

    /// The fetches so far, in units of 16.
    pub(crate) const FETCH_CNT: Field = Field::new(31, 16);
    pub(crate) const FETCH_LAT: Field = Field::new(47, 32);
    pub(crate) const FETCH_EN: u64 = bit(48);
    pub(crate) const FETCH_VAL: u64 = bit(49);
    pub(crate) const RAND_EN: u64 = bit(57);
    pub(crate) const L3_MISS_ONLY: u64 = bit(59);
}

/// The fields of `IbsFetchCtl2`.
pub(crate) mod fetch_ctl2 {
    use perf_base::bits::{bit, Field};

    /// The least latency to keep, in units of 128 cycles.
    pub(crate) const LAT_FILTER: Field = Field::new(4, 1);
    pub(crate) const EXCL_RIP_63_EQ_1: u64 = bit(5);
    pub(crate) const EXCL_RIP_63_EQ_0: u64 = bit(6);
}

/// The fields of `IbsOpCtl`.
pub(crate) mod op_ctl {
    use perf_base::bits::{bit, Field};

    pub(crate) const L3_MISS_ONLY: u64 = bit(16);
    pub(crate) const OP_EN: u64 = bit(17);
    pub(crate) const OP_VAL: u64 = bit(18);
    /// Counts dispatched operations instead of cycles.
    pub(crate) const CNT_CTL: u64 = bit(19);
    pub(crate) const CUR_CNT: Field = Field::new(58, 32);
    /// The bits of [`CUR_CNT`] that the hardware randomises after each sample.
    pub(crate) const CUR_CNT_RANDOM: Field = Field::new(38, 32);
    /// Loads must take longer than this many times 128 cycles, plus 128.
    pub(crate) const LD_LAT_THRSH: Field = Field::new(62, 59);
    pub(crate) const LD_LAT_EN: u64 = bit(63);
}

/// The fields of `IbsOpCtl2`.
pub(crate) mod op_ctl2 {
    use perf_base::bits::bit;

    pub(crate) const EXCL_RIP_63_EQ_0: u64 = bit(1);
    pub(crate) const EXCL_RIP_63_EQ_1: u64 = bit(2);
    /// Keeps only streaming stores.
    pub(crate) const STRM_ST_FILTER: u64 = bit(3);
}

/// The fields of `IbsOpData`.
pub(crate) mod op_data {
    use perf_base::bits::{bit, Field};

    pub(crate) const TAG_TO_RET_CTR: Field = Field::new(31, 16);
    /// The operation is a branch that retired.
    pub(crate) const OP_BRN_RET: u64 = bit(37);
    pub(crate) const RIP_INVALID: u64 = bit(38);
}

/// The fields of `IbsOpData2`, which describes loads that left the core.
pub(crate) mod op_data2 {
    use perf_base::bits::{bit, Field};

    pub(crate) const DATA_SRC_LO: Field = Field::new(2, 0);
    pub(crate) const RMT_NODE: u64 = bit(4);
    /// The cache that had the line did not have it in the modified state.
    pub(crate) const CACHE_HIT_ST: u64 = bit(5);
    /// From Zen 4.
    pub(crate) const DATA_SRC_HI: Field = Field::new(7, 6);
}

/// The fields of `IbsOpData3`, which describes a load or a store within the core.
pub(crate) mod op_data3 {
    use perf_base::bits::{bit, Field};

    pub(crate) const LD_OP: u64 = bit(0);
    pub(crate) const ST_OP: u64 = bit(1);
    pub(crate) const DC_L1_TLB_MISS: u64 = bit(2);
    pub(crate) const DC_L2_TLB_MISS: u64 = bit(3);
    /// From Zen 5 these two are one field: the page is of 4 KiB, 2 MiB or 1 GiB.
    pub(crate) const DC_L1_TLB_HIT_2M: u64 = bit(4);
    pub(crate) const DC_L1_TLB_HIT_1G: u64 = bit(5);
    pub(crate) const DC_L2_TLB_HIT_2M: u64 = bit(6);
    pub(crate) const DC_MISS: u64 = bit(7);
    /// The access crosses a cache line.
    pub(crate) const DC_MIS_ACC: u64 = bit(8);
    pub(crate) const DC_UC_MEM_ACC: u64 = bit(14);
    pub(crate) const DC_LOCKED_OP: u64 = bit(15);
    /// The miss joined one that was already outstanding.
    pub(crate) const DC_MISS_NO_MAB_ALLOC: u64 = bit(16);
    pub(crate) const DC_LIN_ADDR_VALID: u64 = bit(17);
    pub(crate) const DC_PHY_ADDR_VALID: u64 = bit(18);
    pub(crate) const DC_L2_TLB_HIT_1G: u64 = bit(19);
    pub(crate) const L2_MISS: u64 = bit(20);
    pub(crate) const SW_PF: u64 = bit(21);
    pub(crate) const DC_MISS_LAT: Field = Field::new(47, 32);
    /// What the memory profiler's register of this name is known to have.
    pub(crate) const OF_MEMORY_PROFILER: u64 =
        LD_OP | ST_OP | DC_MISS | DC_LIN_ADDR_VALID | DC_PHY_ADDR_VALID | L2_MISS | SW_PF;
}
