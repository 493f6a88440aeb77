// SPDX-License-Identifier: GPL-2.0

//! What `/proc` says about a process.

use crate::text::{printable, tail};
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
        // The name may hold anything, brackets included.
        let open = stat.iter().position(|&byte| byte == b'(')?;
        let close = stat.iter().rposition(|&byte| byte == b')')?;
        let rest = String::from_utf8_lossy(&stat[close + 1..]);
        // As proc_pid_stat(5) numbers them.
        let field = |number: usize| rest.split_whitespace().nth(number - 3);
        if matches!(field(3)?, "Z" | "X") && matches!(field(20)?, "0" | "1") {
            return None;
        }
        Some(Self {
            name: printable(stat.get(open + 1..close)?),
            started: field(22)?.parse().ok()?,
            stack: field(28)?.parse().ok()?,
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
    let status = String::from_utf8_lossy(&status);
    status
        .lines()
        .find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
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
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let (start, end) = std::str::from_utf8(fields.next()?).ok()?.split_once('-')?;
        let address = |hex| u64::from_str_radix(hex, 16).ok();
        let name = match fields.nth(4).unwrap_or_default().trim_ascii() {
            b"" => "[anon]".into(),
            name => tail(&printable(name), LONGEST_NAME),
        };
        Some(Self {
            addresses: address(start)?..address(end)?,
            name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(state: char, threads: u32) -> Vec<u8> {
        let rest = format!("1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 555 0 0 0 0 0 4096 0");
        format!("7 (a) Z (\x1b) {state} {rest}").into_bytes()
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
    fn mappings_have_printable_names() {
        let name = |line: &[u8]| Mapping::parse(line).unwrap().name;
        assert_eq!(name(b"1000-3000 rw-p 00000000 00:00 0 "), "[anon]");
        assert_eq!(
            name(b"1000-3000 r--p 00000000 08:01 42     /a b\x07"),
            r"/a b\x07"
        );
    }
}
