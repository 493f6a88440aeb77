// SPDX-License-Identifier: GPL-2.0

//! What would stop a load or a recording, and the remedy for each.

use super::machine::{Machine, Module};
use crate::system::{
    cpu::Support,
    release::{self, KernelSupport},
};
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stops {
    Loading,
    Unloading,
    Recording,
    PreciseEvents,
}

#[derive(Serialize)]
pub struct Obstacle {
    /// For scripts: it stays the same when the words change.
    pub id: &'static str,
    pub stops: Stops,
    pub problem: String,
    pub remedy: String,
}

#[derive(Default)]
struct List(Vec<Obstacle>);

impl List {
    fn add(
        &mut self,
        id: &'static str,
        stops: Stops,
        problem: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        self.0.push(Obstacle {
            id,
            stops,
            problem: problem.into(),
            remedy: remedy.into(),
        });
    }
}

pub fn of(machine: &Machine) -> Vec<Obstacle> {
    let mut list = List::default();
    hardware(machine, &mut list);
    if machine.cpu.support == Support::Supported {
        if !machine.rpmu_drives() {
            kernel(machine, &mut list);
            takeover(machine, &mut list);
        }
        precise_events(machine, &mut list);
    }
    recording(machine, &mut list);
    hand_back(machine, &mut list);
    list.0
}

fn hardware(Machine { cpu, .. }: &Machine, list: &mut List) {
    let unit = if cpu.is_intel() { "PMU" } else { "IBS" };
    match cpu.support {
        Support::Supported => {}
        Support::Absent if cpu.virtual_machine => list.add(
            "virtual_machine",
            Stops::Loading,
            format!("This is a virtual machine, and it shows no {unit}."),
            "Run rpmu on the host, or on a bare-metal instance.",
        ),
        Support::HiddenByFirmware => list.add(
            "firmware",
            Stops::Loading,
            "This CPU has IBS, but it is switched off.",
            "Enable IBS in the firmware's settings.",
        ),
        Support::Unsupported
            if cpu.virtual_machine && cpu.cores.iter().any(|core| core.lbr_depth.is_none()) =>
        {
            list.add(
                "virtual_machine",
                Stops::Loading,
                "This is a virtual machine, and it shows no architectural LBR.",
                "Run rpmu on the host, or use the built-in driver.",
            )
        }
        Support::Absent | Support::Unsupported => list.add(
            "unsupported_cpu",
            Stops::Loading,
            "rpmu drives AMD Zen with IBS, and Intel from Alder Lake to Nova Lake and Diamond Rapids.",
            "Use the built-in driver on this CPU.",
        ),
    }
}

fn kernel(Machine { kernel, module, .. }: &Machine, list: &mut List) {
    if kernel.support == KernelSupport::TooOld {
        let oldest = release::tested().next().unwrap_or_default();
        list.add(
            "kernel_version",
            Stops::Loading,
            format!("rpmu is not written for Linux {}.", kernel.release),
            format!("Boot Linux {oldest} or later."),
        );
    }
    if !kernel.missing_options.is_empty() {
        list.add(
            "kernel_config",
            Stops::Loading,
            format!(
                "This kernel was built without {}.",
                kernel.missing_options.join(" and ")
            ),
            "Boot one that has perf events and kprobes, such as your distribution's own.",
        );
    }
    if !module.installed && !module.loaded {
        list.add(
            "not_installed",
            Stops::Loading,
            "modprobe finds no rpmu for this kernel.",
            "Install rpmu-dkms, or run 'make' and 'make install'.",
        );
    }
    if kernel.modules_disabled {
        list.add(
            "modules_disabled",
            Stops::Loading,
            "kernel.modules_disabled is set.",
            "Reboot, and load rpmu before it is set.",
        );
    }
    const SIGN: &str =
        "Sign it with a key enrolled by 'mokutil --import', or turn Secure Boot off.";
    match kernel.lockdown.as_deref() {
        _ if module.signed => {}
        Some(level @ ("integrity" | "confidentiality")) => list.add(
            "lockdown",
            Stops::Loading,
            format!("Lockdown is at '{level}', and rpmu.ko is not signed."),
            SIGN,
        ),
        _ if kernel.enforces_signatures => list.add(
            "signature",
            Stops::Loading,
            "This kernel loads only signed modules, and rpmu.ko is not.",
            SIGN,
        ),
        _ => {}
    }
}

fn takeover(machine: &Machine, list: &mut List) {
    if machine.module.loaded {
        list.add(
            "parameters",
            Stops::Loading,
            "rpmu is loaded, but its parameters told it to leave the PMUs alone.",
            "rmmod rpmu; modprobe rpmu",
        );
    }
    if machine.cpu.is_intel() && machine.kernel.nmi_watchdog && machine.kernel.hides_variables {
        list.add(
            "nmi_watchdog",
            Stops::Loading,
            "The NMI watchdog is using the core PMU, and cannot be moved without CONFIG_KALLSYMS_ALL.",
            "sysctl kernel.nmi_watchdog=0; it can go back on once rpmu is loaded.",
        );
    }
    open_events(machine, Stops::Loading, list);
}

fn open_events(machine: &Machine, stops: Stops, list: &mut List) {
    let holders: Vec<_> = (machine.open_events.iter())
        .map(|holder| format!("{} (pid {})", holder.process, holder.pid))
        .collect();
    if !holders.is_empty() {
        let problem = format!("The PMU has events open in {}.", holders.join(", "));
        list.add("open_events", stops, problem, "Stop them.");
    }
}

fn hand_back(machine: &Machine, list: &mut List) {
    let Module {
        dependents,
        references,
        ..
    } = &machine.module;
    if !dependents.is_empty() {
        list.add(
            "dependent_modules",
            Stops::Unloading,
            format!("rpmu is used by {}.", dependents.join(", ")),
            format!("rmmod {}", dependents.join(" ")),
        );
    }
    if machine.rpmu_drives() && !machine.open_events.is_empty() {
        open_events(machine, Stops::Unloading, list);
    } else if *references > dependents.len() {
        list.add(
            "hidden_events",
            Stops::Unloading,
            "Events are held by the kernel, a BPF map, a mapping or a process that you cannot see.",
            "Look as root; stop any BPF agent, and any guest that uses its PMU.",
        );
    }
}

fn precise_events(Machine { cpu, kernel, .. }: &Machine, list: &mut List) {
    if cpu.has_debug_store_pebs() && kernel.kvm_intel && kernel.hides_variables {
        list.add(
            "kvm",
            Stops::PreciseEvents,
            "kvm_intel is loaded, and PEBS records could land in a guest's memory without CONFIG_KALLSYMS_ALL.",
            "Stop the virtual machines, then 'rmmod kvm_intel'.",
        );
    }
}

fn recording(machine: &Machine, list: &mut List) {
    let owners: BTreeSet<_> = machine
        .foreign_registers()
        .flat_map(|row| &row.owner)
        .collect();
    for owner in owners.into_iter().filter(|_| machine.rpmu_drives()) {
        list.add(
            "registers",
            Stops::Recording,
            format!("{owner} owns PMU registers, and events that need them give EBUSY."),
            format!("Stop it, or 'rmmod {owner}'."),
        );
    }
    match machine.kernel.perf_event_paranoid {
        Some(level @ 3..) => list.add(
            "perf_event_paranoid",
            Stops::Recording,
            format!("perf_event_paranoid is {level}, so only root may record."),
            "Use sudo, or 'sysctl kernel.perf_event_paranoid=2' for users' own programs.",
        ),
        Some(level @ 1..) if !machine.privileged => list.add(
            "perf_event_paranoid",
            Stops::Recording,
            format!("perf_event_paranoid is {level}, so you may record only your own programs."),
            "For -a, use sudo or 'sysctl kernel.perf_event_paranoid=0'.",
        ),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::system::{
        cpu::{Core, Pebs},
        pmu::Pmu,
    };

    /// The obstacles of an Intel machine that has none, after `change`.
    fn after(change: impl FnOnce(&mut Machine)) -> Vec<&'static str> {
        let mut machine = Machine::default();
        machine.cpu.vendor = "Intel";
        machine.cpu.cores = vec![Core {
            lbr_depth: Some(32),
            pebs: Some(Pebs::DebugStore),
            ..Core::default()
        }];
        machine.kernel.release = "7.3.8+deb13-amd64".into();
        machine.kernel.hides_variables = true;
        machine.module.installed = true;
        machine.pmus = vec![Pmu::fake("cpu", &[], &[])];
        change(&mut machine);
        of(&machine).iter().map(|obstacle| obstacle.id).collect()
    }

    /// `change` makes the obstacle `id`, and with `excuse` there is none.
    #[track_caller]
    fn check(id: &str, change: fn(&mut Machine), excuse: fn(&mut Machine)) {
        assert_eq!(after(change), [id]);
        let excused = after(|machine| {
            change(machine);
            excuse(machine);
        });
        assert_eq!(excused, [""; 0]);
    }

    #[test]
    fn an_untested_kernel_is_no_obstacle_but_an_old_one_is() {
        check(
            "kernel_version",
            |m| m.kernel.support = KernelSupport::TooOld,
            |m| m.kernel.support = KernelSupport::Untested,
        );
    }

    #[test]
    fn the_watchdog_matters_only_to_a_load_on_intel_that_cannot_move_it() {
        check(
            "nmi_watchdog",
            |m| m.kernel.nmi_watchdog = true,
            |m| m.kernel.hides_variables = false,
        );
        check(
            "nmi_watchdog",
            |m| m.kernel.nmi_watchdog = true,
            |m| m.cpu.vendor = "AMD",
        );
        check(
            "nmi_watchdog",
            |m| m.kernel.nmi_watchdog = true,
            |m| m.pmus[0].driver = "rpmu".into(),
        );
    }

    #[test]
    fn a_signature_satisfies_every_level_of_lockdown() {
        check(
            "lockdown",
            |m| m.kernel.lockdown = Some("integrity".into()),
            |m| m.module.signed = true,
        );
        check(
            "signature",
            |m| m.kernel.enforces_signatures = true,
            |m| m.module.signed = true,
        );
        check(
            "lockdown",
            |m| m.kernel.lockdown = Some("confidentiality".into()),
            |m| m.module.signed = true,
        );
    }

    #[test]
    fn kvm_matters_only_to_adaptive_pebs_that_it_cannot_stop() {
        let architectural = |m: &mut Machine| m.cpu.cores[0].pebs = Some(Pebs::Architectural);
        check("kvm", |m| m.kernel.kvm_intel = true, architectural);
        check(
            "kvm",
            |m| m.kernel.kvm_intel = true,
            |m| m.kernel.hides_variables = false,
        );
    }

    #[test]
    fn a_reference_that_nothing_explains_stops_unloading() {
        assert_eq!(after(|m| m.module.references = 1), ["hidden_events"]);
        let used_by_a_module =
            after(|m| (m.module.references, m.module.dependents) = (1, vec!["other".into()]));
        assert_eq!(used_by_a_module, ["dependent_modules"]);
    }

    #[test]
    fn a_virtual_machine_is_blamed_only_for_what_it_hides() {
        let guest =
            |m: &mut Machine| (m.cpu.virtual_machine, m.cpu.support) = (true, Support::Absent);
        check("virtual_machine", guest, |m| {
            m.cpu.support = Support::Supported
        });
        assert_eq!(
            after(|m| m.cpu.support = Support::Absent),
            ["unsupported_cpu"]
        );
    }

    #[test]
    fn the_usual_paranoia_does_not_hinder_root() {
        check(
            "perf_event_paranoid",
            |m| m.kernel.perf_event_paranoid = Some(2),
            |m| m.privileged = true,
        );
    }

    #[test]
    fn a_kernel_without_kprobes_or_the_module_is_named() {
        assert_eq!(
            after(|m| m.kernel.missing_options = vec!["CONFIG_KPROBES"]),
            ["kernel_config"]
        );
        assert_eq!(after(|m| m.module.installed = false), ["not_installed"]);
    }
}
