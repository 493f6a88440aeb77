// SPDX-License-Identifier: GPL-2.0

//! The status in plain words.

use super::{
    machine::Machine,
    obstacles::{Obstacle, Stops},
};
use crate::system::{
    cpu::{Core, Cpu, Pebs},
    release::KernelSupport,
};

pub fn everything(machine: &Machine, obstacles: &[Obstacle], perf_record: &str) -> String {
    let mut sections = vec![
        section("CPU", cpu(&machine.cpu)),
        section("Drivers", drivers(machine)),
    ];
    if machine.module.loaded {
        sections.push(section("Registers", registers(machine)));
        sections.push(section("Samples", statistics(machine)));
    }
    sections.push(section("Obstacles", in_the_way(machine, obstacles)));
    sections.push(section("To record", vec![perf_record.into()]));
    sections.join("\n\n")
}

pub fn section(title: &str, lines: Vec<String>) -> String {
    format!("{title}\n  {}", lines.join("\n  "))
}

pub fn cpu(cpu: &Cpu) -> Vec<String> {
    let place = if cpu.virtual_machine {
        ", in a virtual machine"
    } else {
        ""
    };
    let mut lines = vec![format!(
        "{} (family {:#x}, model {:#x}){place}",
        cpu.name, cpu.family, cpu.model
    )];
    for (row, features) in cpu.ibs_features.chunks(4).enumerate() {
        let more = if 4 * (row + 1) < cpu.ibs_features.len() {
            ","
        } else {
            ""
        };
        lines.push(format!(
            "{:4} {}{more}",
            if row == 0 { "IBS:" } else { "" },
            features.join(", ")
        ));
    }
    lines.extend(cpu.cores.iter().map(core));
    if lines.len() == 1 {
        lines.push("It shows neither IBS nor an Intel PMU.".into());
    }
    lines
}

fn core(core: &Core) -> String {
    format!(
        "{}: {} general and {} fixed counters, {}, {} branch counters, {}",
        core.pmu,
        core.general_counters,
        core.fixed_counters,
        core.lbr_depth
            .map_or("no architectural LBR".into(), |depth| format!(
                "LBR of {depth}"
            )),
        core.branch_counters,
        match core.pebs {
            Some(Pebs::Architectural) => "architectural PEBS",
            Some(Pebs::DebugStore) => "PEBS",
            None => "no PEBS",
        }
    )
}

fn drivers(machine: &Machine) -> Vec<String> {
    let state = if machine.module.loaded {
        "loaded"
    } else {
        "not loaded"
    };
    let mut lines = vec![format!(
        "Linux {}; rpmu is {state}.",
        machine.kernel.release
    )];
    if machine.kernel.support == KernelSupport::Untested {
        lines.push(
            "rpmu is untested on this release of Linux: check it with 'rpmu selftest'.".into(),
        );
    }
    lines.extend(machine.pmus.iter().map(|pmu| {
        format!(
            "{}: {}",
            pmu.name,
            if pmu.is_rpmu() {
                "rpmu"
            } else {
                "the built-in driver"
            }
        )
    }));
    lines
}

fn unreadable(machine: &Machine) -> Vec<String> {
    vec![if machine.privileged {
        "Unknown until 'mount -t debugfs none /sys/kernel/debug', or hidden by lockdown.".into()
    } else {
        "Only root can see these.".into()
    }]
}

fn or_else(lines: impl Iterator<Item = String>, otherwise: &str) -> Vec<String> {
    let lines: Vec<_> = lines.collect();
    if lines.is_empty() {
        return vec![otherwise.into()];
    }
    lines
}

fn registers(machine: &Machine) -> Vec<String> {
    let Some(registers) = &machine.registers else {
        return unreadable(machine);
    };
    let owned = registers.iter().filter_map(|row| {
        Some(format!(
            "{} to {} ({}): {}",
            row.first,
            row.last,
            row.group,
            row.owner.as_ref()?
        ))
    });
    or_else(
        owned,
        "All are free. rpmu claims its own while an event is open.",
    )
}

fn statistics(machine: &Machine) -> Vec<String> {
    let Some(statistics) = &machine.statistics else {
        return unreadable(machine);
    };
    let rows = statistics.iter().map(|(pmu, counts)| {
        let counts: Vec<_> = counts
            .iter()
            .map(|(outcome, count)| format!("{count} {outcome}"))
            .collect();
        format!("{pmu}: {}", counts.join(", "))
    });
    or_else(rows, "rpmu drives no PMU.")
}

pub fn in_the_way(machine: &Machine, obstacles: &[Obstacle]) -> Vec<String> {
    let mut lines = or_else(obstacles.iter().flat_map(obstacle), "None.");
    if !machine.module.loaded
        && obstacles
            .iter()
            .all(|obstacle| obstacle.stops != Stops::Loading)
    {
        lines.push(if machine.privileged {
            "Nothing is in the way of 'modprobe rpmu'.".into()
        } else {
            "Nothing that you can see is in the way of 'sudo modprobe rpmu'.".into()
        });
    }
    lines
}

pub fn obstacle(obstacle: &Obstacle) -> [String; 2] {
    let stops = match obstacle.stops {
        Stops::Loading => "Loading",
        Stops::Unloading => "Unloading",
        Stops::Recording => "Recording",
        Stops::PreciseEvents => "Precise events under rpmu",
    };
    [
        format!("{stops}: {}", obstacle.problem),
        format!("  Remedy: {}", obstacle.remedy),
    ]
}
