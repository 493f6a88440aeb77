// SPDX-License-Identifier: GPL-2.0

//! The whole policy, on made-up memory and seeded samples.

use super::{
    engine::{Engine, Settings, State},
    tiers::Tiers,
};
use crate::{
    sampling::event::Miss,
    system::{
        memory::{HUGE_PAGE, SMALL_PAGE},
        nodes::Nodes,
    },
    tiering::{fake::FakeNuma, moves::Obstacle},
};
use fastrand::Rng;
use rustix::io::Errno;
use std::{collections::BTreeMap, time::Duration};

const MIB: u64 = 1 << 20;
const DATA: u64 = 64 * MIB;
const PAGES: u64 = DATA / SMALL_PAGE;

struct Rig {
    engine: Engine,
    numa: FakeNuma,
    random: Rng,
    now: Duration,
    /// The small pages that get four misses in five.
    hot: Vec<u64>,
    latency: fn(u16, u64) -> u64,
    samples_a_second: usize,
    cpu: u32,
    /// They all map the same memory, and process 1 has the samples.
    pids: Vec<i32>,
}

impl Rig {
    /// The fast node starts full, with the first of the folios. Node 2 is another socket's.
    fn new(folio: u64, capacity: u64, hot: impl IntoIterator<Item = u64>) -> Self {
        let nodes = Nodes {
            ranks: [(0, 0), (1, 1), (2, 0)].into(),
            distances: [((0, 0), 10), ((0, 2), 20), ((2, 0), 20), ((2, 2), 10)].into(),
            of_cpu: vec![0, 2],
        };
        let mut numa = FakeNuma::new((DATA.max(4 * folio) / folio) as usize, folio);
        numa.nodes[..(capacity / folio) as usize].fill(0);
        let engine = Engine::new(Settings {
            tiers: Tiers::choose(nodes, &[], &[]).unwrap(),
            capacity: Some(capacity),
            headroom: BTreeMap::new(),
            moves_shared: false,
            dry_run: false,
            cycles_per_second: 3e9,
        });
        let (random, hot) = (Rng::with_seed(1), hot.into_iter().collect());
        Self {
            engine,
            numa,
            random,
            now: Duration::ZERO,
            hot,
            latency: |node, _| 300 + 200 * u64::from(node == 1),
            samples_a_second: 1000,
            cpu: 0,
            pids: vec![1],
        }
    }

    fn scattered(seed: u64) -> Vec<u64> {
        Rng::with_seed(seed).choose_multiple(0..PAGES, PAGES as usize / 8)
    }

    fn node_of(&self, page: u64) -> u16 {
        self.numa.nodes[(page * SMALL_PAGE / self.numa.folio) as usize]
    }

    /// Returns the bytes that moved.
    fn run(&mut self, seconds: u64) -> u64 {
        let before = self.numa.moved.len();
        for _ in 0..seconds {
            for _ in 0..self.samples_a_second {
                let any = self.random.u64(..PAGES);
                let page = if self.random.u8(..5) == 0 {
                    any
                } else {
                    self.hot[any as usize % self.hot.len()]
                };
                let latency = (self.latency)(self.node_of(page), page);
                self.engine.record(Miss {
                    pid: 1,
                    cpu: self.cpu,
                    address: page * SMALL_PAGE,
                    page_size: 0,
                    latency,
                });
            }
            self.now += Duration::from_secs(1);
            self.engine.heat.expose(Duration::from_secs(1), 1 << 16);
            self.engine.age(self.now);
            self.engine
                .take_census(self.now, &self.pids, &mut self.numa);
            while self.engine.survey(&mut self.numa) {}
            self.engine.plan(&mut self.numa);
            while self.engine.has_moves() {
                self.engine.move_some(&mut self.numa);
            }
            self.engine.heat.catch_up();
        }
        (self.numa.moved.len() - before) as u64 * self.numa.folio
    }

    fn hot_on(&self, node: u16) -> f64 {
        self.hot
            .iter()
            .filter(|&&page| self.node_of(page) == node)
            .count() as f64
            / self.hot.len() as f64
    }

    fn obstacles(&self) -> Vec<Obstacle> {
        self.engine.moved.not_moved.keys().copied().collect()
    }
}

#[test]
fn a_scattered_hot_set_is_found_left_alone_and_followed_when_it_moves() {
    for capacity in [8 * MIB, 16 * MIB, 32 * MIB] {
        let mut rig = Rig::new(SMALL_PAGE, capacity, []);
        for seed in 0..2 {
            rig.hot = Rig::scattered(seed);
            let moved = rig.run(45);
            assert!(rig.hot_on(0) > 0.9, "{capacity}: {}", rig.hot_on(0));
            assert!(moved < 16 * MIB, "{capacity}: {moved}");
            rig.run(75);
            let churn = rig.run(60);
            assert!(churn < capacity / 100, "{capacity}: {churn}");
            assert_eq!(rig.engine.state(), State::Settled);
        }
        assert!(rig.numa.peak <= capacity);
    }
}

#[test]
fn a_few_samples_for_each_hot_page_find_most_of_them() {
    let mut rig = Rig::new(SMALL_PAGE, 16 * MIB, Rig::scattered(0));
    rig.run(20);
    assert!(rig.hot_on(0) > 0.97, "{}", rig.hot_on(0));
}

#[test]
fn the_first_few_samples_move_nothing() {
    for seed in 0..10 {
        let mut rig = Rig::new(SMALL_PAGE, 16 * MIB, Rig::scattered(seed));
        rig.samples_a_second = 5;
        assert_eq!(rig.run(4), 0, "{seed}");
    }
}

#[test]
fn cold_pages_stay_put_beside_a_few_whose_counts_overflow() {
    let mut rig = Rig::new(SMALL_PAGE, 32 * MIB, Rig::scattered(0).into_iter().take(64));
    rig.run(10);
    assert_eq!((rig.hot_on(0), rig.run(120)), (1.0, 0));
}

#[test]
fn an_even_region_moves_before_its_pages_have_been_sampled_and_then_stays() {
    let mut rig = Rig::new(SMALL_PAGE, 16 * MIB, PAGES / 2..PAGES);
    rig.run(2);
    assert!(rig.hot_on(0) > 0.49, "{}", rig.hot_on(0));
    assert_eq!(rig.run(90), 0);
}

#[test]
fn large_folios_count_at_their_true_size() {
    for folio in [64 << 10, HUGE_PAGE] {
        let mut rig = Rig::new(folio, 9 * MIB, PAGES - 3072..PAGES);
        rig.run(5);
        assert!(
            (8 * MIB..=9 * MIB).contains(&rig.numa.peak),
            "{folio}: {}",
            rig.numa.peak
        );
        assert!(rig.hot_on(0) > 0.66, "{folio}: {}", rig.hot_on(0));
    }
}

#[test]
fn a_gigantic_page_moves_whole() {
    let mut rig = Rig::new(1 << 30, 1 << 30, (2 << 18) + 4096..(2 << 18) + 9999);
    rig.numa.is_hugetlb = true;
    rig.engine.settings.cycles_per_second = 1e6;
    rig.run(3);
    assert_eq!(rig.numa.nodes, [1, 1, 0, 1]);
}

#[test]
fn slow_misses_outrank_quick_ones() {
    let mut rig = Rig::new(HUGE_PAGE, 4 * MIB, PAGES - 2048..PAGES);
    rig.latency =
        |node, page| (100 + 100 * u64::from(node)) * if page >= PAGES - 1024 { 4 } else { 1 };
    rig.run(10);
    assert_eq!(rig.numa.nodes[28..], [1, 1, 0, 0]);
}

#[test]
fn pages_go_to_the_fast_node_nearest_their_users() {
    let mut rig = Rig::new(HUGE_PAGE, 4 * MIB, PAGES - 1024..PAGES);
    rig.cpu = 1;
    rig.run(3);
    assert_eq!((rig.hot_on(2), rig.numa.bytes_on(0)), (1.0, 0));
}

#[test]
fn what_exceeds_the_capacity_or_the_headroom_is_demoted_coldest_first() {
    for capacity in [Some(8 * MIB), None] {
        let mut rig = Rig::new(SMALL_PAGE, 32 * MIB, 1024..2048);
        rig.numa.sizes = [(0, 32 * MIB), (2, 0)].into();
        rig.engine.settings.capacity = capacity;
        rig.engine.settings.headroom = [(0, capacity.map_or(24 * MIB, |_| 0))].into();
        rig.run(1);
        assert_eq!((rig.numa.bytes_on(0), rig.hot_on(0)), (8 * MIB, 1.0));
    }
}

#[test]
fn nothing_moves_past_an_obstacle_and_the_obstacle_is_named() {
    type SetUp = fn(&mut Rig);
    let cases: [(SetUp, Obstacle); 7] = [
        (|rig| rig.numa.policy = Some(vec![1]), Obstacle::Policy),
        (|rig| rig.numa.cpuset = Some(vec![1]), Obstacle::Cpuset),
        (|rig| rig.numa.is_shared = true, Obstacle::Shared),
        (|rig| rig.numa.refusal = Some(Errno::BUSY), Obstacle::Busy),
        (|rig| rig.latency = |_, _| 300, Obstacle::NoSlower),
        (
            |rig| rig.engine.settings.cycles_per_second = 1e15,
            Obstacle::TooLittleGain,
        ),
        (
            |rig| rig.numa.sizes = [(0, 8 * MIB), (1, 56 * MIB)].into(),
            Obstacle::NodeFull,
        ),
    ];
    for (set_up, obstacle) in cases {
        let mut rig = Rig::new(HUGE_PAGE, 8 * MIB, (0..512).chain(PAGES - 1024..PAGES));
        set_up(&mut rig);
        if obstacle != Obstacle::NodeFull {
            rig.engine.settings.capacity = Some(DATA);
        }
        rig.engine.take_census(rig.now, &[1], &mut rig.numa);
        while rig.engine.survey(&mut rig.numa) {}
        assert_eq!((rig.run(3), rig.obstacles()[0]), (0, obstacle));
    }
}

#[test]
fn a_dry_run_tells_what_a_real_one_does() {
    let [dry, real] = [true, false].map(|dry_run| {
        let mut rig = Rig::new(HUGE_PAGE, 8 * MIB, PAGES - 1024..PAGES);
        rig.engine.settings.dry_run = dry_run;
        (
            rig.run(1),
            rig.engine.moved.promoted,
            rig.engine.moved.demoted,
        )
    });
    assert_eq!(
        [dry, real],
        [(0, 4 * MIB, 4 * MIB), (8 * MIB, 4 * MIB, 4 * MIB)]
    );
}

#[test]
fn pages_that_something_else_has_moved_are_found_again() {
    let mut rig = Rig::new(HUGE_PAGE, 8 * MIB, PAGES - 1024..PAGES);
    rig.run(2);
    rig.numa.nodes.fill(1);
    rig.run(3);
    assert_eq!(rig.hot_on(0), 1.0);
}

#[test]
fn shared_memory_counts_once_and_is_as_hot_as_in_any_process() {
    for (is_file, idle) in [(false, 0), (false, 2), (true, 0), (true, 2)] {
        let mut rig = Rig::new(HUGE_PAGE, 8 * MIB, (0..1024).chain(PAGES - 1024..PAGES));
        (rig.pids, rig.numa.is_shared, rig.numa.is_file) = (vec![1, idle], true, is_file);
        rig.engine.settings.moves_shared = true;
        rig.run(10);
        assert_eq!(
            rig.numa.moved.len(),
            4,
            "{is_file} {idle}: {:?}",
            rig.numa.moved
        );
        assert_eq!((rig.hot_on(0), rig.engine.held_on(0)), (1.0, 8 * MIB));
    }
}
