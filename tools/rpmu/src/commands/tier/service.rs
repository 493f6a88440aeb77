// SPDX-License-Identifier: GPL-2.0

//! When to read the samples, to change the period, to plan and to move.

use super::{options::Options, report::Report};
use crate::{
    sampling::{rings::Rings, target::Target},
    system::{numa::Kernel, time::timed},
    tiering::placement::{
        engine::{Engine, State},
        pace::{Pace, Spending},
    },
};
use anyhow::Result;
use std::{
    mem,
    thread::sleep,
    time::{Duration, Instant},
};

/// How often the rings are emptied.
const TICK: Duration = Duration::from_millis(100);
/// How often the period is reviewed, and the shortest time between plans.
const ROUND: Duration = Duration::from_secs(1);

pub struct Service {
    target: Target,
    rings: Rings,
    engine: Engine,
    kernel: Kernel,
    pace: Pace,
    overflow_cost: Duration,
    start: Instant,
    /// When the period was last reviewed, and the samples and the time spent reading since.
    last_review: Duration,
    samples: u32,
    reading: Duration,
    throttled: u64,
    next_plan: Duration,
    /// No plan is made until every page has been seen once, and that is outside the budget.
    has_seen_all: bool,
    /// The last review that has been reported, and what the budget has paid for since.
    last_reported: Duration,
    spent: Duration,
    /// The share of a core that was last reported.
    cpu: f64,
}

impl Service {
    pub fn new(
        options: &Options,
        target: Target,
        rings: Rings,
        mut engine: Engine,
        overflow_cost: Duration,
    ) -> Self {
        let mut kernel = Kernel {
            moves_shared_pages: options.shared,
        };
        engine.take_census(Duration::ZERO, &target.processes(), &mut kernel);
        Self {
            pace: Pace {
                budget: options.cpu_budget,
                periods: rings.event.periods(),
            },
            target,
            rings,
            engine,
            kernel,
            overflow_cost,
            start: Instant::now(),
            last_review: Duration::ZERO,
            samples: 0,
            reading: Duration::ZERO,
            throttled: 0,
            next_plan: ROUND,
            has_seen_all: false,
            last_reported: Duration::ZERO,
            cpu: 0.0,
            spent: Duration::ZERO,
        }
    }

    pub fn now(&self) -> Duration {
        self.start.elapsed()
    }

    /// Does a short piece of work, or sleeps until `wake` at the latest. Returns whether the targets
    /// are still there.
    pub fn work(&mut self, wake: Duration) -> Result<bool> {
        if !self.has_seen_all {
            self.has_seen_all = self.survey(TICK);
        } else if self.engine.has_moves() {
            self.engine.move_some(&mut self.kernel);
        } else if self.now() >= self.next_plan {
            let ((), took) = timed(|| self.plan());
            self.spent += took;
            self.next_plan = self.now() + self.pace.rest_after(took).max(ROUND);
        } else {
            sleep(TICK.min(wake.saturating_sub(self.now())));
        }
        let (goes_on, took) = timed(|| self.read_samples());
        self.reading += took;

        // A burst of misses cannot wait for the end of the round.
        let is_flooded = self.overflow_cost * self.samples > 2 * self.pace.allowance(ROUND, false);
        if is_flooded
            || self.rings.losses.throttled > self.throttled
            || self.now() - self.last_review >= ROUND
        {
            let (reviewed, took) = timed(|| self.review());
            reviewed?;
            self.reading += took;
        }
        goes_on
    }

    fn read_samples(&mut self) -> Result<bool> {
        let has_ended = self.target.ended().is_some();
        self.rings.drain(Some(Instant::now() + ROUND), |miss| {
            self.samples = self.samples.saturating_add(1);
            self.engine.record(miss);
        });
        self.engine.heat.catch_up();
        self.target.follow(&mut self.rings)?;
        Ok(!has_ended || self.target.ended().is_none())
    }

    /// Returns whether it got to the end within `time`.
    fn survey(&mut self, time: Duration) -> bool {
        let deadline = self.now() + time;
        while self.engine.survey(&mut self.kernel) {
            if self.now() >= deadline {
                return false;
            }
        }
        true
    }

    fn plan(&mut self) {
        let began = self.now();
        self.engine
            .take_census(began, &self.target.processes(), &mut self.kernel);
        // So that a larger target, whose census takes longer, gets a longer survey too.
        self.survey(TICK.max(self.now() - began));
        self.engine.plan(&mut self.kernel);
    }

    /// Accounts for the samples since the last review, and sets the period for the next.
    fn review(&mut self) -> Result<()> {
        self.rings.take_stock();
        let (now, period) = (self.now(), self.rings.event.period);
        let spending = Spending {
            time: now - mem::replace(&mut self.last_review, now),
            overflows: self
                .overflow_cost
                .mul_f64(mem::take(&mut self.rings.overflows)),
            reading: mem::take(&mut self.reading),
            was_throttled: mem::replace(&mut self.throttled, self.rings.losses.throttled)
                < self.throttled,
        };
        self.samples = 0;
        self.spent += spending.overflows + spending.reading;
        self.engine.heat.expose(spending.time, period);
        self.engine.age(now);

        let is_settled = self.engine.state() != State::Learning;
        match self.pace.next_period(period, spending, is_settled) {
            next if next == period => Ok(()),
            next => self.rings.set_period(next),
        }
    }

    pub fn report(&mut self) -> Report {
        // The NMIs are counted only at a review, so the share is that of whole rounds.
        let time = self.last_review - mem::replace(&mut self.last_reported, self.last_review);
        if !time.is_zero() {
            self.cpu = mem::take(&mut self.spent).div_duration_f64(time);
        }
        Report::take(self.now(), self.cpu, &mut self.engine, &self.rings)
    }
}
