// SPDX-License-Identifier: GPL-2.0

//! What is being watched, and whether it is still there.

use super::{event::MissEvent, rings::Rings};
use crate::{
    format::text::printable,
    system::procfs::{process_of, Identity},
};
use anyhow::{Context, Result};
use rustix::process::{kill_process, Pid, Signal};
use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::process::ExitStatusExt,
    process::{Child, Command},
    thread::sleep,
    time::Duration,
};

/// What the user has asked to watch.
pub enum Scope<'a> {
    All,
    /// The process that has this thread.
    Process(i32),
    /// A program for us to start, and its children.
    Command {
        program: &'a OsStr,
        arguments: &'a [OsString],
        output_to_stderr: bool,
    },
}

pub enum Target {
    All,
    Process { pid: i32, started: u64 },
    Command(Child),
}

impl Target {
    /// Starts sampling, with at most `room` bytes of ring buffers.
    pub fn watch(scope: Scope<'_>, event: &MissEvent, room: usize) -> Result<(Self, Rings)> {
        match scope {
            Scope::All => Ok((Self::All, Rings::of_all_processes(event, room)?)),
            Scope::Process(id) => {
                let (pid, Identity { started, .. }) = process_of(id)
                    .and_then(|pid| Some((pid, Identity::of(pid)?)))
                    .with_context(|| format!("there is no process {id}"))?;
                Ok((
                    Self::Process { pid, started },
                    Rings::of_process(event, room, pid)?,
                ))
            }
            Scope::Command {
                program,
                arguments,
                output_to_stderr,
            } => {
                let rings = Rings::of_children(event, room)?;
                let mut command = Command::new(program);
                if output_to_stderr {
                    command.stdout(io::stderr());
                }
                let child = command.args(arguments).spawn().with_context(|| {
                    format!("cannot run {}", printable(program.as_encoded_bytes()))
                })?;
                Ok((Self::Command(child), rings))
            }
        }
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
