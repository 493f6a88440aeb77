// SPDX-License-Identifier: GPL-2.0

//! A PMU, as sysfs describes it.

use super::files;
use serde::Serialize;
use std::{collections::BTreeMap, path::Path};

const DEVICES: &str = "/sys/bus/event_source/devices";

/// Every PMU that rpmu can drive, and AMD's `cpu` beside them.
const NAMES: [&str; 7] = [
    "ibs_op",
    "ibs_fetch",
    "ibs_mprof",
    "cpu",
    "cpu_core",
    "cpu_atom",
    "cpu_lowpower",
];

/// `config` to `config3`.
pub type Config = [u64; 4];

#[derive(Clone, Default, Serialize)]
pub struct Pmu {
    pub name: String,
    /// `rpmu` or `builtin`.
    pub driver: String,
    #[serde(rename = "type")]
    pub type_number: u32,
    pub terms: BTreeMap<String, String>,
    pub caps: BTreeMap<String, String>,
    #[serde(skip)]
    pub events: BTreeMap<String, String>,
}

impl Pmu {
    pub fn find(name: &str) -> Option<Self> {
        let path = Path::new(DEVICES).join(name);
        let directory = |name| -> BTreeMap<String, String> {
            let path = path.join(name);
            files::names::<String>(&path)
                .into_iter()
                .filter_map(|file| files::read(path.join(&file)).map(|text| (file, text)))
                .collect()
        };
        let mut caps = directory("caps");
        Some(Self {
            name: name.into(),
            driver: caps.remove("driver").unwrap_or("builtin".into()),
            type_number: files::read(path.join("type"))?,
            terms: directory("format"),
            caps,
            events: directory("events"),
        })
    }

    pub fn all() -> Vec<Self> {
        NAMES.into_iter().filter_map(Self::find).collect()
    }

    pub fn is_rpmu(&self) -> bool {
        self.driver == "rpmu"
    }

    /// The values of `perf_event_attr.type` that its events can have, if it is one that rpmu takes
    /// on this make of CPU.
    pub fn types_taken(&self, is_intel: bool) -> Vec<u32> {
        const GENERIC: [u32; 2] = [0, 3];

        match (self.name.starts_with("cpu"), is_intel) {
            (true, true) => [&GENERIC[..], &[self.type_number]].concat(),
            (true, false) => Vec::new(),
            (false, _) => vec![self.type_number],
        }
    }

    /// Whether `l3missonly` costs no interrupt for what it drops.
    pub fn filters_misses_in_hardware(&self) -> bool {
        self.caps.contains_key("zen4_ibs_extensions")
    }

    /// Sets `term` to 1. Returns `None` if there is no such term.
    pub fn switch_on(&self, term: &str, config: &mut Config) -> Option<()> {
        self.set(term, 1, config)
    }

    pub fn set(&self, term: &str, value: u64, config: &mut Config) -> Option<()> {
        let (field, bits) = self.terms.get(term)?.split_once(':')?;
        let fields = ["config", "config1", "config2", "config3"];
        let word = &mut config[fields.iter().position(|name| *name == field)?];
        for (from, to) in files::expand_list(bits)?.into_iter().enumerate() {
            *word = *word & !1u64.checked_shl(to)? | (((value >> from) & 1) << to);
        }
        Some(())
    }

    /// The configuration of an event that has a name in sysfs.
    pub fn named(&self, event: &str) -> Option<Config> {
        self.encode(self.events.get(event)?)
    }

    /// The configuration of a list of terms, such as `event=0xd0,umask=0x81`.
    pub fn encode(&self, terms: &str) -> Option<Config> {
        let mut config = Config::default();
        for term in terms.split(',').map(str::trim) {
            let (name, value) = term.split_once('=').unwrap_or((term, "1"));
            let value = match value.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16),
                None => value.parse(),
            };
            self.set(name, value.ok()?, &mut config)?;
        }
        Some(config)
    }

    /// The online CPUs that have it, if it is one of a hybrid's.
    pub fn cpus(name: &str) -> Option<Vec<u32>> {
        let list: String = files::read(Path::new(DEVICES).join(name).join("cpus"))?;
        Some(files::expand_list(&list).unwrap_or_default())
    }
}

#[cfg(test)]
impl Pmu {
    pub fn fake(name: &str, terms: &[(&str, &str)], caps: &[&str]) -> Self {
        Self {
            name: name.into(),
            driver: "builtin".into(),
            type_number: 11,
            terms: terms
                .iter()
                .map(|&(term, bits)| (term.into(), bits.into()))
                .collect(),
            caps: caps.iter().map(|&cap| (cap.into(), "1".into())).collect(),
            events: BTreeMap::new(),
        }
    }
}
