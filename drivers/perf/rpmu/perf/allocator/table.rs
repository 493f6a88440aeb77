// SPDX-License-Identifier: GPL-2.0

//! The machine's one table of registers and their owners.

use super::legacy;
use crate::support::{global::Global, log::may_log};
use crate::x86::cpuid::with_core_types;
use core::{
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicBool, Ordering},
};
use hw::{
    catalog,
    ownership::{self, Name, Owner, Range, Span, Storage, Table},
};
use kernel::{
    debugfs::{Dir, File},
    fmt,
    prelude::*,
};

struct Ranges(KVVec<Range>);

impl Deref for Ranges {
    type Target = [Range];

    fn deref(&self) -> &[Range] {
        &self.0
    }
}

impl DerefMut for Ranges {
    fn deref_mut(&mut self) -> &mut [Range] {
        &mut self.0
    }
}

impl Storage for Ranges {
    fn reserve(&mut self, extra: usize) -> bool {
        self.0.reserve(extra, GFP_KERNEL).is_ok()
    }

    fn insert(&mut self, index: usize, range: Range) {
        // The table has reserved the room.
        let _ = self.0.insert_within_capacity(index, range);
    }
}

static EXISTS: AtomicBool = AtomicBool::new(false);
static TABLE: Global<Table<Ranges>> = Global::new(Table::new(Ranges(KVVec::new())));

pub(crate) fn errno(error: ownership::Error) -> Error {
    use ownership::Error::*;

    match error {
        Invalid => EINVAL,
        Unknown(_) | UnknownGroup => ENOENT,
        Taken(..) => EBUSY,
        NotOwner(_) => EPERM,
        Exists => EEXIST,
        NoMemory => ENOMEM,
    }
}

pub(crate) fn name(text: &[u8]) -> Result<Name> {
    Name::new(text).map_err(errno)
}

/// Whether a claim includes the kernel's older reservations of the general counters.
#[derive(Clone, Copy)]
pub(super) enum Legacy {
    Included,
    Excluded,
}

impl Legacy {
    fn of(self, spans: &[Span]) -> &[Span] {
        match self {
            Self::Included => spans,
            Self::Excluded => &[],
        }
    }
}

pub(super) fn claim(owner: Owner, spans: &[Span], reserved: Legacy) -> Result {
    let wanter = owner.name;
    TABLE.with(|table| {
        table.claim(owner, spans).map_err(|error| {
            match error {
                ownership::Error::Taken(register, holder) if may_log() => {
                    pr_warn!(
                        "{wanter:?} cannot have MSR {register:#x}: it belongs to {holder:?}\n"
                    );
                }
                ownership::Error::Unknown(register) if may_log() => {
                    pr_warn!("{wanter:?} cannot have MSR {register:#x}: it is in no group\n");
                }
                _ => {}
            }
            errno(error)
        })?;
        let Err(register) = legacy::reserve(reserved.of(spans)) else {
            return Ok(());
        };
        if may_log() {
            pr_warn!("{wanter:?} cannot have MSR {register:#x}: the kernel has reserved it, for perf events or the NMI watchdog\n");
        }
        table.release(owner, spans).map_err(errno).and(Err(EBUSY))
    })
}

pub(super) fn release(owner: Owner, spans: &[Span], reserved: Legacy) -> Result {
    TABLE.with(|table| {
        table.release(owner, spans).map_err(errno)?;
        legacy::release(reserved.of(spans));
        Ok(())
    })
}

/// The spans of `groups`. It is `ENOENT` if none of them exists.
pub(crate) fn spans_of<'a>(groups: impl IntoIterator<Item = &'a [u8]>) -> Result<KVec<Span>> {
    let mut spans = KVec::new();
    for group in groups {
        let group = name(group)?;
        TABLE.with(|table| {
            table
                .group(group)
                .try_for_each(|span| spans.push(span, GFP_KERNEL))
        })?;
    }
    Some(spans).filter(|spans| !spans.is_empty()).ok_or(ENOENT)
}

/// `count` adjacent registers, from `first`. It is `EINVAL` if there are none, they wrap, or there
/// are more than [`Span::MAX_COUNT`].
pub fn span(first: u32, count: u32) -> Result<Span> {
    Span::new(first, count).map_err(errno)
}

/// Makes registers known under a new name, for as long as the allocator lives.
///
/// It is `EEXIST` if the name or any of the registers is known already.
pub fn add_group(group: &CStr, spans: &[Span]) -> Result {
    let group = name(group.to_bytes())?;
    TABLE
        .with(|table| table.add_group(group, spans))
        .map_err(errno)
}

/// The allocator knows the processor's registers for as long as this lives.
pub struct Allocator {
    _listing: Pin<KBox<File<()>>>,
}

fn list(_: &(), f: &mut fmt::Formatter<'_>) -> fmt::Result {
    TABLE.with(|table| core::fmt::Display::fmt(table, f))
}

impl Allocator {
    /// Adds the groups that CPUID describes, and `msr_owners` in `debugfs`. Only `rpmu.ko` itself
    /// calls this: a second call gives `EEXIST`.
    pub fn new(debugfs: &Dir) -> Result<Self> {
        if EXISTS.swap(true, Ordering::Acquire) {
            return Err(EEXIST);
        }
        let mut all = KVec::new();
        with_core_types(|cpus| {
            let mut result = Ok(());
            catalog::enumerate(cpus, |group, span| {
                result = result.and(all.push((group, span), GFP_KERNEL))
            });
            Ok(result?)
        })?;

        let listing = debugfs.read_callback_file(c"msr_owners", (), &list);
        let allocator = Self {
            _listing: KBox::pin_init(listing, GFP_KERNEL)?,
        };
        while let Some(&(group, _)) = all.first() {
            let mut spans = KVec::new();
            for &(_, span) in all.iter().filter(|(other, _)| *other == group) {
                spans.push(span, GFP_KERNEL)?;
            }
            all.retain(|(other, _)| *other != group);
            let group = name(group.name().as_bytes())?;
            TABLE
                .with(|table| table.add_group(group, &spans))
                .map_err(errno)?;
        }
        Ok(allocator)
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        TABLE.with(|table| *table = Table::new(Ranges(KVVec::new())));
    }
}
