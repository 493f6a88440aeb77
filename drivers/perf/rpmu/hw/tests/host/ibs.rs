// SPDX-License-Identifier: GPL-2.0

use crate::{check, fakes::*};
use hw::{
    abi::{memory::Latency, sample, Attr, Exclude, Rate},
    amd::ibs::{Config, Fetch, Ibs, Op, Raw, Report, Unit},
};
use proptest::prelude::*;

const MEMORY: u64 = sample::ADDR | sample::PHYS_ADDR | sample::DATA_SRC | sample::WEIGHT;

fn attr(sample_type: u64) -> Attr {
    Attr {
        rate: Rate::Period(0x1000),
        sample_type,
        ..Attr::default()
    }
}

/// RIP, the three data registers, both addresses and the branch target.
fn op_sample(values: [u64; 7]) -> Registers {
    let addresses = (0xc001_1034..=0xc001_1039).chain([0xc001_103b]);
    Registers::with(addresses.zip(values).chain([(0xc001_1033, 1 << 18)]))
}

fn read<U: Unit>(
    ibs: &Ibs,
    attr: &Attr,
    privileged: bool,
    registers: &Registers,
) -> Option<(Report, Vec<u64>)> {
    let (config, _) = Config::new::<U>(ibs, attr, privileged).unwrap();
    let mut raw = Raw::default();
    let pending = config.poll::<U>(registers).unwrap();
    let report = U::read_sample(registers, ibs, &config, &pending, true, &mut raw)?;
    let pairs = raw.words().get(1..).unwrap_or_default().chunks(2);
    Some((
        report,
        pairs
            .map(|pair| u64::from(pair[0]) | (u64::from(pair[1]) << 32))
            .collect(),
    ))
}

#[test]
fn a_load_from_dram_is_decoded() {
    let registers = op_sample([
        0x1000,
        1271 << 16,
        3,
        (476 << 32) | 0x16_0081,
        0x2000,
        0x3000,
        0,
    ]);
    let (report, _) = read::<Op>(&ibs(ZEN4, 0xbff), &attr(MEMORY), true, &registers).unwrap();
    let memory = report.memory.unwrap();
    // As perf prints it: LOAD, RAM hit, L1 TLB hit.
    assert_eq!(memory.source.0, 0x1a_2908_1042);
    assert_eq!(
        (report.ip, memory.address, memory.physical),
        (Some(0x1000), Some(0x2000), Some(0x3000))
    );
    assert_eq!(
        memory.latency,
        Some(Latency {
            access: 476,
            instruction: 1271,
            retire: 0
        })
    );
}

#[test]
fn from_zen4_a_physical_address_needs_a_linear_one() {
    let registers = op_sample([0x1000, 0, 0, 0xc4_0002, 0, 0x3000, 0]);
    let physical = |ibs| {
        read::<Op>(&ibs, &attr(MEMORY), true, &registers)
            .unwrap()
            .0
            .memory
            .unwrap()
            .physical
    };
    assert_eq!(physical(ibs(ZEN2, 0x3ff)), Some(0x3000));
    assert_eq!(physical(ibs(ZEN4, 0xbff)), None);
}

#[test]
fn a_plain_sample_reads_three_registers() {
    let registers = op_sample([0x1000, 0, 3, 0x16_0081, 0, 0, 0]);
    read::<Op>(&ibs(ZEN4, 0xbff), &attr(0), true, &registers).unwrap();
    assert_eq!(
        *registers.reads.borrow(),
        [0xc001_1033, 0xc001_1034, 0xc001_1035]
    );
}

#[test]
fn every_register_fits_the_raw_sample() {
    let (_, raw) = read::<Op>(
        &ibs(ZEN2, 0x7ff),
        &attr(sample::RAW),
        true,
        &op_sample([1, 2, 3, 4, 5, 6, 7]),
    )
    .unwrap();
    assert_eq!(raw, [1 << 18, 1, 2, 3, 4, 5, 6, 7, 0]);
}

#[test]
fn a_fetch_at_address_zero_is_dropped_on_milan() {
    let registers = Registers::with([(0xc001_1030, 1 << 49)]);
    assert!(read::<Fetch>(&ibs(ZEN3, 0x3ff), &attr(0), true, &registers).is_none());
    assert!(read::<Fetch>(&ibs(ZEN4, 0xbff), &attr(0), true, &registers).is_some());
}

#[test]
fn an_ordinary_user_gets_no_kernel_physical_or_stale_address() {
    let exclude = Exclude {
        kernel: true,
        ..Exclude::default()
    };
    let attr = Attr {
        config2: 1,
        exclude,
        ..attr(sample::RAW | sample::ADDR)
    };
    check(20_000, any::<[u64; 7]>(), |values| {
        let Some((report, raw)) = read::<Op>(&ibs(ZEN4, 0xbff), &attr, false, &op_sample(values))
        else {
            return;
        };
        let [_, rip, data, _, data3, linear, physical, target] = raw[..] else {
            panic!("{raw:x?}");
        };
        let address = report.memory.and_then(|memory| memory.address);
        assert_eq!(
            (rip | linear | target | report.ip.unwrap_or(0) | address.unwrap_or(0)) >> 63,
            0
        );
        assert_eq!(physical, 0);
        assert_eq!(rip, if (data >> 38) & 1 == 0 { values[0] } else { 0 });
        assert_eq!(linear, if (data3 >> 17) & 1 != 0 { values[4] } else { 0 });
        assert_eq!(target, if (data >> 37) & 1 != 0 { values[6] } else { 0 });
    });
}

#[test]
fn reading_fewer_registers_changes_no_field() {
    let parts = prop_oneof![
        Just((ZEN2, 0x3ff)),
        Just((ZEN3, 0x3ff)),
        Just((ZEN4, 0xbff)),
        Just((ZEN5, 0x8_1bff))
    ];
    check(
        20_000,
        (parts, any::<[u64; 7]>()),
        |((signature, caps), values)| {
            let report = |fields| {
                read::<Op>(
                    &ibs(signature, caps),
                    &attr(fields),
                    true,
                    &op_sample(values),
                )
                .unwrap()
                .0
            };
            assert_eq!(report(MEMORY), report(MEMORY | sample::RAW));
        },
    );
}

#[test]
fn a_filter_decides_from_as_few_registers_as_it_can() {
    const DATA: u32 = 0xc001_1035;
    const DATA2: u32 = 0xc001_1036;
    const DATA3: u32 = 0xc001_1037;

    // A load from DRAM that takes 300 cycles, and has no valid address.
    let reads_to_drop = |config3| {
        let registers = op_sample([0x1000, 0, 3, (300 << 32) | 0x10_0081, 0, 0, 0]);
        let attr = Attr {
            config3,
            ..attr(MEMORY | sample::RAW)
        };
        assert!(read::<Op>(&ibs(ZEN4, 0xbff), &attr, true, &registers).is_none());
        let reads = registers.reads.borrow()[1..].to_vec();
        reads
    };
    assert_eq!(reads_to_drop(0b0010), [DATA3]);
    assert_eq!(reads_to_drop(0b0100), [DATA]);
    assert_eq!(reads_to_drop(0b0110), [DATA3, DATA]);
    assert_eq!(reads_to_drop(0b1000), [DATA3]);
    assert_eq!(reads_to_drop((301 << 16) | (0x20 << 32)), [DATA3]);
    assert_eq!(reads_to_drop(0x40 << 32), [DATA3, DATA2]);
}

#[test]
fn a_sample_that_passes_its_filter_reads_each_register_once() {
    let registers = op_sample([0x1000, 1 << 37, 3, (300 << 32) | 0x16_0081, 1, 1, 1]);
    let config3 = 0b1111 | (300 << 16) | (0x20 << 32);
    let attr = Attr {
        config3,
        ..attr(MEMORY | sample::RAW)
    };
    read::<Op>(&ibs(ZEN4, 0xbff), &attr, true, &registers).unwrap();
    assert_eq!(registers.reads.borrow().len(), 8);
}

#[test]
fn min_latency_uses_the_hardware_threshold_below_it() {
    const L3_MISS_ONLY: u64 = 1 << 16;

    // Bits 63 to 59, and the L3 miss filter.
    let programmed = |ibs: Ibs, config3| {
        let attr = Attr { config3, ..attr(0) };
        let registers = Registers::default();
        let (config, _) = Config::new::<Op>(&ibs, &attr, true).unwrap();
        config.load::<Op>(&registers, &ibs, 0x1000);
        let control = registers.get(0xc001_1033);
        (control >> 59, control & L3_MISS_ONLY != 0)
    };
    let zen5 = ibs(ZEN5, 0x8_1bff);
    assert_eq!(programmed(zen5, 128 << 16), (0, false));
    assert_eq!(programmed(zen5, 129 << 16), (0x10, true));
    assert_eq!(programmed(zen5, 256 << 16), (0x10, true));
    assert_eq!(programmed(zen5, 257 << 16), (0x11, true));
    assert_eq!(programmed(zen5, 9000 << 16), (0x1f, true));
    assert_eq!(programmed(zen5, (300 << 16) | (0x4 << 32)), (0, false));
    assert_eq!(
        programmed(ibs(0xb5_0f00, 0x9_fbff), 300 << 16),
        (0x11, false)
    );
    assert_eq!(programmed(ibs(ZEN4, 0xbff), 300 << 16), (0, false));
}
