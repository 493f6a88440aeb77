// SPDX-License-Identifier: GPL-2.0

//! The groups in which the allocator hands out registers.

/// Registers that serve one purpose.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Group {
    GeneralCounters,
    FixedCounters,
    GlobalControl,
    Capabilities,
    Lbr,
    Pebs,
    Offcore,
    IbsFetch,
    IbsOp,
    IbsControl,
    IbsMemoryProfiler,
}

impl Group {
    /// The name by which the allocator knows it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::GeneralCounters => "general_counters",
            Self::FixedCounters => "fixed_counters",
            Self::GlobalControl => "global_control",
            Self::Capabilities => "capabilities",
            Self::Lbr => "lbr",
            Self::Pebs => "pebs",
            Self::Offcore => "offcore",
            Self::IbsFetch => "ibs_fetch",
            Self::IbsOp => "ibs_op",
            Self::IbsControl => "ibs_control",
            Self::IbsMemoryProfiler => "ibs_mprof",
        }
    }
}
