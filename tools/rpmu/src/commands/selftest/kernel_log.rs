// SPDX-License-Identifier: GPL-2.0

//! What the kernel says while the tests run.

use rustix::fs::OFlags;
use std::{
    fs::File,
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    os::unix::fs::OpenOptionsExt,
};

const TROUBLE: [&str; 5] = [
    "WARNING:",
    "BUG:",
    "Oops",
    "NMI received for unknown reason",
    "unchecked MSR access",
];
/// The rest of the log is none of a bug report's business.
const RELEVANT: [&str; 4] = ["rpmu", "perf", "NMI", "RIP:"];
/// The kernel says this each time that we set the sample rate.
const OUR_DOING: &str = "interrupt throttling disabled";
const MOST_LINES: usize = 200;

pub struct KernelLog(File);

impl KernelLog {
    pub fn from_now() -> io::Result<Self> {
        let mut file = File::options()
            .read(true)
            .custom_flags(OFlags::NONBLOCK.bits() as i32)
            .open("/dev/kmsg")?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self(file))
    }

    /// The lines that concern us, since the last call.
    pub fn take(&mut self) -> Vec<String> {
        let mut record = [0; 8192];
        let mut lines = Vec::new();
        loop {
            let length = match self.0.read(&mut record) {
                Ok(length @ 1..) => length,
                // Some records were overwritten.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => continue,
                _ => return lines,
            };
            let record = String::from_utf8_lossy(&record[..length]);
            let line = record
                .split_once(';')
                .and_then(|(_, text)| text.lines().next())
                .unwrap_or_default();
            let is_relevant =
                RELEVANT.iter().any(|word| line.contains(word)) && !line.contains(OUR_DOING);
            if is_trouble(line) && lines.len() < 2 * MOST_LINES
                || is_relevant && lines.len() < MOST_LINES
            {
                lines.push(line.into());
            }
        }
    }
}

pub fn is_trouble(line: &str) -> bool {
    TROUBLE.iter().any(|word| line.contains(word))
}
