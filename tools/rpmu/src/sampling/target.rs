// SPDX-License-Identifier: GPL-2.0

//! What is being watched, and whether it is still there.

use super::{command::Started, event::Sampled, rings::Rings};
use crate::system::{
    cgroup::Cgroup,
    family::Family,
    files,
    procfs::{check_namespace, process_of},
    time::timed,
};
use anyhow::{Context, Result};
use std::{
    ffi::{OsStr, OsString},
    mem,
    path::PathBuf,
    slice,
    time::{Duration, Instant},
};

/// How often we look for CPUs that have come online.
const CPU_CHECK: Duration = Duration::from_secs(1);
/// How often we look for threads although no fork has been recorded, since records can be lost.
const THREAD_CHECK: Duration = Duration::from_secs(5);
/// Looking takes at most one part in so many of the time, however often the target forks.
const CHECK_ONE_PART_IN: u32 = 100;

/// What the user has asked to watch.
pub enum Scope<'a> {
    All,
    /// The processes that have these threads, and their children.
    Processes(&'a [i32]),
    Cgroups(&'a [PathBuf]),
    /// A program for us to start, and its children.
    Command {
        program: &'a OsStr,
        arguments: &'a [OsString],
        output_to_stderr: bool,
    },
}

impl<'a> Scope<'a> {
    /// What `-p PID` or `-- COMMAND` means, or else `-a`.
    pub fn of(pid: Option<&'a i32>, command: &'a [OsString], output_to_stderr: bool) -> Self {
        match (pid, command.split_first()) {
            (Some(pid), _) => Self::Processes(slice::from_ref(pid)),
            (None, Some((program, arguments))) => Self::Command {
                program,
                arguments,
                output_to_stderr,
            },
            (None, None) => Self::All,
        }
    }
}

enum Kind {
    All,
    Processes(Family),
    Cgroups {
        cgroups: Vec<Cgroup>,
        were_populated: bool,
    },
    Command(Started),
}

pub struct Target {
    kind: Kind,
    /// The earliest and the latest time for the next look at it.
    next_check: [Instant; 2],
    has_forked: bool,
}

impl Target {
    /// Starts sampling, with at most `room` bytes of ring buffers.
    pub fn watch<E: Sampled>(scope: Scope<'_>, event: &E, room: usize) -> Result<(Self, Rings<E>)> {
        check_namespace()?;
        let mut rings = Rings::new(event, room);
        let kind = match scope {
            Scope::All => Kind::All,
            Scope::Processes(ids) => {
                let mut family = Family::default();
                for &id in ids {
                    let is_member =
                        |family: &Family, pid| family.members().any(|member| member == pid);
                    process_of(id)
                        .filter(|&pid| family.adopt(pid) || is_member(&family, pid))
                        .with_context(|| format!("there is no process {id}"))?;
                }
                Kind::Processes(family)
            }
            Scope::Cgroups(names) => Kind::Cgroups {
                cgroups: Cgroup::open_all(names)?,
                were_populated: false,
            },
            Scope::Command {
                program,
                arguments,
                output_to_stderr,
            } => {
                rings.watch_children()?;
                Kind::Command(Started::new(program, arguments, output_to_stderr)?)
            }
        };
        files::allow_many();
        let mut target = Self {
            kind,
            next_check: [Instant::now(); 2],
            has_forked: false,
        };
        target.follow(&mut rings)?;
        // A thread may have started before its parent was watched.
        target.has_forked = true;
        Ok((target, rings))
    }

    /// Opens and closes rings as threads and CPUs come and go. Drain them first.
    pub fn follow(&mut self, rings: &mut Rings<impl Sampled>) -> Result<()> {
        let (processes, threads): (Vec<_>, Vec<_>) =
            mem::take(&mut rings.forks).into_iter().unzip();
        if let (Kind::Processes(family), [_, ..]) = (&mut self.kind, &*threads) {
            processes.into_iter().for_each(|pid| _ = family.adopt(pid));
            rings.add_threads(&threads)?;
            // They may have started others already.
            self.has_forked = true;
        }
        if Instant::now() < self.next_check[usize::from(!self.has_forked)] {
            return Ok(());
        }
        self.has_forked = false;
        let (interval, took) = timed(|| match &mut self.kind {
            Kind::All => rings.follow_cpus(&[]).map(|()| CPU_CHECK),
            Kind::Cgroups { cgroups, .. } => rings.follow_cpus(cgroups).map(|()| CPU_CHECK),
            Kind::Processes(family) => rings
                .follow_threads(&family.refresh())
                .map(|()| THREAD_CHECK),
            Kind::Command(_) => Ok(THREAD_CHECK),
        });
        let rest = (took * CHECK_ONE_PART_IN).min(CPU_CHECK);
        self.next_check = [rest, interval?].map(|wait| Instant::now() + wait);
        Ok(())
    }

    /// The status for us to exit with, if the target has ended. A child that [`Target::follow`] then
    /// finds may prove that wrong.
    pub fn ended(&mut self) -> Option<u8> {
        match &mut self.kind {
            Kind::All => None,
            Kind::Processes(family) => family.has_ended().then_some(0),
            Kind::Cgroups {
                cgroups,
                were_populated,
            } => {
                let are_populated = cgroups.iter().any(Cgroup::is_populated);
                *were_populated |= are_populated;
                let may_fill = !*were_populated && cgroups.iter().any(Cgroup::exists);
                (!are_populated && !may_fill).then_some(0)
            }
            Kind::Command(command) => command.status(),
        }
    }

    /// The status for us to exit with after a `signal`. A command that was cut short must not look
    /// like one that succeeded.
    pub fn status_after(&self, signal: u8) -> u8 {
        match self.kind {
            Kind::Command(_) => 128 + signal,
            _ => 0,
        }
    }

    /// Its processes, in order. Those of a command are not tracked.
    pub fn processes(&self) -> Vec<i32> {
        let mut processes = match &self.kind {
            Kind::All => files::names("/proc"),
            Kind::Processes(family) => family.members().collect(),
            Kind::Cgroups { cgroups, .. } => cgroups.iter().flat_map(Cgroup::processes).collect(),
            Kind::Command(_) => Vec::new(),
        };
        processes.retain(|&pid| pid != std::process::id() as i32);
        processes.sort_unstable();
        processes.dedup();
        processes
    }
}
