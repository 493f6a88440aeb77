// SPDX-License-Identifier: GPL-2.0

use crate::{check, fakes::*};
use hw::{
    abi::{branch::select, Attr, Rate},
    intel::{counters::Counters, Choice, Config, Detour, Intel},
    placement::Slot,
};
use proptest::{collection::vec, strategy::Strategy};
use std::collections::BTreeSet;

fn sapphire_rapids() -> Cpu {
    let mut cpu = sierra_forest();
    cpu.0.insert((1, 0), [0x8_06f8, 0, (1 << 15) | 4, 1 << 21]);
    cpu.0.insert((0xa, 0), [0x0830_0805, 0, 0xf, 0x8604]);
    cpu
}

fn raw(intel: &Intel, config: u64, config1: u64) -> Config {
    Config::new(
        intel,
        &Attr {
            config,
            config1,
            ..Attr::default()
        },
    )
    .unwrap()
}

#[test]
fn counters_that_firmware_runs_are_left_alone() {
    let mut intel = Intel::probe(&sierra_forest()).unwrap();
    let registers = Registers::with([(0x187, 1 << 22), (0x38d, 0x30), (0x38f, (1 << 33) | 2)]);
    intel.examine(&registers, &registers, &registers);
    let instructions = raw(&intel, 0xc0, 0);
    assert_eq!(raw(&intel, 0x3c, 0).slots.0, 0xfd);

    let counters = Counters::default();
    counters.acquire(&registers, &intel);
    counters.select(
        &registers,
        &intel,
        Slot::new(16),
        Some((&instructions, Choice::default())),
    );
    assert_eq!(
        (registers.get(0x38d), registers.get(0x38f)),
        (0x3b, (1 << 33) | 2)
    );
}

#[test]
fn every_offcore_event_counts_with_its_own_value() {
    let intel = examined(&sapphire_rapids());
    check(
        2000,
        vec((0x12au64..=0x12b, 1u64..4, 0usize..8), 1..12),
        |steps| {
            let registers = Registers::default();
            let mut events: Vec<(Config, Choice, u64)> = Vec::new();
            for (code, value, leaving) in steps {
                if leaving < events.len() {
                    events.remove(leaving);
                }
                let new = raw(&intel, code, value);
                let distinct = (1..4)
                    .filter(|&v| v == value || events.iter().any(|event| event.2 == v))
                    .count();
                assert_eq!(
                    new.fits_beside(|| events.iter().map(|event| &event.0)),
                    distinct <= 2
                );
                if distinct <= 2 {
                    events.push((
                        new,
                        new.choose(events.iter().map(|event| (&event.0, event.1))),
                        value,
                    ));
                }
                let codes = events.iter().map(|(config, choice, _)| {
                    Counters::default().select(
                        &registers,
                        &intel,
                        Slot::new(0),
                        Some((config, *choice)),
                    );
                    registers.get(0x186) as u16
                });
                for (code, event) in codes.collect::<Vec<_>>().into_iter().zip(&events) {
                    assert_eq!(registers.get(0x1a6 + u32::from(code - 0x12a)), event.2);
                }
            }
        },
    );
}

#[test]
fn four_off_module_values_share_their_registers_under_any_code() {
    let mut cpu = sapphire_rapids();
    cpu.0.get_mut(&(1, 0)).unwrap()[0] = 0x40_0f10;
    let intel = examined(&cpu);
    let code = (proptest::sample::select(&[0x2au64, 0x4f, 0xd6][..]), 0..4)
        .prop_map(|(event, n)| event | (0x100u64 << n));
    check(2000, vec((code, 1u64..7, 0usize..16), 1..16), |steps| {
        let registers = Registers::default();
        let mut events: Vec<(Config, Detour, u64, u64)> = Vec::new();
        for (code, value, leaving) in steps {
            if leaving < events.len() {
                events.remove(leaving);
            }
            let new = raw(&intel, code, value);
            let values: BTreeSet<_> = events.iter().map(|event| event.2).chain([value]).collect();
            let fits = new.fits_beside(|| events.iter().map(|event| &event.0));
            assert_eq!(fits, values.len() <= 4);
            if fits {
                let detour = new.detour(events.iter().map(|event| (&event.0, event.1)));
                events.push((new, detour, value, code));
            }
            let programmed = events.iter().map(|(config, detour, ..)| {
                let event = Some((config, *detour));
                Counters::default().program(&registers, &intel, Slot::new(0), event);
                registers.get(0x186) as u16
            });
            for (code, event) in programmed.collect::<Vec<_>>().into_iter().zip(&events) {
                assert_eq!(code as u8, event.3 as u8);
                assert_eq!(registers.get(0x3e0 + (code >> 8).trailing_zeros()), event.2);
            }
        }
    });
}

#[test]
fn a_logged_precise_instruction_event_is_never_on_a_fixed_counter() {
    let mut cpu = sierra_forest();
    cpu.0.insert((1, 0), [0xb_06d1, 0, (1 << 15) | 4, 1 << 21]);
    let mut attr = Attr {
        config: 0xc0,
        precise_ip: 3,
        rate: Rate::Period(1000),
        ..Attr::default()
    };
    let slots = |attr: &Attr| Config::new(&examined(&cpu), attr).unwrap().slots.0;
    assert_eq!(slots(&attr), 0x1_0000);
    attr.branch_sample_type = select::ANY | select::USER | select::COUNTERS;
    assert_eq!(slots(&attr), 0x1);
}
