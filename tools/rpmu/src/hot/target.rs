// SPDX-License-Identifier: GPL-2.0

//! What is being watched, and whether it is still there.

use super::{
    event::MissEvent,
    procfs::{process_of, Identity},
    rings::Rings,
};
use crate::{cli::Hot, text::printable};
use anyhow::{Context, Result};
use rustix::process::{kill_process, Pid, Signal};
use std::{
    io,
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
    thread::sleep,
    time::Duration,
};

pub enum Target {
    All,
    Process { pid: i32, started: u64 },
    Command(Child),
}

impl Target {
    pub fn watch(options: &Hot, event: &MissEvent, room: usize) -> Result<(Self, Rings)> {
        if let Some(id) = options.pid {
            let (pid, identity) = process_of(id)
                .and_then(|pid| Some((pid, Identity::of(pid)?)))
                .with_context(|| format!("there is no process {id}"))?;
            let target = Self::Process {
                pid,
                started: identity.started,
            };
            return Ok((target, Rings::of_process(event, room, pid)?));
        }
        let Some((program, arguments)) = options.command.split_first() else {
            return Ok((Self::All, Rings::of_all_processes(event, room)?));
        };
        let rings = Rings::of_children(event, room)?;
        let mut command = Command::new(program);
        if options.json {
            command.stdout(io::stderr());
        }
        let child = command
            .args(arguments)
            .spawn()
            .with_context(|| format!("cannot run {}", printable(program.as_encoded_bytes())))?;
        Ok((Self::Command(child), rings))
    }

    /// The status for us to exit with, once the target has ended.
    pub fn ended(&mut self) -> Option<u8> {
        match self {
            Self::All => None,
            Self::Process { pid, started } => Identity::of(*pid)
                .is_none_or(|now| now.started != *started)
                .then_some(0),
            Self::Command(child) => {
                let status = child.try_wait().ok()??;
                Some(
                    status
                        .code()
                        .or(status.signal().map(|signal| 128 + signal))? as u8,
                )
            }
        }
    }
}

/// A command that we started does not outlive us. It has five seconds to end in its own way.
impl Drop for Target {
    fn drop(&mut self) {
        let Self::Command(child) = self else { return };
        for round in 0..100 {
            if !matches!(child.try_wait(), Ok(None)) {
                return;
            }
            if round == 0 {
                _ = kill_process(Pid::from_child(child), Signal::TERM);
            }
            sleep(Duration::from_millis(50));
        }
        _ = child.kill();
        _ = child.wait();
    }
}
