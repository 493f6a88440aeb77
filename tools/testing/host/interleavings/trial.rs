// SPDX-License-Identifier: GPL-2.0

//! One operation with its NMIs, and the books that must balance afterwards.

use crate::{
    bindings::{perf_event, PERF_SAMPLE_READ},
    machine::{machine, Counters, Machine},
    perf_core::{Event, Registered},
    scenarios::{Operation, Scenario, Spec},
};
use perf_base::{abi::branch::Stack, state::CounterState};
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

/// More work than any scenario's period takes.
const PATIENCE: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Nmi {
    /// The subject overflows.
    Own,
    /// As `Own`, and its sample gets it throttled.
    Throttling,
    /// As `Own`, and its sample has the core tune its period.
    Tuning,
    /// The subject overflows, but the NMI waits for the next one or for the operation's end.
    Late,
    /// The other unit or counter overflows.
    Other,
    /// Someone else's, whose handler reads the subject.
    Foreign,
    /// Someone else's, whose handler stops the subject.
    Stopping,
}

struct Account {
    spec: Spec,
    event: Event,
    /// What the hardware has counted for it.
    truth: Cell<u64>,
    overflows: Cell<u64>,
    samples: Cell<u64>,
    /// The overflows that must yet give a sample. Stopping the event forgives them.
    owed: Cell<u64>,
    /// The sources in its latest branch stack.
    branches: RefCell<Vec<u64>>,
}

pub struct Trial {
    // Dropped before their PMUs.
    accounts: Vec<Account>,
    pmus: Vec<Registered>,
    nmis: Vec<(usize, Nmi)>,
    /// `None` while no NMI may land.
    steps: Cell<Option<usize>>,
    current: Cell<Option<Nmi>>,
    is_nmi_on_its_way: Cell<bool>,
    was_stopped_by_nmi: Cell<bool>,
}

thread_local!(static TRIAL: RefCell<Option<Rc<Trial>>> = const { RefCell::new(None) });

pub fn trial() -> Rc<Trial> {
    TRIAL.with_borrow(|trial| trial.clone().unwrap())
}

fn increase(cell: &Cell<u64>, amount: u64) {
    cell.set(cell.get() + amount);
}

impl Trial {
    fn subject(&self) -> &Account {
        &self.accounts[0]
    }

    fn pmu(&self, account: &Account) -> &Registered {
        &self.pmus[account.spec.pmu]
    }

    fn run<'a>(&self, account: &'a Account) -> &'a CounterState {
        self.pmu(account).state(&account.event).0
    }

    /// Does a little of `account`'s kind of work. Returns whether any counter raised an NMI.
    fn work(&self, account: &Account) -> bool {
        let pmu = self.pmu(account);
        for counted in machine().run(account.spec.work, pmu.counters) {
            let is_owner = |owner: &&Account| {
                owner.spec.pmu == account.spec.pmu && pmu.state(&owner.event).1 == 1 << counted.slot
            };
            let owner = self.accounts.iter().find(is_owner);
            let owner = owner.expect("a counter runs with no event");
            if self.run(owner).is_stopped() {
                // Starting looks again after it has enabled the counter.
                assert!(self.current.get().is_some(), "a stopped event counts");
                continue;
            }
            increase(&owner.truth, counted.events);
            increase(&owner.overflows, counted.overflowed.into());
            increase(
                &owner.owed,
                (counted.overflowed && self.run(owner).is_running()).into(),
            );
        }
        machine().pmu().take_nmi()
    }

    fn overflow(&self, account: &Account) -> bool {
        let before = account.overflows.get();
        let mut raised = false;
        for _ in 0..PATIENCE {
            raised |= self.work(account);
            if account.overflows.get() != before {
                break;
            }
        }
        raised
    }

    /// Runs the handlers as `default_do_nmi()` does, for an NMI and any that is latched behind it.
    fn deliver(&self, foreign_handler: Option<&dyn Fn()>) {
        let handle = || match self.pmus.iter().map(Registered::serve_nmi).sum::<u32>() {
            0 => self.pmus.iter().any(Registered::claim_owed_nmi).into(),
            causes => causes,
        };
        // Only after a foreign NMI, which can use our claim up, may one of ours go on to the
        // handlers of unknown NMIs.
        let has_foreign = |&(_, nmi): &(usize, Nmi)| matches!(nmi, Nmi::Foreign | Nmi::Stopping);
        let is_late = || {
            self.nmis.iter().any(has_foreign) && self.pmus.iter().any(Registered::claim_late_nmi)
        };
        let handled = handle() + u32::from(foreign_handler.inspect(|handler| handler()).is_some());
        assert!(handled != 0 || is_late(), "an NMI is unclaimed");
        if self.is_nmi_on_its_way.take() {
            let is_swallowed = handled > 1;
            assert!(
                handle() != 0 || is_swallowed || is_late(),
                "a late NMI is unclaimed"
            );
        }
    }

    fn stop_from_nmi(&self) {
        let subject = self.subject();
        self.was_stopped_by_nmi
            .set(self.was_stopped_by_nmi.get() || !self.run(subject).is_stopped());
        subject.owed.set(0);
        subject.event.stop();
    }

    fn land(&self, nmi: Nmi) {
        match nmi {
            Nmi::Foreign => self.deliver(Some(&|| _ = self.subject().event.read())),
            Nmi::Stopping => self.deliver(Some(&|| self.stop_from_nmi())),
            Nmi::Late if self.overflow(self.subject()) => self.is_nmi_on_its_way.set(true),
            Nmi::Late => {}
            _ if self.overflow(&self.accounts[usize::from(nmi == Nmi::Other)]) => {
                self.deliver(None)
            }
            _ => {}
        }
    }

    fn between_steps() {
        let this = trial();
        let Some(step) = this.steps.take() else {
            return;
        };
        for account in this
            .accounts
            .iter()
            .filter(|account| this.run(account).is_stopped())
        {
            account.owed.set(0);
        }
        for &(_, nmi) in this.nmis.iter().filter(|(at, _)| *at == step) {
            this.current.set(Some(nmi));
            this.land(nmi);
            this.current.set(None);
        }
        this.steps.set(Some(step + 1));
    }

    /// Returns whether the event has been throttled.
    pub fn take_sample(&self, raw: *mut perf_event, branches: Option<&Stack>) -> bool {
        let account = self
            .accounts
            .iter()
            .find(|account| account.event.is(raw))
            .unwrap();
        increase(&account.samples, 1);
        assert!(
            account.samples.get() <= account.overflows.get(),
            "a sample is doubled"
        );
        account.owed.set(account.owed.get().saturating_sub(1));
        let entries = branches.map_or(&[][..], |stack| &stack.entries[..stack.len as usize]);
        *account.branches.borrow_mut() = entries.iter().map(|entry| entry.from).collect();

        // As for `PERF_SAMPLE_READ`.
        for member in &self.accounts {
            member.event.read();
        }
        match self.current.get().filter(|_| self.subject().event.is(raw)) {
            Some(Nmi::Throttling) => self.stop_from_nmi(),
            Some(Nmi::Tuning) => {
                account.owed.set(0);
                account.event.change_period(0);
                return false;
            }
            _ => return false,
        }
        true
    }

    fn set_up(&self, operation: Operation) {
        let (subject, other) = (self.subject(), &self.accounts[1]);
        if operation != Operation::AddFirst && operation != Operation::DelLast {
            self.pmu(other).paused(|| other.event.add());
        }
        if operation != Operation::Add && operation != Operation::AddFirst {
            self.pmu(subject).paused(|| subject.event.add());
        }
        assert!(!self.work(subject) && !self.work(other));
        if matches!(operation, Operation::Start | Operation::Unthrottle) {
            subject.event.stop();
        }
        // No NMI is expected any more.
        increase(&machine().clock, 10_000_000_000);
    }

    fn perform(&self, operation: Operation) {
        let (event, pmu) = (&self.subject().event, self.pmu(self.subject()));
        match operation {
            Operation::Add | Operation::AddFirst => pmu.paused(|| event.add()),
            Operation::Del | Operation::DelLast => pmu.paused(|| event.del()),
            Operation::Start => event.start(),
            Operation::Stop => event.stop(),
            Operation::Unthrottle => pmu.paused(|| event.start()),
            Operation::Read => _ = event.read(),
            Operation::ChangePeriod => pmu.paused(|| event.change_period(self.subject().spec.step)),
            Operation::SwitchTasks => pmu.paused(|| pmu.switch_tasks()),
            Operation::MakeRoom => pmu.paused(|| self.accounts[2].event.add()),
        }
    }

    fn check_subjects_state(&self, operation: Operation) {
        use Operation::*;

        let run = self.run(self.subject());
        let must_run = match (operation, self.was_stopped_by_nmi.get()) {
            (Del | DelLast | Stop, _) => false,
            // These stop the event and start it, so the NMI's stop may have come first.
            (ChangePeriod | MakeRoom, true) => run.is_running(),
            (_, was_stopped) => !was_stopped,
        };
        assert_eq!((run.is_running(), run.is_stopped()), (must_run, !must_run));
    }

    /// A running event must still sample, and one that is stopped must be off.
    fn check_it_carries_on(&self, account: &Account, stale_branches: Option<u64>) {
        assert_eq!(account.owed.get(), 0, "a sample is lost");
        let (truth, samples) = (account.truth.get(), account.samples.get());
        if self.overflow(account) {
            self.deliver(None);
        }
        if self.run(account).is_stopped() {
            return assert_eq!(
                (truth, samples),
                (account.truth.get(), account.samples.get())
            );
        }
        if account.spec.metric.is_some() {
            return assert!(account.truth.get() > truth, "it counts no more");
        }
        assert_eq!(account.samples.get(), samples + 1, "it samples no more");
        if account.spec.attr.branch_sample_type != 0 {
            let branches = account.branches.borrow();
            assert_eq!(
                branches.first(),
                Some(&machine().serial.get()),
                "the LBR is off"
            );
            assert!(
                branches.last() > stale_branches.as_ref(),
                "another task's branch is shown"
            );
        }
    }

    fn check_counts(&self) {
        for account in &self.accounts {
            self.pmu(account).paused(|| account.event.del());
        }
        assert!(!machine().pmu().is_running(), "the hardware is left on");
        for account in &self.accounts {
            let unknowable = match self.pmu(account).counters {
                Counters::Intel => 0,
                unit => machine().unknowable[usize::from(unit == Counters::IbsOp)].get(),
            };
            let truth = account.truth.get();
            let count = account.event.read();
            assert!(
                (truth.saturating_sub(unknowable)..=truth).contains(&count),
                "counted {count} of {truth}"
            );
            if let Some(share) = account.event.1.as_deref().map(Event::read) {
                assert!(
                    (truth * 99 / 100..=truth).contains(&share),
                    "a metric has {share} of {truth}"
                );
            }
        }
    }

    /// Runs the subject alone, with an NMI after each of these amounts of work. Returns its samples
    /// and its count.
    pub fn interrupt_after(scenario: &Scenario, amounts: &[usize]) -> (u64, u64) {
        let this = Self::begin(scenario, &[]);
        let (subject, pmu) = (this.subject(), this.pmu(this.subject()));
        pmu.paused(|| subject.event.add());
        for &amount in amounts {
            (0..amount).for_each(|_| _ = this.work(subject));
            this.deliver(None);
        }
        pmu.paused(|| subject.event.del());
        TRIAL.set(None);
        (subject.samples.get(), subject.event.read())
    }

    fn begin(scenario: &Scenario, nmis: &[(usize, Nmi)]) -> Rc<Self> {
        core::BETWEEN_STEPS.set(|| {});
        TRIAL.set(None);
        Machine::power_on(scenario.model, scenario.is_amd);
        let pmus = if scenario.is_amd {
            crate::amd_driver::register()
        } else {
            crate::intel_driver::register()
        };
        let open = |&spec: &Spec| Account {
            spec,
            event: pmus[spec.pmu].open(spec.attr, spec.metric),
            truth: Cell::default(),
            overflows: Cell::default(),
            samples: Cell::default(),
            owed: Cell::default(),
            branches: RefCell::default(),
        };
        let this = Rc::new(Self {
            accounts: scenario.events.iter().map(open).collect(),
            pmus,
            nmis: nmis.to_vec(),
            steps: Cell::new(None),
            current: Cell::new(None),
            is_nmi_on_its_way: Cell::new(false),
            was_stopped_by_nmi: Cell::new(false),
        });
        if scenario.events[0].attr.sample_type & u64::from(PERF_SAMPLE_READ) != 0 {
            this.accounts[1].event.join(&this.subject().event);
        }
        TRIAL.set(Some(this.clone()));
        this
    }

    /// Panics if anything is amiss. Returns the number of places where an NMI could land.
    pub fn attempt(scenario: &Scenario, operation: Operation, nmis: &[(usize, Nmi)]) -> usize {
        let this = Self::begin(scenario, nmis);
        this.set_up(operation);
        let is_new_task = matches!(operation, Operation::Add | Operation::SwitchTasks);
        let stale_branches = is_new_task.then(|| machine().serial.get());

        core::BETWEEN_STEPS.set(Self::between_steps);
        this.steps.set(Some(0));
        this.perform(operation);
        Self::between_steps();
        let steps = this.steps.take().unwrap();
        core::BETWEEN_STEPS.set(|| {});
        if this.is_nmi_on_its_way.take() {
            this.deliver(None);
        }

        this.check_subjects_state(operation);
        for account in &this.accounts[..2] {
            this.check_it_carries_on(account, stale_branches);
        }
        this.check_counts();
        TRIAL.set(None);
        steps
    }
}
