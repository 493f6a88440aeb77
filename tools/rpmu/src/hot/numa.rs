// SPDX-License-Identifier: GPL-2.0

//! Finds and moves pages, through the helper that makes the `move_pages` system call.

use super::pages::Key;
use crate::files;
use anyhow::{ensure, Context, Result};
use rustix::io::Errno;
use std::{
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
};

/// The helper's limit.
const BATCH: usize = 512;

/// The node that a page is on.
pub type Place = Result<u16, Errno>;

pub trait Numa {
    /// Moves one of the [`batches`] to `node`, or with none only finds them.
    fn move_pages(&mut self, pages: &[Key], node: Option<u16>) -> Result<Vec<Place>>;
}

/// Sorts `keys` into the batches that [`Numa::move_pages`] takes.
pub fn batches(keys: &mut [Key]) -> impl Iterator<Item = &[Key]> {
    keys.sort_unstable();
    keys.chunk_by(|a, b| a.pid == b.pid)
        .flat_map(|process| process.chunks(BATCH))
}

pub fn check_node(node: u16) -> Result<()> {
    let nodes: String = files::read("/sys/devices/system/node/has_memory")
        .context("this kernel has no NUMA nodes: leave out --promote")?;
    ensure!(
        files::expand_list(&nodes).is_some_and(|nodes| nodes.contains(&node.into())),
        "there is no node {node} with memory: give --promote one of {nodes}"
    );
    Ok(())
}

pub struct Helper {
    process: Child,
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl Helper {
    pub fn start() -> Result<Self> {
        let path = files::installed("move-pages")
            .context("libexec/rpmu/move-pages is missing: install rpmu again")?;
        // In its own group, Ctrl-C leaves it for the last report.
        let mut process = Command::new(&path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot run {}", path.display()))?;
        let (requests, answers) = process
            .stdin
            .take()
            .zip(process.stdout.take())
            .context("no pipes")?;
        Ok(Self {
            process,
            requests,
            answers: BufReader::new(answers),
        })
    }
}

impl Numa for Helper {
    fn move_pages(&mut self, pages: &[Key], node: Option<u16>) -> Result<Vec<Place>> {
        const DIED: &str = "the move-pages helper has died";

        let addresses: Vec<_> = pages
            .iter()
            .map(|page| format!("{:x}", page.address))
            .collect();
        let node = node.map_or(-1, i32::from);
        let request = format!(
            "{} {node} {} {}\n",
            pages[0].pid,
            pages.len(),
            addresses.join(" ")
        );
        let mut answer = String::new();
        self.requests.write_all(request.as_bytes()).context(DIED)?;
        self.answers.read_line(&mut answer).context(DIED)?;
        let places: Vec<Place> = answer
            .split_whitespace()
            .filter_map(|status| status.parse::<i32>().ok())
            .map(|status| u16::try_from(status).map_err(|_| Errno::from_raw_os_error(-status)))
            .collect();
        ensure!(places.len() == pages.len(), DIED);
        Ok(places)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
