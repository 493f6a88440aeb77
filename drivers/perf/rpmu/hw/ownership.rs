// SPDX-License-Identifier: GPL-2.0

//! Who owns which register.
//!
//! The table is a sorted array of ranges, each with a bitmap of the registers that are taken.
//! Every operation checks all of its input before it changes anything.

// Runs only in process context, on spans that cannot wrap.
#![allow(clippy::arithmetic_side_effects, clippy::indexing_slicing)]

use crate::aliases::aliases;
use core::{
    fmt,
    ops::{DerefMut, RangeInclusive},
};

/// Why the table refused an operation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    /// A name or a span is malformed, or there are no registers.
    Invalid,
    /// No group has this register.
    Unknown(u32),
    /// No group has this name.
    UnknownGroup,
    /// This register has this owner.
    Taken(u32, Name),
    /// This register is not the caller's to release.
    NotOwner(u32),
    /// The group's name or one of its registers is already known.
    Exists,
    /// The table could not grow.
    NoMemory,
}

/// The name of a group or an owner: 1 to 31 printable ASCII characters, with no spaces.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Name([u8; 31]);

impl Name {
    /// Checks and copies `name`.
    pub fn new(name: &[u8]) -> Result<Self, Error> {
        let mut padded = Self::default();
        if name.is_empty() || name.len() > padded.0.len() || !name.iter().all(u8::is_ascii_graphic)
        {
            return Err(Error::Invalid);
        }
        padded.0[..name.len()].copy_from_slice(name);
        Ok(padded)
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        core::str::from_utf8(&self.0)
            .unwrap_or_default()
            .trim_end_matches('\0')
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The holder of a claim.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Owner {
    /// What the log and debugfs call it.
    pub name: Name,
    /// Tells apart owners of one name, so that knowing the name is not enough to release.
    pub key: u32,
}

/// Adjacent registers: at least one, and not wrapping.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    first: u32,
    last: u32,
}

impl Span {
    /// Bounds the memory and time that one span can cost.
    pub const MAX_COUNT: u32 = 4096;

    /// `count` registers, from `first`.
    pub fn new(first: u32, count: u32) -> Result<Self, Error> {
        match count
            .checked_sub(1)
            .and_then(|rest| first.checked_add(rest))
        {
            Some(last) if count <= Self::MAX_COUNT => Ok(Self { first, last }),
            _ => Err(Error::Invalid),
        }
    }

    /// Its addresses.
    pub fn registers(&self) -> RangeInclusive<u32> {
        self.first..=self.last
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    /// Splits it into parts that fit a bitmap.
    fn parts(self) -> impl Iterator<Item = Self> {
        self.registers().step_by(RANGE_LEN).map(move |first| Self {
            first,
            last: first.saturating_add(RANGE_LEN as u32 - 1).min(self.last),
        })
    }
}

const RANGE_LEN: usize = u32::BITS as usize;

/// An entry of the table.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    span: Span,
    group: Name,
    taken: u32,
    owners: [Owner; RANGE_LEN],
}

impl Range {
    fn owner(&self, register: u32) -> Option<&Owner> {
        let index = register - self.span.first;
        ((self.taken >> index) & 1 != 0).then(|| &self.owners[index as usize])
    }

    fn set_owner(&mut self, register: u32, owner: Option<Owner>) {
        let index = register - self.span.first;
        self.taken = self.taken & !(1 << index) | (u32::from(owner.is_some()) << index);
        self.owners[index as usize] = owner.unwrap_or_default();
    }
}

/// A growable array, which the kernel and the host tests each bring.
pub trait Storage: DerefMut<Target = [Range]> {
    /// Makes room for `extra` more ranges; returns whether it could.
    fn reserve(&mut self, extra: usize) -> bool;

    /// Inserts a range, for which there is room.
    fn insert(&mut self, index: usize, range: Range);
}

/// The groups, their ranges and their owners.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<S>(S);

impl<S> Table<S> {
    /// `storage` must be empty.
    pub const fn new(storage: S) -> Self {
        Self(storage)
    }
}

impl<S: Storage> Table<S> {
    /// The index of the first range that ends at or after `register`.
    fn position(&self, register: u32) -> usize {
        self.0.partition_point(|range| range.span.last < register)
    }

    fn find(&self, register: u32) -> Result<usize, Error> {
        let index = self.position(register);
        match self.0.get(index) {
            Some(range) if range.span.first <= register => Ok(index),
            _ => Err(Error::Unknown(register)),
        }
    }

    /// Who has `register`, if anyone.
    pub fn owner(&self, register: u32) -> Result<Option<&Owner>, Error> {
        Ok(self.0[self.find(register)?].owner(register))
    }

    /// The spans of `group`, in order.
    pub fn group(&self, group: Name) -> impl Iterator<Item = Span> + '_ {
        self.0
            .iter()
            .filter(move |range| range.group == group)
            .map(|range| range.span)
    }

    /// Makes registers known under a new name.
    pub fn add_group(&mut self, group: Name, spans: &[Span]) -> Result<(), Error> {
        if spans.is_empty() {
            return Err(Error::Invalid);
        }
        let is_known = |span: &Span| {
            self.0
                .get(self.position(span.first))
                .is_some_and(|range| range.span.overlaps(span))
        };
        let repeats =
            |(i, span): (usize, &Span)| spans[..i].iter().any(|other| other.overlaps(span));
        if self.group(group).next().is_some()
            || spans.iter().any(is_known)
            || spans.iter().enumerate().any(repeats)
        {
            return Err(Error::Exists);
        }

        let parts = || spans.iter().flat_map(|span| span.parts());
        if !self.0.reserve(parts().count()) {
            return Err(Error::NoMemory);
        }
        for span in parts() {
            let range = Range {
                span,
                group,
                taken: 0,
                owners: Default::default(),
            };
            self.0.insert(self.position(span.first), range);
        }
        Ok(())
    }

    /// Calls `visit` with each register in `spans` and each known alias; some more than once.
    fn visit(
        &self,
        spans: &[Span],
        mut visit: impl FnMut(u32, Option<&Owner>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if spans.is_empty() {
            return Err(Error::Invalid);
        }
        for register in spans.iter().flat_map(Span::registers) {
            visit(register, self.owner(register)?)?;
            for alias in aliases(register) {
                if let Ok(owner) = self.owner(alias) {
                    visit(alias, owner)?;
                }
            }
        }
        Ok(())
    }

    fn set_owner(&mut self, spans: &[Span], owner: Option<Owner>) {
        let registers = spans.iter().flat_map(Span::registers);
        for register in registers.flat_map(|register| aliases(register).chain([register])) {
            if let Ok(index) = self.find(register) {
                self.0[index].set_owner(register, owner);
            }
        }
    }

    /// Gives `owner` all of `spans`, under every address that they have, or nothing.
    pub fn claim(&mut self, owner: Owner, spans: &[Span]) -> Result<(), Error> {
        self.visit(spans, |register, current| match current {
            Some(current) => Err(Error::Taken(register, current.name)),
            None => Ok(()),
        })?;
        self.set_owner(spans, Some(owner));
        Ok(())
    }

    /// Frees all of `spans`, which `owner` must have, or nothing.
    pub fn release(&mut self, owner: Owner, spans: &[Span]) -> Result<(), Error> {
        self.visit(spans, |register, current| match current {
            Some(current) if *current == owner => Ok(()),
            _ => Err(Error::NotOwner(register)),
        })?;
        self.set_owner(spans, None);
        Ok(())
    }
}

/// One line for each run of registers that has one group and one owner.
impl<S: Storage> fmt::Display for Table<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut registers = self
            .0
            .iter()
            .flat_map(|range| {
                range
                    .span
                    .registers()
                    .map(move |at| (at, (range.group, range.owner(at))))
            })
            .peekable();
        writeln!(f, "{:<10} {:<10} {:<18} owner", "first", "last", "group")?;
        while let Some((first, state)) = registers.next() {
            let mut last = first;
            while registers
                .next_if(|(at, next)| at - last == 1 && *next == state)
                .is_some()
            {
                last += 1;
            }
            let owner = state.1.map_or("-", |owner| owner.name.as_str());
            writeln!(
                f,
                "{first:#010x} {last:#010x} {:<18} {owner}",
                state.0.as_str()
            )?;
        }
        Ok(())
    }
}
