// SPDX-License-Identifier: GPL-2.0

use crate::seeded::check;
use perf_base::placement::{Placement, Slots};
use proptest::{collection::vec, prelude::*};

fn brute_force(events: &[u32], taken: u32) -> bool {
    let Some((first, rest)) = events.split_first() else {
        return true;
    };
    Slots(first & !taken).any(|slot| brute_force(rest, taken | Slots::only(slot).0))
}

#[test]
fn placement_agrees_with_brute_force() {
    // Two draws ANDed, so that most events are constrained.
    let mask = (0u32..0x80, 0u32..0x80).prop_map(|(a, b)| a & b);
    check(3000, vec((mask, 0usize..20), 1..20), |steps| {
        let mut placement = Placement::default();
        let mut on = [None; 7];
        for (allowed, leaving) in steps {
            if on.get_mut(leaving).and_then(Option::take).is_some() {
                placement.remove(Slots(1 << leaving).next().unwrap());
            }
            let before = on;
            let wanted: Vec<u32> = on.iter().flatten().copied().chain([allowed]).collect();
            let slot = placement.add(Slots(allowed), |from, to| {
                assert_eq!(on[to.index()], None);
                on[to.index()] = on[from.index()].take();
            });
            assert_eq!(slot.is_some(), brute_force(&wanted, 0));
            match slot {
                Some(slot) => assert_eq!(on[slot.index()].replace(allowed), None),
                None => assert_eq!(on, before),
            }
            assert!((0..7).all(|index| on[index].is_none_or(|mask| (mask >> index) & 1 != 0)));
            assert_eq!(
                on.iter().flatten().count(),
                wanted.len() - usize::from(slot.is_none())
            );
        }
    });
}
