// SPDX-License-Identifier: GPL-2.0

//! Registers, typed by the claim that grants them.
//!
//! Writing an arbitrary MSR can corrupt memory, yet [`Access`] is safe. That rests on this
//! module: only this crate can name a register, and one that can direct a memory access or the
//! flow of control is named only as read-only. Anyone can implement [`Access`] and so be handed an
//! [`Msr`], so no address may depend on a value that the caller chooses freely.

mod group;

pub use group::Group;

use core::marker::PhantomData;

/// Groups of registers that are claimed together.
pub trait Set: 'static {
    /// The groups.
    const GROUPS: &'static [Group];
}

/// Declares a [`Set`].
macro_rules! set {
    ($(#[$doc:meta])* $name:ident: $($group:ident),+) => {
        $(#[$doc])*
        pub enum $name {}

        impl $crate::msr::Set for $name {
            const GROUPS: &'static [$crate::msr::Group] =
                &[$($crate::msr::Group::$group),+];
        }
    };
}
pub(crate) use set;

/// Declares a handle that only this crate can make.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        pub struct $name<S> {
            $($field: $type,)+
            set: PhantomData<fn() -> S>,
        }

        impl<S> $name<S> {
            #[inline]
            pub(crate) const fn new($($field: $type),+) -> Self {
                Self { $($field,)+ set: PhantomData }
            }

            $(
                $(#[$field_doc])*
                #[inline]
                pub const fn $field(&self) -> $type {
                    self.$field
                }
            )+
        }
    };
}

/// A register of the set `S`. Any value is harmless in one that [`Msr::is_writable`].
pub struct Msr<S> {
    address: u32,
    is_writable: bool,
    set: PhantomData<fn() -> S>,
}

impl<S> Msr<S> {
    #[inline]
    pub(crate) const fn new(address: u32) -> Self {
        Self {
            address,
            is_writable: true,
            set: PhantomData,
        }
    }

    /// For a register that this crate only probes.
    #[inline]
    pub(crate) const fn read_only(address: u32) -> Self {
        Self {
            is_writable: false,
            ..Self::new(address)
        }
    }

    /// The value of ECX for `rdmsr` and `wrmsr`.
    #[inline]
    pub const fn address(&self) -> u32 {
        self.address
    }

    /// Whether an [`Access`] to real hardware may write to it.
    #[inline]
    pub const fn is_writable(&self) -> bool {
        self.is_writable
    }
}

handle! {
    /// One harmless bit of a register of the set `S`, whose other bits are not ours.
    Flag {
        /// The register.
        address: u32,
        /// The bit.
        mask: u64,
    }
}

handle! {
    /// A counter of the set `S`, which `rdpmc` reads faster than `rdmsr` would.
    Pmc {
        /// The value of ECX for `rdpmc`.
        index: u32,
    }
}

/// The registers of the set `S` on the current CPU.
pub trait Access<S> {
    /// `rdmsr`.
    fn read(&self, msr: &Msr<S>) -> u64;

    /// `wrmsr`, unless the register is read-only.
    fn write(&self, msr: &Msr<S>, value: u64);

    /// `rdmsr`, where a fault is expected.
    fn try_read(&self, msr: &Msr<S>) -> Option<u64>;

    /// `wrmsr`, where a fault is expected. Returns whether it worked.
    fn try_write(&self, msr: &Msr<S>, value: u64) -> bool;

    /// Whether `msr` exists, and takes the value `bits` unless that is zero. Leaves it as it was.
    fn responds(&self, msr: &Msr<S>, bits: u64) -> bool {
        self.try_read(msr).is_some_and(|found| {
            bits == 0 || self.try_write(msr, bits) && self.try_write(msr, found)
        })
    }

    /// Sets or clears `flag`, and returns whether it was set.
    fn replace(&self, flag: &Flag<S>, on: bool) -> bool;

    /// `rdpmc`.
    fn count(&self, counter: &Pmc<S>) -> u64;
}
