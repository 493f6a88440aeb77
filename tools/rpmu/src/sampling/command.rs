// SPDX-License-Identifier: GPL-2.0

//! A command that we have started.

use crate::{
    format::text::printable,
    system::family::{children_of, Family},
};
use anyhow::{Context, Result};
use rustix::process::{self, getpid, kill_process, Pid, Signal, WaitOptions};
use std::{
    ffi::{OsStr, OsString},
    io,
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

/// How long the command has to end in its own way.
const GRACE: Duration = Duration::from_secs(5);

pub struct Started {
    pid: Pid,
    status: Option<u8>,
}

impl Started {
    pub fn new(program: &OsStr, arguments: &[OsString], output_to_stderr: bool) -> Result<Self> {
        // Orphans then become ours, and can still be found. A process group of their own would cut
        // them off from the terminal.
        process::set_child_subreaper(Some(getpid())).context("cannot adopt orphans")?;
        let mut command = Command::new(program);
        if output_to_stderr {
            command.stdout(io::stderr());
        }
        let child = command.args(arguments).spawn();
        let child = child
            .with_context(|| format!("cannot run {}", printable(program.as_encoded_bytes())))?;
        Ok(Self {
            pid: Pid::from_child(&child),
            status: None,
        })
    }

    /// Its exit status, in the shell's form, once it has ended.
    pub fn status(&mut self) -> Option<u8> {
        while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
            if pid == self.pid {
                let signalled = status.terminating_signal().map(|signal| 128 + signal);
                self.status = status
                    .exit_status()
                    .or(signalled)
                    .map(|status| status as u8);
            }
        }
        self.status
    }

    fn descendants(&mut self) -> Vec<Pid> {
        self.status();
        let mut family = Family::default();
        for child in children_of(getpid().as_raw_nonzero().get()) {
            family.adopt(child);
        }
        family.refresh();
        family.members().filter_map(Pid::from_raw).collect()
    }
}

/// A command that we cut short does not outlive us, and nor does anything that it has started.
impl Drop for Started {
    fn drop(&mut self) {
        if self.status().is_some() {
            return;
        }
        let (began, mut asked) = (Instant::now(), Vec::new());
        // A process in an uninterruptible sleep may outlast even SIGKILL.
        while began.elapsed() < 2 * GRACE {
            let left = self.descendants();
            if left.is_empty() {
                break;
            }
            for pid in left {
                if began.elapsed() >= GRACE {
                    _ = kill_process(pid, Signal::KILL);
                } else if !asked.contains(&pid) {
                    asked.push(pid);
                    _ = kill_process(pid, Signal::TERM);
                    _ = kill_process(pid, Signal::CONT);
                }
            }
            sleep(Duration::from_millis(20));
        }
        self.status();
    }
}
