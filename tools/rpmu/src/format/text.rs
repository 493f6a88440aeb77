// SPDX-License-Identifier: GPL-2.0

//! Makes names that others chose safe to print, and prints complaints.

use std::{
    fmt::{Display, Write},
    io::{self, Write as _},
    path::Path,
};

/// `bytes` as printable ASCII, with `\xNN` for the rest.
///
/// Beyond ASCII lie more escapes, marks that reverse the line, and widths that break columns.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        match byte {
            b' '..=b'~' => text.push(byte.into()),
            _ => _ = write!(text, "\\x{byte:02x}"),
        }
    }
    text
}

pub fn printable_path(path: &Path) -> String {
    printable(path.as_os_str().as_encoded_bytes())
}

/// At most `width` characters from the end of printable `text`, where a path says the most.
pub fn tail(text: &str, width: usize) -> String {
    if text.len() <= width {
        return text.into();
    }
    format!("..{}", &text[text.len() - width.saturating_sub(2)..])
}

/// A bar whose height is a `share` of 1. Only nothing at all is a dot.
pub fn shade(share: f64) -> char {
    const SHADES: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

    SHADES[((share * 8.0).ceil() as usize).min(8)]
}

/// Unlike `eprintln!`, it does not panic if standard error is full or closed.
pub fn complain(message: impl Display) {
    _ = writeln!(io::stderr(), "rpmu: {message}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_byte_can_steer_a_terminal() {
        assert_eq!(printable(b"a\x1b[2J\n\xc2\x9b"), r"a\x1b[2J\x0a\xc2\x9b");
        let all: Vec<u8> = (0..=255).collect();
        assert!(printable(&all)
            .bytes()
            .all(|byte| (0x20..0x7f).contains(&byte)));
    }

    #[test]
    fn a_long_path_keeps_its_end() {
        assert_eq!(tail("/usr/lib/libc.so", 9), "..libc.so");
        assert_eq!(tail("[heap]", 6), "[heap]");
    }
}
