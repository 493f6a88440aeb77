// SPDX-License-Identifier: GPL-2.0

//! A live view, on a terminal's alternate screen.

use std::io::{self, Write};

const ENTER: &str = "\x1b[?1049h\x1b[?25l";
const LEAVE: &str = "\x1b[?25h\x1b[?1049l";
const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[2K";
const CLEAR_BELOW: &str = "\x1b[J";

/// Columns and rows, if standard output is a terminal.
pub fn size() -> Option<(usize, usize)> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    // A serial line does not know its size.
    Some(match (size.ws_col, size.ws_row) {
        (0, _) | (_, 0) => (80, 24),
        (columns, rows) => (columns.into(), rows.into()),
    })
}

/// The screen is taken at the first drawing, so that a command which fails at once is heard.
#[derive(Default)]
pub struct Screen {
    taken: bool,
}

impl Screen {
    /// `lines` is given the columns and the rows. Does nothing without a terminal.
    pub fn draw<I: Iterator<Item = String>>(
        &mut self,
        lines: impl FnOnce(usize, usize) -> I,
    ) -> io::Result<()> {
        let Some((columns, rows)) = size() else {
            return Ok(());
        };
        let mut frame = String::from(if self.taken { "" } else { ENTER }) + HOME;
        self.taken = true;
        for line in lines(columns, rows).take(rows - 1) {
            frame += CLEAR_LINE;
            frame.extend(line.chars().take(columns));
            frame += "\r\n";
        }
        write!(io::stdout(), "{frame}{CLEAR_BELOW}")?;
        io::stdout().flush()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if self.taken {
            _ = write!(io::stdout(), "{LEAVE}");
            _ = io::stdout().flush();
        }
    }
}
