// SPDX-License-Identifier: GPL-2.0

//! Tests the allocator's Rust API as it loads, and fails to load if that is wrong. Load it once.
//!
//! It then holds the APIC's base register until it is removed.

#![forbid(unsafe_code)]

use kernel::prelude::*;
use perf::allocator::{add_group, span, Reservation};

module! {
    type: Test,
    name: "rpmu_reservation_test",
    description: "Tests of rpmu's register allocator, from Rust",
    license: "GPL",
    imports_ns: ["RPMU_RUST"],
}

const APIC_BASE: u32 = 0x1b;
const APIC_ENABLED: u64 = 1 << 11;

macro_rules! expect {
    ($condition:expr) => {
        if !$condition {
            pr_err!("failed: {}\n", stringify!($condition));
            return Err(EINVAL);
        }
    };
}

struct Test {
    _held: Reservation,
}

impl kernel::Module for Test {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let reserve = || Reservation::of_groups(c"rust_test", ["apic"]);
        expect!(reserve().err() == Some(ENOENT));
        add_group(c"apic", &[span(APIC_BASE, 1)?])?;

        let first = reserve()?;
        expect!(reserve().err() == Some(EBUSY));
        expect!(first.register(APIC_BASE + 1).is_none());
        let register = first.register(APIC_BASE).ok_or(ENOENT)?;
        let value = perf::with_irqs_off(|irqs| register.read(irqs));
        expect!(value & APIC_ENABLED != 0);
        drop(first);
        Ok(Self { _held: reserve()? })
    }
}
