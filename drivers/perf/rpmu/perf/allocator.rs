// SPDX-License-Identifier: GPL-2.0

//! The allocator that gives every PMU register one owner. Everything here may sleep.
//!
//! Drivers use it through [`crate::msr`].

use crate::{bindings, cpu::with_core_types, may_log};
use core::{
    cell::UnsafeCell,
    ops::{Deref, DerefMut},
    sync::atomic::{AtomicU32, Ordering},
};
use hw::{
    catalog::{self, Legacy},
    ownership::{self, Owner, Range, Storage, Table},
};
use kernel::{prelude::*, sync::Mutex};

pub use hw::ownership::{Name, Span};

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

fn with_table<R>(operation: impl FnOnce(&mut Table<Ranges>) -> R) -> R {
    struct Guarded(UnsafeCell<Table<Ranges>>);
    // SAFETY: It is reached only below, under the lock.
    unsafe impl Sync for Guarded {}
    static TABLE: Guarded = Guarded(UnsafeCell::new(Table::new(Ranges(KVVec::new()))));

    // SAFETY: The mutex is static, and initialised at compile time.
    let _guard = unsafe { Mutex::<()>::from_raw(&raw mut bindings::rpmu_allocator_lock) }.lock();
    // SAFETY: We hold the lock.
    operation(unsafe { &mut *TABLE.0.get() })
}

fn errno(error: ownership::Error) -> Error {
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

fn name(text: &[u8]) -> Result<Name> {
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

fn claim(owner: Owner, spans: &[Span]) -> Result {
    let wanter = owner.name;
    with_table(|table| {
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

fn release(owner: Owner, spans: &[Span]) -> Result {
    with_table(|table| {
        table.release(owner, spans).map_err(errno)?;
        legacy(spans).for_each(release_legacy);
        Ok(())
    })
}

/// Appends the spans of a group to `spans`.
fn spans_of(group: &[u8], spans: &mut KVec<Span>) -> Result {
    let group = name(group)?;
    with_table(|table| {
        table
            .group(group)
            .try_for_each(|span| spans.push(span, GFP_KERNEL))
    })?;
    Ok(())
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
        let mut spans = KVec::new();
        for group in groups {
            spans_of(group.as_bytes(), &mut spans)?;
        }
        if spans.is_empty() {
            return Err(ENOENT);
        }
        Self::new(owner, spans)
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
pub fn add_group(group: &[u8], spans: &[Span]) -> Result {
    let group = name(group)?;
    with_table(|table| table.add_group(group, spans)).map_err(errno)
}

/// The allocator knows the processor's registers for as long as this lives.
pub struct Allocator(());

impl Allocator {
    /// Adds the groups that CPUID describes.
    pub fn new() -> Result<Self> {
        let mut all = KVec::new();
        with_core_types(|cpus| {
            let mut result = Ok(());
            catalog::enumerate(cpus, |group, span| {
                result = result.and(all.push((group, span), GFP_KERNEL))
            });
            Ok(result?)
        })?;

        let allocator = Self(());
        while let Some(&(group, _)) = all.first() {
            let mut spans = KVec::new();
            for &(_, span) in all.iter().filter(|(other, _)| *other == group) {
                spans.push(span, GFP_KERNEL)?;
            }
            all.retain(|(other, _)| *other != group);
            add_group(group.name().as_bytes(), &spans)?;
        }
        Ok(allocator)
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        with_table(|table| *table = Table::new(Ranges(KVVec::new())));
    }
}
