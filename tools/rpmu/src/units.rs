// SPDX-License-Identifier: GPL-2.0

//! Sizes and times, as people write them.

use std::time::Duration;

fn split_unit(text: &str) -> Option<(f64, &str)> {
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (number, unit) = text.split_at(digits.unwrap_or(text.len()));
    Some((number.parse().ok()?, unit))
}

pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let bytes = split_unit(text).and_then(|(number, unit)| {
        let shift = match unit.to_ascii_uppercase().as_str() {
            "" | "B" => 0,
            "K" | "KB" | "KIB" => 10,
            "M" | "MB" | "MIB" => 20,
            "G" | "GB" | "GIB" => 30,
            "T" | "TB" | "TIB" => 40,
            _ => return None,
        };
        Some(number * (1u64 << shift) as f64)
    });
    bytes
        .filter(|bytes| (1.0..u64::MAX as f64).contains(bytes))
        .map(|bytes| bytes as u64)
        .ok_or("expected a size above zero, such as 4096, 512K or 1.5G")
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = split_unit(text).and_then(|(number, unit)| match unit {
        "ms" => Some(number / 1000.0),
        "" | "s" => Some(number),
        "m" => Some(number * 60.0),
        "h" => Some(number * 3600.0),
        _ => None,
    });
    seconds
        .filter(|seconds| (0.001..1e9).contains(seconds))
        .map(Duration::from_secs_f64)
        .ok_or("expected a time of 1ms or more, such as 500ms, 10 or 2m")
}

pub fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let number = format!("{:.1}", bytes as f64 / (1u64 << (10 * power)) as f64);
    let unit = ["B", "K", "M", "G", "T"][power as usize];
    format!("{}{unit}", number.trim_end_matches(".0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_and_print_as_they_parse() {
        for (text, bytes) in [
            ("1B", 1),
            ("4K", 4096),
            ("10M", 10 << 20),
            ("1.5G", 3 << 29),
        ] {
            assert_eq!(parse_size(text), Ok(bytes));
            assert_eq!(size(bytes), text);
        }
        assert_eq!(parse_size("2MiB"), Ok(2 << 20));
    }

    #[test]
    fn times_default_to_seconds() {
        for (text, millis) in [
            ("2", 2000),
            ("250ms", 250),
            ("0.5s", 500),
            ("1h", 3_600_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "",
            "0",
            "-1",
            "1x",
            "M",
            "1.2.3",
            "nan",
            "99999999999999999999999",
        ] {
            assert!(
                parse_size(text).is_err() && parse_duration(text).is_err(),
                "{text}"
            );
        }
    }
}
