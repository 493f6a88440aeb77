// SPDX-License-Identifier: GPL-2.0

use crate::fakes::*;
use hw::{
    amd::ibs::{Cap, Caps, Errata, Ibs, Unusable},
    catalog,
    cpuid::Signature,
    intel::{self, Intel},
};

/// Reads the published CPUID values in `$RPMU_SILICON`, which are not part of the project.
#[test]
#[ignore = "needs RPMU_SILICON"]
fn every_published_amd_cpu() {
    let path = format!(
        "{}/amd/cpuid-8000001b.tsv",
        std::env::var("RPMU_SILICON").unwrap()
    );
    let table = std::fs::read_to_string(path).unwrap();
    let mut usable = 0;
    for line in table.lines().skip(1) {
        let cell =
            |index| u32::from_str_radix(line.split('\t').nth(index).unwrap(), 16).unwrap_or(0);
        let (family, flag, caps) = (cell(0), cell(7) == 1, cell(8));
        let expected = match (flag, family >= 0x17) {
            (true, true) => Ok(Caps(caps)),
            (true, false) => Err(Unusable::TooOld(family)),
            (false, true) if caps != 0 => Err(Unusable::Hidden),
            (false, _) => Err(Unusable::Absent),
        };
        let found = Ibs::probe(&amd(cell(3), cell(5), cell(6), caps)).map(|ibs| ibs.caps);
        assert_eq!(found, expected, "{line}");
        usable += usize::from(found.is_ok());
    }
    assert_eq!(table.lines().count() - 1, 163);
    assert!(usable > 30, "{usable}");
}

#[test]
fn ibs_needs_the_feature_flag_and_zen() {
    let probe = |signature, highest, features| {
        Ibs::probe(&amd(signature, highest, features, 0x3ff)).map(|ibs| ibs.caps)
    };
    assert_eq!(probe(ZEN2, 0x8000_001b, 0), Err(Unusable::Hidden));
    assert_eq!(probe(ZEN2, 0x8000_001a, 0), Err(Unusable::Absent));
    assert_eq!(probe(ZEN2, 0x8000_001a, 1 << 10), Ok(Caps(7)));
    assert_eq!(
        probe(0x73_0f01, 0x8000_001b, 1 << 10),
        Err(Unusable::TooOld(0x16))
    );
    assert!(!ibs(ZEN3, 0x3fd).caps.has(Cap::Fetch));
}

#[test]
fn errata_follow_the_model() {
    let none = Errata::default();
    let milan = Errata {
        fetch_address_zero: true,
        merged_miss_source: true,
        no_cache_state: true,
        ..none
    };
    for (signature, errata) in [
        (
            ZEN2,
            Errata {
                fetch_needs_edge: true,
                ..none
            },
        ),
        (ZEN3, milan),
        (
            0xa2_0f10,
            Errata {
                no_cache_state: true,
                ..none
            },
        ),
        (ZEN4, none),
        (
            ZEN5,
            Errata {
                latency_needs_l3_miss: true,
                ..none
            },
        ),
        (0xb5_0f00, none),
    ] {
        assert_eq!(ibs(signature, 0x3ff).errata, errata, "{signature:#x}");
    }
}

#[test]
fn intel_needs_counters_an_lbr_and_a_known_model() {
    let without = |leaf, values| {
        let mut cpu = sierra_forest();
        cpu.0.insert((leaf, 0), values);
        Intel::probe(&cpu).err()
    };
    assert_eq!(
        Intel::probe(&sierra_forest()).unwrap().lbr.unwrap().depth,
        32
    );
    assert_eq!(without(0xa, [0; 4]), Some(intel::Unusable::Absent));
    assert_eq!(without(7, [0; 4]), Some(intel::Unusable::NoLbr));
    assert_eq!(without(0x1c, [0, 7, 7, 0]), Some(intel::Unusable::NoLbr));
    let unknown = intel::Unusable::UnknownModel(Signature {
        family: 6,
        model: 0x55,
    });
    assert_eq!(without(1, [0x5_0654, 0, 0, 0]), Some(unknown));
}

#[test]
fn the_catalog_has_only_what_cpuid_offers() {
    let group_of = |cpu: &Cpu, register| {
        let mut groups = Vec::new();
        catalog::enumerate(std::slice::from_ref(cpu), |group, span| {
            groups.extend(span.registers().contains(&register).then_some(group.name()));
        });
        groups.join(" and ")
    };
    let zen = |caps| amd(ZEN4, 0x8000_001b, 1 << 10, caps);
    assert_eq!(group_of(&zen(0xbff), 0xc001_103b), "ibs_op");
    assert_eq!(group_of(&zen(0xbff), 0xc001_103c), "ibs_fetch");
    assert_eq!(group_of(&zen(0xbff), 0xc001_103e), "");
    assert_eq!(group_of(&zen(0x9_fbff), 0xc001_103e), "ibs_op");
    assert_eq!(group_of(&zen(0x3fd), 0xc001_1030), "");

    let mut intel = sierra_forest();
    for (register, group) in [
        (0x4c8, "general_counters"),
        (0x4c9, ""),
        (0x30b, "fixed_counters"),
        (0x30c, ""),
        (0x390, "global_control"),
        (0x600, "pebs"),
        (0x151f, "lbr"),
        (0x1520, ""),
        (0x1900, ""),
    ] {
        assert_eq!(group_of(&intel, register), group, "{register:#x}");
    }
    intel.0.insert((0xa, 0), [0x0730_0806, 0, 7, 0x8603]);
    assert_eq!(group_of(&intel, 0x191f), "general_counters");
    assert_eq!(group_of(&intel, 0x1988), "fixed_counters");
}
