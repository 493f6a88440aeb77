// SPDX-License-Identifier: GPL-2.0

//! What `/proc` says about a process.
//!
//! A process chooses its own names, so each is made printable before the `procfs` crate sees it.

use crate::format::text::{printable, tail};
use procfs::{
    process::{MemoryMaps, Stat, Status},
    FromBufRead, FromRead,
};
use std::{
    fs::{self, File},
    io::{BufRead, BufReader},
    ops::Range,
};

/// Bounds the memory that a mapping takes.
const LONGEST_NAME: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub name: String,
    /// Tells apart two processes that had the same number.
    pub started: u64,
    /// Changes with `exec`. Zero while it exits, or if we may not know.
    pub stack: u64,
}

impl Identity {
    /// Returns `None` once the process has exited.
    pub fn of(pid: i32) -> Option<Self> {
        Self::parse(&fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(stat: &[u8]) -> Option<Self> {
        let stat = Stat::from_read(printable(stat.trim_ascii_end()).as_bytes()).ok()?;
        // The first thread stays a zombie for as long as the others run.
        let has_exited = matches!(stat.state, 'Z' | 'X') && stat.num_threads <= 1;
        (!has_exited).then_some(Self {
            name: stat.comm,
            started: stat.starttime,
            stack: stat.startstack,
        })
    }

    pub fn has_address_space_of(&self, earlier: &Self) -> bool {
        self.started == earlier.started
            && (self.stack == earlier.stack || self.stack == 0 || earlier.stack == 0)
    }
}

/// The process that thread `id` belongs to.
pub fn process_of(id: i32) -> Option<i32> {
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    let status = Status::from_buf_read(String::from_utf8_lossy(&status).as_bytes()).ok()?;
    Some(status.tgid)
}

#[derive(Debug, PartialEq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub name: String,
}

impl Mapping {
    /// Those of a process, one at a time; none if it is gone, or not ours.
    pub fn all_of(pid: i32) -> impl Iterator<Item = Self> {
        let maps = File::open(format!("/proc/{pid}/maps")).into_iter();
        maps.flat_map(|maps| BufReader::new(maps).split(b'\n').map_while(Result::ok))
            .filter_map(|line| Self::parse(&line))
    }

    fn parse(line: &[u8]) -> Option<Self> {
        let line = printable(line);
        // The crate would rewrite the name, and panics on one such as "/SYSV".
        let name = line.splitn(6, ' ').nth(5)?;
        let maps = MemoryMaps::from_buf_read(line.strip_suffix(name)?.as_bytes()).ok()?;
        let (start, end) = maps.0.first()?.address;
        let name = match name.trim() {
            "" => "[anon]".into(),
            name => tail(name, LONGEST_NAME),
        };
        Some(Self {
            addresses: start..end,
            name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(state: char, threads: u32) -> Vec<u8> {
        let rest = format!("1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 555 0 0 0 0 0 4096 0");
        format!("7 (a) Z (\x1b) {state} {rest}{}\n", " 0".repeat(23)).into_bytes()
    }

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let expected = Identity {
            name: r"a) Z (\x1b".into(),
            started: 555,
            stack: 4096,
        };
        assert_eq!(Identity::parse(&stat('R', 1)), Some(expected));
    }

    #[test]
    fn a_zombie_has_exited_unless_its_threads_run_on() {
        assert!(Identity::parse(&stat('Z', 1)).is_none());
        assert!(Identity::parse(&stat('Z', 3)).is_some());
    }

    #[test]
    fn our_own_process_can_be_read() {
        let pid = std::process::id() as i32;
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        assert_eq!(process_of(thread), Some(pid));
        let stack = Identity::of(pid).unwrap().stack;
        let mapping = Mapping::all_of(pid).find(|mapping| mapping.addresses.contains(&stack));
        assert_eq!(mapping.unwrap().name, "[stack]");
    }

    #[test]
    fn mappings_have_printable_names() {
        let name = |line: &[u8]| Mapping::parse(line).unwrap().name;
        assert_eq!(name(b"1000-3000 rw-p 00000000 00:00 0 "), "[anon]");
        assert_eq!(name(b"1000-3000 r--p 00000000 08:01 42  /SYSV"), "/SYSV");
        assert_eq!(name(b"1000-3000 r--p 00000000 08:01 42  /\xff"), r"/\xff");
        assert_eq!(
            name(b"1000-3000 r--p 00000000 08:01 42     /a b\x07"),
            r"/a b\x07"
        );
    }
}
