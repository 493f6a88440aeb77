// SPDX-License-Identifier: GPL-2.0

//! The parts of the `perf_event` ABI that hardware logic reads and fills.
//!
//! The `perf` crate checks these constants against the kernel's headers as it is built.

pub mod branch;
pub mod memory;

/// Bits of [`Attr::sample_type`].
#[allow(missing_docs)]
pub mod sample {
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// How [`Attr::config`] is to be read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    /// In the PMU's own format.
    #[default]
    Raw,
    /// As `PERF_TYPE_HARDWARE`.
    Hardware,
    /// As `PERF_TYPE_HW_CACHE`.
    Cache,
}

/// When an event takes samples.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rate {
    /// It only counts.
    #[default]
    Never,
    /// Once in so many events.
    Period(u64),
    /// So many times a second. Zero is possible.
    Frequency(u64),
}

/// Contexts that an event must not see.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Exclude {
    pub user: bool,
    pub kernel: bool,
    pub hv: bool,
    pub idle: bool,
    pub host: bool,
    pub guest: bool,
}

/// A copy of the fields of `struct perf_event_attr` that concern a driver.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct Attr {
    pub kind: Kind,
    pub config: u64,
    pub config1: u64,
    pub config2: u64,
    pub rate: Rate,
    pub sample_type: u64,
    pub branch_sample_type: u64,
    pub precise_ip: u8,
    pub exclude: Exclude,
}

impl Attr {
    /// Whether the event asks for samples.
    pub fn is_sampling(&self) -> bool {
        !matches!(self.rate, Rate::Never | Rate::Frequency(0))
    }
}

/// Why an event cannot be opened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// `EINVAL`.
    Invalid,
    /// `EOPNOTSUPP`.
    Unsupported,
    /// `ENOENT`.
    NoSuchEvent,
    /// `ENXIO`.
    NoRegister,
}

impl Refusal {
    /// Refuses if `condition` holds.
    pub fn when(self, condition: bool) -> Result<(), Self> {
        if condition {
            Err(self)
        } else {
            Ok(())
        }
    }
}
