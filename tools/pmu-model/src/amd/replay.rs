// SPDX-License-Identifier: GPL-2.0

//! Op samples from a table, reported in place of what the unit tagged.

use super::op::Report;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const COLUMNS: [&str; 7] = ["rip", "data", "data2", "data3", "lin", "phys", "br_target"];

pub struct Replay {
    rows: Vec<Report>,
    reported: AtomicUsize,
}

/// The cells of a line, without the padding and quotes that spreadsheets add.
fn cells(line: &str) -> Vec<&str> {
    line.split('\t')
        .map(|cell| cell.trim().trim_matches('"').trim())
        .collect()
}

fn decode(bytes: &[u8]) -> String {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &rest
                .chunks_exact(2)
                .map(|pair| unit([pair[0], pair[1]]))
                .collect::<Vec<_>>(),
        )
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into(),
    }
}

/// `-` stands for a value that was not recorded.
fn value(cell: &str) -> Option<u64> {
    let digits = cell
        .strip_prefix("0x")
        .or(cell.strip_prefix("0X"))
        .unwrap_or(cell);
    match cell {
        "-" => Some(0),
        _ if digits.starts_with('+') => None,
        _ => u64::from_str_radix(digits, 16).ok(),
    }
}

fn parse(text: &str) -> Result<Vec<Report>, String> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let mut lines = (1..).zip(text.lines().map(cells)).filter(|(_, cells)| {
        !cells[0].starts_with('#') && cells.iter().any(|cell| !cell.is_empty())
    });
    let (header_number, header) = lines.next().ok_or("the file is empty")?;
    let mut positions = [0; COLUMNS.len()];
    for (position, name) in positions.iter_mut().zip(COLUMNS) {
        *position = header.iter().position(|cell| cell.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let all = COLUMNS.join(" ");
            format!("line {header_number}: no column {name}; the header needs these, between tabs: {all}")
        })?;
    }

    let mut rows = Vec::new();
    for (number, cells) in lines {
        let mut values = [0; COLUMNS.len()];
        for ((slot, position), name) in values.iter_mut().zip(positions).zip(COLUMNS) {
            let cell = cells.get(position).copied().unwrap_or_default();
            *slot = value(cell).ok_or_else(|| {
                format!("line {number}: {name} is \"{cell}\", not 64-bit hexadecimal or -")
            })?;
        }
        let [rip, data, data2, data3, linear, physical, branch_target] = values;
        rows.push(Report {
            rip,
            data,
            data2,
            data3,
            linear,
            physical,
            branch_target,
        });
    }
    if rows.is_empty() {
        return Err("there are no rows under the header".into());
    }
    Ok(rows)
}

impl Replay {
    pub fn load(path: &str) -> Result<Self, String> {
        let bytes = std::fs::read(path).map_err(|error| error.to_string())?;
        Ok(Self {
            rows: parse(&decode(&bytes))?,
            reported: AtomicUsize::new(0),
        })
    }

    pub(super) fn next(&self) -> Report {
        self.rows[self.reported.fetch_add(1, Relaxed) % self.rows.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "rip\tdata\tdata2\tdata3\tlin\tphys\tbr_target\n1a\t2\t3\t4\t5\t6\t0\n";

    #[test]
    fn reads_the_ways_that_people_save_a_table() {
        let row = Report {
            rip: 0x1a,
            data: 2,
            data2: 3,
            data3: 4,
            linear: 5,
            physical: 6,
            branch_target: 0,
        };
        let reordered =
            "\u{feff}# note\r\nx\tDATA\trip\tdata2\tdata3\tlin\tphys\tbr_target\r\n\t\t\r\n\
                         y\t\"2\"\t 0x1A\t3\t4\t5\t6\t-\r\n";
        let utf16: Vec<u8> = reordered
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [PLAIN.as_bytes(), reordered.as_bytes(), &utf16] {
            assert_eq!(parse(&decode(bytes)), Ok(vec![row]));
        }
    }

    #[test]
    fn errors_name_the_line_and_the_column() {
        let error = |text: &str| parse(text).unwrap_err();
        assert!(error(&PLAIN.replace('\t', ",")).starts_with("line 1: no column rip"));
        assert!(error(&PLAIN.replace("\t5", "\tzz")).starts_with("line 2: lin is \"zz\""));
        assert!(error(&PLAIN.replace("\t0\n", "")).starts_with("line 2: br_target is \"\""));
        assert!(error(PLAIN.lines().next().unwrap()).contains("no rows"));
    }
}
