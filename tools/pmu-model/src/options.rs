// SPDX-License-Identifier: GPL-2.0

//! The plugin's `name=value` arguments. `Documentation/model.rst` describes them.

use crate::{
    amd::{Amd, Replay},
    hostility,
    intel::Intel,
    measure::profile::Profile,
    parts::{Part, PARTS},
    pmu::Pmu,
};

pub struct Options {
    part: Part,
    cpus: u32,
    ibs_replay: Option<Replay>,
    ibs_late_nmi: bool,
    pub far_memory: u64,
    pub profile: Option<Profile>,
}

pub fn hex<T: TryFrom<u64>>(value: &str) -> Result<T, String> {
    let number = u64::from_str_radix(value.trim_start_matches("0x"), 16)
        .map_err(|_| format!("{value} is not hexadecimal"))?;
    T::try_from(number).map_err(|_| format!("{value} is too big"))
}

fn switch(value: &str) -> Result<bool, String> {
    match value {
        "on" => Ok(true),
        "off" => Ok(false),
        _ => Err(format!("{value} is neither on nor off")),
    }
}

impl Options {
    /// `cpu=NAME` comes first.
    pub fn parse(mut args: impl Iterator<Item = impl AsRef<str>>) -> Result<Self, String> {
        let first = args.next();
        let name = first
            .as_ref()
            .and_then(|arg| arg.as_ref().strip_prefix("cpu="));
        let &(_, part) = PARTS
            .iter()
            .find(|(known, _)| Some(*known) == name)
            .ok_or("the first option must be cpu=NAME, with a name that the model knows")?;
        let mut options = Self {
            part,
            cpus: 1,
            ibs_replay: None,
            ibs_late_nmi: false,
            far_memory: u64::MAX,
            profile: None,
        };
        for arg in args {
            let (name, value) = arg.as_ref().split_once('=').unwrap_or((arg.as_ref(), ""));
            options
                .set(name, value)
                .map_err(|why| format!("{name}: {why}"))?;
        }
        Ok(options)
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        match (name, &mut self.part) {
            ("cpus", _) => self.cpus = value.parse().map_err(|_| "not a number")?,
            ("far-memory", _) => self.far_memory = hex(value)?,
            ("profile", _) => self.profile = Some(Profile::new(value)?),
            ("pebs-sweep", Part::Intel(part)) => part.sweeps_sources = switch(value)?,
            ("lbr-xsave", Part::Intel(part)) => part.has_lbr_xsave = switch(value)?,
            ("tsx", Part::Intel(part)) => part.has_tsx = switch(value)?,
            ("pebs-skid", Part::Intel(part)) => part.pebs_skid = hex(value)?,
            ("signature", Part::Amd(part)) => part.signature = hex(value)?,
            ("signature", Part::Intel(part)) => part.signature = hex(value)?,
            ("ibs-caps", Part::Amd(part)) => part.ibs_caps = hex(value)?,
            ("ibs-flag", Part::Amd(part)) => part.ibs_flag = switch(value)?,
            ("ibs-late-nmi", Part::Amd(_)) => self.ibs_late_nmi = switch(value)?,
            ("ibs-replay", Part::Amd(_)) => self.ibs_replay = Some(Replay::load(value)?),
            _ if hex(value).is_ok_and(|value| hostility::set(name, value)) => {}
            _ => return Err("this CPU has no such option, or its value is not hexadecimal".into()),
        }
        Ok(())
    }

    /// Whether the PMU stamps its records with the time.
    pub fn needs_clock(&self) -> bool {
        matches!(self.part, Part::Intel(_))
    }

    pub fn build(&'static self, cpu: u32) -> Box<dyn Pmu> {
        match self.part {
            Part::Amd(part) => Box::new(Amd::new(
                part,
                cpu.into(),
                self.ibs_replay.as_ref(),
                self.ibs_late_nmi,
            )),
            Part::Intel(part) => {
                // The lower half of a hybrid's CPUs have its first kind of core.
                let kind = usize::from(2 * cpu >= self.cpus).min(part.cores.len() - 1);
                Box::new(Intel::new(part, part.cores[kind]))
            }
        }
    }
}
