// SPDX-License-Identifier: GPL-2.0

//! The parts of the `perf_event` ABI that hardware logic reads and fills.
//!
//! The `perf` crate checks these constants against the kernel's headers as it is built.
//!
//! C header: `include/uapi/linux/perf_event.h`

pub mod branch;
pub mod memory;

/// Bits of [`Attr::sample_type`].
#[allow(missing_docs)]
pub mod sample {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const CODE_PAGE_SIZE: u64 = 1 << 23;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;

    /// The fields that say which event took a sample, where and when.
    pub const ORIGIN: u64 = IP | TID | TIME | ID | CPU | PERIOD | STREAM_ID | IDENTIFIER;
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
    pub config3: u64,
    pub rate: Rate,
    pub sample_type: u64,
    pub branch_sample_type: u64,
    pub precise_ip: u8,
    pub exclude: Exclude,
    /// The registers that its samples show, of either context: `1 << PERF_REG_*`.
    pub registers: u64,
    /// Whether each sample must be delivered as it is taken: to wake or signal a task, to pause or
    /// resume a trace, or to be stamped by a clock of the event's own or with its times.
    pub urgent: bool,
}

/// The registers that hardware has recorded for a sample. Their number and order are the
/// architecture's.
///
/// They are atomic because they stay in a buffer that the hardware writes to.
pub type Registers = [core::sync::atomic::AtomicU64; 18];

/// The vector registers that hardware has recorded, as perf's extended registers: the low and the
/// high half of each.
pub type Vectors = [core::sync::atomic::AtomicU64; 32];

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
    /// `ENODATA`.
    NoData,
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
