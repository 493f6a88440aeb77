// SPDX-License-Identifier: GPL-2.0

use crate::check;
use hw::ownership::{Error, Name, Owner, Range, Span, Storage, Table};
use proptest::{collection::vec, prelude::*};
use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
};

#[derive(Clone, Debug, Default, PartialEq)]
struct Ranges {
    ranges: Vec<Range>,
    out_of_memory: bool,
}

impl Deref for Ranges {
    type Target = [Range];

    fn deref(&self) -> &[Range] {
        &self.ranges
    }
}

impl DerefMut for Ranges {
    fn deref_mut(&mut self) -> &mut [Range] {
        &mut self.ranges
    }
}

impl Storage for Ranges {
    fn reserve(&mut self, _: usize) -> bool {
        !self.out_of_memory
    }

    fn insert(&mut self, index: usize, range: Range) {
        self.ranges.insert(index, range);
    }
}

fn name(text: &str) -> Name {
    Name::new(text.as_bytes()).unwrap()
}

fn owner(text: &str) -> Owner {
    Owner {
        name: name(text),
        key: 0,
    }
}

fn spans(list: &[(u32, u32)]) -> Vec<Span> {
    list.iter()
        .map(|&(first, count)| Span::new(first, count).unwrap())
        .collect()
}

fn table(group: &[(u32, u32)]) -> Table<Ranges> {
    let mut table = Table::new(Ranges::default());
    table.add_group(name("group"), &spans(group)).unwrap();
    table
}

#[test]
fn malformed_input_is_refused() {
    for (first, count) in [(5, 0), (u32::MAX, 2), (0, Span::MAX_COUNT + 1)] {
        assert_eq!(Span::new(first, count), Err(Error::Invalid));
    }
    for text in ["", "two words", "new\nline", "é", &"x".repeat(32)] {
        assert_eq!(Name::new(text.as_bytes()), Err(Error::Invalid));
    }
    let mut table = table(&[(u32::MAX - 40, 41)]);
    assert_eq!(table.claim(owner("a"), &[]), Err(Error::Invalid));
    assert_eq!(table.add_group(name("empty"), &[]), Err(Error::Invalid));
    assert_eq!(
        table.add_group(name("group"), &spans(&[(0, 1)])),
        Err(Error::Exists)
    );
    assert_eq!(table.claim(owner("a"), &spans(&[(u32::MAX, 1)])), Ok(()));

    let mut full = Table::new(Ranges {
        out_of_memory: true,
        ..Ranges::default()
    });
    assert_eq!(
        full.add_group(name("group"), &spans(&[(0, 1)])),
        Err(Error::NoMemory)
    );
    assert_eq!(full.owner(0), Err(Error::Unknown(0)));
}

#[test]
fn all_addresses_of_a_counter_have_one_owner() {
    let mut table = table(&[
        (0xc1, 8),
        (0x4c1, 8),
        (0x309, 3),
        (0x1900, 40),
        (0x1980, 12),
    ]);
    table
        .claim(owner("a"), &spans(&[(0x1904, 1), (0x30b, 1)]))
        .unwrap();
    for register in [0xc2, 0x4c2, 0x1904, 0x1988] {
        let refusal = table.claim(owner("b"), &spans(&[(register, 1)]));
        assert_eq!(refusal, Err(Error::Taken(register, name("a"))));
    }
    assert_eq!(table.owner(0xc1), Ok(None));
    table.release(owner("a"), &spans(&[(0xc2, 1)])).unwrap();
    assert_eq!(table.owner(0x1904), Ok(None));
}

#[test]
fn a_name_is_not_enough_to_release() {
    let (mut table, register) = (table(&[(0, 1)]), spans(&[(0, 1)]));
    table
        .claim(
            Owner {
                key: 1,
                ..owner("a")
            },
            &register,
        )
        .unwrap();
    assert_eq!(
        table.release(owner("a"), &register),
        Err(Error::NotOwner(0))
    );
}

#[test]
fn the_listing_has_a_line_for_each_run() {
    let mut table = table(&[(0x10, 0x40), (0x60, 1)]);
    table.claim(owner("a"), &spans(&[(0x2f, 3)])).unwrap();
    let listing = table.to_string();
    let lines: Vec<_> = listing
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        lines,
        [
            "first last group owner",
            "0x00000010 0x0000002e group -",
            "0x0000002f 0x00000031 group a",
            "0x00000032 0x0000004f group -",
            "0x00000060 0x00000060 group -",
        ]
    );
}

/// 500 histories of 250 operations each.
#[test]
fn the_table_agrees_with_a_plain_map() {
    let base = prop_oneof![Just(0x8000u32), Just(0xffff_ff00)];
    let span = (base, 0u32..200, prop_oneof![1u32..4, 1u32..50])
        .prop_map(|(base, at, count)| (base + at, count));
    let operation = (0..5, 0..3, vec(span, 1..3));
    check(500, vec(operation, 250), |operations| {
        let mut table = Table::new(Ranges::default());
        let mut map = BTreeMap::<u32, Option<Owner>>::new();
        for (step, (kind, who, list)) in operations.into_iter().enumerate() {
            let who = owner(&format!("owner{who}"));
            let registers: Vec<u32> = spans(&list).iter().flat_map(Span::registers).collect();
            let first_fault = |fault: &dyn Fn(u32, Option<Owner>) -> Option<Error>| {
                let fault = |&at: &u32| {
                    map.get(&at)
                        .map_or(Some(Error::Unknown(at)), |&now| fault(at, now))
                };
                registers.iter().find_map(fault).map_or(Ok(()), Err)
            };
            let (result, expected, new_owner) = match kind {
                0 => {
                    let clash = |(i, at)| map.contains_key(at) || registers[..i].contains(at);
                    let expected = if registers.iter().enumerate().any(clash) {
                        Err(Error::Exists)
                    } else {
                        Ok(())
                    };
                    (
                        table.add_group(name(&format!("group{step}")), &spans(&list)),
                        expected,
                        None,
                    )
                }
                1 | 2 => {
                    let expected =
                        first_fault(&|at, now| now.map(|now| Error::Taken(at, now.name)));
                    (table.claim(who, &spans(&list)), expected, Some(who))
                }
                _ => {
                    let expected =
                        first_fault(&|at, now| (now != Some(who)).then_some(Error::NotOwner(at)));
                    (table.release(who, &spans(&list)), expected, None)
                }
            };
            assert_eq!(result, expected);
            if result.is_ok() {
                map.extend(registers.iter().map(|&at| (at, new_owner)));
            }
            for at in registers.iter().flat_map(|&at| [at - 1, at, at + 1]) {
                assert_eq!(
                    table.owner(at).ok().map(Option::<&Owner>::copied),
                    map.get(&at).copied()
                );
            }
        }
    });
}
