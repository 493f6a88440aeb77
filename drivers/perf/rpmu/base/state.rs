// SPDX-License-Identifier: GPL-2.0

//! The state machine that starts, stops and reads one event's counter, and handles its overflows.
//!
//! All of it happens on one CPU, but an NMI can land between any two steps, and can itself read,
//! stop, or serve an overflow. Nothing here waits. Instead, the state says which function is
//! using the counter and the period, and an NMI that finds them in use leaves them alone.
//!
//! ```text
//!            start              overflow
//! Stopped -> Loading -> Running <------> Serving
//!    ^          |          |     finish     |
//!    |          | stop     | stop           | stop
//!    |          v          v                |
//!    +----- Cancelled  Stopping <-----------+
//!    +---------------------+
//! ```

use crate::period::{Limits, Period};
use core::sync::atomic::{
    AtomicU64, AtomicU8,
    Ordering::{Acquire, Release, SeqCst},
};

/// A hardware counter, with the fields that its event shares with the perf core.
pub trait Counter {
    /// What the counter can be programmed with.
    fn limits(&self) -> &Limits;
    /// Reads the core's period fields.
    fn period(&self) -> Period;
    /// Writes them.
    fn set_period(&self, period: Period);
    /// Adds to the event's count, atomically.
    fn add(&self, events: u64);

    /// The counter is about to be stopped, so an NMI of its own may find nothing to serve.
    fn expect_late_nmi(&self);
    /// The counter has been stopped with an overflow that no interrupt has served.
    fn overflow_is_unserved(&self) {}

    /// Programs the halted counter with `hw_period` and leaves it halted.
    fn load(&self, hw_period: u64);
    /// Lets it run.
    fn enable(&self, hw_period: u64);
    /// Halts it, even if it is halted. Returns the events since it was given `hw_period`.
    fn halt(&self, hw_period: u64) -> u64;
    /// The events since it was given `hw_period`, if that can be read while it runs.
    fn peek(&self, hw_period: u64) -> Option<u64>;
}

#[derive(Clone, Copy)]
enum State {
    Stopped,
    /// `start` is programming the counter.
    Loading,
    /// An NMI stopped the event meanwhile.
    Cancelled,
    Running,
    /// The interrupt handler has counted an overflow and not yet programmed the next hardware
    /// period.
    Serving,
    /// `stop` is halting the counter.
    Stopping,
}

/// The low bits of [`CounterState::counted`].
const EVENTS: u64 = (1 << 48) - 1;

/// The state of one event on its counter. It begins stopped.
#[derive(Default)]
pub struct CounterState {
    state: AtomicU8,
    hw_period: AtomicU64,
    /// The events of this hardware period that `read` has already counted, under a serial number
    /// for the hardware period. The number shows `read` that an overflow came between its steps.
    counted: AtomicU64,
}

#[doc(hidden)]
pub use CounterState as Run;

impl CounterState {
    #[inline]
    fn change(&self, from: State, to: State) -> bool {
        self.state
            .compare_exchange(from as u8, to as u8, SeqCst, SeqCst)
            .is_ok()
    }

    #[inline]
    fn is(&self, state: State) -> bool {
        self.state.load(Acquire) == state as u8
    }

    /// Whether the event is counting.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.is(State::Running)
    }

    /// Whether nothing is counting, starting or serving it.
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.is(State::Stopped)
    }

    /// What the counter was last programmed with.
    #[inline]
    pub fn hw_period(&self) -> u64 {
        self.hw_period.load(Acquire)
    }

    /// What a counter that counts up to zero held when the event's count was last brought up to
    /// date.
    pub fn counted_value(&self) -> u64 {
        (self.counted.load(Acquire) & EVENTS).wrapping_sub(self.hw_period())
    }

    #[doc(hidden)]
    #[inline]
    pub fn piece(&self) -> u64 {
        self.hw_period()
    }

    /// Accounts for a hardware period that ended after `events`, and returns the period as that
    /// leaves it.
    #[inline]
    fn settle(&self, counter: &impl Counter, events: u64) -> Period {
        let counted = self.counted.load(Acquire);
        self.counted
            .store((counted | EVENTS).wrapping_add(1), Release);
        counter.add(events.saturating_sub(counted & EVENTS));
        let mut period = counter.period();
        period.advance(events);
        period
    }

    /// Starts the counter, unless it is started.
    pub fn start(&self, counter: &impl Counter) {
        if !self.change(State::Stopped, State::Loading) {
            return;
        }
        let mut period = counter.period();
        period.roll_over(counter.limits());
        let hw_period = period.hw_period(counter.limits());
        if counter.limits().repeats {
            period.left = period.left.max(hw_period as i64);
        }
        counter.set_period(period);
        self.hw_period.store(hw_period, Release);
        counter.load(hw_period);

        // The first overflow can follow `enable` at once, and must find the event running.
        if !self.change(State::Loading, State::Running) {
            self.state.store(State::Stopped as u8, Release);
            return;
        }
        counter.enable(hw_period);
        if self.is(State::Stopped) {
            // An NMI stopped the event, perhaps just before we enabled it.
            counter.halt(hw_period);
        }
    }

    /// Stops the counter and brings the count up to date, unless it is stopped.
    pub fn stop(&self, counter: &impl Counter) {
        // Before the state changes, for from then on the handler leaves the counter alone.
        counter.expect_late_nmi();
        if self.change(State::Running, State::Stopping) {
            let events = counter.halt(self.hw_period());
            if events >= self.hw_period() {
                counter.overflow_is_unserved();
            }
            counter.set_period(self.settle(counter, events));
        } else if self.change(State::Serving, State::Stopping) {
            counter.halt(self.hw_period());
        } else {
            self.change(State::Loading, State::Cancelled);
            return;
        }
        self.state.store(State::Stopped as u8, Release);
    }

    /// Brings the count up to date.
    pub fn read(&self, counter: &impl Counter) {
        self.read_with(counter, |hw_period| counter.peek(hw_period));
    }

    /// Like [`CounterState::read`], with `peek` in place of [`Counter::peek`].
    #[inline]
    pub fn read_with(&self, counter: &impl Counter, peek: impl Fn(u64) -> Option<u64>) {
        loop {
            let before = self.counted.load(Acquire);
            if !self.is_running() {
                return;
            }
            let Some(events) = peek(self.hw_period()) else {
                return;
            };
            let events = (events & EVENTS).max(before & EVENTS);
            let after = before & !EVENTS | events;
            if self
                .counted
                .compare_exchange(before, after, SeqCst, SeqCst)
                .is_ok()
            {
                return counter.add(events.wrapping_sub(before & EVENTS));
            }
        }
    }

    /// Counts an overflow that came after `events`, and returns the length of the period if that
    /// ended it. Follow it with [`CounterState::finish`].
    ///
    /// If the event is not running, this does nothing: whoever stops it does the counting.
    #[inline]
    pub fn overflow(&self, counter: &impl Counter, events: u64) -> Option<u64> {
        if !self.change(State::Running, State::Serving) {
            return None;
        }
        let mut period = self.settle(counter, events);
        let ended = period.roll_over(counter.limits());
        counter.set_period(period);
        ended
    }

    /// Returns the hardware period to program after an overflow, unless the event has been stopped
    /// or restarted meanwhile, as emitting a sample may do.
    #[inline]
    pub fn finish(&self, counter: &impl Counter) -> Option<u64> {
        if !self.is(State::Serving) {
            return None;
        }
        let hw_period = counter.period().hw_period(counter.limits());
        self.hw_period.store(hw_period, Release);
        self.change(State::Serving, State::Running)
            .then_some(hw_period)
    }
}
