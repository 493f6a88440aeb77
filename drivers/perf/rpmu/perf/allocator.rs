// SPDX-License-Identifier: GPL-2.0

//! The allocator that gives every PMU register one owner. Everything here may sleep.
//!
//! The module's own drivers use it through [`crate::msr`]. Other Rust modules hold a
//! [`Reservation`], and C modules have `include/rpmu/msr.h`.

use crate::{bindings, cpu::with_core_types, global::Global, may_log, msr::Register};
use core::{
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicBool, AtomicU32, Ordering},
};
use hw::{
    catalog::{self, Legacy},
    ownership::{self, Owner, Range, Storage, Table},
};
use kernel::{
    debugfs::{Dir, File},
    fmt,
    prelude::*,
};

use hw::ownership::Name;
pub use hw::ownership::Span;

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

/// The kernel's older reservations that `spans` touch.
fn legacy(spans: &[Span]) -> impl Iterator<Item = (u32, Legacy)> + '_ {
    catalog::legacy().filter(|&(register, _)| {
        let covers = |name| spans.iter().any(|span| span.registers().contains(&name));
        covers(register) || catalog::aliases(register).any(covers)
    })
}

fn reserve_legacy((register, kind): (u32, Legacy)) -> bool {
    // SAFETY: Both accept any register.
    0 != unsafe {
        match kind {
            Legacy::Counter => bindings::reserve_perfctr_nmi(register),
            Legacy::Select => bindings::reserve_evntsel_nmi(register),
        }
    }
}

fn release_legacy((register, kind): (u32, Legacy)) {
    // SAFETY: Both accept any register.
    unsafe {
        match kind {
            Legacy::Counter => bindings::release_perfctr_nmi(register),
            Legacy::Select => bindings::release_evntsel_nmi(register),
        }
    }
}

pub(crate) fn claim(owner: Owner, spans: &[Span]) -> Result {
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
        let Some((reserved, (register, _))) = legacy(spans)
            .enumerate()
            .find(|&(_, one)| !reserve_legacy(one))
        else {
            return Ok(());
        };
        legacy(spans).take(reserved).for_each(release_legacy);
        if may_log() {
            pr_warn!("{wanter:?} cannot have MSR {register:#x}: the kernel has reserved it, for perf events or the NMI watchdog\n");
        }
        table.release(owner, spans).map_err(errno).and(Err(EBUSY))
    })
}

pub(crate) fn release(owner: Owner, spans: &[Span]) -> Result {
    TABLE.with(|table| {
        table.release(owner, spans).map_err(errno)?;
        legacy(spans).for_each(release_legacy);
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

/// Registers that have one owner until this is dropped.
pub struct Reservation {
    owner: Owner,
    spans: KVec<Span>,
}

impl Reservation {
    /// Claims all of `spans` or nothing. A register that is taken gives `EBUSY`, and one that is
    /// in no group gives `ENOENT`.
    pub fn new(owner: &CStr, spans: KVec<Span>) -> Result<Self> {
        static KEYS: AtomicU32 = AtomicU32::new(0);

        // Odd, for owners in C have only a name, and the key zero.
        let key = KEYS.fetch_add(2, Ordering::Relaxed) | 1;
        let owner = Owner {
            name: name(owner.to_bytes())?,
            key,
        };
        claim(owner, &spans)?;
        Ok(Self { owner, spans })
    }

    /// Claims whole groups, by name. It is `ENOENT` if none of them exists.
    pub fn of_groups<'a>(owner: &CStr, groups: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        Self::new(owner, spans_of(groups.into_iter().map(str::as_bytes))?)
    }

    /// Access to one of the registers, or `None` if it is not among them.
    pub fn register(&self, address: u32) -> Option<Register<'_>> {
        let is_ours = self
            .spans
            .iter()
            .any(|span| span.registers().contains(&address));
        is_ours.then(|| Register::new(address))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        // Nobody else has our key, so this fails only if the allocator is already gone.
        let _ = release(self.owner, &self.spans);
    }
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
