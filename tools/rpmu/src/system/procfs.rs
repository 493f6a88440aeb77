// SPDX-License-Identifier: GPL-2.0

//! What `/proc` says about a process.
//!
//! A process chooses its own names, so each is made printable before the `procfs` crate sees it.

use super::files;
use crate::format::text::{printable, tail};
use anyhow::{ensure, Result};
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

/// Samples name a process by its number in our PID namespace, and so must `/proc`.
pub fn check_namespace() -> Result<()> {
    let ours = std::process::id().to_string();
    ensure!(
        fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == ours.as_str()),
        "/proc is not that of this PID namespace: mount it afresh, as 'unshare --mount-proc' does"
    );
    Ok(())
}

pub fn threads_of(pid: i32) -> Vec<i32> {
    files::names(format!("/proc/{pid}/task"))
}

/// A thread through which the kernel can reach the memory of `pid`, whose first may have exited.
pub fn live_thread(pid: i32) -> i32 {
    // The first field is the size of the address space.
    let has_memory = |thread: &i32| {
        fs::read(format!("/proc/{thread}/statm")).is_ok_and(|sizes| !sizes.starts_with(b"0 "))
    };
    let another = || threads_of(pid).into_iter().find(has_memory);
    Some(pid).filter(has_memory).or_else(another).unwrap_or(pid)
}

/// The lines of one of a thread's files, each printable; none if it is gone, or not ours.
pub fn lines_of(thread: i32, file: &str) -> impl Iterator<Item = String> {
    let file = File::open(format!("/proc/{thread}/{file}")).into_iter();
    file.flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
        .map(|line| printable(&line))
}

/// The process that thread `id` belongs to.
pub fn process_of(id: i32) -> Option<i32> {
    Some(status_of(id)?.tgid)
}

pub fn status_of(thread: i32) -> Option<Status> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    Status::from_buf_read(String::from_utf8_lossy(&status).as_bytes()).ok()
}

/// The addresses, the offset and the true name of each executable mapping of a process.
pub fn code_of(pid: i32) -> Vec<(Range<u64>, u64, Vec<u8>)> {
    let maps = fs::read(format!("/proc/{}/maps", live_thread(pid))).unwrap_or_default();
    let code = |line: &[u8]| {
        let fields: Vec<_> = line.splitn(6, |&byte| byte == b' ').collect();
        fields
            .get(1)
            .filter(|permissions| permissions.contains(&b'x'))?;
        let mapping = Mapping::parse(&printable(line))?;
        Some((
            mapping.addresses,
            mapping.file.2,
            fields.get(5)?.trim_ascii_start().into(),
        ))
    };
    maps.split(|&byte| byte == b'\n').filter_map(code).collect()
}

#[derive(Debug, Default, PartialEq)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub name: String,
    /// The device, the inode and the offset, which are zero without a file.
    pub file: ((i32, i32), u64, u64),
}

impl Mapping {
    /// Those of a process, one at a time; none if it is gone, or not ours.
    pub fn all_of(pid: i32) -> impl Iterator<Item = Self> {
        lines_of(live_thread(pid), "maps").filter_map(|line| Self::parse(&line))
    }

    fn parse(line: &str) -> Option<Self> {
        // The crate would rewrite the name, and panics on one such as "/SYSV".
        let name = line.splitn(6, ' ').nth(5)?;
        let maps = MemoryMaps::from_buf_read(line.strip_suffix(name)?.as_bytes()).ok()?;
        let map = maps.0.first()?;
        let name = match name.trim() {
            "" => "[anon]".into(),
            name => tail(name, LONGEST_NAME),
        };
        Some(Self {
            addresses: map.address.0..map.address.1,
            name,
            file: (map.dev, map.inode, map.offset),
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
        let name = |line: &[u8]| Mapping::parse(&printable(line)).unwrap().name;
        assert_eq!(name(b"1000-3000 rw-p 00000000 00:00 0 "), "[anon]");
        assert_eq!(name(b"1000-3000 r--p 00000000 08:01 42  /SYSV"), "/SYSV");
        assert_eq!(name(b"1000-3000 r--p 00000000 08:01 42  /\xff"), r"/\xff");
        assert_eq!(
            name(b"1000-3000 r--p 00000000 08:01 42     /a b\x07"),
            r"/a b\x07"
        );
    }
}
