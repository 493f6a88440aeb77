// SPDX-License-Identifier: GPL-2.0

//! The data of Intel's core PMU, and of each of its events.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicU8, Ordering::Relaxed};
use hw::intel::{
    counters::CoreMsrs,
    lbr::{CountOrder, Lbr},
    pebs::{Caps, Format, Precise},
    topdown::{Reading, Role},
    Config, Detour, Intel,
};
use kernel::{prelude::*, sync::Arc};
use perf::{
    abi::{branch::Stack, Exclude},
    guests::{Guests, NoGuests},
    msr::Registers,
    pebs::Buffers,
    xsave::{LbrArea, LbrXsave},
    Active, BranchSnapshots, CoreTakeover, Lease, Local, OnDemand, SharedClaim, Slot, Slots,
    Workspace,
};

/// What the PMUs of a hybrid processor share.
pub(super) struct Resources {
    counters: OnDemand<SharedClaim<CoreMsrs>>,
    lbr: OnDemand<SharedClaim<Lbr>>,
    buffers: OnDemand<Buffers>,
    stacks: OnDemand<Workspace<BranchBuffers>>,
    pub(super) guests: Arc<Guests>,
    pub(super) snapshots: Option<BranchSnapshots>,
    /// Last, for the built-in driver must find its calls restored.
    pub(super) takeover: Arc<CoreTakeover>,
}

impl Resources {
    pub(super) fn new(
        module: &ThisModule,
        takeover: Arc<CoreTakeover>,
        snapshots: Option<BranchSnapshots>,
    ) -> Result<Arc<Self>> {
        let this = Self {
            counters: OnDemand::new()?,
            lbr: OnDemand::new()?,
            buffers: OnDemand::new()?,
            stacks: OnDemand::new()?,
            guests: Guests::new(module)?,
            snapshots,
            takeover,
        };
        Ok(Arc::new(this, GFP_KERNEL)?)
    }

    /// Unless KVM switches our counters, we can tell the host's events from a guest's only by
    /// having no guests.
    fn keep_guests_away(&self) -> Result<NoGuests> {
        NoGuests::new(&self.guests).ok_or_else(|| {
            if perf::may_log() {
                pr_warn!("no exclude_guest or exclude_host while a KVM guest could run: stop any guests and 'rmmod kvm_intel', or use the kernel's own driver\n");
            }
            // Tools know this error, and try again without the attribute.
            EINVAL
        })
    }

    pub(super) fn lease(&self, intel: &Intel, config: Config, exclude: Exclude) -> Result<Event> {
        let counters = self
            .counters
            .lease(|| CoreTakeover::claim_counters(&self.takeover, crate::NAME))?;
        let lbr = |_| self.lbr.lease(|| self.takeover.claim_lbr(crate::NAME));
        let sampling = |(precise, caps): (_, Caps)| -> Result<_> {
            let buffers = self
                .buffers
                .lease(|| Buffers::in_place_of(&self.takeover, caps.format, &self.guests))?;
            Ok(Sampling::new(precise, caps.format, buffers))
        };
        Ok(Event {
            config,
            detour: AtomicU8::new(0),
            left_at_halt: AtomicU64::new(0),
            order: CountOrder::default(),
            stacks: (config.reports_branches && config.precise.is_none())
                .then(|| self.stacks.lease(Workspace::new))
                .transpose()?,
            counters,
            lbr: config.filter.map(lbr).transpose()?,
            sampling: config.precise.zip(intel.pebs).map(sampling).transpose()?,
            account: Account::default(),
            exclude,
            _no_guests: ((exclude.guest || exclude.host) && !self.guests.are_switched())
                .then(|| self.keep_guests_away())
                .transpose()?,
        })
    }
}

pub(super) struct CorePmu {
    pub(super) intel: Intel,
    pub(super) xsave: Option<LbrXsave>,
    pub(super) resources: Arc<Resources>,
}

pub(super) struct Event {
    pub(super) config: Config,
    /// Its [`Detour`], chosen each time that it is added.
    pub(super) detour: AtomicU8,
    /// Under auto counter reload: how far its counter was from overflowing as it halted, or zero.
    pub(super) left_at_halt: AtomicU64,
    pub(super) counters: Lease<SharedClaim<CoreMsrs>>,
    /// Held by the events that have a filter.
    pub(super) lbr: Option<Lease<SharedClaim<Lbr>>>,
    pub(super) order: CountOrder,
    /// Held by the events whose samples take branches from the LBR's registers.
    pub(super) stacks: Option<Lease<Workspace<BranchBuffers>>>,
    pub(super) sampling: Option<Sampling>,
    pub(super) account: Account,
    pub(super) exclude: Exclude,
    /// Held by the events that exclude guests or the host, if KVM cannot be told of them.
    _no_guests: Option<NoGuests>,
}

impl CorePmu {
    /// Makes an ordinary counter overflow after `hw_period` more events.
    #[inline]
    pub(super) fn reload(&self, cx: Local<'_, Self>, event: Active<'_, Self>, hw_period: u64) {
        let registers = event.counters.on(cx.irqs_off());
        cx.shared()
            .load(&registers, &self.intel, event.slot(), hw_period);
        if let Some(sampling) = &event.sampling {
            sampling.loaded(hw_period);
        }
    }
}

impl Event {
    pub(super) fn setup(&self) -> (&Config, Detour) {
        (&self.config, Detour(self.detour.load(Relaxed)))
    }

    /// Whether it is a topdown metric, and so has no counter of its own.
    #[inline]
    pub(super) fn is_metric(&self) -> bool {
        matches!(self.config.topdown, Some(Role::Metric(_)))
    }

    /// Its counter, plus `offset`.
    #[inline]
    pub(super) fn count(
        &self,
        cx: Local<'_, CorePmu>,
        intel: &Intel,
        slot: Slot,
        offset: u64,
    ) -> u64 {
        cx.shared()
            .elapsed(&self.counters.on(cx.irqs_off()), intel, slot, offset)
    }
}

/// Access to the counters' registers, through the claim of any event on this CPU. With no event,
/// another module may own them.
#[inline]
pub(super) fn any_registers(cx: Local<'_, CorePmu>) -> Option<Registers<'_, CoreMsrs>> {
    Some(
        cx.events()
            .next()?
            .event()
            .data()
            .counters
            .on(cx.irqs_off()),
    )
}

/// The precise events on these counters.
#[inline]
pub(super) fn precise_events(
    cx: Local<'_, CorePmu>,
    slots: Slots,
) -> impl Iterator<Item = (Active<'_, CorePmu>, &Sampling)> {
    let events = slots.filter_map(move |slot| cx.event(slot));
    events.filter_map(|event| Some((event, event.event().data().sampling.as_ref()?)))
}

/// Where an NMI builds branch stacks.
#[derive(Default)]
pub(super) struct BranchBuffers {
    /// A copy of the LBR, made with `xsaves` or if several events overflow in one interrupt.
    pub(super) snapshot: LbrArea,
    pub(super) stack: Stack,
}

/// What the leader of a topdown group keeps.
#[derive(Default)]
pub(super) struct Account {
    /// The last reading. The registers go on from it when the leader is next on a CPU, for a
    /// program that reads them with `rdpmc` must not see them restart.
    slots: AtomicU64,
    metrics: AtomicU64,
    /// Keeps an NMI from crediting the same slots again.
    pub(super) is_being_updated: AtomicBool,
}

impl Account {
    pub(super) fn credited(&self) -> Reading {
        Reading {
            slots: self.slots.load(Relaxed),
            metrics: self.metrics.load(Relaxed),
        }
    }

    pub(super) fn set_credited(&self, reading: Reading) {
        self.slots.store(reading.slots, Relaxed);
        self.metrics.store(reading.metrics, Relaxed);
    }
}

/// What a precise event has, and others do not.
pub(super) struct Sampling {
    pub(super) config: Precise,
    pub(super) format: Format,
    pub(super) buffers: Lease<Buffers>,
    /// The period that the hardware reloads the counter with after each record, or zero.
    pub(super) reload: AtomicU64,
    pub(super) offset: Offset,
    /// Whether its records have a snapshot of every member of its group.
    pub(super) records_all_counts: AtomicBool,
}

impl Sampling {
    fn new(config: Precise, format: Format, buffers: Lease<Buffers>) -> Self {
        Self {
            config,
            format,
            buffers,
            reload: AtomicU64::new(0),
            offset: Offset::default(),
            records_all_counts: AtomicBool::new(false),
        }
    }
}

/// Added to the counter, this gives the events that are not yet accounted for.
///
/// It leaves out the reloads of the records in the buffer until they are credited. The lowest bit
/// says that they are, so that an NMI never sees one change without the other.
#[derive(Default)]
pub(super) struct Offset(AtomicU64);

impl Offset {
    const CREDITED: u64 = 1;

    /// Also returns whether the records are credited.
    #[inline]
    pub(super) fn get(&self) -> (u64, bool) {
        let word = self.0.load(Relaxed);
        (word >> 1, word & Self::CREDITED != 0)
    }

    #[inline]
    pub(super) fn set(&self, events: u64) {
        let credited = self.0.load(Relaxed) & Self::CREDITED;
        self.0.store((events << 1) | credited, Relaxed);
    }

    #[inline]
    pub(super) fn credit(&self, reloads: u64) {
        let unless_set = !self.0.load(Relaxed) & Self::CREDITED;
        self.0.fetch_add((reloads << 1) | unless_set, Relaxed);
    }

    #[inline]
    pub(super) fn add(&self, events: u64) {
        self.0.fetch_add(events << 1, Relaxed);
    }

    #[inline]
    pub(super) fn account_for(&self, events: u64) {
        self.0.fetch_sub(events << 1, Relaxed);
    }

    #[inline]
    pub(super) fn buffer_emptied(&self) {
        self.0.fetch_and(!Self::CREDITED, Relaxed);
    }
}
