// SPDX-License-Identifier: GPL-2.0

//! Sizes and times, as people write them.

use bytesize::ByteSize;
use fundu::{DurationParser, TimeUnit};
use std::time::Duration;

/// K and KB mean KiB, and so on, as they do in perf's options.
pub fn parse_size(text: &str) -> Result<u64, &'static str> {
    let text = text.to_ascii_uppercase();
    let bare = text
        .strip_suffix("IB")
        .or(text.strip_suffix('B'))
        .unwrap_or(&text);
    let binary = if bare.ends_with(['K', 'M', 'G', 'T']) {
        "iB"
    } else {
        "B"
    };
    format!("{bare}{binary}")
        .parse()
        .ok()
        .map(|ByteSize(bytes)| bytes)
        .filter(|bytes| (1..u64::MAX).contains(bytes))
        .ok_or("expected a size above zero, such as 4096, 512K or 1.5G")
}

/// A number with no unit is in seconds.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    const UNITS: [TimeUnit; 4] = [
        TimeUnit::MilliSecond,
        TimeUnit::Second,
        TimeUnit::Minute,
        TimeUnit::Hour,
    ];

    let parsed = DurationParser::with_time_units(&UNITS).parse(text).ok();
    parsed
        .and_then(|duration| Duration::try_from(duration).ok())
        .filter(|duration| {
            (Duration::from_millis(1)..Duration::from_secs(1_000_000_000)).contains(duration)
        })
        .ok_or("expected a time of 1ms or more, such as 500ms, 10 or 2m")
}

/// Returns a share of 1.
pub fn parse_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).trim().parse::<f64>();
    let percent = number
        .ok()
        .filter(|percent| (0.01..=100.0).contains(percent));
    Ok(percent.ok_or("expected a percentage from 0.01 to 100, such as 3 or 0.5%")? / 100.0)
}

pub fn thousandths(number: f64) -> f64 {
    (number * 1000.0).round() / 1000.0
}

/// With three digits, or as a whole number if that has more.
pub fn figure(number: f64) -> String {
    let decimals = if number == 0.0 {
        0.0
    } else {
        2.0 - number.abs().log10().floor()
    };
    format!("{number:.*}", decimals.clamp(0.0, 6.0) as usize)
}

/// Such as 12.3M.
pub fn count(number: f64) -> String {
    let power = ((number.max(1.0) * 1.0005).log10() / 3.0).min(4.0) as i32;
    match power {
        0 => format!("{number:.0}"),
        _ => figure(number / 1000f64.powi(power)) + ["", "k", "M", "G", "T"][power as usize],
    }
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
        for text in ["2MiB", "2MB", "2m", "2048k", "2097152"] {
            assert_eq!(parse_size(text), Ok(2 << 20), "{text}");
        }
    }

    #[test]
    fn figures_keep_three_digits() {
        assert_eq!(
            [0.0, 0.001234, 0.5, -15.04, 1234.0].map(figure),
            ["0", "0.00123", "0.500", "-15.0", "1234"]
        );
        assert_eq!(
            [0.2, 999.0, 1234.0, 5e7].map(count),
            ["0", "999", "1.23k", "50.0M"]
        );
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
    fn a_percentage_may_have_its_sign() {
        assert_eq!(["50", "50%", "50.0 %"].map(parse_percent), [Ok(0.5); 3]);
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
            "inf",
            "99999999999999999999999",
        ] {
            assert!(
                parse_size(text).is_err()
                    && parse_duration(text).is_err()
                    && parse_percent(text).is_err(),
                "{text}"
            );
        }
    }
}
