// SPDX-License-Identifier: GPL-2.0

//! Drives the state machine and the IBS op unit's register sequences, with NMIs at every step.

use crate::fakes::*;
use hw::{
    abi::{Attr, Rate},
    ibs::{Config, Ibs, Op, Unit},
    msr::{Access, Flag, Msr, Pmc},
    period::{Limits, Period},
    run::{Counter, Run},
};
use std::cell::Cell;

const PERIOD: u64 = 0x1000;
const CONTROL: u32 = 0xc001_1033;
const CONTROL2: u32 = 0xc001_103e;
const ENABLE: u64 = 1 << 17;
const VALID: u64 = 1 << 18;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Nmi {
    /// The unit, if it is counting, reaches its period.
    Own,
    /// As `Own`, and the sample gets the event throttled.
    Throttling,
    /// Someone else's, which our handler still sees.
    Foreign,
    /// Someone else's, whose handler stops our event.
    Stopping,
    /// Someone else's, whose handler reads our event.
    Reading,
}

struct Machine {
    ibs: Ibs,
    config: Config,
    limits: Limits,
    registers: Registers,
    run: Run,
    period: Cell<Period>,
    count: Cell<u64>,
    /// What the hardware has really counted.
    truth: Cell<u64>,
    /// Events that came as the unit was being halted, and so can be lost.
    at_risk: Cell<u64>,
    samples: Cell<u64>,
    must_be_stopped: Cell<bool>,
    expects_late_nmi: Cell<bool>,
    steps: Cell<usize>,
    in_nmi: Cell<bool>,
    nmis: [(usize, Nmi); 2],
}

impl Machine {
    fn new(caps: u32, nmis: [(usize, Nmi); 2]) -> Self {
        let ibs = ibs(ZEN4, caps);
        let attr = Attr {
            rate: Rate::Period(PERIOD),
            ..Attr::default()
        };
        Self {
            ibs,
            config: Config::new::<Op>(&ibs, &attr, true).unwrap().0,
            limits: Op::limits(ibs.caps),
            // A sample of someone's that was never served.
            registers: Registers::with([(CONTROL, VALID)]),
            run: Run::default(),
            period: Cell::new(Period {
                length: PERIOD,
                current: PERIOD,
                left: PERIOD as i64,
                tuned: false,
            }),
            count: Cell::new(0),
            truth: Cell::new(0),
            at_risk: Cell::new(0),
            samples: Cell::new(0),
            must_be_stopped: Cell::new(false),
            expects_late_nmi: Cell::new(false),
            steps: Cell::new(0),
            in_nmi: Cell::new(false),
            nmis,
        }
    }

    fn is_enabled(&self) -> bool {
        self.registers.get(CONTROL) & ENABLE != 0 && self.registers.get(CONTROL2) & 1 == 0
    }

    /// Lets the unit count up to `events`; returns how many it did.
    fn advance(&self, events: u64) -> u64 {
        let control = self.registers.get(CONTROL);
        if !self.is_enabled() || control & VALID != 0 {
            return 0;
        }
        let left = (control & 0xffff) * 16 - (control >> 32);
        let events = events.min(left);
        self.registers.set(
            CONTROL,
            (control + (events << 32)) | if events == left { VALID } else { 0 },
        );
        self.truth.set(self.truth.get() + events);
        events
    }

    /// A point between two instructions, where an NMI may land.
    fn step(&self) {
        if self.in_nmi.get() {
            return;
        }
        let step = self.steps.replace(self.steps.get() + 1);
        for (_, nmi) in self.nmis.into_iter().filter(|(at, _)| *at == step) {
            self.in_nmi.set(true);
            self.take(nmi);
            self.in_nmi.set(false);
        }
    }

    fn take(&self, nmi: Nmi) {
        match nmi {
            Nmi::Own | Nmi::Throttling => {
                let events = self.advance(u64::MAX);
                let is_claimed = self.run.is_running() || self.expects_late_nmi.get();
                assert!(events == 0 || is_claimed, "unclaimed: {:?}", self.nmis);
                self.at_risk
                    .set(self.at_risk.get() + if self.run.is_running() { 0 } else { events });
            }
            Nmi::Foreign => {}
            Nmi::Stopping => self.stop_from_nmi(),
            Nmi::Reading => self.run.read(self),
        }
        // The driver's handler.
        let Some(pending) = self
            .run
            .is_running()
            .then(|| self.config.poll::<Op>(self))
            .flatten()
        else {
            return;
        };
        if self.run.overflow(self, self.run.piece()).is_some() {
            self.samples.set(self.samples.get() + 1);
            self.run.read(self);
            if nmi == Nmi::Throttling {
                self.stop_from_nmi();
            }
        }
        if let Some(piece) = self.run.finish(self) {
            self.config.rearm::<Op>(self, &self.ibs, pending, piece);
        }
    }

    fn stop_from_nmi(&self) {
        self.run.stop(self);
        self.must_be_stopped.set(true);
    }

    fn between_steps<R>(&self, action: impl FnOnce() -> R) -> R {
        self.step();
        let result = action();
        self.step();
        result
    }
}

impl Access<Op> for Machine {
    fn read(&self, msr: &Msr<Op>) -> u64 {
        self.between_steps(|| self.registers.read(msr))
    }

    fn write(&self, msr: &Msr<Op>, value: u64) {
        self.between_steps(|| self.registers.write(msr, value));
    }

    fn try_read(&self, _: &Msr<Op>) -> Option<u64> {
        unreachable!()
    }

    fn try_write(&self, _: &Msr<Op>, _: u64) -> bool {
        unreachable!()
    }

    fn replace(&self, _: &Flag<Op>, _: bool) -> bool {
        unreachable!()
    }

    fn count(&self, _: &Pmc<Op>) -> u64 {
        unreachable!()
    }
}

impl Counter for Machine {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn period(&self) -> Period {
        self.between_steps(|| self.period.get())
    }

    fn set_period(&self, period: Period) {
        self.between_steps(|| self.period.set(period));
    }

    fn add(&self, events: u64) {
        self.between_steps(|| self.count.set(self.count.get() + events));
    }

    fn expect_late_nmi(&self) {
        self.between_steps(|| self.expects_late_nmi.set(true));
    }

    fn load(&self, piece: u64) {
        self.config.load::<Op>(self, &self.ibs, piece);
    }

    fn enable(&self, piece: u64) {
        self.config.enable::<Op>(self, &self.ibs, piece);
    }

    fn halt(&self, piece: u64) -> u64 {
        self.config.halt::<Op>(self, &self.ibs, piece)
    }

    /// The driver does not read a running IBS unit, but it does read other counters.
    fn peek(&self, _: u64) -> Option<u64> {
        Some(self.between_steps(|| self.registers.get(CONTROL) >> 32))
    }
}

/// Two rounds of starting, reading and stopping. Returns how many steps they took.
fn exercise(caps: u32, nmis: [(usize, Nmi); 2]) -> usize {
    let machine = Machine::new(caps, nmis);
    let context = format!("caps {caps:#x}, NMIs {nmis:?}");
    for _ in 0..2 {
        machine.must_be_stopped.set(false);
        machine.expects_late_nmi.set(false);
        machine.run.start(&machine);
        assert_eq!(
            machine.is_enabled(),
            !machine.must_be_stopped.get(),
            "{context}"
        );
        for _ in 0..2 {
            machine.advance(0x100);
            machine.run.read(&machine);
        }
        machine.run.stop(&machine);
        assert!(!machine.is_enabled(), "{context}");
    }

    let (count, truth) = (machine.count.get(), machine.truth.get());
    assert!(
        (truth - machine.at_risk.get()..=truth).contains(&count),
        "{count} of {truth}: {context}"
    );
    let unsampled = count / PERIOD - machine.samples.get();
    assert!(unsampled == 0 || machine.at_risk.get() > 0, "{context}");
    machine.steps.get()
}

#[test]
fn any_two_nmis_leave_counts_right_and_a_stopped_unit_off() {
    use Nmi::*;

    let kinds = [Own, Throttling, Foreign, Stopping, Reading];
    for caps in [0xbff, 0x9_fbff] {
        let steps = exercise(caps, [(usize::MAX, Foreign); 2]);
        assert!(steps > 40);
        let all = || (0..steps + 4).flat_map(|step| kinds.map(|kind| (step, kind)));
        for first in all() {
            for second in all().filter(|second| second.0 >= first.0) {
                exercise(caps, [first, second]);
            }
        }
    }
}
