// SPDX-License-Identifier: GPL-2.0

//! The group that records branch stacks, and logs events in them.

use super::{
    event::{builder_for, Sampled, COUNTS},
    names::Name,
};
use crate::system::{
    cpu::Cpu,
    pmu::{Config, Pmu},
};
use anyhow::{bail, ensure, Context, Result};
use hw::abi::{branch::select, sample};
use perf_event::{Builder, Counter};
use std::io;

pub const SAMPLE_TYPE: u64 = sample::IDENTIFIER | sample::TID | sample::TIME | sample::BRANCH_STACK;
/// Sampling on a logged event would inflate its rate. Every CPU with an LBR has this one.
const LEADER: &str = "branch-instructions";

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub type_number: u32,
    pub config: Config,
    pub branch_sample_type: u64,
}

#[derive(Clone)]
pub struct BranchEvent {
    pub period: u64,
    /// The group on each PMU, the leader first.
    pub groups: Vec<(String, Vec<Member>)>,
    /// What the user should know of how it differs from what was asked.
    pub notes: Vec<String>,
    excludes_kernel: bool,
}

impl BranchEvent {
    pub fn new(names: &[Name], period: u64) -> Result<Self> {
        let mut pmus = Pmu::all();
        pmus.retain(|pmu| pmu.caps.get("branches").is_some_and(|depth| depth != "0"));
        if pmus.is_empty() {
            bail!(
                "{}; -i reads a recording from another machine",
                why_no_lbr(&Cpu::probe())
            );
        }
        for pmu in names.iter().filter_map(|name| name.pmu.as_ref()) {
            ensure!(
                pmu == "cpu" || pmus.iter().any(|known| known.name == *pmu),
                "there is no PMU {pmu:?} with an LBR"
            );
        }
        let mut event = Self {
            period,
            groups: Vec::new(),
            notes: Vec::new(),
            excludes_kernel: names.iter().any(|name| name.modifiers.contains('u')),
        };
        for pmu in &pmus {
            event.add_group(pmu, names)?;
        }
        // As perf does for an ordinary user.
        let is_refused = |event: &Self| {
            event
                .open(0, |_| ())
                .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
        };
        event.excludes_kernel |= is_refused(&event);
        event.check_members()?;
        Ok(event)
    }

    fn add_group(&mut self, pmu: &Pmu, names: &[Name]) -> Result<()> {
        let member = |name: &Name, branch_sample_type| {
            let (type_number, config) = name.encode(pmu)?;
            Ok(Member {
                name: format!("{}/{}/", pmu.name, name.event),
                type_number,
                config,
                branch_sample_type,
            })
        };
        let here = names.iter().filter(|name| {
            name.pmu
                .as_ref()
                .is_none_or(|named| named == "cpu" || *named == pmu.name)
        });
        let mut group = here
            .map(|name| member(name, select::ANY | select::COUNTERS))
            .collect::<Result<Vec<_>>>()?;
        let room = pmu
            .caps
            .get("branch_counter_nr")
            .and_then(|number| number.parse().ok())
            .unwrap_or(0);
        if room == 0 {
            group.clear();
            let cpu = Cpu::probe();
            let is_only_the_driver =
                cpu.is_intel() && cpu.cores.iter().all(|core| core.branch_counters > 0);
            self.notes.push(match is_only_the_driver {
                true => format!(
                    "The driver of {} has no branch counters: 'modprobe rpmu' adds them.",
                    pmu.name
                ),
                false => format!("The PMU {} has an LBR, but no branch counters.", pmu.name),
            });
        }
        ensure!(
            group.len() <= room,
            "{} logs at most {room} events, and -e names {}",
            pmu.name,
            group.len()
        );
        group.insert(0, member(&Name::parse(LEADER), select::ANY)?);
        self.groups.push((pmu.name.clone(), group));
        Ok(())
    }

    /// Finds the event that the driver refuses, since its error does not say which.
    fn check_members(&self) -> Result<()> {
        for (_, group) in &self.groups {
            let Ok(mut leader) = self.builder(&group[0]).build() else {
                continue;
            };
            let open = |member: &Member| {
                let opened = self.builder(member).build_with_group(&mut leader);
                opened.with_context(|| format!("{} cannot be logged: an event must exist on this CPU, have only an event and a unit mask, and fit a counter that logs", member.name))
            };
            group[1..].iter().map(open).collect::<Result<Vec<_>>>()?;
        }
        Ok(())
    }

    fn builder<'a>(&self, member: &Member) -> Builder<'a> {
        let mut builder = builder_for(member.type_number, member.config);
        builder
            .exclude_kernel(self.excludes_kernel)
            .exclude_hv(true)
            .exclude_guest(true);
        builder.attrs_mut().sample_type = SAMPLE_TYPE;
        builder.attrs_mut().branch_sample_type = member.branch_sample_type;
        if member.branch_sample_type & select::COUNTERS == 0 {
            builder
                .sample_period(self.period)
                .read_format(COUNTS)
                .sample_id_all(true);
            builder
                .mmap(true)
                .mmap2(true)
                .build_id(true)
                .comm(true)
                .comm_exec(true)
                .task(true);
        }
        builder
    }
}

impl Sampled for BranchEvent {
    /// The most that an ordinary user may lock for each CPU.
    const LARGEST_RING: usize = 512 << 10;
    const LARGEST_GROUP: u64 = 5;

    fn pmus(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().map(|(pmu, _)| &**pmu)
    }

    fn period(&self) -> u64 {
        self.period
    }

    fn open<'a>(
        &self,
        source: usize,
        aim: impl Fn(&mut Builder<'a>),
    ) -> io::Result<(Counter, Vec<Counter>)> {
        let mut builders = self.groups[source].1.iter().map(|member| {
            let mut builder = self.builder(member);
            aim(&mut builder);
            builder
        });
        let mut leader = builders
            .next()
            .ok_or(io::ErrorKind::InvalidInput)?
            .build()?;
        let members = builders.map(|mut member| {
            member
                .enabled(true)
                .enable_on_exec(false)
                .build_with_group(&mut leader)
        });
        let members = members.collect::<io::Result<_>>()?;
        Ok((leader, members))
    }
}

fn why_no_lbr(cpu: &Cpu) -> &'static str {
    if cpu.cores.iter().any(|core| core.lbr_depth.is_some()) {
        "this CPU has an LBR, but the kernel's driver does not know it: load rpmu with 'modprobe rpmu'"
    } else if cpu.vendor == "AMD" && !cpu.virtual_machine {
        "this CPU has no LBR: AMD's have one from Zen 4"
    } else if cpu.virtual_machine {
        "this virtual machine has no LBR: run rpmu on the host"
    } else {
        "this CPU has no LBR: see 'rpmu status'"
    }
}
