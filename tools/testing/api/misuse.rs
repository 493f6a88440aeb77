// SPDX-License-Identifier: GPL-2.0

//! A driver that compiles as it stands, and must not with any one `--cfg misuse="..."`.
//!
//! The comment on each case is the error that `api-test` expects.

#![forbid(unsafe_code)]
#![allow(dead_code, missing_docs, unused)]

use hw::intel::{
    counters::CoreMsrs,
    lbr::{self, Lbr},
    LbrCaps,
};
use kernel::prelude::*;
use perf::{allocator::Reservation, msr::Claim, *};

module! {
    type: Driver,
    name: "misuse",
    license: "GPL",
}

impl kernel::Module for Driver {
    fn init(_: &'static ThisModule) -> Result<Self> {
        Ok(Self)
    }
}

fn keep<T: 'static>(_: T) {}
fn send<T: Send>(_: T) {}

struct Driver;

#[vtable]
impl Pmu for Driver {
    type Event = ();
    type Shared = u32;
    type Plan = u32;

    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<()>> {
        #[cfg(misuse = "keeping_a_group_member")] // E0521
        keep(request.members().next());
        Err(EINVAL)
    }

    fn load(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _: u64) {
        keep(event.slot());
        #[cfg(misuse = "keeping_an_event")] // E0521
        keep(event);
        #[cfg(misuse = "keeping_a_token")] // E0521
        keep(cx.irqs_off());
        #[cfg(misuse = "sending_a_token_to_another_cpu")] // E0277
        send(cx);
        #[cfg(misuse = "sending_an_event_to_another_cpu")] // E0277
        send(event);
    }

    fn enable(&self, cx: Local<'_, Self>, _: Active<'_, Self>, _: u64) {
        #[cfg(misuse = "scheduling_state_where_an_nmi_can_be")] // E0609
        drop(cx.plan);
    }

    fn halt(&self, _: Local<'_, Self>, _: Active<'_, Self>, _: u64) -> u64 {
        0
    }

    fn pause(&self, cx: Sched<'_, Self>) {
        *cx.plan = 1;
        #[cfg(misuse = "writing_what_an_nmi_can_read")] // E0594
        (*cx.local.shared() = 1);
    }
}

impl NmiSource for Driver {
    type Scratch = ();

    fn interrupt(&self, cx: Sampler<'_, Self>, _: &mut ()) -> u32 {
        #[cfg(misuse = "scheduling_state_in_the_nmi_handler")] // E0609
        drop(cx.plan);
        #[cfg(misuse = "scheduling_state_through_the_wrapper")] // E0616
        drop(cx.local.state);
        0
    }
}

fn samples(due: Due<'_, Driver>) {
    let words = KBox::new([0u32; 2], GFP_ATOMIC).unwrap();
    let sample = Sample::new().raw(&*words);
    #[cfg(misuse = "a_sample_that_outlives_its_buffer")] // E0505
    drop(words);
    due.emit(sample);
    #[cfg(misuse = "two_samples_for_one_period")] // E0382
    due.emit(Sample::new());
}

fn registers(irqs: IrqsOff<'_>, caps: &LbrCaps, claim: Claim<Lbr>, other: Claim<CoreMsrs>) {
    let registers = claim.on(irqs);
    #[cfg(misuse = "a_register_after_its_claim")] // E0505
    drop(claim);
    lbr::wipe(&registers, caps);
    #[cfg(misuse = "a_register_through_another_claim")] // E0277
    lbr::wipe(&other.on(irqs), caps);
    #[cfg(misuse = "naming_a_register")] // E0624
    drop(hw::msr::Msr::<Lbr>::new(0x600));
    #[cfg(misuse = "making_up_interrupts_off")] // E0624
    drop(IrqsOff::new());
}

fn reserved(irqs: IrqsOff<'_>, reservation: Reservation) {
    let register = reservation.register(0x600).unwrap();
    #[cfg(misuse = "a_register_after_its_reservation")] // E0505
    drop(reservation);
    register.read(irqs);
    #[cfg(misuse = "writing_any_register_in_safe_code")] // E0133
    register.write(irqs, 0);
}
