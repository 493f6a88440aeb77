// SPDX-License-Identifier: GPL-2.0

//! What CPUID says about an AMD processor.

#[derive(Clone, Copy)]
pub struct Part {
    pub signature: u32,
    pub ibs_caps: u32,
    /// Firmware can hide the feature flag and leave the leaf filled in.
    pub ibs_flag: bool,
}

/// Bits of CPUID 0x8000001B EAX.
#[derive(Clone, Copy)]
pub(super) enum Cap {
    Fetch = 1,
    CountOps = 4,
    BranchTarget = 5,
    WideOpCounter = 6,
    ExtendedFetch = 9,
    OpData4 = 10,
    Zen4 = 11,
    LoadLatency = 12,
    Disable = 13,
    FetchLatency = 14,
    AddressFilter = 15,
    StreamingStore = 16,
    MemoryProfiler = 18,
}

impl Part {
    pub(super) fn has(&self, cap: Cap) -> bool {
        self.ibs_caps & (1 << cap as u32) != 0
    }
}
