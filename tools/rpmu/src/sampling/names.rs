// SPDX-License-Identifier: GPL-2.0

//! Events, as a user names them to perf.

use crate::{
    format::text::printable,
    system::pmu::{Config, Pmu},
};
use anyhow::{ensure, Context, Result};

// Values of `perf_event_attr.type`.
pub const HARDWARE: u32 = 0;
pub const HW_CACHE: u32 = 3;
pub const RAW: u32 = 4;

/// perf's generic events, each after its number. The first name for a number is the usual one.
const GENERIC: [(u64, &str); 9] = [
    (0, "cycles"),
    (0, "cpu-cycles"),
    (1, "instructions"),
    (2, "cache-references"),
    (3, "cache-misses"),
    (4, "branch-instructions"),
    (4, "branches"),
    (5, "branch-misses"),
    (9, "ref-cycles"),
];
/// In the order of their numbers.
const CACHES: [&str; 7] = [
    "L1-dcache",
    "L1-icache",
    "LLC",
    "dTLB",
    "iTLB",
    "branch",
    "node",
];
const ACCESSES: [(u64, &str); 4] = [
    (0, "loads"),
    (0x100, "stores"),
    (0x1_0000, "load-misses"),
    (0x1_0100, "store-misses"),
];

/// The type, the number and the name of each generic event.
pub fn generic() -> impl Iterator<Item = (u32, u64, String)> {
    let of_caches = (0..).zip(CACHES).flat_map(|(cache, name)| {
        ACCESSES.map(|(access, how)| (HW_CACHE, cache | access, format!("{name}-{how}")))
    });
    GENERIC
        .map(|(number, name)| (HARDWARE, number, name.into()))
        .into_iter()
        .chain(of_caches)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub pmu: Option<String>,
    /// A name, or a list of terms.
    pub event: String,
    pub modifiers: String,
}

impl Name {
    pub fn parse(text: &str) -> Self {
        let (pmu, rest) = text.split_once('/').unzip();
        let rest = rest.unwrap_or(text);
        let (event, modifiers) = rest
            .split_once(if pmu.is_some() { '/' } else { ':' })
            .unwrap_or((rest, ""));
        let says_what_to_count = |term: &&str| {
            !["period=", "freq=", "branch_type="]
                .iter()
                .any(|other| term.starts_with(other))
        };
        let terms: Vec<_> = event.split(',').filter(says_what_to_count).collect();
        Self {
            pmu: pmu.map(String::from),
            event: printable(terms.join(",").as_bytes()),
            modifiers: modifiers.trim_start_matches(':').into(),
        }
    }

    /// Reads lists such as `{a,cpu/b=1,c=2/}`.
    pub fn parse_lists(lists: &[String]) -> Result<Vec<Self>> {
        let (text, mut is_in_terms, mut names) =
            (lists.join(",").replace(['{', '}'], ""), false, Vec::new());
        let parts = text.split(|character| {
            is_in_terms ^= character == '/';
            character == ',' && !is_in_terms
        });
        for part in parts.map(str::trim).filter(|part| !part.is_empty()) {
            let name = Self::parse(part);
            // A logged event does not sample, so S and p change nothing.
            ensure!(
                name.modifiers.chars().all(|letter| "uSpP".contains(letter)),
                "'{}' has a modifier other than u: leave it out",
                printable(part.as_bytes())
            );
            if !names.contains(&name) {
                names.push(name);
            }
        }
        ensure!(!names.is_empty(), "-e names no event");
        Ok(names)
    }

    /// The type and the configuration of the event on `pmu`.
    pub fn encode(&self, pmu: &Pmu) -> Result<(u32, Config)> {
        if let Some((kind, number, _)) =
            generic().find(|(_, _, name)| name.eq_ignore_ascii_case(&self.event))
        {
            // On a hybrid, the upper half names the PMU.
            let upper = if pmu.name == "cpu" {
                0
            } else {
                pmu.type_number
            };
            return Ok((kind, [(u64::from(upper) << 32) | number, 0, 0, 0]));
        }
        let raw = self
            .event
            .strip_prefix('r')
            .and_then(|digits| u64::from_str_radix(digits.trim_start_matches("0x"), 16).ok());
        let config = raw
            .map(|config| [config, 0, 0, 0])
            .or_else(|| pmu.named(&self.event))
            .or_else(|| pmu.encode(&self.event));
        let event = &self.event;
        let config = config.with_context(|| format!("there is no event '{event}' on {}: give one of Intel's as its terms, which 'perf list --details' shows, such as cpu/event=0xd1,umask=0x20/", pmu.name))?;
        Ok((pmu.type_number, config))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoded(pmu: &str, list: &str) -> Result<Vec<(u32, u64)>> {
        let pmu = Pmu::fake(
            pmu,
            &[("event", "config:0-7"), ("umask", "config:8-15")],
            &[],
        );
        let names = Name::parse_lists(&[list.into()])?;
        names
            .iter()
            .map(|name| name.encode(&pmu).map(|(kind, config)| (kind, config[0])))
            .collect()
    }

    #[test]
    fn events_are_named_as_they_are_to_perf() {
        let list = "{Branch-Misses:u, cpu/event=0xd0,umask=0x81/,,r82d0,r82d0,LLC-load-misses}:S";
        assert_eq!(
            encoded("cpu", list).unwrap(),
            [(0, 5), (11, 0x81d0), (11, 0x82d0), (3, 0x1_0002)]
        );
        assert_eq!(
            encoded("cpu_atom", "cache-misses").unwrap(),
            [(0, (11 << 32) | 3)]
        );
    }

    #[test]
    fn a_refusal_names_the_cause() {
        for (list, cause) in [
            (",", "no event"),
            ("cycles:k", "modifier"),
            ("mem_load_retired.l3_miss", "perf list --details"),
        ] {
            assert!(
                encoded("cpu", list)
                    .unwrap_err()
                    .to_string()
                    .contains(cause),
                "{list}"
            );
        }
    }
}
