// SPDX-License-Identifier: GPL-2.0

//! A line on a terminal that shows how far some long work has come.

use super::units::size;
use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

const INTERVAL: Duration = Duration::from_millis(500);
const ERASE: &str = "\r\x1b[K";

pub struct Progress {
    work: &'static str,
    /// With no total, the work is counted in bytes.
    total: Option<u64>,
    done: u64,
    next: Instant,
    is_shown: bool,
}

impl Progress {
    pub fn new(work: &'static str, total: Option<u64>) -> Self {
        Self {
            work,
            total,
            done: 0,
            next: Instant::now() + INTERVAL,
            is_shown: false,
        }
    }

    pub fn advance(&mut self, more: u64) {
        self.done += more;
        if Instant::now() < self.next {
            return;
        }
        self.next = Instant::now() + INTERVAL;
        if io::stderr().is_terminal() {
            let done = self.total.map_or(size(self.done), |total| {
                format!("{}%", 100 * self.done.min(total) / total.max(1))
            });
            _ = write!(io::stderr(), "{ERASE}rpmu: {}: {done}", self.work);
            self.is_shown = true;
        }
    }

    pub fn finish(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            _ = write!(io::stderr(), "{ERASE}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}
