// SPDX-License-Identifier: GPL-2.0

use crate::{check, fakes::*};
use hw::{
    abi::{sample, Attr, Exclude, Rate},
    intel::{
        lbr::Entries,
        pebs::{Format, Precise},
        record::records,
        Config,
    },
    placement::Slots,
};
use proptest::{collection::vec, prelude::*};
use std::sync::atomic::AtomicU64;

const ADAPTIVE: Format = Format::Adaptive {
    first_fixed: 32,
    has_retire_latency: true,
};
const KERNEL_CODE: u64 = 0xffff_ffff_8100_0000;

fn words(values: &[u64]) -> Vec<AtomicU64> {
    values.iter().copied().map(AtomicU64::new).collect()
}

fn precise(precise_ip: u8, sample_type: u64) -> Precise {
    let attr = Attr {
        config: 0x05d0,
        precise_ip,
        sample_type,
        rate: Rate::Period(1000),
        exclude: Exclude {
            kernel: true,
            ..Exclude::default()
        },
        ..Attr::default()
    };
    Config::new(&examined(&sierra_forest()), &attr)
        .unwrap()
        .precise
        .unwrap()
}

#[test]
fn adaptive_records_are_stepped_over_by_their_size() {
    // A memory group, two branches and a snapshot of counters; then a bare record.
    let first = [
        (136 << 48) | (7 << 32) | (1 << 24) | 0x19,
        0x100,
        1 << 32,
        55,
    ];
    let groups = [0x2000, 1, (40 << 32) | 50, 0, 1, 2, 3, 0, 0, 0, 9, 9, 9];
    let buffer = words(&[&first[..], &groups, &[32 << 48, 0x200, 2, 66]].concat());
    let found: Vec<_> = records(ADAPTIVE, &buffer).collect();
    let summary: Vec<_> = found
        .iter()
        .map(|record| (record.counters.0, record.tsc))
        .collect();
    assert_eq!(summary, [(1 << 16, 55), (2, 66)]);
    assert_eq!(
        [0, 1].map(|index| found[0].branches().entry(index)),
        [[1, 2, 3], [0; 3]]
    );

    let report = precise(2, sample::ADDR)
        .report(&examined(&sierra_forest()), &found[0])
        .unwrap();
    let memory = report.memory.unwrap();
    let latency = memory.latency.unwrap();
    assert_eq!((report.ip, memory.address), (0x100, Some(0x2000)));
    assert_eq!(
        (latency.access, latency.instruction, latency.retire),
        (40, 50, 7)
    );
}

#[test]
fn the_fragments_of_an_architectural_record_are_joined() {
    let basic = [(1 << 63) | (1 << 31) | 64, 0, 0x100, 4, 55, 0, 0, 0];
    let branches = [(3 << 40) | 112, 0, 0, 0, 2, 0, 0, 0, 1, 2, 3, 4, 5, 6];
    let buffer = words(&[&basic[..], &[32, 0, 0, 0], &branches].concat());
    let found: Vec<_> = records(Format::Architectural, &buffer).collect();
    assert_eq!((found.len(), found[0].counters.0, found[0].tsc), (1, 4, 55));
    assert_eq!(
        [0, 1, 2].map(|index| found[0].branches().entry(index)),
        [[1, 2, 3], [4, 5, 6], [0; 3]]
    );
}

#[test]
fn a_user_is_not_shown_where_a_system_call_went() {
    let mut record = vec![
        (208 << 48) | 3,
        0x100,
        1,
        0,
        KERNEL_CODE,
        0,
        0,
        0,
        0,
        KERNEL_CODE,
    ];
    record.resize(26, 0);
    let buffer = words(&record);
    let record = records(ADAPTIVE, &buffer).next().unwrap();
    let report = precise(1, sample::ADDR)
        .report(&examined(&sierra_forest()), &record)
        .unwrap();
    assert_eq!((report.ip, report.registers.is_none()), (0x100, true));
    assert_eq!(report.memory.unwrap().address, Some(0));
}

#[test]
fn only_fields_that_keep_can_be_batched() {
    assert!(precise(2, sample::IP | sample::TIME | sample::BRANCH_STACK).batches);
    assert!(!precise(2, sample::IP | sample::READ).batches);
}

#[test]
fn any_buffer_is_read_to_an_end_and_shows_a_user_no_kernel_address() {
    let header =
        (0u64..128, any::<u64>()).prop_map(|(size, bits)| (size << 51) | bits & 0x0300_000f);
    let fragment = (0u64..128, any::<u64>()).prop_map(|(size, bits)| (size << 3) | bits & !0xffff);
    let word = prop_oneof![header, fragment, any::<u64>(), 0u64..40];
    let (intel, event) = (examined(&sierra_forest()), precise(1, sample::ADDR));
    check(3000, vec(word, 0..200), |values| {
        let buffer = words(&values);
        for format in [ADAPTIVE, Format::Architectural] {
            assert!(records(format, &buffer).take(200).count() <= values.len() / 2);
            for report in
                records(format, &buffer).filter_map(|record| event.report(&intel, &record))
            {
                let address = report.memory.and_then(|memory| memory.address);
                assert_eq!((report.ip | address.unwrap_or(0)) >> 63, 0);
            }
        }
    });
}

#[test]
fn a_survey_finds_what_is_not_a_record_of_ours() {
    let survey = |values: &[u64]| {
        let survey = records(ADAPTIVE, &words(values)).survey(Slots(0b11));
        (survey.counters.0, survey.records, survey.is_sound)
    };
    let record = |counters| [32 << 48, 0x100, counters, 0];
    assert_eq!(survey(&[record(1), record(6)].concat()), (3, 2, true));
    assert_eq!(survey(&[record(4), record(1)].concat()), (1, 1, false));
    assert_eq!(survey(&[record(1), [0; 4]].concat()), (1, 1, false));
    assert_eq!(survey(&[(32 << 48) | 1, 0x100, 1, 0]), (0, 0, false));
}
