// SPDX-License-Identifier: GPL-2.0

//! A module that names every path of `perf` and `hw` in the first release. Never edit it.

#![forbid(unsafe_code)]
#![allow(dead_code, missing_docs, unused)]

mod paths {
    use hw::abi::branch::{
        select::{
            ABORT_TX as _, ANY as _, ANY_CALL as _, ANY_RETURN as _, CALL as _, CALL_STACK as _,
            COND as _, COUNTERS as _, HV as _, IND_CALL as _, IND_JUMP as _, IN_TX as _,
            KERNEL as _, MAX as _, NO_TX as _, USER as _,
        },
        Entry as _, Flags as _, Stack as _, Type as _, DEPTH as _,
    };
    use hw::abi::memory::{
        blocked::{BY_ADDRESS as _, BY_DATA as _, UNKNOWN as _},
        level::{
            ANY_CACHE as _, CXL as _, FAR_CACHE as _, FILL_BUFFER as _, IO as _, L1 as _,
            L1_STORE_HIT as _, L1_STORE_MISS as _, L2 as _, L2_MISS_BUFFER as _, L3 as _,
            L3_OR_PEER as _, L4 as _, LOCAL_RAM as _, MEMORY_SIDE_CACHE as _, MISSED as _,
            MISSED_L3 as _, NEAR_CACHE as _, OTHER_L3 as _, OTHER_NODE as _, OTHER_RAM as _,
            OTHER_RAM_OR_L3 as _, PERSISTENT as _, PERSISTENT_HIT as _, PLAIN_IO as _,
            PLAIN_UNCACHED as _, RAM as _, REMOTE as _, REMOTE_RAM as _, RESERVED as _,
            UNCACHED as _, UNKNOWN as _,
        },
        lock::{LOCKED as _, UNKNOWN as _},
        op::{LOAD as _, STORE as _, UNKNOWN as _},
        snoop::{FORWARD as _, HIT as _, HIT_MODIFIED as _, MISS as _, NONE as _, UNKNOWN as _},
        tlb::{L1_HIT as _, L2_HIT as _, L2_MISS as _, UNKNOWN as _},
        Access as _, Latency as _, Source as _,
    };
    use hw::abi::{
        sample::{
            ADDR as _, BRANCH_STACK as _, CODE_PAGE_SIZE as _, CPU as _, DATA_PAGE_SIZE as _,
            DATA_SRC as _, ID as _, IDENTIFIER as _, IP as _, PERIOD as _, PHYS_ADDR as _,
            RAW as _, READ as _, REGS_INTR as _, REGS_USER as _, STREAM_ID as _, TID as _,
            TIME as _, TRANSACTION as _, WEIGHT as _, WEIGHT_STRUCT as _,
        },
        Attr as _, Exclude as _, Kind as _, Rate as _, Refusal as _, Registers as _,
    };
    use hw::catalog::{aliases as _, enumerate as _, legacy as _, Group as _, Legacy as _};
    use hw::cpu::{is_kernel_address as _, Cpuid as _, Leaf as _, Signature as _, Vendor as _};
    use hw::ibs::{
        faulty_register as _, is_stuck as _, lvt_offset as _, Cap as _, Caps as _, Config as _,
        Control as _, Errata as _, Fetch as _, File as _, Ibs as _, Op as _, Pending as _,
        Raw as _, Report as _, Unit as _, Unusable as _,
    };
    use hw::intel::counters::{Core as _, Counters as _, Status as _};
    use hw::intel::lbr::{
        entries as _, forget as _, report as _, restore as _, save as _, saved as _, wipe as _,
        Entries as _, Filter as _, Lbr as _, Order as _, Recording as _, COUNT_WIDTH as _,
        SAVED_WORDS as _,
    };
    use hw::intel::pebs::{
        configure as _, stored_reload as _, Caps as _, Demand as _, Format as _, Found as _,
        Precise as _, Report as _,
    };
    use hw::intel::record::{records as _, Record as _, Records as _, Survey as _, Words as _};
    use hw::intel::{
        Capabilities as _, Choice as _, Config as _, Enumeration as _, Intel as _, LbrCaps as _,
        Unusable as _,
    };
    use hw::msr::{Access as _, Flag as _, Msr as _, Pmc as _, Set as _};
    use hw::ownership::{
        Error as _, Name as _, Owner as _, Range as _, Span as _, Storage as _, Table as _,
    };
    use hw::period::{Limits as _, Period as _};
    use hw::placement::{Placement as _, Slot as _, Slots as _, SLOTS as _};
    use hw::run::{Counter as _, Run as _};
    use perf::abi::{
        branch as _, memory as _, sample as _, Attr as _, Exclude as _, Kind as _, Rate as _,
        Refusal as _, Registers as _,
    };
    use perf::allocator::{add_group as _, span as _, Allocator as _, Reservation as _, Span as _};
    use perf::apic::{unmask_counter_nmi as _, ExtendedNmi as _};
    use perf::cpu::{with_core_types as _, Cpu as _, ThisCpu as _};
    use perf::guests::Guests as _;
    use perf::msr::{Claim as _, Register as _, Registers as _};
    use perf::pebs::{Buffer as _, Buffers as _};
    use perf::stats::Listing as _;
    use perf::sysfs::Files as _;
    use perf::takeover::{Builtin as _, Takeover as _};
    use perf::xsave::{LbrArea as _, LbrXsave as _};
    use perf::{
        abi as _, errno as _, is_on as _, with_irqs_off as _, Accepted as _, Active as _,
        Clock as _, Description as _, Due as _, Event as _, Fault as _, IrqsOff as _, Leader as _,
        Lease as _, Limits as _, Local as _, NmiSource as _, OnDemand as _, Overflow as _,
        Pmu as _, Polled as _, Registration as _, Request as _, Sample as _, Sampler as _,
        Sched as _, Slot as _, Slots as _, TaskMemory as _, TypeNumber as _, Workspace as _,
    };
}

use hw::{
    intel::{
        counters::{Core, Counters},
        lbr::Order,
        pebs::{Demand, Found},
        Choice, Intel,
    },
    period::Period,
    run::{Counter, Run},
};
use kernel::prelude::*;
use perf::{msr::Registers, *};

module! {
    type: Driver,
    name: "released",
    license: "GPL",
}

struct Driver;

impl kernel::Module for Driver {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let description = || Description {
            name: c"released",
            type_number: TypeNumber::ANY,
            module,
            files: sysfs::Files::default(),
            hybrid: false,
            task_memory: None,
        };
        Registration::with_nmi(description(), Driver)?;
        Registration::with_timer(description(), Driver)?;
        Ok(Self)
    }
}

#[vtable]
impl Pmu for Driver {
    type Event = ();
    type Shared = ();
    type Plan = ();

    fn init(&self, request: &Request<'_, Self>) -> Result<Accepted<()>> {
        let _ = (
            request.attr,
            &request.leader,
            request.members(),
            request.may_see_kernel(),
        );
        Ok(Accepted {
            data: (),
            slots: Slots(1),
            limits: Limits {
                min: 1,
                max: 1,
                step: 1,
                repeats: false,
            },
            period: None,
            sees_task_switches: false,
            needs_task_memory: false,
        })
    }

    fn check_period(&self, _: &(), _: u64) -> Result {
        Ok(())
    }

    fn fits_beside<'a, I: Iterator<Item = &'a ()>>(&self, _: &(), _: impl Fn() -> I) -> bool {
        true
    }

    fn load(&self, cx: Local<'_, Self>, event: Active<'_, Self>, _: u64) {
        let _ = (
            cx.irqs_off().read_code(0),
            cx.shared(),
            cx.occupied(),
            cx.event(event.slot()),
            cx.events(),
        );
        let _ = (
            event.is_running(),
            event.period(),
            event.event().group(),
            event.event().slot(),
            event.event().data(),
        );
        cx.report(Fault::StuckStatus);
    }

    fn enable(&self, _: Local<'_, Self>, _: Active<'_, Self>, _: u64) {}

    fn halt(&self, _: Local<'_, Self>, event: Active<'_, Self>, _: u64) -> u64 {
        event.piece()
    }

    fn peek(&self, _: Local<'_, Self>, _: Active<'_, Self>, _: u64) -> Option<u64> {
        None
    }

    fn added(&self, Sched { local, plan }: Sched<'_, Self>, _: Active<'_, Self>) {}

    fn removed(&self, _: Sched<'_, Self>, _: Active<'_, Self>) {}

    fn pause(&self, cx: Sched<'_, Self>) {
        cx.sampler();
    }

    fn resume(&self, _: Sched<'_, Self>) {}

    fn task_leaving(&self, _: Sched<'_, Self>, _: &mut [u64]) {}

    fn task_entering(&self, _: Sched<'_, Self>, _: &mut [u64]) {}

    fn is_on_this_cpu(&self, _: IrqsOff<'_>) -> bool {
        true
    }

    fn cpu_online(&self, _: Sched<'_, Self>) -> Result {
        Ok(())
    }

    fn cpu_offline(&self, _: Sched<'_, Self>) {}
}

impl NmiSource for Driver {
    type Scratch = ();

    fn interrupt(&self, cx: Sampler<'_, Self>, _: &mut ()) -> u32 {
        for event in cx.local.events() {
            let mut overflow = cx.overflow(event, 1);
            let sample = Sample::new()
                .exact_ip(None)
                .at(0, true, None)
                .time(None)
                .raw(&[])
                .memory(None);
            overflow
                .due()
                .and_then(|due| due.emit_one(sample, false))
                .map(Due::discard);
            overflow.finish();
        }
        cx.late();
        cx.interrupted_user().into()
    }
}

impl Polled for Driver {
    const INTERVAL: u64 = 1;

    fn poll(&self, _: Sampler<'_, Self>) {}
}

impl Counter for Driver {
    fn limits(&self) -> &Limits {
        unimplemented!()
    }

    fn period(&self) -> Period {
        unimplemented!()
    }

    fn set_period(&self, _: Period) {}

    fn add(&self, _: u64) {}

    fn expect_late_nmi(&self) {}

    fn load(&self, _: u64) {}

    fn enable(&self, _: u64) {}

    fn halt(&self, _: u64) -> u64 {
        Run::default().piece() + self.period().piece(self.limits())
    }

    fn peek(&self, _: u64) -> Option<u64> {
        None
    }
}

fn intel(intel: &Intel, registers: Registers<'_, Core>, buffers: &pebs::Buffers, slot: Slot) {
    let _ = (
        intel.pmu,
        intel.lbr,
        intel.pebs,
        intel.name(),
        intel.terms(),
        intel.events(),
        intel.extra_terms(),
    );
    let _ = (
        intel.max_precise(),
        intel.unmasks_late(),
        intel.forward_distance(0),
        Choice { spare: true },
    );
    Counters::default().acquire(&registers, intel);
    Order::default().follow([Some(slot)].into_iter());
    Found::take(&registers, slot).restore(&registers, slot, true);
    buffers.on(registers).install(&Demand {
        counters: 0,
        groups: 0,
        urgent: false,
    });
}
