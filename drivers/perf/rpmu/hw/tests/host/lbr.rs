// SPDX-License-Identifier: GPL-2.0

use crate::{check, fakes::*};
use hw::{
    abi::branch::{select::*, Stack, Type},
    intel::{
        lbr::{self, CountOrder, Filter},
        Intel,
    },
    placement::Slot,
};
use proptest::{collection::vec, prelude::*};

const KERNEL_CODE: u64 = 0xffff_ffff_8100_0000;

/// Reports `entries`, with `code` at address 0x100 and nothing else mapped.
fn report(entries: &[[u64; 3]], wanted: u64, counters: &[Option<u32>], code: &[u8]) -> Stack {
    let fields =
        |(i, entry): (u32, &[u64; 3])| [0x1500 + i, 0x1600 + i, 0x1200 + i].into_iter().zip(*entry);
    let registers = Registers::with((0..).zip(entries).flat_map(fields));
    let caps = Intel::probe(&sierra_forest()).unwrap().lbr.unwrap();
    let mut words = [u64::MAX; lbr::SAVED_WORDS];
    lbr::save(&registers, &caps, &mut words);
    let order = CountOrder::default();
    // What it followed before must leave no trace.
    order.follow([Some(Slot::new(3)); 4].into_iter());
    order.follow(counters.iter().map(|counter| counter.map(Slot::new)));
    let mut stack = Stack::default();
    let read = |address: u64| code.get(address.wrapping_sub(0x100) as usize).copied();
    lbr::report(
        lbr::saved(&words),
        &Filter::new(wanted).unwrap(),
        &order,
        read,
        &mut stack,
    );
    stack
}

#[test]
fn counts_move_from_counters_to_members() {
    let counts = |counters| report(&[[1, 2, 0x13 << 32]], ANY | USER, counters, &[]).counts[0];
    assert_eq!(counts(&[Some(2), Some(0)]), 0x0d);
    assert_eq!(counts(&[Some(2), None, Some(0)]), 0x31);
}

#[test]
fn counts_stay_with_their_entry_when_another_is_dropped() {
    let stack = report(
        &[[KERNEL_CODE, 2, 1 << 32], [3, 4, 2 << 32]],
        ANY | USER,
        &[Some(0)],
        &[],
    );
    assert_eq!(
        (stack.len, stack.entries[0].from, stack.counts[0]),
        (1, 3, 2)
    );
}

#[test]
fn flags_are_decoded() {
    let flags = |info| report(&[[1, 2, info]], ANY | USER, &[], &[]).entries[0].flags;
    assert_eq!(
        flags((1 << 63) | (1 << 60) | (4 << 56) | (0xff << 32) | 77),
        ((Type::Call as u64) << 20) | (77 << 4) | 1
    );
    assert_eq!(flags(77), ((Type::Conditional as u64) << 20) | 2);
}

#[test]
fn far_branches_are_told_apart_by_their_opcode() {
    let cases: [(&[u8], u64, Option<Type>); 6] = [
        (&[0x0f, 0x05], KERNEL_CODE, Some(Type::Syscall)),
        (&[0xcc], KERNEL_CODE, Some(Type::Unknown)),
        (&[0x48, 0xcf], 0x200, Some(Type::ExceptionReturn)),
        (&[0x48, 0xcf], KERNEL_CODE, Some(Type::Interrupt)),
        (&[0xe8, 0], KERNEL_CODE, Some(Type::Interrupt)),
        (&[], KERNEL_CODE, None),
    ];
    for (code, to, expected) in cases {
        let stack = report(&[[0x100, to, 8 << 56]], ANY | USER | KERNEL, &[], code);
        let found = (stack.len == 1).then_some(stack.entries[0].flags >> 20);
        assert_eq!(found, expected.map(|kind| kind as u64), "{code:x?}");
    }
}

#[test]
fn freds_returns_are_returns_from_exceptions() {
    let kind = |code: [u8; 4], to| {
        let (mut stack, entry) = (Stack::default(), [KERNEL_CODE, to, 8 << 56]);
        let read = |address: u64| code.get((address - KERNEL_CODE) as usize).copied();
        let filter = Filter::new(ANY | USER | KERNEL).unwrap();
        lbr::report(
            lbr::saved(&entry),
            &filter,
            &CountOrder::default(),
            read,
            &mut stack,
        );
        assert_eq!(stack.len, 1);
        stack.entries[0].flags >> 20
    };
    let (erets, eretu, clac) = (
        [0xf2, 0x0f, 1, 0xca],
        [0xf3, 0x0f, 1, 0xca],
        [0x0f, 1, 0xca, 0x90],
    );
    assert_eq!(kind(erets, KERNEL_CODE), Type::ExceptionReturn as u64);
    assert_eq!(kind(eretu, 0x200), Type::ExceptionReturn as u64);
    assert_eq!(kind(clac, KERNEL_CODE), Type::Interrupt as u64);
}

#[test]
fn no_depth_leads_outside_the_lbrs_registers() {
    check(300, any::<u32>(), |depth| {
        let (mut intel, others) = (
            Intel::probe(&sierra_forest()).unwrap(),
            Registers::default(),
        );
        let registers = Registers::default();
        intel.lbr.as_mut().unwrap().depth = depth;
        intel.examine(&others, &others, &registers);
        for address in registers.reads.take() {
            let is_entry = [0x1200, 0x1500, 0x1600].contains(&(address & !31));
            assert!(
                is_entry || [0x1d9, 0x14ce].contains(&address),
                "{address:#x}"
            );
        }
    });
}

#[test]
fn no_entries_show_a_user_the_kernel_or_reserved_bits() {
    check(
        3000,
        (vec(any::<[u64; 3]>(), 0..=32), 0..MAX),
        |(entries, wanted)| {
            let stack = report(
                &entries,
                wanted & !(KERNEL | CALL_STACK),
                &[Some(1)],
                &[0x0f, 0x05],
            );
            assert!(stack.len as usize <= entries.len());
            for (entry, counts) in stack
                .entries
                .iter()
                .zip(stack.counts)
                .take(stack.len as usize)
            {
                assert_eq!(
                    (
                        (entry.from | entry.to) >> 63,
                        entry.flags >> 24,
                        counts >> 2
                    ),
                    (0, 0, 0)
                );
            }
        },
    );
}

#[test]
fn a_copy_gives_the_same_stack_as_the_registers() {
    let address = || prop_oneof![60 => 1u64..1 << 47, 1 => Just(KERNEL_CODE)];
    let info =
        prop_oneof![30 => any::<u64>().prop_map(|info| info & !(0xe << 56)), 1 => any::<u64>()];
    let length = prop_oneof![Just(32), 0usize..32];
    let entries = length.prop_flat_map(move |len| vec((address(), address(), info.clone()), len));
    let wanted = prop_oneof![
        Just(ANY | USER),
        Just(ANY | USER | KERNEL),
        Just(COND | USER)
    ];
    check(3000, (entries, wanted), |(entries, wanted)| {
        let entries: Vec<[u64; 3]> = entries.into_iter().map(Into::into).collect();
        let order = CountOrder::default();
        order.follow([Some(Slot::new(1))].into_iter());
        let mut direct = Stack::default();
        let entry = |index| entries.get(index).copied().unwrap_or([0; 3]);
        lbr::report(
            entry,
            &Filter::new(wanted).unwrap(),
            &order,
            |_| None,
            &mut direct,
        );
        let contents = |stack: &Stack| -> Vec<_> {
            let all = stack
                .entries
                .iter()
                .zip(stack.counts)
                .take(stack.len as usize);
            all.map(|(entry, counts)| [entry.from, entry.to, entry.flags, counts])
                .collect()
        };
        assert_eq!(
            contents(&report(&entries, wanted, &[Some(1)], &[])),
            contents(&direct)
        );
    });
}
