// SPDX-License-Identifier: GPL-2.0

//! A `perf record` line that works on the machine as it is now, for this user.

use super::machine::Machine;

pub fn for_machine(machine: &Machine) -> String {
    let paranoia = machine.kernel.perf_event_paranoid.unwrap_or(2);
    let (sudo, whole_machine) = match paranoia {
        _ if machine.privileged => ("", true),
        ..=0 => ("", true),
        1 | 2 => ("", false),
        _ => ("sudo ", true),
    };
    let scope = if whole_machine {
        "-a -- sleep 1"
    } else {
        "-- sh -c 'seq 100000 | cksum'"
    };
    format!(
        "{sudo}perf record -F 200 {} {scope}",
        event(machine, whole_machine)
    )
}

/// The most that the hardware offers and that nobody else has claimed.
fn event(machine: &Machine, with_kernel: bool) -> String {
    let is_claimed = |prefix| {
        machine
            .foreign_registers()
            .any(|row| row.group.starts_with(prefix))
    };
    let ibs = machine.pmus.iter().find(|pmu| pmu.name == "ibs_op");
    match ibs.filter(|_| !is_claimed("ibs_op")) {
        Some(pmu) if with_kernel && pmu.filters_misses_in_hardware() => {
            return "-e ibs_op/l3missonly=1/ -d".into()
        }
        Some(_) if with_kernel => return "-e ibs_op// -d".into(),
        Some(pmu) if pmu.terms.contains_key("swfilt") => return "-e ibs_op/swfilt=1/u -d".into(),
        _ => {}
    }

    let cores: Vec<_> = machine
        .pmus
        .iter()
        .filter(|pmu| pmu.name.starts_with("cpu"))
        .collect();
    let all_have = |cap| {
        cores
            .iter()
            .all(|pmu| pmu.caps.get(cap).is_some_and(|value| value != "0"))
    };
    let (user, filter) = if with_kernel {
        ("", "any")
    } else {
        (":u", "any,u")
    };
    if cores.is_empty()
        || machine
            .foreign_registers()
            .any(|row| !row.group.starts_with("ibs"))
    {
        format!("-e cpu-clock{user}")
    } else if all_have("branch_counter_nr") {
        format!("-e '{{branch-instructions,branch-misses}}{user}' -j {filter},counter")
    } else if all_have("branches") {
        format!("-e cycles{user} -j {filter}")
    } else {
        format!("-e cycles{user}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::pmu::Pmu;

    fn line(pmus: Vec<Pmu>, paranoia: i32) -> String {
        let mut machine = Machine {
            pmus,
            ..Machine::default()
        };
        machine.kernel.perf_event_paranoid = Some(paranoia);
        for_machine(&machine)
    }

    #[test]
    fn an_ordinary_user_gets_a_line_within_their_rights() {
        let ibs = || {
            vec![Pmu::fake(
                "ibs_op",
                &[("swfilt", "")],
                &["zen4_ibs_extensions"],
            )]
        };
        assert_eq!(
            line(ibs(), 0),
            "perf record -F 200 -e ibs_op/l3missonly=1/ -d -a -- sleep 1"
        );
        assert!(line(ibs(), 2).starts_with("perf record -F 200 -e ibs_op/swfilt=1/u -d -- "));
        assert_eq!(line(ibs(), 3), format!("sudo {}", line(ibs(), 0)));
    }

    #[test]
    fn branch_counters_are_offered_only_if_every_core_has_them() {
        let core = |name| Pmu::fake(name, &[], &["branches", "branch_counter_nr"]);
        assert!(line(vec![core("cpu_core"), core("cpu_atom")], 0).contains("-j any,counter"));
        let older = Pmu::fake("cpu_lowpower", &[], &["branches"]);
        assert!(line(vec![core("cpu_core"), older], 0).contains("-e cycles -j any -a"));
        assert!(line(vec![], 0).contains("-e cpu-clock"));
    }
}
