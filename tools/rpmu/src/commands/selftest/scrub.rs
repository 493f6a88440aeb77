// SPDX-License-Identifier: GPL-2.0

//! Takes host names and addresses, of networks and of memory, out of a report.

use std::net::{IpAddr, SocketAddr};

pub fn scrub(text: &str, host: &str) -> String {
    let short = host.split('.').next().unwrap_or_default();
    let text = replace_words(
        text,
        ".:",
        |word| {
            let word = word.trim_end_matches('.');
            [word, word.trim_end_matches(':'), word.trim_matches(':')]
                .into_iter()
                .find(|word| is_network_address(word))
        },
        "[address]",
    );
    let text = replace_words(
        &text,
        "",
        |word| is_memory_address(word).then_some(word),
        "[address]",
    );
    replace_words(
        &text,
        ".-_",
        |word| {
            let word = word.trim_end_matches('.');
            let first = word.split('.').next()?;
            (!short.is_empty() && first.eq_ignore_ascii_case(short)).then_some(word)
        },
        "[host]",
    )
}

/// A word is letters, digits and `joiners`. `find` returns the part of one that is to go.
fn replace_words(
    text: &str,
    joiners: &str,
    find: impl Fn(&str) -> Option<&str>,
    with: &str,
) -> String {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && !joiners.contains(c);
    text.split_inclusive(is_gap)
        .map(|piece| match find(piece.trim_end_matches(is_gap)) {
            Some(secret) => piece.replacen(secret, with, 1),
            None => piece.into(),
        })
        .collect()
}

fn is_network_address(word: &str) -> bool {
    let is_byte = |part: &str| part.len() == 2 && u8::from_str_radix(part, 16).is_ok();
    let is_hardware = word.split(':').count() == 6 && word.split(':').all(is_byte);
    is_hardware || word.parse::<IpAddr>().is_ok() || word.parse::<SocketAddr>().is_ok()
}

/// The harness prints addresses in decimal. No count in a test has so many digits.
fn is_memory_address(word: &str) -> bool {
    let digits = word.trim_start_matches("0x");
    digits.len() >= 10 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_addresses_go() {
        for (text, expected) in [
            (
                "on db-7: db-7.example.org, DB-7.",
                "on [host]: [host], [host].",
            ),
            (
                "192.0.2.1:80 (2001:db8::1) 192.0.2.9.",
                "[address] ([address]) [address].",
            ),
            ("mac=02:00:5e:10:00:01: up", "mac=[address]: up"),
            (
                "RSP: 0018:ffffa1b2c3d4e5f6 at 0x7f0012345678",
                "RSP: 0018:[address] at [address]",
            ),
            ("sample.ip (94558012345678)", "sample.ip ([address])"),
        ] {
            assert_eq!(scrub(text, "db-7.example.org"), expected);
        }
    }

    #[test]
    fn what_a_bug_report_needs_stays() {
        let text = "Linux 7.3.8+deb13-amd64 ibs_test.c:88:x: MSR 0xc0011033 (16384) db-70 perf_ibs+0x1a/0x90\n";
        assert_eq!(scrub(text, "db-7"), text);
        assert_eq!(scrub(text, ""), text);
    }
}
