// SPDX-License-Identifier: GPL-2.0

//! Checks the Intel tables against the files in `$RPMU_SILICON`, which are not part of the project.

use crate::fakes::*;
use hw::{
    abi::{Attr, Rate},
    catalog,
    intel::{Config, Intel},
};
use std::collections::HashMap;

fn read(name: &str) -> String {
    let directory = std::env::var("RPMU_SILICON").unwrap();
    std::fs::read_to_string(format!("{directory}/intel/{name}")).unwrap()
}

/// One CPU for each kind of core in a CPUID dump.
fn cores(dump: &str) -> Vec<Cpu> {
    let text = read(&format!("cpuid/{dump}.txt"));
    let leaf = |line: &str| {
        let mut words = line
            .split(' ')
            .map(|word| u32::from_str_radix(word, 16).unwrap_or(0));
        let mut next = || words.next().unwrap();
        ((next(), next()), [next(), next(), next(), next()])
    };
    let core = |lines: &str| Cpu(lines.lines().skip(1).map(leaf).collect());
    text.split("\ncpus ").skip(1).map(core).collect()
}

fn slots(intel: &Intel, config: u64, precise_ip: u8) -> u32 {
    let attr = Attr {
        config,
        precise_ip,
        rate: Rate::Period(1000),
        ..Attr::default()
    };
    Config::new(intel, &attr).unwrap().slots.0
}

#[test]
#[ignore = "needs RPMU_SILICON"]
fn every_published_intel_cpu() {
    const HYBRID: &str = "cpu_core 0xff 0x0, cpu_atom 0xff 0x0";
    const LOGGING: &str = "cpu_core 0x3ff 0xf, cpu_atom 0xff 0xf";

    for (dump, expected) in [
        ("806F8_SapphireRapids_05", "cpu 0xff 0x0"),
        ("A06D1_GraniteRapids_03", "cpu 0xff 0x0"),
        ("90672_AlderLake_03", "cpu_core 0xff 0x0, cpu_atom 0x3f 0x0"),
        ("A06A4_MeteorLake_10", HYBRID),
        ("B0650_ArrowLakeU_03", HYBRID),
        (
            "C0652_ArrowLakeH_04",
            "cpu_core 0x3ff 0x0, cpu_atom 0xff 0x0, cpu_lowpower 0xff 0x0",
        ),
        ("C0662_ArrowLake_08", LOGGING),
        ("B06D1_LunarLake_04", LOGGING),
        ("C06C3_PantherLakeL_01", LOGGING),
        ("D0651_WildcatLake_02", LOGGING),
    ] {
        let cores = cores(dump);
        let describe = |cpu| {
            let intel = examined(cpu);
            assert_eq!(
                cores.iter().filter(|&other| intel.describes(other)).count(),
                1
            );
            assert_eq!(intel.max_precise(), 3, "{dump}");
            let (pmu, logging) = (intel.pmu.to_str().unwrap(), intel.lbr.unwrap().logging);
            format!("{pmu} {:#x} {logging:#x}", slots(&intel, 0xc4, 0))
        };
        let found: Vec<_> = cores.iter().map(describe).collect();
        assert_eq!(found.join(", "), expected, "{dump}");

        // What any core presumes of the kinds that are offline must be true of them.
        for online in cores.iter().filter(|_| cores.len() > 1) {
            let presumed: Vec<_> = examined(online).presume_kinds(online).collect();
            assert_eq!(presumed.len(), cores.len(), "{dump}");
            for (intel, cpu) in presumed.iter().zip(&cores) {
                assert!(
                    intel.describes(cpu) && intel.fits(cpu),
                    "{dump} {:?}",
                    intel.pmu
                );
                assert_eq!(
                    slots(intel, 0xc4, 0),
                    slots(&examined(cpu), 0xc4, 0) & slots(&presumed[1], 0xc4, 0)
                );
            }
        }
    }
}

#[test]
#[ignore = "needs RPMU_SILICON"]
fn the_catalog_has_the_counters_of_both_kinds_of_core() {
    let mut registers = Vec::new();
    catalog::enumerate(&cores("B06D1_LunarLake_04"), |_, span| {
        registers.extend(span.registers())
    });
    for (register, times) in [
        (0x1924, 1),
        (0x1928, 0),
        (0x1998, 1),
        (0x199c, 0),
        (0x1a6, 1),
        (0x1328, 1),
    ] {
        assert_eq!(
            registers.iter().filter(|&&other| other == register).count(),
            times,
            "{register:#x}"
        );
    }
}

#[test]
#[ignore = "needs RPMU_SILICON"]
fn constraints_agree_with_intels_tables() {
    let core = |dump, index| cores(dump).remove(index);
    let mut clearwater_forest = core("C06C3_PantherLakeL_01", 1);
    clearwater_forest.0.get_mut(&(1, 0)).unwrap()[0] = 0xd_06d0;
    let mut faults = Vec::new();
    for (name, cpu) in [
        ("sapphirerapids_core", core("806F8_SapphireRapids_05", 0)),
        ("graniterapids_core", core("A06D1_GraniteRapids_03", 0)),
        ("sierraforest_core", sierra_forest()),
        ("clearwaterforest_core", clearwater_forest),
        ("arrowlake_lioncove_core", core("C0662_ArrowLake_08", 0)),
        ("arrowlake_skymont_core", core("C0662_ArrowLake_08", 1)),
        ("lunarlake_lioncove_core", core("B06D1_LunarLake_04", 0)),
        ("lunarlake_skymont_core", core("B06D1_LunarLake_04", 1)),
        (
            "pantherlake_cougarcove_core",
            core("C06C3_PantherLakeL_01", 0),
        ),
        (
            "pantherlake_darkmont_core",
            core("C06C3_PantherLakeL_01", 1),
        ),
    ] {
        let (intel, table) = (examined(&cpu), read(&format!("perfmon/{name}.tsv")));
        let mut lines = table.lines().map(|line| line.split('\t'));
        let header = lines.next().unwrap();
        for line in lines {
            let row: HashMap<_, _> = header.clone().zip(line).collect();
            let first = |column: &str| {
                u64::from_str_radix(&row[column].split(',').next().unwrap()[2..], 16).unwrap()
            };
            let code = first("EventCode") | (first("UMask") << 8);
            let ours = [0, 1].map(|precise_ip| slots(&intel, code, precise_ip));
            let number = |text: &str| text.parse::<u32>().unwrap();
            let listed = |column: &str| row[column].split(',').map(|n| 1 << number(n)).sum();
            let agrees = match row["Counter"].strip_prefix("Fixed counter ") {
                Some(fixed) => ours[0] == 0x1_0000 << number(fixed),
                None => ours.map(|all| all & 0xffff) == ["Counter", "PEBScounters"].map(listed),
            };
            faults.extend((!agrees).then(|| {
                let columns = ["EventName", "Counter", "PEBScounters"].map(|column| row[column]);
                format!("{name} {columns:?} {code:#x}: {ours:#x?}")
            }));
        }
        assert!(table.lines().count() > 100, "{name}");
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
